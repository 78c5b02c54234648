"""Spectral convolutions, fixed operators and EqFNO."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from e3nn.nn.models.v2104.voxel_convolution import Convolution
from neuralop.layers.resample import resample as peer_resample
from neuralop.layers.spectral_convolution import SpectralConv
from neuralop.losses.differentiation import FiniteDiff, FourierDiff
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


def _step(
    build: Callable[[], nn.Module],
    size: int,
    *,
    channels: int | None = None,
    ndim: int = 3,
    batch: int = 1,
) -> Setup:
    """A forward and backward pass. ``channels`` is for peers, which put them first."""

    def setup(device: torch.device) -> Callable[[], object]:
        layer, cube = build().to(device), (size,) * ndim
        shape = (channels, *cube) if channels else (*cube, layer.irreps_in.dim)
        x = torch.randn(batch, *shape, device=device, requires_grad=True)
        grad = torch.randn_like(layer(x))
        return lambda: torch.autograd.grad(layer(x), [x, *layer.parameters()], grad)

    return setup


def _block() -> nn.Module:
    conv = spectral.SteerableSpectralConv(FLOW, FLOW, 8)
    return spectral.FourierBlock(conv, Quadratic(FLOW, FLOW, channels=4))


class _Function(nn.Module):
    def __init__(self, function: Callable) -> None:
        super().__init__()
        self.forward = function


def _planes_and_kernels() -> Iterator[Case]:
    plane = partial(_step, ndim=2, batch=4)
    yield Case(
        "SteerableSpectralConv in 2D, forward and backward",
        "4 x 128², 32 modes across, 16x0e + 8x1o",
        plane(partial(spectral.SteerableSpectralConv, *["16x0e + 8x1o"] * 2, 16, ndim=2), 128),
        plane(partial(SpectralConv, 32, 32, (32, 32)), 128, channels=32),
        "neuraloperator SpectralConv",
    )
    yield Case(
        "EqFNO in 2D, forward and backward",
        "4 x 64², 16 modes across, 20 components, 3 blocks",
        plane(partial(EqFNO.build, "0o", "0o", ndim=2), 64),
        plane(partial(FNO, (16, 16), 1, 1, 20, 3), 64, channels=1),
        "neuraloperator FNO",
    )
    walls = FiniteDiff(2, periodic_in_x=False, periodic_in_y=False)
    for boundary, peer in (("periodic", FourierDiff(2)), ("wall", walls)):
        yield Case(
            "Gradient in 2D, forward and backward",
            f"4 x 256², {boundary}",
            plane(partial(spectral.Gradient, boundary=boundary, ndim=2), 256),
            plane(partial(_Function, peer.gradient), 256, channels=1),
            f"neuraloperator {type(peer).__name__}",
        )
    yield Case(
        "Resample by a factor, forward and backward",
        "32³, 8x0e, refined 2x",
        _step(partial(spectral.Resample, "8x0e", factor=2), 32),
        _step(partial(_Function, lambda x: peer_resample(x, 2, [2, 3, 4])), 32, channels=8),
        "neuraloperator resample",
    )
    irreps = "8x0e + 4x1o + 2x2e"
    ours = partial(spectral.SteerableGridConv, irreps, irreps, boundary="wall")
    for size in (16, 32):
        yield Case(
            "SteerableGridConv, forward and backward",
            f"{size}³, kernel of 3³, {irreps}",
            _step(ours, size),
            _step(partial(Convolution, irreps, irreps, "0e + 1o + 2e", 3.9, 3), size, channels=30),
            "e3nn voxel Convolution",
        )


def cases() -> Iterator[Case]:
    yield from _planes_and_kernels()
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
