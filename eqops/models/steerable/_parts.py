"""Whether the parts of a SteerableGINO fit together."""

from typing import Any

from e3nn.o3 import Irreps

from ...nn._interface import interface, layer_irreps


def part_irreps(part: Any, name: str, *offered: Irreps) -> tuple[int, Irreps]:
    """Which of the ``offered`` irreps a layer on points takes, and what it returns."""
    maps = interface(part).maps
    if maps is None or not set(maps) <= {"any", "points"}:
        raise ValueError(
            f"{name} ({type(part).__name__}) does not map features on points to features on "
            "points. Pass a pointwise layer, or one that is called as layer(pos, features)."
        )
    takes, gives = layer_irreps(part, offered[0], name)
    return matching(takes, f"{name} ({type(part).__name__}) expects", *offered), gives


def matching(irreps: Irreps, claim: str, *offered: Irreps) -> int:
    """Which of the ``offered`` irreps equal ``irreps``."""
    for i, other in enumerate(offered):
        if irreps.simplify() == other.simplify():
            return i
    listed = " or ".join(f"'{other.simplify()}'" for other in offered)
    raise ValueError(f"{claim} '{irreps}', but would get {listed}. Build it for those irreps.")
