from functools import partial

import pytest
import torch
from e3nn.o3 import Irreps
from torch import nn

from eqops.bases import estimate_weights
from eqops.data import read
from eqops.graph import Lattice, SteerableGridToPoints, SteerablePointsToGrid
from eqops.groups import (
    finite_group,
    random_orthogonal,
    random_rotation,
    transform_features,
    transform_grid,
)
from eqops.models import EqGINO, FrameAveraged, Posed
from eqops.nn import MLP
from tests.bases.shapes import TIED, box
from tests.nn.contract import assert_contract, assert_traces


class ThroughALattice(nn.Module):
    """Equivariant under the cube's 48 symmetries about the origin, and no more."""

    irreps_in, irreps_out = Irreps("0e + 1o"), Irreps("0e + 1o + 1e + 2e")

    def __init__(self, extent=3.0):
        super().__init__()
        lattice, hidden, radius = Lattice.cube(4, extent), "0e + 1o + 1e", 0.83 * extent
        self.encoder = SteerablePointsToGrid(self.irreps_in, hidden, lattice, radius=radius)
        self.decoder = SteerableGridToPoints(hidden, self.irreps_out, lattice, radius=radius)

    def forward(self, pos, features, *, weights=None, batch=None):
        return self.decoder(
            self.encoder(pos, features, weights=weights, batch=batch), pos, batch=batch
        )


class Oblivious(nn.Module):
    """Treats every component as a plain number."""

    irreps_in, irreps_out = Irreps("0e + 1o"), Irreps("0o + 1o + 2e")

    def __init__(self):
        super().__init__()
        self.network = MLP([7, 16, 9])

    def forward(self, pos, features, normals=0, directions=None, query=None):
        flow = 0 if directions is None else directions.sum(-2)
        y = self.network(torch.cat([pos + normals + flow, features], 1))
        return y if query is None else y.mean(0) * query.exp().sum(1, keepdim=True)


def error(model, pos, matrix, *, axial=False, **keywords):
    """The relative change of the output's meaning when everything is moved."""
    x = torch.randn(len(pos), model.irreps_in.dim, dtype=torch.float64)
    moved = {
        name: value if name == "weights" else value @ matrix.T for name, value in keywords.items()
    }
    if "query" in moved:
        moved["query"] += 0.1
    if axial:
        moved["directions"] *= matrix.det()
    expected = transform_features(model(pos, x, **keywords), model.irreps_out, matrix)
    found = model(pos @ matrix.T + 0.1, transform_features(x, model.irreps_in, matrix), **moved)
    return ((found - expected).abs().max() / (expected - expected.mean(0)).abs().max()).item()


@pytest.mark.parametrize("name", TIED)
def test_wrappers_are_equivariant_on_symmetric_shapes(name):
    for model in (Posed(ThroughALattice()).double(), FrameAveraged(Oblivious()).double()):
        for matrix in (random_rotation(), -random_rotation()):
            assert error(model, TIED[name], matrix) < 1e-10


def test_the_bare_models_are_not_equivariant_and_one_pass_needs_cube_symmetry():
    for model in (ThroughALattice(), Oblivious(), Posed(Oblivious())):
        assert max(error(model.double(), box(1, 2, 3), g) for g in random_orthogonal(4)) > 1e-3


@pytest.mark.parametrize(
    "name", ["ahmedml_1.stl", "drivaerml_run1_body.stl", "idler_riser.STL", "simjeb_0.ply"]
)
def test_one_pass_is_equivariant_on_real_shapes(real_data, name):
    sample = read(real_data / "shapes" / name)
    model = Posed(ThroughALattice(extent=0.7 * sample.pos.std(0).norm().item() * 4)).double()
    with torch.no_grad():
        assert error(model, sample.pos, -random_rotation(), weights=sample.weights) < 1e-10


def test_eqgino_becomes_equivariant_under_rotations_also_when_prepared():
    model = Posed(EqGINO.build("0e", "0e + 1o", size=6, width=4, radius=0.53, depth=1)).double()
    flow = torch.randn(1, 1, 3).double()
    assert error(model.model, TIED["cylinder"], random_rotation(), directions=flow) > 1e-4
    assert error(model, TIED["cylinder"], random_rotation(), directions=flow) < 1e-10
    geometry, x = model.prepare(TIED["cube"], directions=flow), torch.randn(98, 1).double()
    torch.testing.assert_close(model(geometry, x), model(TIED["cube"], x, directions=flow))


def test_normals_directions_and_queries_move_with_the_shape():
    pos, normals, query = torch.randn(3, 20, 3).double()
    given = {"normals": normals, "query": query[:7], "directions": torch.randn(1, 1, 3).double()}
    given["weights"], mirror = torch.rand(20).double(), -random_rotation()
    polar, axial = (FrameAveraged(Oblivious(), directions=d).double() for d in (None, "1e"))
    assert error(polar, pos, mirror, **given) < 1e-10
    assert error(axial, pos, mirror, axial=True, **given) < 1e-10
    assert error(polar, pos, mirror, axial=True, **given) > 1e-3


def test_se3_averaging_may_tell_mirror_images_apart():
    model, pos = FrameAveraged(Oblivious(), group="SE3").double(), torch.randn(20, 3).double()
    assert (
        error(model, pos, random_rotation()) < 1e-10 < 1e-3 < error(model, pos, -random_rotation())
    )


