"""The model of `docs/mpi.md`: CG with AMG on a billion unknowns, from one GPU's measured parts."""

import math

from benchmarks.formatting import Row, milliseconds, table
from benchmarks.results import Report, rows_of

# Assumed of the network.
_LATENCY, _BANDWIDTH = 5e-6, 25e9
_EDGE = 1000
_STEPS, _NEIGHBOURS = 20, 26
_COARSENING, _LAST_ROWS = 8, 500
# Counted on eight ranks.
_EXCHANGES_A_LEVEL, _SUMS_A_STEP = 6, 2
_SET_UP_EXCHANGES_A_LEVEL, _SET_UP_SUMS_A_LEVEL = 44, 110
_SHARED_ROWS = 160**2  # of each of two ranks, in the suite gpu_ranks


def render(runs: list[Report]) -> str:
    shared, parts = (rows_of(runs, "cuda", suite) for suite in ("gpu_ranks", "rank_parts"))
    if not (shared and parts):
        return ""
    alone, two, *_ = (row["setup_seconds"] for row in shared)
    columns = [_column(row, (two - alone) / _SHARED_ROWS) for row in parts[::-1]]
    heads = [column.pop("") for column in columns]
    return table(
        [
            {"": term, **{head: column[term] for head, column in zip(heads, columns, strict=True)}}
            for term in columns[0]
        ]
    )


def _column(row: Row, seconds_a_shared_row: float) -> dict[str, str]:
    edge = int(row["system"].rstrip("³"))
    ranks, surface = (_EDGE // edge) ** 3, 6 * edge**2
    levels = math.ceil(math.log(_EDGE**3 / _LAST_ROWS, _COARSENING))
    few, faces = row["staging_seconds"]
    # Each level's faces have a quarter of the points of the one above, and so add up to 4/3.
    volume = 4 / 3 * (faces - few + 8 * surface / _BANDWIDTH)
    one_of_each = levels * (few + _NEIGHBOURS * _LATENCY) + volume
    one_sum = few + 2 * math.log2(ranks) * _LATENCY
    step = {
        "A step: local work, measured": row["solve_seconds"] / row["iterations"],
        "A step: exchanges": _EXCHANGES_A_LEVEL * one_of_each,
        "A step: sums": _SUMS_A_STEP * one_sum,
    }
    set_up = {
        "Set-up: local work, measured": row["setup_seconds"],
        "Set-up: shared rows on the host, measured": surface * seconds_a_shared_row,
        "Set-up: exchanges and sums": _SET_UP_EXCHANGES_A_LEVEL * one_of_each
        + _SET_UP_SUMS_A_LEVEL * levels * one_sum,
    }
    whole = sum(set_up.values()) + _STEPS * sum(step.values())
    return {
        "": f"{ranks} GPUs, {row['system']} each, ms",
        **{term: milliseconds(seconds) for term, seconds in (step | set_up).items()},
        f"**Set-up and {_STEPS} steps**": f"**{milliseconds(whole)}**",
    }
