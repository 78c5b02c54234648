"""Any symmetry for any model, by averaging over frames."""

from collections.abc import Callable
from itertools import product
from math import prod
from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from ..graph import PointCloud
from ..groups import finite_group, transform_grid
from ._posed import Posed

_EUCLIDEAN = ("E3", "SE3", "E2", "SE2")


class FrameAveraged(Posed):
    r"""Make any model equivariant, by averaging it over a set of frames.

    .. math:: y = \frac{1}{|F|} \sum_{A \in F} D(A)^\top\,
              \mathrm{model}\big(A\,(x - c),\; D(A)\, f\big)

    For E(3) the frames are those of the shape's pose, about its centre c. Their axes are fixed up
    to their signs, so there are eight, of which four are right-handed. For a finite group they are
    its elements, about the origin. It is called like :class:`Posed`, and costs one pass per frame.

    The points may lie in a plane, ``(N, 2)``, where E(2) has four frames. With a finite group that
    maps cells onto cells, the model may also be one on grids, ``model(field, ...)``.

    Parameters
    ----------
    model : Module or callable
        Maps ``(pos, features, ...)`` to ``(N or Q, irreps_out.dim)``. It needs no symmetry.
    irreps_in, irreps_out : Irreps or str, optional
        By default the model's own.
    group : str, sequence of matrices or FiniteGroup
        ``"E3"`` or ``"E2"``; ``"SE3"`` or ``"SE2"``, under which the model may be chiral; or any
        :func:`~eqops.groups.finite_group`, such as ``"C6 about x"``.
    directions : Irreps or str, optional
        ``1o`` or ``1e`` for each of the directions of a call, if any is axial.

    Examples
    --------
    >>> from eqops.groups import random_orthogonal
    >>> model = FrameAveraged(torch.exp, irreps_in="", irreps_out="1o")
    >>> pos, mirror = torch.randn(50, 3, dtype=torch.float64), random_orthogonal()
    >>> torch.allclose(model(pos @ mirror), model(pos) @ mirror)
    True
    >>> halved = FrameAveraged(torch.exp, irreps_in="", irreps_out="1o", group="mirror across x")
    >>> torch.allclose(halved(pos)[:, 0], pos[:, 0].sinh())
    True
    """

    def __init__(
        self,
        model: Callable[..., Tensor],
        *,
        irreps_in: Irreps | str | None = None,
        irreps_out: Irreps | str | None = None,
        group: Any = "E3",
        directions: Irreps | str | None = None,
    ) -> None:
        super().__init__(model, irreps_in=irreps_in, irreps_out=irreps_out)
        if directions is not None:
            self.directions = Irreps(directions)
        self._given_group, self._posed = group, isinstance(group, str) and group in _EUCLIDEAN
        if self._posed:
            self.group, self._made_for = group, f"the frames of {group}"
            return
        self.group = finite_group(group)
        self._made_for = f"{self.group.name}, {self.group.matrices.tolist()}"
        self.maps, self.keywords, self.reads_points = self._inner

    def forward(self, pos: Any, features: Tensor | None = None, **keywords: Any) -> Tensor:
        if self._posed or not isinstance(pos, Tensor) or pos.ndim < 4:
            return super().forward(pos, features, **keywords)
        if features is not None:
            raise TypeError("A model on grids takes one field. Pass the rest by keyword.")
        spacing = keywords.get("spacing")
        outputs = []
        for g in self._elements(pos.ndim - 2):
            if isinstance(spacing, tuple | list):  # one for each axis, so it moves with them
                keywords["spacing"] = tuple(spacing[i] for i in g.abs().argmax(1).tolist())
            y = self.model(transform_grid(pos, self.irreps_in, g), **keywords)
            outputs.append(transform_grid(y, self.irreps_out, g.T))
        return torch.stack(outputs).mean(0)

    def _frames(self, cloud: PointCloud, directions: Tensor | None) -> tuple[Tensor, Tensor]:
        ndim = cloud.pos.shape[1]
        if self._posed:
            centres, axes = super()._frames(cloud, directions)
            signs = [
                s for s in product((1, -1), repeat=ndim) if "S" not in self.group or prod(s) > 0
            ]
            return centres, axes.new_tensor(signs)[:, None, :, None] * axes
        frames = self._elements(ndim).to(cloud.pos.device)[:, None]
        return frames.new_zeros(cloud.shapes, ndim), frames.expand(-1, cloud.shapes, -1, -1)

    def _elements(self, ndim: int) -> Tensor:
        group = self.group if ndim == 3 else finite_group(self._given_group, ndim)
        return group.matrices[:, :ndim, :ndim]
