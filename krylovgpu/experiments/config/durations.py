"""The key `time_limit`, as people write durations."""

import math
import re

from krylovgpu.experiments.config.document import Node
from krylovgpu.experiments.names import suggestion

TIME_LIMIT = "time_limit"

_SPELLINGS = {
    1e-3: "ms msec millisecond milliseconds",
    1.0: "s sec secs second seconds",
    60.0: "m min mins minute minutes",
    3600.0: "h hr hrs hour hours",
    86400.0: "d day days",
}
_SECONDS = {unit: seconds for seconds, units in _SPELLINGS.items() for unit in units.split()}
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_TERM = rf"(?>({_NUMBER})\s*([a-z]+)\s*)"
_UNLIMITED = ("none", "inf", ".inf", "infinity")


def read_time_limit(entry: Node) -> float | None:
    """In seconds: infinity where the entry lifts the limit, and `None` where it sets none."""
    node = entry.get(TIME_LIMIT)
    if node is None:
        return None
    text = (node.text or "").casefold()
    if node.is_null or text in _UNLIMITED:
        return math.inf
    seconds = _seconds(node, text)
    if seconds == 0:
        raise node.error("time_limit must be above zero. For no limit, write none.")
    return seconds


def resolved_time_limit(seconds: float | None) -> dict[str, float | None]:
    return {} if seconds is None else {TIME_LIMIT: seconds if seconds < math.inf else None}


def _seconds(node: Node, text: str) -> float:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if clock := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d)", text):
        return 3600 * float(clock[1]) + 60 * float(clock[2]) + float(clock[3])
    advice = ""
    if re.fullmatch(f"{_TERM}+", text):
        terms = re.findall(_TERM, text)
        unknown = [unit for _, unit in terms if unit not in _SECONDS]
        if not unknown:
            return sum(float(number) * _SECONDS[unit] for number, unit in terms)
        advice = f" The units are ms, s, min, h and d.{suggestion(unknown[0], _SECONDS)}"
    elif re.fullmatch(r"\d+:\d+", text):
        advice = " That could be minutes or hours; write all three of h:mm:ss."
    elif re.search(r"\d,\d", text):
        advice = " Write a decimal point, and no commas."
    raise node.error(
        f"time_limit must be one duration above zero, such as 30 s or 2 min, not {node.shown()}."
        + advice
    )
