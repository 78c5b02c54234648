"""A small call of every public operator and model."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from eqops import bases, graph, groups, models, nn, spectral
from eqops.data import Sample
from tests.training.bodies import body


class Case(NamedTuple):
    """``make()`` builds a module or returns a function, to be called with these arguments."""

    make: Callable
    args: tuple
    keywords: dict


def layer(make, *args, **keywords):
    return Case(make, args, keywords)


def function(call, *args, **keywords):
    return Case(lambda: call, args, keywords)


def moved(tree, device):
    return tree_map_only(torch.Tensor, lambda x: x.to(device), tree)


def tensors(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def assert_agree(found, expected, tolerance):
    """Each tensor is on the device, and within ``tolerance`` of the norm of the CPU's."""
    found, expected = tensors(found), tensors(expected)
    assert any(x.any() for x in expected)
    for number, (a, b) in enumerate(zip(found, expected, strict=True)):
        assert (a.device.type, a.dtype, a.shape) == ("cuda", b.dtype, b.shape), number
        a, b = a.detach().cpu().double(), b.detach().double()
        assert (a - b).norm() <= tolerance * b.norm(), f"tensor {number} of shape {b.shape}"


GENERATOR = torch.Generator().manual_seed(0)
randn = partial(torch.randn, generator=GENERATOR)


def ellipsoids(shapes, points=60):
    """The keywords of a point model's call, with ``pos`` among them."""
    normals = torch.nn.functional.normalize(randn(shapes * points, 3))
    return {
        "pos": normals * torch.tensor([0.9, 0.6, 0.4]),
        "weights": 0.1 + randn(shapes * points).abs() / 9,
        "batch": torch.arange(shapes).repeat_interleave(points),
        "normals": normals,
        "directions": randn(shapes, 1, 3),
    }


IRREPS, LATTICE = "0e + 1o", graph.Lattice.cube(4)
CLOUD = ellipsoids(2)
POS, NORMALS, BATCH = CLOUD["pos"], CLOUD["normals"], CLOUD["batch"]
POINTS = {"weights": CLOUD["weights"], "batch": BATCH}
QUERIES = {"query": 0.9 * POS[::7], "query_batch": BATCH[::7]}
X, CONDITIONS = randn(120, 4), randn(2, 1)
FIELD, PLANE = randn(2, 4, 4, 4, 4), randn(2, 6, 8, 3)
MATRIX, SWAP = (
    groups.rotation_about(torch.tensor([1.0, 2, 3]), torch.tensor(0.7)).float(),
    torch.eye(3)[[1, 0, 2]],
)
CELL, MESH = 2 * torch.eye(3) + randn(2, 3, 3) / 5, body(0, 60)
CHANNEL = {"boundary": ("periodic", "wall"), "ndim": 2}
CALL = {"features": X[:, :1], "conditions": CONDITIONS, **CLOUD}
BARE = {name: value for name, value in CALL.items() if name != "normals"}


def conv(**options):
    return graph.RadiusConv(IRREPS, IRREPS, radius=0.5, **options)


def eqgino(**options):
    sizes = {"size": 6, "radius": 0.6, "width": 4, "depth": 1}
    return models.EqGINO.build("0e", IRREPS, conditions=1, **sizes, **options)


def steerable(**options):
    sizes = {"resolution": 2, "width": 8, "depth": 1, "channels": 2}
    return models.SteerableGINO.build(
        "0e", IRREPS, conditions=1, directions=1, normals=True, **sizes, **options
    )


def mesh_geometry(pos, triangles):
    sample = Sample.from_triangles(pos, triangles)
    return sample.pos, sample.weights, sample.normals


def posed(pos, weights, batch):
    """Coordinates along the principal axes, whose signs are arbitrary."""
    return bases.pose(pos, weights=weights, batch=batch).to_local(pos, batch).abs()


