"""The first arguments of a layer on points: positions or prepared geometry, and a field."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from e3nn.o3 import Irreps
from torch import Tensor

from .._checks import check_width
from ._lattice import Lattice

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


def either_order(forward: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Let ``forward(pos, field)`` be called ``(field, pos)`` too. They differ in their axes."""

    @wraps(forward)
    def call(self: Any, *inputs: Any, **keywords: Any) -> Tensor:
        if inputs and isinstance(inputs[0], Tensor) and inputs[0].ndim > 3:
            return forward(self, *inputs[1:], field=inputs[0], **keywords)
        return forward(self, *inputs, **keywords)

    return call


def check_field(
    field: Tensor, irreps: Irreps, lattice: Lattice, pos: object, batch: Tensor | None
) -> None:
    """Require fields on this lattice, and that bare points say which of them each reads."""
    check_width(field, irreps, "field")
    if field.shape[1:-1] != lattice.shape:
        raise ValueError(
            f"field has shape {tuple(field.shape)}, but the lattice needs "
            f"(shapes, {', '.join(map(str, lattice.shape))}, {field.shape[-1]})."
        )
    if isinstance(pos, Tensor) and batch is None and field.shape[0] > 1:
        raise ValueError(f"There are {len(field)} fields. Pass batch= to choose among them.")
