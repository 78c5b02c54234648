"""EqFNO's nonlinear step, computed on a cache's worth of cells at a time."""

from typing import Any

from torch import Tensor

from .._compute.dense import join, row_blocks
from ..nn import Conditioning, Norm, Sequential
from ..nn._columns import blocks_of, from_columns, to_columns
from ..nn._copies import check_features

_VALUES_PER_COMPONENT = 8  # about so many pass through the cache for each of a cell's components


class Cellwise(Sequential):
    """A Norm, perhaps a Conditioning, then layers that pass each other columns, not rows."""

    def __init__(self, *layers: Any) -> None:
        super().__init__(*layers)
        self._conditioned = isinstance(layers[1], Conditioning)
        self._blocks = blocks_of(self.irreps_in)

    def forward(self, x: Tensor, conditions: Tensor | None = None) -> Tensor:  # type: ignore[override]
        check_features(x, self.irreps_in)
        layers: list[Any] = list(self.layers)
        norm = layers.pop(0)
        if self._conditioned:
            if conditions is None:
                raise TypeError("The model was built with conditions. Pass conditions=.")
            x = layers.pop(0)(norm(x), conditions)
        parts = []
        for rows in row_blocks(x.reshape(-1, x.shape[-1]), _VALUES_PER_COMPONENT * x.shape[-1]):
            rows = rows if self._conditioned else _normalised(rows.T.contiguous(), norm).T
            columns = to_columns(rows, self._blocks)
            for layer in layers:
                columns = layer._on_columns(columns)
            parts.append(from_columns(columns, self._blocks).contiguous())
        return join(parts).view(x.shape)


def _normalised(x: Tensor, norm: Norm) -> Tensor:
    """``norm(x.T).T``, whose gradient would mix the two layouts, which is slow."""
    scale = (x.square().sum(0) / x.shape[0] + norm.eps).rsqrt()
    return x * scale * norm.gain[norm.copy, None].to(x.dtype)
