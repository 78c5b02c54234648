"""The first argument of a layer on points: positions, or the geometry that it prepared of them."""

from typing import Any, TypeVar

from torch import Tensor

Geometry = TypeVar("Geometry")


def prepared(layer: Any, kind: type[Geometry], pos: object, keywords: dict[str, Any]) -> Geometry:
    """Prepare positions. Geometry must be of this ``kind``, and come without the keywords."""
    given = {name: value for name, value in keywords.items() if value is not None}
    if isinstance(pos, Tensor):
        return layer.prepare(pos, **given)
    if type(pos) is not kind:
        raise ValueError(
            f"pos is a {type(pos).__name__}, but {type(layer).__name__} takes a tensor of "
            "positions or the result of its own prepare. For a chain, call the chain's prepare."
        )
    if given:
        raise ValueError(
            f"Prepared geometry already holds all but the features. Pass {', '.join(given)} to "
            "prepare, and not again here."
        )
    return pos
