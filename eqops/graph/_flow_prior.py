"""A rough potential flow, for a model to correct."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from ..nn import Geometric
from ._deflection import Deflection
from ._descriptor import ShapeDescriptor


class FlowPrior(nn.Module):
    r"""The pressure coefficient and surface velocity of a rough potential flow past a body.

    This is :class:`Deflection` on a lattice along the body's pose, so it is equivariant under
    E(3). Nothing is learned. Called ``prior(pos, *, directions, weights, normals, batch)``, it
    gives a pressure coefficient (``0e``) for a unit stream along each polar direction, and then
    each velocity (``1o``).

    Parameters
    ----------
    directions : Irreps, str or int
    resolution : float
        Cells in one root-mean-square radius of the body.

    Examples
    --------
    >>> sphere = torch.nn.functional.normalize(torch.randn(4000, 3))
    >>> y = FlowPrior(resolution=8)(sphere, directions=torch.eye(3)[0], normals=sphere)
    >>> round(y[sphere[:, 0].argmin(), 0].item())  # at the stagnation point
    1
    """

    maps = ("points", "points")
    keywords = ShapeDescriptor.keywords
    irreps_in = Irreps("")
    uses_normals = True

    def __init__(self, directions: Irreps | str | int = 1, *, resolution: float = 12.0) -> None:
        super().__init__()
        self.directions = Irreps(f"{directions}x1o" if isinstance(directions, int) else directions)
        self._flows = self.directions.count("1o")
        if not self._flows:
            raise ValueError(f"directions='{self.directions}' has no polar one for the stream.")
        self.irreps_out = Irreps(f"{self._flows}x0e + {self._flows}x1o")
        self.descriptor = ShapeDescriptor(
            self.directions, [0.7], normals=True, deflection=Deflection(), resolution=resolution
        )

    def forward(self, pos: Tensor, features: None = None, **given: Tensor | None) -> Tensor:
        described = self.descriptor(pos, features, **given)
        scalars, vectors = Geometric.split(described, self.descriptor.irreps_out.count("0e"))
        return torch.cat([-scalars[:, -self._flows :], vectors.mT[:, -self._flows :].flatten(1)], 1)

    def extra_repr(self) -> str:
        return f"resolution={self.descriptor.resolution}"