POINTWISE = {
    "MLP": layer(partial(nn.MLP, [4, 8, 2]), X),
    "Linear": layer(partial(nn.Linear, IRREPS, IRREPS), X),
    "Linear, wide": layer(partial(nn.Linear, "64x1o", "64x1o"), randn(5, 192)),
    "Gate": layer(partial(nn.Gate, "1o"), X),
    "Norm": layer(partial(nn.Norm, IRREPS), X),
    "InvariantNorms": layer(partial(nn.InvariantNorms, IRREPS), X),
    "Quadratic": layer(partial(nn.Quadratic, IRREPS, "0e + 2e"), X),
    "Polynomial": layer(partial(nn.Polynomial, IRREPS, "2e"), X),
    "VectorPerceptron": layer(partial(nn.VectorPerceptron, IRREPS, IRREPS), X),
    "Conditioning": layer(partial(nn.Conditioning, IRREPS, 1), X, CONDITIONS, BATCH),
    "PolynomialBasis": layer(partial(bases.PolynomialBasis, 3, 1.0), X.abs()),
    "LocalFrameHead": layer(partial(bases.LocalFrameHead, IRREPS), X, POS, NORMALS),
}
GEOMETRY = {
    "pose": function(posed, POS, **POINTS),
    "estimate_weights": function(bases.estimate_weights, POS, batch=BATCH),
    "estimate_normals": function(bases.estimate_normals, POS, batch=BATCH),
    "estimate_curvature": function(bases.estimate_curvature, POS, NORMALS, batch=BATCH),
    "from_triangles": function(mesh_geometry, MESH.pos, MESH.faces),
    "radius_pairs": function(graph.radius_pairs, POS, 0.5, batch=BATCH, **QUERIES),
    "periodic_pairs": function(graph.periodic_pairs, POS, 0.5, CELL, batch=BATCH),
    "farthest_points": function(graph.farthest_points, POS, 5, batch=BATCH),
    "segment_reduce": function(graph.segment_reduce, X, BATCH, 2, "mean"),
    "lattice_graph": function(graph.lattice_graph, POS, LATTICE, 0.7, **POINTS),
    "transform_features": function(groups.transform_features, randn(7, 9), "0o + 1o + 2e", MATRIX),
    "transform_grid": function(groups.transform_grid, FIELD, IRREPS, SWAP),
    "wigner_d": function(groups.wigner_d, "1e + 2e", MATRIX),
    "tensor_to_irreps": function(groups.tensor_to_irreps, randn(7, 3, 3)),
    "von_mises": function(lambda x: groups.von_mises(groups.irreps_to_tensor(x)), randn(7, 6)),
}
ON_POINTS = {
    "RadiusConv": layer(conv, POS, X, **POINTS, **QUERIES),
    "RadiusConv, periodic": layer(conv, POS, X, cell=CELL, periodic=[True, False, True], **POINTS),
    "RadiusConv, own edges": layer(conv, POS, X, edges=torch.stack(graph.radius_pairs(POS, 0.5))),
    "RadiusConv, planar": layer(partial(conv, ndim=2), POS[:, :2], X[:, :3]),
    "RadiusConv, wide": layer(partial(graph.RadiusConv, IRREPS, "64x1o", radius=0.5), POS, X),
    "PointAttention": layer(
        partial(graph.PointAttention, IRREPS, IRREPS),
        POS,
        X,
        query_features=X[::7],
        **POINTS,
        **QUERIES,
    ),
    "ShapeNorm": layer(partial(graph.ShapeNorm, IRREPS), POS, X, batch=torch.arange(120) % 3),
    "ShapePool": layer(partial(graph.ShapePool, IRREPS), POS, X, **POINTS),
    "ShapePool, max": layer(partial(graph.ShapePool, "4x0e", "max"), POS, X, **POINTS),
    "PointsToGrid and back": layer(
        lambda: nn.Sequential(
            graph.PointsToGrid(IRREPS, LATTICE, 0.7),
            graph.GridToPoints(IRREPS, LATTICE, 0.7, tabulate=False),
        ),
        POS,
        X,
        **POINTS,
        **QUERIES,
    ),
    "SteerablePointsToGrid and back": layer(
        lambda: nn.Sequential(
            graph.SteerablePointsToGrid(IRREPS, IRREPS, LATTICE, radius=0.7),
            graph.SteerableGridToPoints(IRREPS, IRREPS, LATTICE, radius=0.7),
        ),
        POS,
        X,
        **POINTS,
        **QUERIES,
    ),
}
ON_GRIDS = {
    **{
        kind.__name__: layer(partial(kind, "1o"), FIELD[..., 1:])
        for kind in (spectral.Curl, spectral.Divergence, spectral.Gradient, spectral.Laplacian)
    },
    "Gradient, walls": layer(partial(spectral.Gradient, "0e", **CHANNEL), PLANE[..., :1]),
    "SteerableSpectralConv, walls": layer(
        partial(spectral.SteerableSpectralConv, IRREPS, IRREPS, 3, **CHANNEL), PLANE
    ),
    "SteerableGridConv, walls": layer(
        partial(spectral.SteerableGridConv, IRREPS, "0o", 4, stride=2, **CHANNEL), PLANE
    ),
    "InverseLaplacian": layer(spectral.InverseLaplacian, FIELD[..., :1]),
    "LerayProjection": layer(spectral.LerayProjection, FIELD[..., 1:]),
    "IsotropicSpectralConv": layer(
        partial(spectral.IsotropicSpectralConv, IRREPS, IRREPS, 2), FIELD
    ),
    "IsotropicSpectralConv, orbits": layer(
        lambda: spectral.IsotropicSpectralConv("4x0e", "2x0e", radial=spectral.orbit_partition(4)),
        FIELD,
    ),
    "SteerableSpectralConv": layer(
        partial(spectral.SteerableSpectralConv, IRREPS, "1e + 2e", 2), FIELD
    ),
    "SteerableGridConv": layer(partial(spectral.SteerableGridConv, IRREPS, IRREPS), FIELD),
    "GaussianBlur": layer(partial(spectral.GaussianBlur, "0e + 0e", [1.0, 2.0]), FIELD),
    "Resample": layer(partial(spectral.Resample, IRREPS, factor=2), FIELD),
}
MODELS = {
    "EqFNO": layer(
        partial(models.EqFNO.build, IRREPS, "1o", conditions=1, modes=2, depth=1),
        FIELD,
        conditions=CONDITIONS,
    ),
    "EqFNO, planar": layer(
        partial(models.EqFNO.build, IRREPS, "0o", modes=3, depth=1, ndim=2), PLANE
    ),
    "EqGINO": layer(eqgino, **BARE, **QUERIES),
    "EqGINO, twice differentiable": layer(partial(eqgino, twice_differentiable=True), **BARE),
    "SteerableGINO": layer(steerable, **CALL, **QUERIES),
    "SteerableGINO, smooth": layer(partial(steerable, smooth=True), **CALL, **QUERIES),
    "SteerableGINO, flow prior": layer(
        lambda: steerable(prior=graph.FlowPrior(resolution=2)), **CALL
    ),
    "SteerableGINO, elastic prior": layer(
        lambda: models.SteerableGINO.build(
            "2x0e",
            IRREPS,
            directions=1,
            resolution=2,
            width=8,
            depth=1,
            prior=graph.ElasticPrior("2x0e", fixed=0, loaded=1, cells=100),
        ),
        MESH.pos,
        torch.stack([MESH.pos[:, 0] < -0.3, MESH.pos[:, 0] > 0.3], 1).float(),
        directions=MATRIX[0],
        weights=MESH.weights,
        faces=MESH.faces,
    ),
    "Posed": layer(lambda: models.Posed(eqgino()), **BARE),
    "FrameAveraged": layer(lambda: models.FrameAveraged(conv()), POS, X, **POINTS),
}
CASES = POINTWISE | GEOMETRY | ON_POINTS | ON_GRIDS | MODELS
