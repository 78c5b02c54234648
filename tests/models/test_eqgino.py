import copy
import pickle

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import gradcheck
from torch.utils._pytree import tree_map_only

from eqops.graph import _integrals, _lattice_graph
from eqops.groups import transform_features
from eqops.models import EqGINO
from eqops.models.eqgino import _geometry as _eqgino_geometry
from eqops.models.eqgino import _model as _eqgino
from eqops.testing import Features, Points, check_equivariance, strategies

FLOW = torch.tensor([[[0.8, 0.5, -0.3]]])


def small(irreps_in="2x0e", irreps_out="0e + 1o", size=5, **options):
    options = {"conditions": 1, "radius": 2.8 / size, "width": 4, "depth": 2} | options
    return EqGINO.build(irreps_in, irreps_out, size=size, **options)


def case(count=30, dtype=torch.float32):
    tensors = {"pos": torch.randn(count, 3), "features": torch.randn(count, 2)}
    tensors |= {"conditions": torch.randn(1, 1), "directions": FLOW}
    return {name: x.to(dtype) for name, x in tensors.items()}


def error(out, expected):
    return ((out - expected).norm() / (expected - expected.mean(0)).norm()).item()


@settings(max_examples=8)
@given(
    irreps=strategies.irreps(),
    size=st.integers(4, 7),
    g=strategies.cube_rotations(),
    shift=strategies.translations(),
    orbits=st.sampled_from(["shells", "rounded", "Oh", "O"]),
    quadrature=st.sampled_from(["mean", "sum"]),
    smooth=st.booleans(),
)
def test_commutes_with_cube_rotations_shifts_and_reordering(irreps, g, shift, **options):
    model, inputs = small(irreps_out=irreps, **options).double(), case(dtype=torch.float64)
    weights, order = torch.rand(30).double(), torch.randperm(30)
    moved = {
        "pos": inputs["pos"][order] @ g.T + shift,
        "features": inputs["features"][order],
        "directions": inputs["directions"] @ g.T,
    }
    expected = transform_features(model(**inputs, weights=weights), irreps, g)[order]
    assert error(model(**inputs | moved, weights=weights[order]), expected) < 1e-10


@pytest.mark.parametrize(
    "orbits, group, passes",
    [("shells", "Oh", True), ("none", "O", False), ("shells", "SO3", False)],
)
def test_symmetry_needs_shared_weights_and_ends_at_the_cube(orbits, group, passes):
    model = small("", "0e", orbits=orbits, conditions=0)
    specs = {"inputs": (Points(),), "output": Features("0e"), "group": group, "samples": 2}
    assert check_equivariance(model, (torch.randn(30, 3),), **specs).passed == passes


@pytest.mark.parametrize("quadrature, at_once", [("mean", 10**6), ("sum", 10**6), ("mean", 1)])
def test_a_batch_equals_the_loop(quadrature, at_once, monkeypatch):
    monkeypatch.setattr(_eqgino, "_FIELD_VALUES", at_once)
    model = small(quadrature=quadrature).double()
    a, b = case(30, torch.float64), case(17, torch.float64)
    b |= {"pos": 40 * b["pos"] + 7, "directions": b["directions"].flip(2)}
    expected = torch.cat([model(**a), model(**b)])
    both = {name: torch.cat([a[name], b[name]]) for name in a}
    order = torch.randperm(47)  # the shapes need not be contiguous
    both |= {name: both[name][order] for name in ["pos", "features"]} | {
        "batch": (order >= 30).long()
    }
    assert error(model(**both), expected[order]) < 1e-10
    queried = model(**both, query=both["pos"][:9], query_batch=both["batch"][:9])
    assert error(queried, expected[order[:9]]) < 1e-10


def test_weights_remove_the_dependence_on_mesh_density():
    model, inputs = small(), case()
    again = torch.cat([torch.arange(30), torch.arange(10)])
    denser = inputs | {name: inputs[name][again] for name in ["pos", "features"]}
    weights = 1 / again.bincount()[again]
    assert error(model(**denser, weights=weights)[:30], model(**inputs)) < 1e-4
    assert error(model(**denser)[:30], model(**inputs)) > 1e-2


def test_a_fresh_model_depends_on_shape_features_and_conditions():
    model = EqGINO.build("2x0e", "0e", conditions=1, size=16, radius=0.2, width=16)
    inputs = case(500)
    out = model(**inputs, query=inputs["pos"][:200] / 2)
    assert out.std() > 0.1 * out.abs().mean()
    for name in ["pos", "features", "conditions"]:
        changed = model(**inputs | {name: 1.5 * inputs[name]}, query=inputs["pos"][:200] / 2)
        assert error(changed, out) > 0.02


