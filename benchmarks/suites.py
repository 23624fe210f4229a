"""Which suites there are, where each can run, and the systems that it needs."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import (
    batches,
    blocks,
    direct,
    factorizations,
    gradients,
    limits,
    multigrid,
    plans,
    rank_parts,
    ranks,
    reading,
    scaling,
    sequence,
    soak,
    speed,
    startup,
    systems,
    transfers,
    unaided,
)
from benchmarks.contest import auto, coupled
from benchmarks.contest import suite as contest


class Suite(NamedTuple):
    measure: Callable[[dict[str, Any]], Iterable[dict[str, Any]]]
    systems: Sequence[str] = ()


def by_name(
    device: str,
    petsc: Path | None,
    folder: Path | None,
    options: contest.Options,
    earlier: Path | None,
) -> dict[str, Any]:
    """Every suite, with a false value in the place of each that cannot run."""

    def solves(suite: str) -> Suite:
        names = [case[0] for case in speed.CASES[suite, device]]
        return Suite(partial(speed.measure, suite, device, petsc=petsc), names)

    on_gpu = device == "cuda"
    return {
        "applications": Suite(lambda _: contest.measure(device, petsc, options)),
        "coupled": Suite(lambda _: coupled.measure(device, petsc, options.cache)),
        "auto": Suite(lambda _: auto.measure(device, options.names, options.cache)),
        "sequence": Suite(lambda _: sequence.measure(device)),
        "batches": Suite(lambda _: batches.measure(device)),
        "gradients": gradients.HAS_FRAMEWORKS
        and Suite(partial(gradients.measure, device), gradients.SYSTEMS[device]),
        "direct": Suite(partial(direct.measure, device), direct.SYSTEMS),
        "jacobi": solves("jacobi"),
        "factors": (on_gpu or petsc) and solves("factors"),
        "factorizations": on_gpu and Suite(factorizations.measure, factorizations.SYSTEMS),
        "multigrid": Suite(partial(multigrid.measure, device), multigrid.SYSTEMS[device]),
        "growth": Suite(partial(multigrid.growth, device), sum(multigrid.FAMILIES, ())),
        "blocks": Suite(partial(blocks.measure, device), [c[0] for c in blocks.CASES[device]]),
        "unaided": Suite(partial(unaided.against_hand_chosen, device), unaided.SYSTEMS),
        "real": folder and Suite(lambda _: unaided.real(device, folder)),
        "plans": on_gpu and Suite(plans.measure, systems.DEFINITE),
        "limits": on_gpu and Suite(limits.measure, limits.SYSTEMS),
        "ranks": not on_gpu
        and petsc
        and Suite(partial(ranks.beside_petsc, petsc=petsc), [ranks.BESIDE_PETSC]),
        "multigrid_ranks": not on_gpu
        and petsc
        and Suite(lambda _: ranks.beside_multigrids(petsc, options.cache)),
        "by_ranks": not on_gpu and Suite(lambda _: ranks.by_ranks(options.cache)),
        "rank_parts": on_gpu and Suite(lambda _: rank_parts.measure()),
        "gpu_ranks": on_gpu and Suite(ranks.on_one_gpu, [ranks.ON_ONE_GPU]),
        "reading": not on_gpu and Suite(lambda _: reading.measure()),
        "startup": Suite(partial(startup.measure, device, earlier), startup.SYSTEMS),
        "transfers": on_gpu and Suite(partial(transfers.measure, device), transfers.SYSTEMS),
        "scaling": Suite(lambda _: scaling.measure(device)),
        "soak": Suite(lambda _: soak.measure(device)),
    }


ALL = list(by_name("cpu", None, None, contest.Options(), None))
