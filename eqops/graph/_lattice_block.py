"""A residual block that passes messages between points through a lattice."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._compute.constant import Constant
from .._compute.dense import linear
from ..nn import Geometric, VectorPerceptron
from ..nn._perceptron import columns, from_columns
from ..spectral import GaussianBlur
from ._cloud import check_cloud
from ._posed_lattice import Lattices, Sites, check_resolution, posed_lattices, weighted_points

_SPLINE_VARIANCE = 0.5  # in cells squared: what spreading and reading add to a Gaussian's
_EMPTY = 1e-3  # the density, as a share of the points' own, below which averages fade to zero
_FINE_EMPTY = 1e-2  # the same on the fine lattice, whose density is rougher


class Averages(NamedTuple):
    """What a block reads, each with a row for each node: see :meth:`LatticeBlock.average`."""

    scalars: Tensor
    vectors: Tensor | None
    near: Tensor | None


class LatticeBlock(nn.Module):
    r"""Average features over the shape at several widths, and update each point with the result.

    .. math::
        m_\sigma(x) = \frac{\sum_j w_j\, G_\sigma(x - x_j)\, W_\sigma s_j}
                           {\sum_j w_j\, G_\sigma(x - x_j)},\qquad
        (s, v) \mathrel{+}= \mathrm{VectorPerceptron}(s,\ m,\ v,\ \sigma \nabla m,\ \bar v_\sigma)

    :math:`\bar v_\sigma` is the same average of vectors. The sums run through a
    :class:`PosedLattice`, so the cost is linear in the points, the widest Gaussian spans the shape
    and the block is equivariant under E(3). Dividing by the density cancels most of the error of
    a coarse or uneven mesh.

    ``block(pos, features, weights=, directions=, batch=)`` lays its own lattice. To share one,
    call ``block(x, sites, density)`` with :class:`~eqops.nn.Geometric` features. The stages
    :meth:`spread`, :meth:`average` and :meth:`update` can also be called apart, to take a large
    cloud in pieces or to update other points than those that were spread.

    Parameters
    ----------
    irreps : Irreps or str
        Scalars (``0e``), then vectors (``1o``).
    widths : sequence of float
        In cells.
    channels, vectors : int
        The scalars, and the vectors, averaged at each width.
    near : int
        Further scalars averaged over the nearest points, at a width of 0.46 cells. They pass
        through a finer lattice, so the width and the cost do not depend on the mesh.
    hidden : int
        The width of the perceptron.
    normalize : bool
        Whether vectors are normalised first, as scalars always are. A deep stack needs it.
    gain : float
        The size of the first updates.
    resolution : float, optional
        Cells in one root-mean-square radius of a shape. By default that of the
        :class:`~eqops.models.SteerableGINO` that holds the block, or else 12.

    Examples
    --------
    >>> block = LatticeBlock("8x0e + 2x1o", [1.0, 3.0], vectors=1, near=4, resolution=4)
    >>> block(torch.randn(50, 3), torch.randn(50, 14)).shape
    torch.Size([50, 14])
    """

    maps = ("points", "points")
    keywords = ("directions", "weights", "batch")
    default_weights = "estimated"

    def __init__(
        self,
        irreps: Irreps | str,
        widths: Sequence[float],
        *,
        channels: int = 8,
        vectors: int = 0,
        near: int = 0,
        hidden: int = 96,
        normalize: bool = False,
        gain: float = 0.3,
        resolution: float | None = None,
    ) -> None:
        super().__init__()
        if resolution is not None:
            check_resolution(resolution)
        self.irreps_in = self.irreps_out = irreps = Irreps(irreps)
        self.widths, self.resolution, self.normalize = tuple(widths), resolution, normalize
        self.channels, self.vectors, self.near = channels, vectors, near
        self.scalars, own = irreps.count("0e"), irreps.count("1o")
        sent, moved = channels * len(widths), vectors * len(widths)
        if (
            min(channels, vectors, near) < 0
            or not self.scalars
            or ((vectors or normalize) and not own)
        ):
            raise ValueError(
                f"Got irreps='{irreps}', channels={channels}, vectors={vectors} and near={near}. "
                "No count may be negative. The irreps need scalars, and vectors to send or "
                "normalise any."
            )
        self.sources = _matrix(sent, self.scalars)
        self.vector_sources = _matrix(moved, own) if vectors else None
        self.near_sources = _matrix(near, self.scalars) if near else None
        self.blur = GaussianBlur(f"{channels}x0e", widths)
        self.vector_blur = GaussianBlur(f"{vectors}x1o", widths)
        self.density_blur = GaussianBlur("0e", widths)
        spans = (torch.tensor(widths, dtype=torch.float64) ** 2 + _SPLINE_VARIANCE).sqrt()
        gains = nn.functional.pad(spans.repeat_interleave(channels), (own, moved + near), value=1)
        self.gains = Constant(gains)
        seen = f"{self.scalars + sent + near}x0e + {own + sent + moved + near}x1o"
        self.perceptron = VectorPerceptron(seen, irreps, hidden=hidden, gain=gain)

    def forward(self, pos: Any, features: Any, density: Any = None, **given: Tensor | None) -> Any:
        if isinstance(pos, Geometric):
            return self.update(pos, features, self.average(self.spread(pos, features), density))
        cloud, fine = check_cloud(self, pos, features, **given), bool(self.near)
        shapes = posed_lattices(cloud, resolution=self.resolution or 12.0, fine=fine)
        lattices = Lattices.join([posed.lattices for _, posed in shapes])
        sites = lattices.sites(*weighted_points(cloud, lattices), cloud.batch, fine=fine)
        mass = sites.stencil.spread(sites.mass).view(*lattices.box.shape[:4], 1)
        x = Geometric.split(cloud.features, self.scalars)
        normalized = self.normalized(x)
        near = None if sites.fine is None else fine_density(sites.fine.spread(sites.mass), lattices)
        density = blurred_density(self.density_blur, mass)[0]
        averages = self.averages(self.messages(normalized, sites), density, near)
        return self.update(x, sites, averages, normalized).flat()

    def spread(self, x: Geometric, sites: Sites) -> Tensor:
        """These points' share of the numerator before its blur, as ``(nodes, C)``."""
        if self.near:
            raise ValueError("A block with near channels must be called as block(pos, features).")
        return torch.cat(self.messages(self.normalized(x), sites), 1)

    def average(self, spread: Tensor, density: Tensor) -> Averages:
        """The averages at the nodes, from the sum of all shares and the survey's ``density``."""
        return self.averages(spread.tensor_split([len(self.sources)], 1), density[None], None)

    def update(
        self, x: Geometric, sites: Sites, averages: Averages, normalized: Geometric | None = None
    ) -> Geometric:
        """Read the averages and their gradients at the points, and add the perceptron's answer."""
        read = [
            Geometric(
                sites.stencil.read(averages.scalars), sites.stencil.gradient(averages.scalars)
            )
        ]
        if averages.vectors is not None:
            read.append(Geometric.split(sites.stencil.read(averages.vectors), 0))
        if averages.near is not None and sites.fine is not None:
            read.append(
                Geometric(sites.fine.read(averages.near), sites.fine.gradient(averages.near))
            )
        change = self.perceptron.mix(
            normalized or self.normalized(x), *read, gains=self.gains.value
        )
        return Geometric(x.scalars + change.scalars, change.vectors + x.vectors)

    def normalized(self, x: Geometric) -> Geometric:
        x = Geometric(nn.functional.layer_norm(x.scalars, (self.scalars,)), x.vectors)
        return x.with_normalized_vectors() if self.normalize else x

    def messages(self, normalized: Geometric, sites: Sites) -> list[Tensor]:
        """These points' shares at the nodes: of the scalars, then any vectors and near scalars."""
        scalars, vectors = normalized
        sent = [sites.stencil.spread(linear(scalars, self.sources) * sites.mass)]
        if self.vector_sources is not None:
            mixed = from_columns(self.vector_sources @ columns(vectors)).mT.flatten(1)
            sent.append(sites.stencil.spread(mixed * sites.mass))
        if self.near_sources is not None and sites.fine is not None:
            sent.append(sites.fine.spread(linear(scalars, self.near_sources) * sites.mass))
        return sent

    def averages(self, sent: Sequence[Tensor], density: Tensor, near: Tensor | None) -> Averages:
        """From the sums of all messages, and the densities of a batch on both lattices."""
        inverse = density.reciprocal()
        return Averages(
            blurred_mean(self.blur, sent[0], inverse),
            blurred_mean(self.vector_blur, sent[1], inverse) if self.vectors else None,
            sent[-1] * near.reciprocal() if self.near and near is not None else None,
        )


