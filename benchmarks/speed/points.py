"""Pointwise layers, heads, pose, neighbour search and steerable graph layers.

The rows against torch-cluster and torch-scatter need them installed, which ``.ci/pyg`` does, and
those against vesin need ``pip install vesin``.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import torch
from e3nn import nn as e3nn_nn
from e3nn import o3
from torch import Tensor, nn

from eqops import bases, graph
from eqops.models import Posed
from eqops.nn import Conditioning, Gate, InvariantNorms, Linear, Norm, Quadratic

from ..baselines.transolver import PhysicsAttention
from ._point_peers import E3nnConv, SoftmaxAttention, vesin_pairs
from .harness import Case, Setup

HAS_PYG = all(find_spec(name) for name in ("torch_cluster", "torch_scatter"))
HAS_VESIN = find_spec("vesin") is not None
NEIGHBOURS = 30
IRREPS = o3.Irreps("8x0e + 8x1o + 8x2e")


def cases() -> Iterator[Case]:
    yield from _searches()
    yield from _convolutions()
    yield from _periodic()
    yield from _attention()
    yield from _whole_shapes()
    yield from _pointwise()
    yield from _geometry()


def _radius(count: int) -> float:
    """The radius that gives a point of the unit cube about ``NEIGHBOURS`` neighbours."""
    return (NEIGHBOURS / count * 3 / (4 * math.pi)) ** (1 / 3)


def _on_cloud(count: int, function: Callable[[Tensor], object]) -> Setup:
    return lambda device: partial(function, torch.rand(count, 3, device=device))


def _on_layer(make: Callable[[], nn.Module], inputs: Callable[..., list], train: bool) -> Setup:
    def setup(device: torch.device) -> Callable[[], object]:
        layer = make().to(device)
        arguments = [x.to(device).requires_grad_(x.requires_grad) for x in inputs(layer)]
        if train:
            return lambda: layer(*arguments).square().mean().backward()
        return torch.no_grad()(lambda: layer(*arguments))

    return setup


def _features(count: int, layer: nn.Module) -> list[Tensor]:
    return [torch.randn(count, layer.irreps_in.dim, requires_grad=True)]


def _searches() -> Iterator[Case]:
    def peer(pos: Tensor, query: Tensor) -> Tensor:
        from torch_cluster import radius

        return radius(pos, query, _radius(len(pos)), max_num_neighbors=256)

    def row(
        name: str, size: str, ours: Setup, theirs: Setup, peer_name: str, slow: bool = False
    ) -> Case:
        return Case(name, size, ours, *((theirs, peer_name) if HAS_PYG else (None, "")), slow)

    for n in (10**4, 10**5, 10**6):
        size, r = f"{n:,} points, {NEIGHBOURS} neighbours", _radius(n)
        ours = _on_cloud(n, partial(graph.radius_pairs, radius=r))
        theirs = _on_cloud(n, lambda pos: peer(pos, pos))
        yield row("radius_pairs, one cloud", size, ours, theirs, "torch-cluster", n > 10**5)
        ours = _on_cloud(2 * n, lambda pos, n=n, r=r: graph.radius_pairs(pos[:n], r, query=pos[n:]))
        theirs = _on_cloud(2 * n, lambda pos: peer(*pos.chunk(2)))
        yield row("radius_pairs, two clouds", size, ours, theirs, "torch-cluster", n > 10**5)

    for n in (1000, 100_000):
        setups = [
            _on_cloud(n, partial(graph.farthest_points, count=256, backend=backend))
            for backend in ("default", "pyg")
        ]
        yield row("farthest_points", f"256 of {n:,} points", *setups, "pyg backend")

    def reduction(reduce: str, backend: str, device: torch.device) -> Callable[[], object]:
        values = torch.randn(100_000, 32, device=device)
        index = torch.randint(1000, (100_000,), device=device)
        return partial(graph.segment_reduce, values, index, 1000, reduce, backend=backend)

    for reduce in ("sum", "max"):
        setups = [partial(reduction, reduce, backend) for backend in ("default", "pyg")]
        yield row(f"segment_reduce, {reduce}", "100,000 rows of 32", *setups, "pyg backend")


def _convolutions() -> Iterator[Case]:
    def conv(n: int, mode: str | None) -> nn.Module:
        layer = graph.RadiusConv(IRREPS, IRREPS, radius=_radius(n), quadrature="sum")
        return layer if mode is None else E3nnConv(layer, mode)

    def cloud(n: int, _: nn.Module) -> list[Tensor]:
        return [torch.rand(n, 3), torch.randn(n, IRREPS.dim, requires_grad=True)]

    peers = {"uvw": "e3nn, the same layer", "uvu": "e3nn, NequIP's smaller layer"}
    for train, work in ((False, "inference"), (True, "training step")):
        for n, mode in ((1000, "uvw"), (1000, "uvu"), (10_000, "uvw"), (10_000, "uvu")):
            ours, theirs = (
                _on_layer(partial(conv, n, m), partial(cloud, n), train) for m in (None, mode)
            )
            peer = (theirs, peers[mode]) if HAS_PYG else (None, "")
            yield Case(f"RadiusConv, {work}", f"{n:,} points, {IRREPS}", ours, *peer, n > 1000)

    lattice, n = graph.Lattice.cube(32), 20_000
    size = f"{n:,} points, 32^3, {IRREPS}"
    encoder = partial(graph.SteerablePointsToGrid, IRREPS, IRREPS, lattice, radius=0.1)
    decoder = partial(graph.SteerableGridToPoints, IRREPS, IRREPS, lattice, radius=0.1)
    yield Case(
        "SteerablePointsToGrid, training step", size, _on_layer(encoder, partial(cloud, n), True)
    )

    def field(_: nn.Module) -> list[Tensor]:
        return [torch.rand(n, 3), torch.randn(1, *lattice.shape, IRREPS.dim, requires_grad=True)]

    yield Case("SteerableGridToPoints, training step", size, _on_layer(decoder, field, True))


def _periodic() -> Iterator[Case]:
    def setup(n: int, work: str, peer: bool, device: torch.device) -> Callable[[], object]:
        ndim = 2 if work == "in a plane" else 3
        radius = _radius(n) if ndim == 3 else (NEIGHBOURS / n / math.pi) ** 0.5
        settings = {"radius": radius, "quadrature": "sum"}
        layer = graph.RadiusConv(IRREPS, IRREPS, **settings, ndim=3 if peer else ndim)
        x = torch.randn(n, layer.irreps_in.dim, device=device, requires_grad=True)
        layer = (E3nnConv(layer, "uvu") if peer else layer).to(device)
        cell = (torch.eye(ndim) + 0.2 * torch.ones(ndim, ndim).tril(-1)).to(device)
        pos, given = torch.rand(n, ndim, device=device) @ cell, {"cell": cell}
        if work == "search":
            return partial(vesin_pairs if peer else graph.periodic_pairs, pos, radius, cell)
        if work == "inference":
            return torch.no_grad()(lambda: layer(pos, x, cell=cell))
        if work == "forces and stress":
            leaves = pos.requires_grad_(), cell.requires_grad_()
            return lambda: torch.autograd.grad(layer(pos, x, cell=cell).square().sum(), leaves)
        if work == "own edges":
            given = {"edges": torch.stack(graph.radius_pairs(pos, radius)[::-1])}
        return lambda: layer(pos, x, **given).square().mean().backward()

    names = {
        "search": "periodic_pairs",
        "inference": "RadiusConv, periodic, inference",
        "training": "RadiusConv, periodic, training step",
        "forces and stress": "RadiusConv, periodic, forces and stress",
        "in a plane": "RadiusConv, periodic in a plane, training step",
        "own edges": "RadiusConv, own edges, training step",
    }
    for work, name in names.items():
        for n in (100, 1000, 10_000):
            ours, theirs = (partial(setup, n, work, peer) for peer in (False, True))
            rival = "vesin" if work == "search" else "vesin and e3nn, NequIP's smaller layer"
            size = f"{n:,} points, {NEIGHBOURS} neighbours"
            yield Case(name, size, ours, *((theirs, rival) if HAS_VESIN else (None, "")), n > 1000)


def _attention() -> Iterator[Case]:
    irreps = o3.Irreps("40x0e + 8x1o")
    ours = partial(graph.PointAttention, irreps, irreps)

    def cloud(n: int, _: nn.Module) -> list[Tensor]:
        return [torch.rand(n, 3), torch.randn(n, irreps.dim, requires_grad=True)]

    name = "PointAttention, training step"
    for n in (1000, 10_000, 100_000):
        size, inputs = f"{n:,} points, {irreps}", partial(cloud, n)
        mine = _on_layer(ours, inputs, True)
        if n < 100_000:
            softmax = _on_layer(lambda: SoftmaxAttention(ours()), inputs, True)
            yield Case(name, size, mine, softmax, "the same with a fused softmax", n > 1000)
        slices = partial(PhysicsAttention, irreps.dim, 8, 32)
        theirs = _on_layer(slices, lambda layer, inputs=inputs: inputs(layer)[1:], True)
        yield Case(name, size, mine, theirs, "Transolver's, not equivariant", n > 10_000)


def _whole_shapes() -> Iterator[Case]:
    def setup(n: int, name: str, device: torch.device) -> Callable[[], object]:
        x = torch.randn(n, IRREPS.dim, device=device, requires_grad=True)
        pos, weights = torch.rand(n, 3, device=device), torch.rand(n, device=device)
        batch = torch.arange(n, device=device) * 8 // n
        if name == "e3nn":
            norm = e3nn_nn.BatchNorm(IRREPS, instance=True).to(device)
            call = partial(norm, x.view(8, -1, IRREPS.dim))
        elif name == "PyTorch Geometric":
            from torch_geometric.nn import global_add_pool

            shares = weights / global_add_pool(weights[:, None], batch)[batch, 0]

            def call() -> Tensor:
                return global_add_pool(x * shares[:, None], batch)
        else:
            layer = getattr(graph, name)(IRREPS).to(device)
            call = partial(layer, layer.prepare(pos, weights=weights, batch=batch), x)
        cotangent = torch.randn_like(call())
        return lambda: torch.autograd.grad(call(), x, cotangent)

    for name, peer in (("ShapeNorm", "e3nn"), ("ShapePool", "PyTorch Geometric")):
        for n in (4000, 200_000):
            ours, theirs = (partial(setup, n, each) for each in (name, peer))
            size = f"8 prepared shapes, {n:,} points, {IRREPS}"
            yield Case(f"{name}, training step", size, ours, theirs, peer)


def _pointwise() -> Iterator[Case]:
    irreps = "32x0e + 8x1o + 4x2e"
    gelu = nn.functional.gelu
    layers = {
        "Linear": (
            partial(Linear, irreps, irreps),
            partial(o3.Linear, irreps, irreps, biases=True),
        ),
        "Gate": (
            partial(Gate, irreps),
            partial(e3nn_nn.Gate, "32x0e", [gelu], "12x0e", [torch.sigmoid], "8x1o + 4x2e"),
        ),
        "Norm": (partial(Norm, irreps), None),
        "InvariantNorms": (partial(InvariantNorms, irreps), partial(o3.Norm, irreps)),
        "Quadratic": (partial(Quadratic, irreps, irreps), None),
    }
    for n in (500, 50_000):
        size, features = f"{n:,} points, {o3.Irreps(irreps)}", partial(_features, n)
        for name, (ours, theirs) in layers.items():
            peer = (_on_layer(theirs, features, True), "e3nn") if theirs else (None, "")
            yield Case(f"{name}, training step", size, _on_layer(ours, features, True), *peer)

    def conditioned(layer: nn.Module) -> list[Tensor]:
        return [*features(layer), torch.randn(1, 4)]

    def framed(layer: nn.Module) -> list[Tensor]:
        return [*features(layer), torch.randn(3), torch.randn(n, 3)]

    yield Case(
        "Conditioning, training step",
        size,
        _on_layer(partial(Conditioning, irreps, 4), conditioned, True),
    )
    head = _on_layer(partial(bases.LocalFrameHead, "0e + 1o + 2e"), framed, True)
    yield Case("LocalFrameHead, training step", f"{n:,} points, 0e + 1o + 2e", head)


def _geometry() -> Iterator[Case]:
    for n in (1000, 10**7):
        yield Case("pose", f"{n:,} points", _on_cloud(n, bases.pose), slow=n > 1000)
    posed = Posed(torch.sin, irreps_in="", irreps_out="1o")
    yield Case("Posed, without its model", "100,000 points", _on_cloud(10**5, posed))
    for n in (10**4, 10**6):
        estimates = {
            "estimate_weights": bases.estimate_weights,
            "estimate_normals": bases.estimate_normals,
            "estimate_curvature": lambda pos: bases.estimate_curvature(pos, pos),
        }
        for name, estimate in estimates.items():
            on_sphere = _on_cloud(n, lambda pos, f=estimate: f(nn.functional.normalize(pos - 0.5)))
            yield Case(name, f"{n:,} points", on_sphere, slow=n > 10**4)
