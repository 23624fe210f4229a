"""The user's cache folder, which holds downloads and compiled kernels."""

import os
from pathlib import Path


def cache_folder() -> Path | None:
    """`KRYLOVGPU_CACHE`, or else the platform's; `None` if that needs a home and there is none."""
    import platformdirs

    try:
        named = os.environ.get("KRYLOVGPU_CACHE") or platformdirs.user_cache_dir("krylovgpu")
        return Path(named).expanduser().absolute()
    except RuntimeError:
        return None
