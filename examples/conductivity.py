"""Recover a conductivity field from noisy temperatures, by gradients through the solve.

A square plate is held at zero on its sides, and heated at 16 spots in turn. L-BFGS fits the
conductivity of each cell to what 144 sensors read. It needs PyTorch. It draws conductivity.png.
"""

import matplotlib.pyplot as plt
import torch

import krylovgpu as kg
import krylovgpu.torch

m = 36  # cells along a side
torch.manual_seed(0)
like = {"dtype": torch.float64, "device": "cuda" if torch.cuda.is_available() else "cpu"}
centres = (torch.arange(m, **like) + 0.5) / m
y, x = torch.meshgrid(centres, centres, indexing="ij")
cells = torch.arange(m * m, device=x.device).reshape(m, m)

# Each inner face joins two cells and gives four entries. Entries in the same place add up.
one = torch.cat([cells[:, :-1].ravel(), cells[:-1].ravel()])
other = torch.cat([cells[:, 1:].ravel(), cells[1:].ravel()])
sides = torch.cat([cells[0], cells[-1], cells[:, 0], cells[:, -1]])
rows = torch.cat([one, other, one, other, sides])
columns = torch.cat([one, other, other, one, sides])
indices = torch.stack([rows, columns])


def bump(x0, y0, width):
    return torch.exp(-((x - x0) ** 2 + (y - y0) ** 2) / width**2)


spots = [0.125, 0.375, 0.625, 0.875]
heat = torch.stack([bump(x0, y0, 0.04).ravel() for x0 in spots for y0 in spots], dim=1)
sensors = cells[1::3, 1::3].ravel()
method = kg.Krylov("cg", kg.AMG())


def readings(log_conductivity):
    k = log_conductivity.exp().ravel()
    face = 2 / (1 / k[one] + 1 / k[other])
    values = torch.cat([face, face, -face, -face, 2 * k[sides]])
    return krylovgpu.torch.solve((indices, values), heat, solver=method)[sensors]


truth = 1.5 * bump(0.32, 0.65, 0.15) - 1.2 * bump(0.68, 0.35, 0.17)
measured = readings(truth)
measured *= 1 + 0.01 * torch.randn_like(measured)

field = torch.zeros(m, m, **like, requires_grad=True)
optimizer = torch.optim.LBFGS([field], max_iter=50, line_search_fn="strong_wolfe")


def objective():
    optimizer.zero_grad()
    misfit = (readings(field) / measured - 1).square().sum()
    roughness = field.diff(dim=0).square().sum() + field.diff(dim=1).square().sum()
    loss = misfit + 0.02 * roughness
    loss.backward()
    return loss.detach()


optimizer.step(objective)
found = field.detach()
error = float((found - truth).norm() / truth.norm())
print(f"The logarithm of the conductivity is recovered to {error:.1%}.")
assert error < 0.1

figure, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
style = {"origin": "lower", "extent": (0, 1, 0, 1), "cmap": "RdBu_r", "vmin": -1.5, "vmax": 1.5}
for ax, shown, title in zip(
    axes, [truth, found], ["True, with the sensors", "Recovered"], strict=True
):
    image = ax.imshow(shown.cpu().numpy(), **style)
    ax.set_title(title)
axes[0].plot(*(each.ravel()[sensors].cpu().numpy() for each in (x, y)), "k.", markersize=2)
figure.colorbar(image, ax=axes, label="log conductivity")
figure.savefig("conductivity.png")
