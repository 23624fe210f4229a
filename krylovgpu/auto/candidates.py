"""The methods that are open for one matrix, and what each is expected to cost."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

from krylovgpu.auto import cost, rules
from krylovgpu.auto.cost import Cost
from krylovgpu.auto.fixed import Fixed
from krylovgpu.auto.rules import Reach, Rule
from krylovgpu.auto.traits import Traits
from krylovgpu.operators.built import Built
from krylovgpu.preconditioners import CPR, ILUT, LU, FieldSplit, Preconditioner, ShiftedLaplacian
from krylovgpu.solvers import Krylov

USUAL_DIGITS, _FEWEST_STEPS = 8, 2
_FLEXIBLE_GMRES = Krylov("gmres", flexible=True)


class Work(NamedTuple):
    """What a method is to do, once it has been set up."""

    digits: float
    solves: int = 1
    updates: int = 0


@dataclass(eq=False)
class Candidate:
    """Its options and its estimates are worked out when they are first needed."""

    rule: Rule
    method: Krylov
    traits: Traits | None  # an operator has none
    make: Callable[[], Any]
    pace: float | None = None  # the steps for a digit, once they have been seen
    hardness: float = 1.0  # how many times as many steps as expected a stronger one took
    is_out: bool = False

    @cached_property
    def preconditioner(self) -> Any:
        return self.make()

    @cached_property
    def least_cost(self) -> Cost:
        if self.traits is None:
            return Cost(math.inf, math.inf, 0.0)
        return cost.least_cost(self.traits, self.method.solver, self.rule.kind)

    @cached_property
    def cost(self) -> Cost | None:
        """`None` if it is out of reach, which a preconditioner that was asked for never is."""
        if self.traits is None or self.rule.steps is None:
            return self.least_cost
        return cost.full_cost(self.traits, self.method.solver, self.rule.kind)

    @cached_property
    def usual_steps(self) -> float:
        steps = self.rule.steps
        return steps(self.traits) if steps and self.traits else math.inf

    def seconds(self, work: Work, hardness: float = 1.0) -> float:
        """With its set-up."""
        pace = self.pace or self.usual_steps / USUAL_DIGITS * max(hardness, self.hardness)
        if self.cost is None or pace == math.inf:
            return math.inf
        steps = max(pace * work.digits, _FEWEST_STEPS * work.solves)
        return self.cost.setup + work.updates * self.cost.update + steps * self.cost.step

    def hardness_for(self, other: "Candidate", pace: float) -> float:
        """What it says of `other` that this one takes so many steps for a digit."""
        is_telling = other.rule.reach <= self.rule.reach < Reach.EXACT
        return max(1.0, pace * USUAL_DIGITS / self.usual_steps) if is_telling else 1.0

    @property
    def name(self) -> str:
        M = self.preconditioner
        return self.method.solver.__name__ + ("" if M is None else f" + {M!r}")


class Candidates:
    """`traits` are `None` for an operator."""

    def __init__(self, traits: Traits | None, hermitian: bool, fixed: Fixed) -> None:
        self._traits, self._hermitian, self._fixed = traits, hermitian, fixed
        self._known: dict[tuple[object, ...], Candidate] = {}
        self.all = self._gather()

    def open(self) -> list[Candidate]:
        return [each for each in self.all if not each.is_out]

    def reopen(self) -> None:
        for each in self.all:
            each.is_out = False

    def cheapest(
        self, work: Work, below: float = math.inf, beside: Candidate | None = None, pace: float = 0
    ) -> Candidate | None:
        """Of those that should take under `below` seconds, where `beside` has shown that `pace`."""
        best = None
        for each in sorted(self.open(), key=lambda each: each.least_cost.setup):
            if each.least_cost.setup >= below:
                break
            hardness = beside.hardness_for(each, pace) if beside else 1.0
            if each is not beside and (seconds := each.seconds(work, hardness)) < below:
                best, below = each, seconds
        return best

    def next(self, work: Work) -> Candidate | None:
        """The cheapest, or else a last resort."""
        resorts = (each for each in self.open() if each.cost is not None)
        return self.cheapest(work) or next(resorts, None)

    def learn(self, candidate: Candidate, pace: float) -> None:
        candidate.pace = pace
        for each in self.all:
            each.hardness = max(each.hardness, candidate.hardness_for(each, pace))

    def learn_indefinite(self) -> None:
        if self._traits:
            self._traits.was_found_indefinite = True
            self.all = self._gather()

    def take_over(self, old: "Candidates", current: Candidate) -> Candidate:
        """Keep what was learnt on a matrix of the same kind. Returns `current` as one of these."""
        if self._traits and old._traits:
            self._traits.keep_findings(old._traits)
        self.all = self._gather()
        for key, known in old._known.items():
            new = self._known.get(key)
            if known is current:
                make = partial(_same, current.preconditioner)
                new = new or Candidate(known.rule, known.method, self._traits, make)
                current, new.preconditioner, self._known[key] = new, make(), new
            if new:
                new.pace, new.hardness, new.is_out = known.pace, known.hardness, known.is_out
        return current

    def left_out(self) -> list[str]:
        return [
            f"left out {each.rule.kind.__name__}: it would take too long on a matrix like this"
            for each in self.open()
            if each.cost is None
        ]

    def _gather(self) -> list[Candidate]:
        """Where the method is fixed, rules that differ in nothing else give one candidate."""
        found: dict[tuple[object, ...], Candidate] = {}
        for rule, make in self._rules():
            method = self._fixed.method or rule.method
            key = id(method), rule.kind, rule.reach, rule.options
            if key not in self._known:
                self._known[key] = Candidate(rule, method, self._traits, make)
            found[key] = self._known[key]
        return list(found.values())

    def _rules(self) -> Iterator[tuple[Rule, Callable[[], Any]]]:
        traits, fixed = self._traits, self._fixed
        if fixed.has_preconditioner or traits is None:
            M = fixed.preconditioner
            for method, why in self._methods(M):
                yield (
                    Rule(why, bool, method, type(M), Reach.EXACT, None, takes_hint=True),
                    partial(_same, M),
                )
            return
        for rule in rules.RULES:
            is_barred = fixed.needs_hermitian and rule.method.solver not in _HERMITIAN_METHODS
            if not is_barred and rule.when(traits):
                yield rule, partial(rule.options, traits) if rule.options else rule.kind

    def _methods(self, M: Any) -> Iterator[tuple[Krylov, str]]:
        if self._fixed.method:
            yield self._fixed.method, "it was asked for"
            return
        seems = "A is" if self._traits else "two products show that A is"
        is_fixed = (
            M._as_preconditioner().is_fixed if isinstance(M, Built) else not isinstance(M, Krylov)
        )
        if is_fixed and self._hermitian and not _spoils_symmetry(M):
            if self._traits is None or self._traits.definite:
                yield rules.CG, f"{seems} Hermitian, and may be definite"
            yield rules.MINRES, f"{seems} Hermitian"
        # A user's function may be an inner solve, which changes from step to step.
        gmres = _FLEXIBLE_GMRES if callable(M) else rules.GMRES
        yield gmres, "it needs no symmetry, and its residual never rises"
        if is_fixed:
            yield rules.BiCGStab, "it loses nothing by restarts"
        yield rules.LONG_GMRES, "it restarts less often"


_HERMITIAN_METHODS = (rules.CG.solver, rules.MINRES.solver)


def _same(options: Any) -> Any:
    return options


def _spoils_symmetry(M: Any) -> bool:
    options = M if isinstance(M, Preconditioner) else getattr(M, "_options", None)
    if isinstance(options, FieldSplit):
        return options.form == "triangular"
    is_pivoted = isinstance(options, ILUT | LU) or getattr(options, "matching", False)
    return is_pivoted or isinstance(options, CPR | ShiftedLaplacian)
