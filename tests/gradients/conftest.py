import pytest

import krylovgpu as kg
from krylovgpu.gradients.cache import clear_cache
from krylovgpu.solvers import Solver
from krylovgpu.solvers.driver.setup import Setup
from tests.gradients.support import Jax, Torch


@pytest.fixture(autouse=True)
def empty_cache():
    clear_cache()


@pytest.fixture
def pytorch(device):
    return Torch(device)


@pytest.fixture
def jax64(device):
    library = Jax(device)
    with library.jax.enable_x64(True), library.jax.default_device(library.home):
        yield library


@pytest.fixture(params=["pytorch", "jax64"])
def framework(request, device):
    return request.getfixturevalue(request.param)


@pytest.fixture
def work(monkeypatch):
    """A list that grows by a word for each set-up, transposed set-up and update."""
    done = []

    def count(owner, name, word):
        original = getattr(owner, name)

        def counted(*arguments, **keywords):
            done.append(word)
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, counted)

    count(Solver, "_add_setup", "set-up")
    count(Solver, "update", "update")
    count(Setup, "adjoint", "transpose")
    return done


@pytest.fixture(params=["none", "krylov", "built", "auto"])
def solver_for(request, device):
    """Each kind of `solver=`, for a matrix that need not be symmetric."""
    return {
        "none": lambda A: None,
        "krylov": lambda A: kg.Krylov("gmres", kg.ILU0()),
        "built": lambda A: kg.BiCGStab(A, preconditioner=kg.ILU0(ordering="rcm"), device=device),
        "auto": lambda A: kg.Auto(A, device=device),
    }[request.param]
