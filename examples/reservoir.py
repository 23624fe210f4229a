"""A water flood: implicit time steps by Newton's method, with CPR on each Jacobian.

Each cell has a pressure and a saturation, and a balance of water and one of oil. Water goes in at
one corner, and both come out at the other. It draws reservoir.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter

import krylovgpu as kg

m, rate, diag = 40, 8.0, sp.diags_array  # the rate is in cell volumes for each time step
rock = np.exp(8 * gaussian_filter(np.random.default_rng(0).standard_normal((m, m)), 2)).ravel()
index, cells = np.arange(m * m).reshape(m, m), sp.eye_array(m * m, format="csr")
left, right = np.r_[index[:-1].flat, index[:, :-1].flat], np.r_[index[1:].flat, index[:, 1:].flat]
D, T = cells[left] - cells[right], 2 / (1 / rock[left] + 1 / rock[right])
producer, injector = 10.0 * (index.ravel() == m * m - 1), rate * (index.ravel() == 0)


def balances(p, s, before):
    """The residual and its Jacobian, cell by cell."""
    upwind = cells[np.where(D @ p > 0, left, right)]
    outflow = D.T @ diag(T * (D @ p)) @ upwind + diag(producer * p)
    residuals, blocks = [], []
    for share, sign, viscosity in [(s, 1, 1.0), (1 - s, -1, 5.0)]:
        mobility, slope = share**2 / viscosity, 2 * sign * share / viscosity
        by_p = D.T @ diag(T * (upwind @ mobility)) @ D + diag(producer * mobility)
        residuals.append(sign * (s - before) + outflow @ mobility - (sign > 0) * injector)
        blocks.append([by_p, sign * cells + outflow @ diag(slope)])
    order = np.arange(2 * m * m).reshape(2, -1).T.ravel()
    return np.concatenate(residuals)[order], sp.block_array(blocks, format="csr")[order][:, order]


p, s, steps = np.zeros(m * m), np.zeros(m * m), []
for _ in range(25):
    before = s
    while np.abs((system := balances(p, s, before))[0]).max() > 1e-6:
        result = kg.GMRES(system[1], preconditioner=kg.CPR(block_size=2)).solve(-system[0])
        p, s = p + result.x[::2], np.clip(s + np.clip(result.x[1::2], -0.2, 0.2), 0, 1)
        steps.append(result.iterations)

print(f"{len(steps)} Newton steps, with at most {max(steps)} of GMRES each")
assert abs(s.sum() - 25 * rate) < 1e-3  # no water has reached the producer yet

figure, ax = plt.subplots(subplot_kw={"title": "A water flood"})
figure.colorbar(ax.imshow(s.reshape(m, m), origin="lower", cmap="Blues"), label="water saturation")
figure.savefig("reservoir.png")
