"""The key `figures`: which kinds an experiment draws."""

from dataclasses import replace

from krylovgpu.experiments.config.document import Node

FIGURES = "figures"
KINDS = (
    *("overview", "performance-profile", "iteration-profile", "scaling", "sweep"),
    *("iterations", "time", "bars"),
)

_ALL, _NONE = ("all", "true", "yes"), ("none", "false", "no")


def resolved_figures(listed: Node | None) -> dict[str, list[str]]:
    """Nothing where all are wanted, so that a later release adds its own kinds."""
    if listed is None or listed.is_null or (listed.text or "").casefold() in _ALL:
        return {}
    if listed.items == [] or (listed.text or "").casefold() in _NONE:
        return {FIGURES: []}
    chosen = [_kind(node) for node in listed.each()]
    if "none" in chosen and len(chosen) > 1:
        raise listed.each()[chosen.index("none")].error("none cannot stand beside other figures.")
    return {} if "all" in chosen else {FIGURES: [kind for kind in KINDS if kind in chosen]}


def _kind(node: Node) -> str:
    if node.text and "," not in node.text:
        node = replace(node, text="-".join(node.text.replace("_", " ").split()))
    return node.as_name("figure", [*KINDS, "all", "none"])
