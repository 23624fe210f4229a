"""The `krylovgpu` command: arguments in, text out."""

from krylovgpu.cli.command import app, main

__all__ = ["app", "main"]
