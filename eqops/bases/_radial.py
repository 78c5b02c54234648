"""Functions of a distance."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from ..nn import Constant


def smooth_cutoff(squared: Tensor, radius: float | Tensor) -> Tensor:
    r"""The window :math:`(1 - r^2 / R^2)^3` inside ``radius``, and zero beyond it.

    It takes the *squared* distance, so it is smooth in the positions where two points meet. Its
    value and two derivatives vanish at the radius, so a pair that rounding moves across it
    changes nothing.

    Examples
    --------
    >>> smooth_cutoff(torch.tensor([0.0, 2, 4, 9]), radius=2)
    tensor([1.0000, 0.1250, 0.0000, 0.0000])
    """
    return (1 - squared / radius**2).relu() ** 3


class RadialBasis(nn.Module, ABC):
    """Fixed functions of distance that fall smoothly to zero at a cutoff.

    Calling a basis maps distances ``(...)`` to ``(..., size)``. Layers call :meth:`of_squared`,
    which has derivatives of every order at zero distance. A subclass defines :meth:`profiles`.

    Parameters
    ----------
    size : int
        The number of functions.
    cutoff : float
        The distance at which all of them vanish.

    Examples
    --------
    >>> class Powers(RadialBasis):
    ...     def profiles(self, s):
    ...         return torch.stack([s**n for n in range(self.size)], -1)
    >>> Powers(size=2, cutoff=1.0)(torch.tensor(0.5))
    tensor([0.4219, 0.1055])
    """

    def __init__(self, size: int, cutoff: float) -> None:
        super().__init__()
        if size < 1 or not 0 < cutoff < math.inf:
            raise ValueError(
                f"size={size} and cutoff={cutoff} give no basis. Pass a size of 1 or more and a "
                "positive, finite cutoff."
            )
        self.size, self.cutoff = size, cutoff

    @abstractmethod
    def profiles(self, s: Tensor) -> Tensor:
        """The functions before the window, at ``s = (r / cutoff)**2`` between 0 and 1."""

    def of_squared(self, squared: Tensor) -> Tensor:
        """The basis at squared distances."""
        s = (squared / self.cutoff**2).clamp(max=1)
        return self.profiles(s) * smooth_cutoff(s, 1.0)[..., None]

    def forward(self, distance: Tensor) -> Tensor:
        return self.of_squared(distance * distance)

    def extra_repr(self) -> str:
        return f"size={self.size}, cutoff={self.cutoff}"


class GaussianBasis(RadialBasis):
    r"""Overlapping bumps at evenly spaced distances, under :func:`smooth_cutoff`.

    .. math:: b_k = \exp\Big({-\Big(\frac{s - s_k}{s_{k+1} - s_k}\Big)^2}\Big)\,(1 - s)^3,
              \qquad s = (r / R)^2, \quad s_k = (k / n)^2

    Parameters
    ----------
    size : int
        The number n of bumps.
    cutoff : float
        The distance R at which all of them vanish.

    Examples
    --------
    >>> GaussianBasis(size=4, cutoff=0.1)(torch.tensor([0.0, 0.05, 0.1])).argmax(-1)[:2]
    tensor([0, 2])
    """

    def __init__(self, size: int, cutoff: float) -> None:
        super().__init__(size, cutoff)
        knots = torch.linspace(0, 1, size + 1, dtype=torch.float64) ** 2
        self.centres, self.widths = Constant(knots[:-1]), Constant(knots.diff())

    def profiles(self, s: Tensor) -> Tensor:
        first = (-1, *[1] * s.ndim)  # with the bumps on the first axis, the arithmetic vectorises
        t = (s - self.centres.value.view(first)) / self.widths.value.view(first)
        return (-t * t).clamp(min=-40).exp().movedim(0, -1)  # no slow, subnormal values


class PolynomialBasis(RadialBasis):
    r"""Chebyshev polynomials of the squared distance, under :func:`smooth_cutoff`.

    .. math:: b_k = T_k(1 - 2s)\,(1 - s)^3, \qquad s = (r / R)^2

    Parameters
    ----------
    size : int
        The number of polynomials, from degree 0.
    cutoff : float
        The distance R at which all of them vanish.

    Examples
    --------
    >>> PolynomialBasis(size=3, cutoff=1.0)(torch.tensor(0.5))
    tensor([ 0.4219,  0.2109, -0.2109])
    """

    def profiles(self, s: Tensor) -> Tensor:
        terms = [torch.ones_like(s), 1 - 2 * s]
        for _ in range(2, self.size):
            terms.append(2 * terms[1] * terms[-1] - terms[-2])
        return torch.stack(terms[: self.size]).movedim(0, -1)


class SinusoidalEmbedding(nn.Module):
    r"""The embedding of a distance in the published EqGINO.

    .. math:: E(t) = (\sin\omega_0 t, \cos\omega_0 t, \sin\omega_1 t, \dots),
              \qquad \omega_j = \mathrm{base}^{-j}

    The exponent is not divided by the number of frequencies, as it is in a transformer. With the
    published base, only the first sine and cosine vary much. Maps ``(...)`` to ``(..., size)``.

    Parameters
    ----------
    size : int
        An even number of outputs.
    base : float
        The ratio of one frequency to the next.

    Examples
    --------
    >>> SinusoidalEmbedding(4, base=2)(torch.tensor(torch.pi / 2))[[0, 2, 3]]
    tensor([1.0000, 0.7071, 0.7071])
    """

    def __init__(self, size: int = 64, base: float = 10000.0) -> None:
        super().__init__()
        if size < 2 or size % 2:
            raise ValueError(f"size={size} does not split into sines and cosines. Pass 2, 4, ...")
        self.size = size
        frequencies = base ** -torch.arange(size // 2, dtype=torch.float64)
        self.frequencies = Constant(frequencies * (frequencies > 1e-22))  # no slow subnormals

    def forward(self, distance: Tensor) -> Tensor:
        phase = distance[..., None] * self.frequencies.value
        return torch.stack([phase.sin(), phase.cos()], -1).flatten(-2)
