"""One combination of a config's problems, solvers, preconditioners and devices."""

from dataclasses import dataclass
from typing import Any

from krylovgpu.experiments.config.options import DataFile
from krylovgpu.experiments.config.sweeps import Choice
from krylovgpu.experiments.records import identity


@dataclass(frozen=True)
class Case:
    """One run that is still to be made."""

    problem: Choice
    solver: Choice
    preconditioner: Choice
    device: str
    repeats: int
    seed: int
    label: str  # of the method
    time_limit: float  # in seconds, or infinite; no setting, since it changes no finished run

    @property
    def title(self) -> str:
        return f"{self.problem.label}: {self.label}"

    def settings(self) -> dict[str, Any]:
        return {
            "problem": self.problem.settings(),
            "solver": self.solver.settings(),
            "preconditioner": self.preconditioner.settings(),
            "device": self.device,
            "repeats": self.repeats,
            "seed": self.seed,
        }

    @property
    def identity(self) -> str:
        return identity(self.settings())

    def files(self) -> list[DataFile]:
        return [*self.problem.files(), *self.solver.files(), *self.preconditioner.files()]
