"""Taking a cloud through a stack of layers in pieces, within a bound on memory."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..._compute.eager import is_eager_cpu
from ...graph import Sites
from ...graph._posed_lattice import PIECE, is_transformed
from ._geometry import Points, SteerableGeometry

# Without gradients, this many numbers of the points' features are kept between sweeps (3.4 GB in
# float32). Further points go through all the earlier layers again in each sweep.
MOST_KEPT = 840_000_000
WHOLE = 2**17  # a cloud up to this size keeps its stencils, and with gradients is one piece
_DEVICE_PIECE = 2**20


class Piece:
    """Some rows of the sources or of the queries, with their stencils."""

    def __init__(self, points: Points, rows: slice, asked: bool, sites: Sites) -> None:
        self.points, self.rows, self.asked, self.sites = points, rows, asked, sites
        self.notes: dict[Any, Any] = {}  # what one stage leaves for another


Stage = Callable[[Any, Piece], Any]


class Sweeps:
    """Applies ``stages`` to each piece when it is next visited.

    A lattice block needs a sum over every source before it can update any. So each sweep over the
    pieces ends one block and begins the next.
    """

    def __init__(self, geometry: SteerableGeometry, fine: bool, width: int) -> None:
        self.geometry, self.fine, self.width = geometry, fine, width
        self.stages: list[Stage] = []
        self._pieces: dict[int, Piece] = {}
        self._states: dict[int, tuple[int, Any]] = {}

    def sources(self, last: bool = False) -> Iterator[tuple[Any, Piece]]:
        points, tracked = self.geometry.points, torch.is_grad_enabled()
        keep_pieces = torch.compiler.is_compiling() or tracked or len(points.pos) <= WHOLE
        for i, rows in enumerate(_slices(points)):
            piece = self._pieces.get(i) or self._piece(points, rows, False)
            x = self._advance(*self._states.pop(i, (0, None)), piece)
            if keep_pieces:
                self._pieces[i] = piece
            if not last and (keep_pieces or (rows.start or 0) * self.width < MOST_KEPT):
                self._states[i] = len(self.stages), x
            yield x, piece

    def queries(self) -> Iterator[tuple[Any, Piece]]:
        points = self.geometry.queries
        assert points is not None
        for rows in _slices(points):
            piece = self._piece(points, rows, True)
            yield self._advance(0, None, piece), piece

    def _advance(self, done: int, x: Any, piece: Piece) -> Any:
        for stage in self.stages[done:]:
            x = stage(x, piece)
        return x

    def _piece(self, whole: Points, rows: slice, asked: bool) -> Piece:
        points = whole if rows.start is None else whole.rows(rows)
        given = points.offsets, points.normals, points.mass, self.geometry.batch_of(points)
        gathering = asked and is_transformed(points.offsets)
        sites = self.geometry.lattices.sites(*given, fine=self.fine, gathering=gathering)
        return Piece(points, rows, asked, sites)


def _slices(points: Points) -> list[slice]:
    if torch.compiler.is_compiling():
        return [slice(None)]
    count, size = len(points.pos), PIECE if is_eager_cpu(points.pos) else _DEVICE_PIECE
    if count <= (max(size, WHOLE) if torch.is_grad_enabled() else 1.5 * size):
        return [slice(None)]  # each piece costs a pass over the lattice
    return [slice(start, start + size) for start in range(0, count, size)]
