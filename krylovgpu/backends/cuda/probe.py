"""Whether a GPU can be used, and if not, why. Importing this module loads no CUDA library."""

from functools import cache
from importlib import import_module

from krylovgpu.backends.cuda import disk_cache

_INSTALL = (
    "In the krylovgpu source folder run `pip install '.[cuda13]'`, or `'.[cuda12]'` if "
    "nvidia-smi shows CUDA 12."
)


@cache
def obstacle() -> str | None:
    """Why no GPU can be used and what to do about it; `None` if one can."""
    for module, package in [
        ("cupy", "CuPy"),
        ("cuda.bindings.driver", "cuda-bindings"),
        ("cuda.pathfinder", "cuda-pathfinder"),
    ]:
        try:
            disk_cache.import_cupy()
            import_module(module)
        except ModuleNotFoundError:
            return f"{package} is not installed. {_INSTALL}"
        except ImportError as error:
            return f"{package} does not load ({error}). {_INSTALL}"
    from cupy.cuda import runtime

    try:
        runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if "cudaErrorInsufficientDriver" in str(error):
            return (
                "the NVIDIA driver is missing, or older than CuPy's CUDA version. Install a "
                f"current driver, or the build that matches yours. {_INSTALL}"
            )
        return f"CUDA finds no GPU ({error}). Check nvidia-smi and CUDA_VISIBLE_DEVICES."
    return None


def current_device() -> int:
    from cupy.cuda import runtime

    return runtime.getDevice()


def device_count() -> int:
    from cupy.cuda import runtime

    return runtime.getDeviceCount()


def describe() -> dict[str, str]:
    if reason := obstacle():
        return {"cuda": f"not usable: {reason}"}
    from cupy.cuda import runtime

    major, minor = divmod(runtime.driverGetVersion() // 10, 100)
    devices = map(runtime.getDeviceProperties, range(runtime.getDeviceCount()))
    return {
        f"cuda:{index}": f"{gpu['name'].decode()}, {gpu['totalGlobalMem'] / 2**30:.0f} GiB, "
        f"compute capability {gpu['major']}.{gpu['minor']}, driver for CUDA {major}.{minor}"
        for index, gpu in enumerate(devices)
    }