@pytest.mark.parametrize(
    ("wrapper", "model", "rotations", "reflections"),
    [
        (Posed, torch.sin, True, True),
        (Posed, torch.exp, False, False),
        (FrameAveraged, torch.exp, True, True),
        (partial(FrameAveraged, group="SE2"), lambda x: x.sin() + x.flip(1), True, False),
    ],
)
def test_wrappers_serve_points_in_a_plane(wrapper, model, rotations, reflections):
    wrapped, pos = wrapper(model, irreps_in="", irreps_out="1o"), torch.randn(20, 2).double()
    rotation = torch.tensor([[-0.6, -0.8], [0.8, -0.6]], dtype=torch.float64)
    for matrices, passes in [([rotation, -rotation], rotations), ([rotation.flip(0)], reflections)]:
        same = [torch.allclose(wrapped(pos @ g.T + 1), wrapped(pos) @ g.T) for g in matrices]
        assert all(same) == passes


@pytest.mark.parametrize("rule", ["equal", "estimated"])
def test_the_pose_has_the_models_default_weights(rule):
    pos = torch.randn(40, 3).double()
    model = Posed(EqGINO.build("", "0e", size=4, width=4, radius=0.8, default_weights=rule))
    given = {"equal": torch.ones(40), "estimated": estimate_weights(pos)}
    for name, weights in given.items():
        assert torch.allclose(model(pos), model(pos, weights=weights), atol=1e-5) == (name == rule)


@pytest.mark.parametrize("wrapper", [Posed, FrameAveraged])
def test_an_equivariant_model_is_left_as_it_was(wrapper):
    pos, x = torch.randn(2, 20, 3).double()
    wrapped = wrapper(torch.linalg.cross, irreps_in="1o", irreps_out="1e")
    torch.testing.assert_close(wrapped(pos, x), torch.linalg.cross(pos - pos.mean(0), x))


def test_batch_equals_the_loop():
    model, batch = Posed(ThroughALattice()), torch.arange(30) % 2
    pos, x = torch.rand(30, 3), torch.randn(30, 4)
    torch.testing.assert_close(model(pos, x, batch=batch)[1::2], model(pos[1::2], x[1::2]))


def test_contract():
    args = torch.rand(6, 3).double(), torch.randn(6, 4).double()
    assert_contract(lambda: Posed(ThroughALattice()), *args)
    assert_contract(lambda: FrameAveraged(Oblivious()), *args)
    model = Posed(Oblivious()).double()
    assert_traces(model, model.prepare(args[0]), args[1])


def test_a_line_of_points_needs_a_direction_across_it():
    model, line = FrameAveraged(Oblivious()).double(), torch.randn(9, 1).double().expand(9, 3)
    with pytest.raises(ValueError, match="lie on one line"):
        model(line, torch.randn(9, 4).double())
    assert error(model, line, random_orthogonal(), directions=torch.randn(1, 1, 3).double()) < 1e-10
    with pytest.raises(ValueError, match="no irreps_in"):
        Posed(torch.sin)


QUARTER = [[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize("group", ["C3 about x", "D2h", "O", [QUARTER]])
def test_averaging_over_a_finite_group_gives_that_group_and_no_more(group):
    model, (pos, normals) = (
        FrameAveraged(Oblivious(), group=group).double(),
        torch.randn(2, 9, 3).double(),
    )
    x, flow = torch.randn(9, 4).double(), torch.randn(3).double()

    def miss(g):
        moved = {"normals": normals @ g.T, "directions": flow[None] @ g.T}
        y = model(pos @ g.T, transform_features(x, model.irreps_in, g), **moved)
        expected = model(pos, x, normals=normals, directions=flow[None])
        return (y - transform_features(expected, model.irreps_out, g)).norm() / expected.norm()

    assert max(map(miss, finite_group(group).matrices[-3:])) < 1e-12
    assert miss(random_rotation()) > 1e-3
    kept = FrameAveraged(torch.linalg.cross, irreps_in="1o", irreps_out="1e", group=group)
    torch.testing.assert_close(kept(pos, normals), torch.linalg.cross(pos, normals))


@pytest.mark.parametrize("ndim", [2, 3])
def test_averaging_serves_grids_and_planes(ndim):
    conv = (nn.Conv2d if ndim == 2 else nn.Conv3d)(ndim, ndim, 3, padding=1).double()

    def plain(field):
        return conv(field.movedim(-1, 1)).movedim(1, -1).tanh()

    averaged = FrameAveraged(plain, irreps_in="1o", irreps_out="1o", group="D4")
    field, g = (
        torch.randn(2, *[4] * ndim, ndim).double(),
        torch.tensor(QUARTER).double()[:ndim, :ndim],
    )
    for model, passes in [(averaged, True), (plain, False)]:
        expected = transform_grid(model(field), "1o", g)
        assert torch.allclose(model(transform_grid(field, "1o", g)), expected) == passes
    pos = torch.randn(5, ndim).double()
    odd = FrameAveraged(torch.exp, irreps_in="", irreps_out="1o", group="C2")
    torch.testing.assert_close(odd(pos)[:, :2], pos[:, :2].sinh())


def test_wrappers_refuse_what_nothing_would_use():
    pos, x, model = torch.randn(9, 3), torch.randn(9, 4), Oblivious()
    with pytest.raises(TypeError, match="normals= was passed"):
        Posed(ThroughALattice())(pos, x, normals=pos)
    with pytest.raises(TypeError, match="weights= was passed"):
        FrameAveraged(model, group="C2")(pos, x, weights=torch.ones(9))
    with pytest.raises(ValueError, match="other frames"):
        FrameAveraged(model)(Posed(model).prepare(pos), x)
    with pytest.raises(ValueError, match="names no finite group"):
        FrameAveraged(model, group="SO3")
