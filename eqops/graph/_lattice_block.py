"""A residual block whose points hear each other through a lattice."""

from collections.abc import Sequence

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._compute.dense import linear
from ..nn import Geometric, VectorPerceptron
from ..spectral import GaussianBlur
from ._descriptor import Sites, effective_widths


class LatticeBlock(nn.Module):
    r"""Average scalars over the shape at several widths, and update each point with the result.

    .. math::
        m_\sigma(x) = \frac{\sum_j w_j\, G_\sigma(x - x_j)\, W_\sigma s_j}
                           {\sum_j w_j\, G_\sigma(x - x_j)},\qquad
        (s, v) \mathrel{+}= \mathrm{VectorPerceptron}(s,\ m,\ v,\ \sigma \nabla m)

    The sums run through a lattice, so the cost is linear in the points and the widest Gaussian
    spans the shape. Dividing by the density cancels most of the error of a coarse or uneven mesh.
    Exact under E(3) on a :class:`PosedLattice`.

    Features are :class:`~eqops.nn.Geometric`. The three stages can also be called apart, to take
    a large cloud in pieces or to update other points than those that were spread.

    Parameters
    ----------
    irreps : Irreps or str
        Scalars (``0e``), then vectors (``1o``).
    widths : sequence of float
        In cells.
    channels : int
        The scalars averaged at each width.
    hidden : int
        The width of the perceptron.

    Examples
    --------
    >>> from eqops.graph import PosedLattice, ShapeDescriptor
    >>> pos, mass = torch.randn(50, 3), torch.full((50, 1), 1 / 50)
    >>> posed = PosedLattice(pos, mass[:, 0], resolution=4)
    >>> offsets = posed.offsets(pos).float()
    >>> sites = Sites(posed.stencil(offsets), offsets, pos[:, :0], mass)
    >>> descriptor = ShapeDescriptor("", [1.0, 3.0], normals=False)
    >>> survey = descriptor.survey(posed, [sites], pos[:0], mass.sum())
    >>> block = LatticeBlock(descriptor.irreps_out, [1.0, 3.0])
    >>> block(descriptor(survey, sites), sites, survey.density).flat().shape
    torch.Size([50, 13])
    """

    def __init__(
        self, irreps: Irreps | str, widths: Sequence[float], *, channels: int = 8, hidden: int = 96
    ) -> None:
        super().__init__()
        self.irreps_in = self.irreps_out = irreps = Irreps(irreps)
        scalars, vectors, heard = irreps.count("0e"), irreps.count("1o"), channels * len(widths)
        self.channels = channels
        self.sources = nn.Parameter(torch.randn(heard, scalars) / scalars**0.5)
        self.blur = GaussianBlur(f"{channels}x0e", widths)
        self.perceptron = VectorPerceptron(
            f"{scalars + heard}x0e + {vectors + heard}x1o", irreps, hidden=hidden, gain=0.3
        )

    def forward(self, x: Geometric, sites: Sites, density: Tensor) -> Geometric:
        return self.update(x, sites, self.average(self.spread(x, sites), density))

    def spread(self, x: Geometric, sites: Sites) -> Tensor:
        """These points' share of the numerator before its blur, as ``(nodes, C)``."""
        return sites.stencil.spread(linear(_normalized(x.scalars), self.sources) * sites.mass)

    def average(self, spread: Tensor, density: Tensor) -> Tensor:
        """The averages at the nodes, from the sum of all shares and the survey's ``density``."""
        blurred = self.blur(spread.view(1, *density.shape[:3], spread.shape[1]))[0].flatten(0, 2)
        by_width = blurred.unflatten(1, (density.shape[3], self.channels))
        return (by_width * density.flatten(0, 2).reciprocal()[..., None]).flatten(1)

    def update(self, x: Geometric, sites: Sites, averages: Tensor) -> Geometric:
        """Read the averages and their gradients at the points, and add the perceptron's answer."""
        widths = effective_widths(self.blur).repeat_interleave(self.channels)
        heard = Geometric(sites.stencil.read(averages), sites.stencil.gradient(averages) * widths)
        change = self.perceptron.mix(Geometric(_normalized(x.scalars), x.vectors).beside(heard))
        return Geometric(x.scalars + change.scalars, x.vectors + change.vectors)


def _normalized(scalars: Tensor) -> Tensor:
    return nn.functional.layer_norm(scalars, scalars.shape[1:])
