"""EqGINO's blocks on a batch of fields, finished only at the nodes that the decoder reads."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ..._compute.eager import is_eager_cpu, is_vmapped
from ..._compute.recompute import recomputed
from ...spectral import PublishedFourierBlock

_FIELD_VALUES = 2**21  # a CPU is twice as fast on a batch cut into fields of about this size
_KEPT_VALUES = 2**23  # the backward pass recomputes the blocks for the fields past this many

Blocks = Sequence[tuple[nn.Module, dict[str, Tensor]]]  # each with the keywords of its call


def through_blocks(blocks: Blocks, v: Tensor) -> Tensor:
    """The whole field after the blocks."""
    for block, keywords in blocks:
        v = block(v, **keywords)
    return v


def blocks_at_nodes(blocks: Blocks, v: Tensor, nodes: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The rows ``nodes`` of that field, which must lie on a lattice of this ``shape``."""
    at_nodes = partial(_at_nodes, blocks, shape)
    published = all(isinstance(block, PublishedFourierBlock) for block, _ in blocks)
    if not (published and is_eager_cpu(v)) or is_vmapped(nodes) or v[1:].numel() < _FIELD_VALUES:
        return at_nodes(v, nodes)
    fields = v.split(max(1, _FIELD_VALUES // v[0].numel()))
    cells = fields[0][..., 0].numel()
    parts = nodes.split((nodes // cells).bincount(minlength=len(fields)).tolist())
    calls = [(field, at % cells) for field, at in zip(fields, parts, strict=True) if len(at)]
    kept, uses = _KEPT_VALUES // fields[0].numel() or 1, [block for block, _ in blocks]
    # The backward pass frees the last fields first, and so makes room for the others.
    again = [recomputed(at_nodes, *call, uses=uses) for call in calls[:-kept]]
    return torch.cat(again + [at_nodes(*call) for call in calls[-kept:]])


def _at_nodes(blocks: Blocks, shape: tuple[int, ...], v: Tensor, nodes: Tensor) -> Tensor:
    partly = bool(blocks) and type(blocks[-1][0]) is PublishedFourierBlock and not is_vmapped(nodes)
    v = through_blocks(blocks[:-1] if partly else blocks, v)
    if v.shape[1:-1] != shape:
        raise ValueError(
            f"The blocks returned shape {tuple(v.shape)}, but the decoder reads from a lattice of "
            f"shape {shape}. They must end on that grid."
        )
    return blocks[-1][0](v, at=nodes) if partly else v.flatten(0, 3).index_select(0, nodes)
