import pytest

from krylovgpu import backends


@pytest.fixture
def cpu_speeds(request, monkeypatch):
    """A GPU chooses as the CPU does, so that small systems reach the methods for large ones."""
    if "device" in request.fixturenames:
        backend, cpu = backends.get(request.getfixturevalue("device")), backends.get("cpu")
        for name in ("speeds", "multicolor_from_rows"):
            monkeypatch.setattr(backend, name, getattr(cpu, name))
