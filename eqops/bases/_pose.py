"""A centre, axes and size that move with a shape."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from .._batches import direction_rows, rows_of_shapes
from .._checks import check_points, check_weights, collapsed
from ._eigen import differentiable
from ._nearest import is_planar

# CAD parts have round proportions, and one that met a threshold would have its pose decided by
# rounding. So none of these is round.
_NEW_DIRECTION = 0.0537
_TIE = 0.0137
_FAR = 0.613
_NO_EXTENT = 1.37e-12
_PIECE = 2**14  # points that stay in the cache as float64


class Pose(NamedTuple):
    """Where each shape lies. See :func:`pose`.

    Attributes
    ----------
    centre : Tensor
        ``(shapes, ndim)``, the weighted mean of the points.
    axes : Tensor
        ``(shapes, ndim, ndim)``, right-handed and orthonormal, with an axis in each row.
    size : Tensor
        ``(shapes,)``, the weighted root-mean-square distance from the centre.
    tied : Tensor
        ``(shapes,)``, true where moments tied, so that the axes depend on the order of the points.
    """

    centre: Tensor
    axes: Tensor
    size: Tensor
    tied: Tensor

    def to_local(self, pos: Tensor, batch: Tensor | None = None) -> Tensor:
        """The float64 coordinates of ``pos`` along the axes, from the centre."""
        if batch is None or len(self.centre) == 1:
            if len(self.centre) > 1:
                raise ValueError(f"This is the pose of {len(self.centre)} shapes. Pass batch=.")
            return (pos - self.centre) @ self.axes[0].T
        return torch.einsum("nij,nj->ni", self.axes[batch], pos - self.centre[batch])


def pose(
    pos: Tensor,
    *,
    weights: Tensor | None = None,
    directions: Tensor | None = None,
    batch: Tensor | None = None,
) -> Pose:
    """Find each shape's centre, principal axes and size, in float64.

    The axes are E(3)- or E(2)-equivariant, up to their signs. Declared directions fix axes
    first, each only if over 0.0537 of it lies outside those already fixed. Second moments fix the
    rest, the largest first. Moments tie when their gap is under 0.0137 of the larger. An axis is
    then drawn through the first point of positive weight whose squared projection on the tied
    subspace exceeds 0.613 of the largest. Nothing fixes the axes across a straight line of points:
    they are arbitrary, and the shape counts as tied.

    The result has first and second derivatives with respect to every input, also at ties.

    Parameters
    ----------
    pos : Tensor
        ``(N, 3)``, or ``(N, 2)`` in a plane.
    weights : Tensor, optional
        ``(N,)`` areas or volumes, which make the pose independent of the meshing. Equal by default.
    directions : Tensor, optional
        ``(shapes, n, ndim)``, such as flow and gravity. Axes of length one may be left out.
    batch : Tensor, optional
        ``(N,)``, the number of each point's shape.

    Examples
    --------
    >>> box = torch.cartesian_prod(*torch.tensor([[0.0, 2], [0, 4], [0, 4]]))
    >>> found = pose(box)
    >>> found.centre.tolist(), found.size.tolist(), found.tied.tolist()
    ([[1.0, 2.0, 2.0]], [3.0], [True])
    >>> pose(box, directions=torch.tensor([0.0, 1, 0])).tied.tolist()
    [False]
    """
    check_points(pos, ndim=2 if is_planar(pos) else 3)
    if weights is None:
        weights = pos.new_ones(()).expand(len(pos))
    else:
        check_weights(weights, len(pos))
    shapes = rows_of_shapes(pos, batch)
    directions = direction_rows(directions, len(shapes), pos)
    poses = [
        _one_pose(pos[rows], weights[rows], declared)
        for rows, declared in zip(shapes, directions.double(), strict=True)
    ]
    return Pose(*(torch.stack(field) for field in zip(*poses, strict=True)))


def _one_pose(pos: Tensor, weights: Tensor, directions: Tensor) -> tuple[Tensor, ...]:
    total = weights.sum(dtype=torch.float64)
    if total == 0:
        raise ValueError("All weights of a shape are zero. Give its points their areas or volumes.")
    centre = torch.stack([p @ w for p, w in _pieces(pos, weights, 0.0)]).sum(0) / total
    moments = torch.stack([p * w @ p.T for p, w in _pieces(pos, weights, centre[:, None])])
    moments = moments.sum(0) / total
    spread = moments.trace()
    if spread <= 1e-28 * (centre @ centre):
        raise collapsed(pos)

    axes: list[Tensor] = []
    needed = len(centre) - 1  # the last axis follows from the others
    free = torch.eye(len(centre)).to(centre)  # projects on what the axes so far leave open
    for direction in directions:
        rest = free @ direction
        if len(axes) < needed and rest.norm() > _NEW_DIRECTION * direction.norm():
            axes.append(rest / rest.norm())
            free = free - axes[-1].outer(axes[-1])
    tied = False
    if len(axes) < needed:
        for space, variance in _eigenspaces(moments / spread, free)[: -len(axes) or None]:
            tied |= len(space) > 1
            if len(space) > 1 and variance > _NO_EXTENT:
                axes += _break_tie(pos, weights, centre, space)
            else:
                axes += space.unbind()
    first = axes[0]
    last = torch.linalg.cross(first, axes[1]) if needed == 2 else torch.stack([-first[1], first[0]])
    right_handed = torch.stack([*axes[:needed], last])
    return centre, right_handed, spread.sqrt(), torch.tensor(tied, device=pos.device)


def _pieces(pos: Tensor, weights: Tensor, origin: Tensor | float) -> Iterator[tuple[Tensor, ...]]:
    """Offsets from ``origin`` as ``(ndim, n)``, with their weights, in float64."""
    for points, part in zip(pos.split(_PIECE), weights.split(_PIECE), strict=True):
        yield points.T.contiguous().double() - origin, part.double().contiguous()


def _eigenspaces(moments: Tensor, free: Tensor) -> list[tuple[Tensor, float]]:
    """Orthonormal rows and the least variance of each set of tied moments, largest first.

    An axis that ``free`` leaves out comes last.
    """
    identity = torch.eye(len(moments)).to(moments)
    matrix = free @ moments @ free + free - identity
    negated, vectors = torch.linalg.eigh(-matrix.detach())
    variances = (-negated).tolist()
    labels = [0]
    for larger, smaller in pairwise(variances):
        labels.append(labels[-1] + (larger - smaller >= _TIE * larger + _NO_EXTENT))
    label = torch.tensor(labels, device=moments.device)
    vectors = differentiable(matrix, -negated, vectors, label)
    return [
        (vectors.T[label == i], least)
        for i, least in dict(zip(labels, variances, strict=True)).items()
    ]


def _break_tie(pos: Tensor, weights: Tensor, centre: Tensor, space: Tensor) -> list[Tensor]:
    """Two axes of a tied subspace, each through the first point far out in it."""
    projector = space.T @ space
    axes = []
    for _ in range(2):
        with torch.no_grad():
            pieces = _pieces(pos, weights, centre[:, None])
            reach = torch.cat([(projector @ p).square().sum(0) * (w > 0) for p, w in pieces])
            first = (reach > _FAR * reach.max()).byte().argmax()
        axis = projector @ (projector @ (pos[first] - centre))  # twice, for long thin shapes
        axes.append(axis / axis.norm())
        projector = projector - axes[-1].outer(axes[-1])
    return axes