def effective_widths(blur: GaussianBlur) -> Tensor:
    """The widths of a blur together with the transfer to the lattice and back."""
    return (blur.widths.value**2 + _SPLINE_VARIANCE).sqrt()


def blurred_density(blur: GaussianBlur, mass: Tensor) -> tuple[Tensor, Tensor]:
    """From ``(shapes, X, Y, Z, 1)``: the density at each width, never zero, and the points' own."""
    density = blur(mass.expand(-1, -1, -1, -1, blur.widths.value.shape[0]))
    usual = (mass * density).sum((1, 2, 3), keepdim=True)
    return density + _EMPTY * usual, usual


def fine_density(mass: Tensor, lattices: Lattices) -> Tensor:
    """The masses ``(nodes, 1)`` on the fine lattice, kept from zero."""
    shape = lattices.fine_batch()
    usual = mass.new_zeros(lattices.box.shape[0]).index_add(0, shape, mass[:, 0].square())
    return mass + _FINE_EMPTY * usual.index_select(0, shape)[:, None]


def blurred_mean(blur: GaussianBlur, spread: Tensor, inverse_density: Tensor) -> Tensor:
    """Blur ``(nodes, C)``, and divide each group of channels by its width's density."""
    *box, groups = inverse_density.shape
    blurred = blur(spread.reshape(*box, spread.shape[1])).flatten(0, 3)
    by_width = blurred.unflatten(1, (groups, spread.shape[1] // groups))
    return (by_width * inverse_density.flatten(0, 3)[..., None]).flatten(1)


def _matrix(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, width) / width**0.5)
