"""How a layer is called, as it declares it."""

from inspect import signature
from typing import Any, NamedTuple

from e3nn.o3 import Irreps
from torch import nn

POINT_KEYWORDS = ("conditions", "directions", "weights", "normals", "batch", "query", "query_batch")
ANY = ("any", "any")


class Interface(NamedTuple):
    """What the rows of a layer's input and output stand for, and what its call takes."""

    maps: tuple[str, str] | None
    keywords: tuple[str, ...]
    reads_points: bool


def interface(layer: Any, reads_points: bool = False) -> Interface:
    """A layer's declared ``maps`` and ``keywords``.

    Other people's modules declare neither, so the names of their arguments stand in.
    """
    maps = getattr(layer, "maps", ANY)
    reads_points = reads_points or getattr(layer, "reads_points", "points" in (maps or ()))
    if isinstance(layer, nn.Module) and hasattr(layer, "keywords"):
        return Interface(maps, tuple(getattr(layer, "keywords", ())), reads_points)
    try:
        parameters = signature(getattr(layer, "forward", layer)).parameters.values()
    except ValueError:  # a built-in, such as torch.exp
        return Interface(maps, (), reads_points)
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    reads_points = reads_points or "pos" in names or names[1:2] == ["features"]
    keywords = names[1:]
    if reads_points and keywords and keywords[0] not in ("pos", *POINT_KEYWORDS):
        keywords = keywords[1:]  # the features
    if any(p.kind == p.VAR_KEYWORD for p in parameters) and reads_points:
        keywords += [name for name in POINT_KEYWORDS if name not in keywords]
    return Interface(maps, tuple(keywords), reads_points)


def layer_irreps(layer: nn.Module, given: Irreps | None, name: str) -> tuple[Irreps, Irreps]:
    """What a layer takes and returns. An activation passes on ``given``, if those are scalars."""
    both = getattr(layer, "irreps", None)
    declared = getattr(layer, "irreps_in", both), getattr(layer, "irreps_out", both)
    if declared[0] is not None and declared[1] is not None:
        return Irreps(declared[0]), Irreps(declared[1])
    if given is not None and given.count("0e") == given.dim and not list(layer.parameters()):
        return given, given
    raise ValueError(
        f"{name} ({type(layer).__name__}) does not say how its features transform, so it may "
        "break the symmetry. Give it irreps_in and irreps_out, or use a layer of eqops.nn."
    )
