"""Write the list of the CPU's usual kernels, which workers compile ahead of a first solve.

Run it after changing the arguments of a kernel, or which kernels a method uses.
"""

import multiprocessing
import warnings
from collections import defaultdict

import numpy as np

from krylovgpu.backends.cpu import disk_cache, workers
from krylovgpu.cli.rehearsal import Rehearsal, rehearsals


def builds_of(rehearsal: Rehearsal) -> list[workers.Build]:
    """In the order of their first use, by a process that has run nothing else."""
    used, load = [], disk_cache.DiskCache.load_overload

    def noted(cache: disk_cache.DiskCache, signature: object, context: object) -> object:
        used.append(workers.Build.of(cache._kernel, signature))
        return load(cache, signature, context)

    disk_cache.DiskCache.load_overload = noted  # type: ignore[method-assign, assignment]
    warnings.simplefilter("ignore")
    rehearsal.run("cpu", np.dtype(np.float64), with_update=False)
    return used


def main() -> None:
    scalar = [each for each in rehearsals() if each.solver and each.problem != "elasticity"]
    with multiprocessing.get_context("spawn").Pool(2, maxtasksperchild=1) as pool:
        runs = dict(zip(scalar, pool.map(builds_of, scalar, chunksize=1), strict=True))

    # A method needs what all of its runs have used.
    needed: dict[str, set[workers.Build]] = {}
    places: dict[workers.Build, float] = {}
    for rehearsal, builds in runs.items():
        for user in workers.users_of(rehearsal.size, rehearsal.methods):
            needed[user] = needed.get(user, set(builds)).intersection(builds)
        for place, build in enumerate(builds):
            places[build] = max(places.get(build, 0), place / len(builds))
    users = defaultdict(list)
    for user, builds_needed in needed.items():
        size, _, methods = user.partition(":")
        # Each build is listed only for the widest users that need it.
        wider = set(workers.users_of(size, methods.split("+"))) - {user}
        for build in builds_needed.difference(*(needed[each] for each in wider)):
            users[build].append(user)
    in_order = sorted(users, key=lambda build: (places[build], build))
    lines = [f"{','.join(users[build])} {' '.join(build)}\n" for build in in_order]
    with open(str(workers.LIST), "w", encoding="utf-8") as file:
        file.writelines(lines)


if __name__ == "__main__":
    main()
