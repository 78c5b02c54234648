"""EqGINO against the direct evaluation of its formulas, with a new cloud on every call."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from eqops.data import read
from eqops.graph import GridToPoints, Lattice, PointsToGrid, lattice_graph
from eqops.models import EqGINO

from ..baselines import plain_eqgino
from .harness import Case

FEATURES = CONDITIONS = 8  # as for the Ahmed body


def car_mesh() -> tuple[Tensor, Tensor]:
    """Vertices and triangles: of a real car if EQOPS_TEST_DATA is set, or else of a likeness."""
    if folder := os.environ.get("EQOPS_TEST_DATA"):
        sample = read(Path(folder) / "shapenetcar/data/001/tri_mesh.ply")
        return sample.pos.float(), sample.faces
    n = 64
    polar, azimuth = torch.cartesian_prod(*[torch.linspace(0, 1, n)] * 2).T * torch.pi
    ray = torch.stack(
        [polar.cos(), polar.sin() * (2 * azimuth).cos(), polar.sin() * (2 * azimuth).sin()], 1
    )
    x, y, z = (ray / ray.norm(p=6, dim=1, keepdim=True)).T  # a rounded box
    height = 0.85 + 0.55 * (-(((x + 0.15) / 0.5) ** 4)).exp()  # bonnet and cabin, in metres
    vertices = torch.stack([2.25 * x, 0.9 * y, height * (z + 1) / 2], 1)
    corner = torch.arange(n * n).view(n, n)[:-1, :-1].reshape(-1, 1)
    return vertices, (corner + torch.tensor([0, 1, n, 1, n + 1, n])).view(-1, 3)


def car_points(count: int, graded: bool = False) -> Tensor:
    """Random points on a car. If ``graded``, nine in ten lie on a hundredth of its triangles."""
    vertices, faces = car_mesh()
    a, b, c = vertices[faces].unbind(1)
    chance = torch.linalg.cross(b - a, c - a).norm(dim=1)
    if graded:
        dense = (a - a[0]).norm(dim=1).argsort()[: len(a) // 100]
        chance[dense] *= 9 * chance.sum() / chance[dense].sum()
    face = chance.multinomial(count, replacement=True)
    u, v = torch.rand(count, 1).sqrt(), torch.rand(count, 1)
    return a[face].lerp(b[face].lerp(c[face], v), u)


def model_call(
    device, *, count, train, plain=False, radius=0.1, size=32, groups=2, shapes=1,
    dtype=torch.float32, graded=False,
):  # fmt: skip
    """A training step (forward, loss, backward, Adam) or a prediction, with three outputs."""
    state = plain_eqgino.random_state(FEATURES, CONDITIONS, size=size, groups=groups)
    points = car_points(shapes * count, graded).to(device, dtype)
    features = torch.randn(len(points), FEATURES, device=device, dtype=dtype)
    conditions = torch.randn(shapes, CONDITIONS, device=device, dtype=dtype)
    flow = torch.eye(3, device=device, dtype=dtype)[:1].expand(shapes, 1, 3)
    if plain:
        state = {key: value.to(device) for key, value in state.items()}
        parameters = [v.requires_grad_() for v in state.values() if v.dtype != torch.long]
        model = partial(plain_eqgino.forward, state, radius=radius, direction=flow[0, 0])
        model = partial(model, conditions=conditions[0])
    else:
        module = EqGINO.from_reference(state, radius=radius).to(device, dtype)
        parameters = list(module.parameters())
        batch = torch.arange(shapes, device=device).repeat_interleave(count) if shapes > 1 else None
        model = partial(module, conditions=conditions, directions=flow, batch=batch)
    optimizer = torch.optim.Adam(parameters, lr=5e-4) if train else None

    def call():
        with torch.set_grad_enabled(train):
            out = model(points * (1 + 0.05 * torch.rand(3, device=device)), features)
        if train:
            (out - features[:, :3]).abs().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    return call


def operator_call(device, *, name, count):
    lattice = Lattice.cube(32)
    pos = car_points(count).to(device)
    pos = (pos - pos.mean(0)) / (pos - pos.mean(0)).norm(dim=1).max()
    if name == "lattice_graph":
        return lambda: lattice_graph(pos, lattice, 0.1)
    if name == "PointsToGrid":
        operator, inputs = PointsToGrid("8x0e", lattice, 0.1), (pos, torch.randn(count, 8))
    else:
        operator, inputs = (
            GridToPoints("64x0e", lattice, 0.1),
            (torch.randn(1, 32, 32, 32, 64), pos),
        )
    operator.to(device).requires_grad_(False)
    return partial(operator, *(x.to(device) for x in inputs))


def cases() -> Iterator[Case]:
    work = {True: "EqGINO, training step", False: "EqGINO, inference"}
    for count, radius in [(70_000, 0.1), (3_586, 0.15)]:
        for train, name in work.items():
            ours = partial(model_call, count=count, radius=radius, train=train)
            size = f"{count:,} points, radius {radius}"
            yield Case(name, size, ours, partial(ours, plain=True), "direct formulas")

    for name in ["lattice_graph", "PointsToGrid", "GridToPoints"]:
        for count in [3_000, 300_000]:
            yield Case(name, f"{count:,} points", partial(operator_call, name=name, count=count))

    others = {
        "100,000 points": {"count": 100_000},
        "1,000,000 points": {"count": 1_000_000},
        "16 shapes of 3,586 points": {"count": 3_586, "shapes": 16, "radius": 0.15},
        "70,000 points, float64": {"count": 70_000, "dtype": torch.float64},
        "70,000 points, graded": {"count": 70_000, "graded": True},
        "70,000 points, 40^3 lattice, 4 groups": {"count": 70_000, "size": 40, "groups": 4},
        "70,000 points, 64^3 lattice": {"count": 70_000, "size": 64, "radius": 0.05},
    }
    for size, settings in others.items():
        for train, name in work.items():
            yield Case(name, size, partial(model_call, train=train, **settings), slow=True)
    huge = partial(model_call, count=10_000_000, train=False)
    yield Case(work[False], "10,000,000 points", huge, slow=True)
