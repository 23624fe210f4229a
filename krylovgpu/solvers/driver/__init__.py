"""The one outer loop on the true residual, and what serves it."""
