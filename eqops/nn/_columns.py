"""Features with points along the last axis, where every product runs along whole rows."""

from e3nn.o3 import Irreps
from torch import Tensor

from .._compute.dense import join

Blocks = list[tuple[str, int, int]]  # the name, copies and width of each run of one irrep
Columns = dict[str, Tensor]  # for each irrep, all its copies as (copies, components, points)


def blocks_of(irreps: Irreps) -> Blocks:
    """A listing of the irreps that a compiler can read."""
    return [(str(irrep), copies, irrep.dim) for copies, irrep in irreps.simplify()]


def to_columns(x: Tensor, blocks: Blocks) -> Columns:
    """From ``(points, irreps.dim)``."""
    parts: dict[str, list[Tensor]] = {name: [] for name, _, _ in blocks}
    rows = x.T.contiguous().split([copies * dim for _, copies, dim in blocks])
    for (name, copies, dim), block in zip(blocks, rows, strict=True):
        parts[name].append(block.view(copies, dim, x.shape[0]))
    return {name: join(each) for name, each in parts.items()}


def from_columns(columns: Columns, blocks: Blocks) -> Tensor:
    """Undo :func:`to_columns`. The result is a transposed view."""
    parts = {}
    for name, each in columns.items():
        counts = [copies for other, copies, _ in blocks if other == name]
        parts[name] = list(each.split(counts)) if len(counts) > 1 else [each]
    return join([parts[name].pop(0).flatten(0, 1) for name, _, _ in blocks]).T
