"""The versions and the hardware that a measurement depends on."""

import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from krylovgpu import __version__, backends

_PACKAGES = (
    *("numpy", "scipy", "numba", "pyamg"),
    *("cupy", "cupy-cuda13x", "cupy-cuda12x", "cuda-bindings", "nvidia-cusparse"),
    "nvidia-cusparse-cu12",
)


def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "krylovgpu": __version__}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def hardware() -> dict[str, str]:
    facts = {"system": platform.platform(), "processor": _processor()}
    if hasattr(os, "sysconf"):
        size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        facts["memory"] = f"{size / 2**30:.0f} GiB"
    return facts | backends.describe_devices()


def _processor() -> str:
    """On Linux, `platform` knows the architecture alone."""
    with suppress(OSError):
        if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return model[1]
    return platform.processor() or platform.machine()
