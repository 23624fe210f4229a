"""The manual as a site: ``sphinx-build -W docs site``, with the `docs` extra installed."""

import sys
from unittest.mock import MagicMock

import krylovgpu

# Only docstrings are read, so stand-ins will do. Sphinx's own do not allow `Tensor | tuple`.
for name in [
    "jax",
    "jax.custom_derivatives",
    "jax.experimental.buffer_callback",
    "jax.experimental.sparse",
    "jax.numpy",
    "torch",
    "torch._functorch.pyfunctorch",
]:
    sys.modules[name] = MagicMock()

project = html_title = "krylovgpu"
release = krylovgpu.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4  # the anchors that a Git host gives, so that one link serves both
default_role = "literal"

autodoc_mock_imports = ["mpi4py"]
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types, in words
napoleon_use_ivar = True
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_copy_source = False
html_show_copyright = False
