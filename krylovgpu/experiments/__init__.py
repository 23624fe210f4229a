"""Experiments: from one YAML file to results, figures and a report."""

from krylovgpu.experiments.runner import run
from krylovgpu.experiments.storage import load

__all__ = ["load", "run"]
