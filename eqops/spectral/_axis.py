"""Linear maps along one axis of a field, with channels kept last."""

from torch import Tensor

from .._compute.matmul import matmul

MOST_MATRIX_MODES = 192  # beyond this an FFT is faster
_FEWEST_COLUMNS = 8  # below this a batch of products is slower than transposing


def along_axis(x: Tensor, dim: int, matrix: Tensor) -> Tensor:
    """Multiply each line of ``x`` along ``dim`` by ``matrix``."""
    lines = x.flatten(dim + 1).flatten(0, dim - 1)
    if lines.shape[2] < _FEWEST_COLUMNS:
        lines = (lines.mT.contiguous() @ matrix.T).mT
    else:
        lines = matmul(matrix.contiguous().expand(lines.shape[0], -1, -1), lines)
    return lines.reshape(*x.shape[:dim], matrix.shape[0], *x.shape[dim + 1 :])
