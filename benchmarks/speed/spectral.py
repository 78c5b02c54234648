"""Spectral convolutions, fixed operators and EqFNO."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from neuralop.layers.spectral_convolution import SpectralConv
from neuralop.models import FNO
from torch import nn

from eqops import spectral
from eqops.models import EqFNO
from eqops.nn import Quadratic

from .harness import Case, Setup

MIXED, FLOW = "16x0e + 16x1o", "8x0e + 4x1o + 4x1e"
FIXED = (
    spectral.Gradient,
    spectral.Divergence,
    spectral.Curl,
    spectral.Laplacian,
    spectral.InverseLaplacian,
    spectral.LerayProjection,
)


def _step(build: Callable[[], nn.Module], size: int, *, channels: int | None = None) -> Setup:
    """A forward and backward pass. ``channels`` is for peers, which put them first."""

    def setup(device: torch.device) -> Callable[[], object]:
        layer, cube = build().to(device), (size,) * 3
        shape = (channels, *cube) if channels else (*cube, layer.irreps_in.dim)
        x = torch.randn(1, *shape, device=device, requires_grad=True)
        grad = torch.randn_like(layer(x))
        return lambda: torch.autograd.grad(layer(x), [x, *layer.parameters()], grad)

    return setup


def _block() -> nn.Module:
    conv = spectral.SteerableSpectralConv(FLOW, FLOW, 8)
    return spectral.FourierBlock(conv, Quadratic(FLOW, FLOW, channels=4))


def cases() -> Iterator[Case]:
    for size, modes in ((32, 8), (64, 12)):
        peer = _step(partial(SpectralConv, 64, 64, (2 * modes,) * 3), size, channels=64)
        for layer, irreps in (
            (spectral.IsotropicSpectralConv, "64x0e"),
            (spectral.SteerableSpectralConv, MIXED),
        ):
            yield Case(
                f"{layer.__name__}, forward and backward",
                f"{size}³, {2 * modes} modes across, {irreps}",
                _step(partial(layer, irreps, irreps, modes), size),
                peer,
                "neuraloperator SpectralConv",
                slow=size > 32,
            )
    for groups in (1, "depthwise"):
        build = partial(spectral.SteerableSpectralConv, MIXED, MIXED, groups=groups)
        size = f"32³, all modes, {MIXED}, groups={groups}"
        yield Case("SteerableSpectralConv, forward and backward", size, _step(build, 32))
    yield Case("FourierBlock, forward and backward", f"32³, {FLOW}", _step(_block, 32))
    for size in (24, 48):
        yield Case(
            "EqFNO, forward and backward",
            f"{size}³, 16 modes across, 32 components, 3 blocks",
            _step(partial(EqFNO.build, "1o", "1o"), size),
            _step(partial(FNO, (16,) * 3, 3, 3, 32, 3), size, channels=3),
            "neuraloperator FNO",
        )
    for size in (32, 128):
        yield Case(
            "orbit_partition", f"{size}³", lambda _, n=size: partial(spectral.orbit_partition, n)
        )
        resample = partial(spectral.Resample, "1o", size * 3 // 2)
        yield Case(
            "Resample, forward and backward", f"{size}³, refined 1.5x", _step(resample, size)
        )
        for operator in FIXED:
            yield Case(
                f"{operator.__name__}, forward and backward", f"{size}³", _step(operator, size)
            )
