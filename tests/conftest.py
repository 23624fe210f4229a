import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from krylovgpu.backends.cuda import probe
from tests.support import METHODS, PRECONDITIONERS

os.environ.setdefault("MPLBACKEND", "agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail where GPU tests would skip")


def pytest_configure(config):
    # Workers inherit this. OpenBLAS crawls when its threads have to share cores.
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := probe.obstacle()):
        end = pytest.fail if item.config.getoption("--require-gpu") else pytest.skip
        end(f"no GPU: {reason}")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=["float32", "float64", "complex64", "complex128"])
def dtype(request):
    return request.param


@pytest.fixture(params=list(METHODS))
def method(request):
    return METHODS[request.param]


@pytest.fixture(params=list(PRECONDITIONERS))
def preconditioner(request):
    return PRECONDITIONERS[request.param]


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("KRYLOVGPU_TEST_DATA")
    if not folder:
        pytest.skip("KRYLOVGPU_TEST_DATA does not name the folder of third-party test files")
    return Path(folder)