def test_pieces_give_the_same_values_and_gradients(monkeypatch):
    model, inputs = small().double(), case(200, torch.float64)

    def run():
        with torch.no_grad():
            out = model(**inputs)
        return out, torch.autograd.grad(model(**inputs).square().sum(), list(model.parameters()))

    whole = run()
    monkeypatch.setitem(_lattice_graph.lattice_graph.__kwdefaults__, "pairs_per_piece", 500)
    monkeypatch.setattr(_eqgino_geometry, "_MOST_PAIRS_AT_ONCE", 500)
    monkeypatch.setattr(_integrals, "_KEPT_VALUES", 0)
    monkeypatch.setattr(_eqgino, "_HEAD_ROWS", 7)
    torch.testing.assert_close(run(), whole, rtol=1e-10, atol=1e-10)
    geometry = model.prepare(inputs["pos"], directions=inputs["directions"])
    assert len(geometry.sources.pieces) > 1
    out = model(geometry, inputs["features"], conditions=inputs["conditions"])
    torch.testing.assert_close(out, whole[0])


def test_gradients_pass_gradcheck():
    model, inputs = small(smooth=True).double(), case(8, torch.float64)
    tensors = [x.clone().requires_grad_() for x in inputs.values()]
    assert gradcheck(lambda *x: model(**dict(zip(inputs, x, strict=True))), tensors, fast_mode=True)


def test_a_loss_on_gradients_trains_every_weight():
    model, inputs = small(), case()
    query = (inputs["pos"] / 2).requires_grad_()
    (slope,) = torch.autograd.grad(
        model(**inputs, query=query).square().sum(), query, create_graph=True
    )
    slope.square().sum().backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())


def test_a_float64_mesh_far_from_the_origin_loses_nothing():
    model, inputs = small(), case(dtype=torch.float64)
    assert error(model(**inputs | {"pos": inputs["pos"] + 1e6}), model(**inputs)) < 1e-5


def test_survives_copies_and_autocast():
    model, inputs = small(), case()
    out, fresh = model(**inputs), small()
    fresh.load_state_dict(model.state_dict())
    for other in [fresh, copy.deepcopy(model), pickle.loads(pickle.dumps(model))]:
        assert torch.equal(other(**inputs), out)
    with torch.autocast("cpu"):
        rough = model(**inputs)
    rough.float().sum().backward()
    assert error(rough, out) < 0.1


def prepared(model, count):
    inputs = case(count)
    geometry = model.prepare(inputs["pos"], directions=inputs["directions"])
    return (geometry, inputs["features"]), {"conditions": inputs["conditions"]}


def test_compiles_whole_for_any_number_of_points():
    model = small(size=9, depth=1).eval()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="eager")
    for count, stance in [(30, "default"), (47, "fail_on_recompile")]:
        args, kwargs = prepared(model, count)
        with torch.compiler.set_stance(stance):
            outs = [f(*args, **kwargs) for f in (compiled, model)]
        assert error(*outs) < 1e-4
        weight = model.encoder.kernel.mlp.layers[0].weight
        assert error(*(torch.autograd.grad(y.square().sum(), weight)[0] for y in outs)) < 1e-3


def test_exports_for_any_number_of_points_and_notices_a_stale_table():
    model = small(size=9, depth=1).eval()
    args, kwargs = prepared(model, 30)
    shapes = torch.export.ShapesCollection()
    tree_map_only(torch.Tensor, lambda x: shapes.__setitem__(x, {0: torch.export.Dim.AUTO}), args)
    exported = torch.export.export(model, args, kwargs, dynamic_shapes=shapes).module()
    args, kwargs = prepared(model, 300)
    assert error(exported(*args, **kwargs), model(*args, **kwargs)) < 1e-4
    exported.get_parameter("decoder.kernel.mlp.layers.0.weight").data *= 100
    with pytest.raises(RuntimeError, match="outgrown"):
        exported(*args, **kwargs)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"pos": torch.full((30, 3), torch.nan)}, "pos has 90 NaN"),
        ({"pos": torch.zeros(0, 3)}, "empty"),
        ({"pos": torch.full((30, 3), 0.1)}, "collapsed"),
        ({"pos": torch.zeros(30, 3)}, "collapsed"),
        ({"features": torch.ones(30, 3)}, "width 2"),
        ({"features": torch.ones(29, 2)}, "30 points"),
        ({"features": torch.full((30, 2), torch.inf)}, "features has 60 NaN or infinite"),
        ({"features": None}, "features is missing"),
        ({"conditions": None}, "conditions is missing"),
        ({"conditions": torch.ones(1, 2)}, r"Pass shape \(1, 1\)"),
        ({"directions": None}, "needs a direction"),
        ({"directions": torch.zeros(1, 1, 3)}, "direction is zero"),
        ({"weights": torch.zeros(30)}, "none with a weight"),
        ({"batch": 2 * (torch.arange(30) % 2)}, "Shape 1 has no points"),
        ({"batch": torch.arange(30) % 2, "query": torch.zeros(1, 3)}, "query_batch must"),
        ({"query": torch.full((1, 3), 50.0)}, "does not cover"),
    ],
)
def test_names_the_cause_of_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        small()(**case() | change)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"groups": 3}, "does not divide"),
        ({"irreps_in": "1o"}, "inputs are scalars"),
        ({"size": 5000}, "limit"),
    ],
)
def test_names_the_cause_of_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        small(**options)
