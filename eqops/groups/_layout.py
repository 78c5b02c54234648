"""e3nn's flat layout, to and from one tensor for each block of irreps."""

from collections.abc import Sequence

from e3nn.o3 import Irreps
from torch import Tensor

from .._checks import check_width
from .._compute.dense import join


def split_irreps(x: Tensor, irreps: Irreps | str) -> list[Tensor]:
    """View ``(..., irreps.dim)`` as one ``(..., copies, 2l + 1)`` tensor for each block.

    Examples
    --------
    >>> [tuple(b.shape) for b in split_irreps(torch.ones(7, 8), Irreps("2x0e + 2x1o"))]
    [(7, 2, 1), (7, 2, 3)]
    """
    irreps = Irreps(irreps)
    check_width(x, irreps)
    shapes = [(copies, irrep.dim) for copies, irrep in irreps]
    blocks = x.split([copies * dim for copies, dim in shapes], -1) if shapes else ()
    return [block.unflatten(-1, shape) for block, shape in zip(blocks, shapes, strict=True)]


def join_irreps(blocks: Sequence[Tensor]) -> Tensor:
    """Undo :func:`split_irreps`.

    Examples
    --------
    >>> join_irreps([torch.ones(7, 2, 1), torch.ones(7, 2, 3)]).shape
    torch.Size([7, 8])
    """
    return join([block.flatten(-2) for block in blocks], -1)
