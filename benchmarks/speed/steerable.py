"""SteerableGINO against Transolver at its published size, with a new cloud on every call."""

from collections.abc import Iterator
from functools import partial

import torch

from eqops.graph import Lattice, spline_stencil
from eqops.models import SteerableGINO
from eqops.spectral import GaussianBlur

from ..baselines.transolver import Transolver
from .eqgino import car_points
from .harness import Case


def model_call(device, *, count, train, peer=False, shapes=1, dtype=torch.float32, graded=False):
    """A training step (forward, loss, backward, Adam) or a prediction of pressure and shear."""
    points = car_points(shapes * count, graded).to(device, dtype)
    inputs = {
        "weights": torch.ones_like(points[:, 0]),
        "normals": torch.nn.functional.normalize(points - points.mean(0)),  # time ignores values
        "directions": torch.eye(3).to(points)[:2].expand(shapes, 2, 3),
        "batch": torch.arange(shapes, device=device).repeat_interleave(count)
        if shapes > 1
        else None,
    }
    if peer:
        model = Transolver("", "0e + 1o", directions=2)
    else:
        settings = SteerableGINO.settings_for([(points[:count], inputs["weights"][:count])])
        model = SteerableGINO.build("", "0e + 1o", directions=2, normals=True, **settings)
    optimizer = torch.optim.Adam(model.to(device, dtype).parameters())

    def call():
        with torch.set_grad_enabled(train):
            out = model(points * (1 + 0.05 * torch.rand(3, device=device)), **inputs)
        if train:
            (out[:, 1:] - inputs["normals"]).abs().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    return call


def transfer_call(device, *, count):
    pos, values = torch.rand(count, 3, device=device) - 0.5, torch.randn(count, 32, device=device)

    def call():
        stencil = spline_stencil(pos, Lattice.cube(32, 0.6))
        field = stencil.spread(values)
        return stencil.read(field), stencil.gradient(field)

    return call


def blur_call(device, *, side):
    blur = GaussianBlur("8x0e", [1.0, 2.0, 4.0, 8.0]).to(device)
    return partial(blur, torch.randn(1, side, side, side, 32, device=device))


def cases() -> Iterator[Case]:
    work = {True: "SteerableGINO, training step", False: "SteerableGINO, inference"}
    for count in [70_000, 3_586]:
        for train, name in work.items():
            ours = partial(model_call, count=count, train=train)
            yield Case(name, f"{count:,} points", ours, partial(ours, peer=True), "Transolver")
    for count in [3_000, 300_000]:
        call = partial(transfer_call, count=count)
        yield Case("spline_stencil, to a lattice and back", f"{count:,} points, 32 channels", call)
    for side in [16, 64]:
        yield Case("GaussianBlur", f"{side}^3, 32 channels", partial(blur_call, side=side))

    others = {
        "16 shapes of 3,586 points": {"count": 3_586, "shapes": 16},
        "70,000 points, float64": {"count": 70_000, "dtype": torch.float64},
        "70,000 points, graded": {"count": 70_000, "graded": True},
    }
    for size, settings in others.items():
        for train, name in work.items():
            yield Case(name, size, partial(model_call, train=train, **settings), slow=True)
    for count in [100_000, 1_000_000, 10_000_000]:
        call = partial(model_call, count=count, train=False)
        yield Case(work[False], f"{count:,} points", call, slow=True)
