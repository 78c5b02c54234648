import copy
import pickle

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import gradcheck
from torch.utils._pytree import tree_map_only

from eqops.graph import _integrals, _lattice_graph
from eqops.groups import cube_rotations, transform_features
from eqops.models import FACTORIES, EqGINO
from eqops.models.eqgino import _blocks, _model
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


@pytest.mark.parametrize("rotations", cube_rotations().split(8))
@settings(max_examples=max(settings().max_examples // 4, 1))
@given(
    irreps=strategies.irreps(),
    size=st.integers(4, 7),
    shift=strategies.translations(),
    orbits=st.sampled_from(["shells", "rounded", "Oh", "O"]),
    quadrature=st.sampled_from(["mean", "sum"]),
    form=st.sampled_from([{}, {"smooth": True}, {"twice_differentiable": True}]),
)
def test_commutes_with_every_cube_rotation_shifts_and_reordering(
    rotations, irreps, shift, form, **options
):
    model = small(irreps_out=irreps, directions=1, **form, **options).double()
    inputs, weights = case(dtype=torch.float64), torch.rand(30).double()
    y, order = model(**inputs, weights=weights), torch.randperm(30)
    moved = model(
        torch.cat([inputs["pos"][order] @ g.T + shift for g in rotations]),
        inputs["features"][order].repeat(8, 1),
        conditions=inputs["conditions"].expand(8, 1),
        directions=rotations @ inputs["directions"][0, 0],
        weights=weights[order].repeat(8),
        batch=torch.arange(8).repeat_interleave(30),
    )
    for g, out in zip(rotations, moved.split(30), strict=True):
        assert error(out, transform_features(y, irreps, g)[order]) < 1e-10


def test_declared_directions_change_scalars_and_others_are_refused():
    pos, axes = torch.randn(30, 3), torch.eye(3)[:2]
    model = small("", "0e", conditions=0, directions=2)
    for flipped in [axes * torch.tensor([[-1], [1]]), axes * torch.tensor([[1], [-1]])]:
        assert error(model(pos, directions=flipped), model(pos, directions=axes)) > 0.01
    with pytest.raises(ValueError, match="directions is missing"):
        model(pos)
    model = small("", "0e", conditions=0)
    with pytest.raises(ValueError, match="uses 0"):
        model(pos, directions=axes[0])
    with pytest.warns(UserWarning, match="normals.* uses 0"):
        model.prepare(pos, directions=axes[0], normals=0 * pos)


@pytest.mark.parametrize("preset", [False, True])
def test_a_run_uses_its_directions_outside_the_presets(preset):
    factory, given = FACTORIES["eqgino"], {"size": 4, "radius": 0.8, "width": 4}
    options = factory.options_for([], {}, {"flow": "1o"}, given, preset=preset)
    model, pos = factory("", "0e", conditions=0, directions="1o", **options), torch.randn(30, 3)
    assert torch.equal(model(pos, directions=FLOW), model(pos, directions=-FLOW)) == preset
    assert options["twice_differentiable"] != preset
    with pytest.raises(ValueError, match="would ignore the direction flow"):
        factory.options_for([], {}, {"flow": "1o"}, {"direction_inputs": False})
    with pytest.raises(ValueError, match="no option radios"):
        factory.options_for([], {}, {}, {"radios": 1})


@pytest.mark.parametrize(
    "other",
    [
        {"radius": 0.9},
        {"extent": 1.1},
        {"rescale": False},
        {"quadrature": "sum"},
        {"directions": 1},
    ],
)
def test_refuses_the_geometry_of_another_model(other):
    args, kwargs = prepared(small(), 30)
    assert small(tabulate=False)(*args, **kwargs).shape == (30, 4)
    with pytest.raises(ValueError, match="Call its own prepare"):
        small(**other)(*args, **kwargs)


@pytest.mark.parametrize(
    "orbits, group, passes",
    [("shells", "Oh", True), ("none", "O", False), ("shells", "SO3", False)],
)
def test_symmetry_needs_shared_weights_and_ends_at_the_cube(orbits, group, passes):
    model = small("", "0e", orbits=orbits, conditions=0)
    specs = {"inputs": (Points(),), "output": Features("0e"), "group": group, "samples": 2}
    assert check_equivariance(model, torch.randn(30, 3), **specs, diagnose=False).passed == passes


@pytest.mark.parametrize("quadrature, at_once", [("mean", 10**6), ("sum", 10**6), ("mean", 1)])
def test_a_batch_equals_the_loop(quadrature, at_once, monkeypatch):
    monkeypatch.setattr(_blocks, "_FIELD_VALUES", at_once)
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


def test_a_far_speck_without_weight_changes_nothing():
    model, inputs = small(), case(31)
    inputs["pos"][30] = 100
    y = model(**inputs, weights=(torch.arange(31) < 30).float())
    alone = model(**inputs | {name: inputs[name][:30] for name in ["pos", "features"]})
    assert error(y[:30], alone) < 1e-4


def test_a_fresh_model_depends_on_shape_features_and_conditions():
    model = EqGINO.build("2x0e", "0e", conditions=1, size=16, radius=0.2, width=16)
    inputs = case(500) | {"directions": None}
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
    monkeypatch.setattr(_integrals, "_MOST_PAIRS_AT_ONCE", 500)
    monkeypatch.setattr(_integrals, "_KEPT_VALUES", 0)
    monkeypatch.setattr(_model, "_HEAD_ROWS", 7)
    torch.testing.assert_close(run(), whole, rtol=1e-10, atol=1e-10)
    geometry = model.prepare(inputs["pos"], directions=inputs["directions"])
    assert len(geometry.sources.pieces) > 1
    out = model(geometry, inputs["features"], conditions=inputs["conditions"])
    torch.testing.assert_close(out, whole[0])


def test_gradients_pass_gradcheck():
    model, inputs = small(smooth=True, directions=1).double(), case(8, torch.float64)
    tensors = [x.clone().requires_grad_() for x in inputs.values()]
    assert gradcheck(lambda *x: model(**dict(zip(inputs, x, strict=True))), tensors, fast_mode=True)


def test_a_loss_on_gradients_trains_every_weight():
    model, inputs = small(twice_differentiable=True), case()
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
    assert error(model.bfloat16()(**inputs).float(), out) < 0.1


def prepared(model, count):
    inputs = case(count)
    geometry = model.prepare(inputs["pos"], directions=inputs["directions"])
    return (geometry, inputs["features"]), {"conditions": inputs["conditions"]}


@pytest.mark.parametrize("queries", [False, True])
def test_joined_geometry_equals_the_loop(queries):
    model, cases = small(directions=1), [case(count) for count in (30, 17, 9)]
    each = [
        model.prepare(x["pos"], directions=torch.randn(3), query=x["pos"][:5] if queries else None)
        for x in cases
    ]
    loop = [
        model(g, x["features"], conditions=x["conditions"])
        for g, x in zip(each, cases, strict=True)
    ]
    features, conditions = (torch.cat([x[k] for x in cases]) for k in ("features", "conditions"))
    joined = model.join([model.join(each[:2]), each[2]])
    assert error(model(joined, features, conditions=conditions), torch.cat(loop)) < 1e-4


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
        ({"directions": torch.eye(3)[:2]}, "Build it with directions=2"),
        ({"normals": torch.zeros(30, 3)}, "does not use normals"),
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
        ({"size": 256, "width": 64}, "fields of .* limit"),
        ({"width": 100_000}, "weights, but the limit"),
        ({"size": 40, "width": 512}, "weights, but the limit"),
        ({"depth": 10**9}, "limit of 256"),
        ({"conditions": 10**10}, "limit"),
        ({"groups": 0}, "groups=0"),
        ({"size": 7.5}, "whole number"),
        ({"directions": "2e"}, "not vectors"),
    ],
)
def test_names_the_cause_of_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        small(**options)
