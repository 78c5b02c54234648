import copy
import gc
import pickle
import weakref

import pytest
import torch
from hypothesis import given
from torch.testing import assert_close

from eqops.groups import random_orthogonal, transform_features
from eqops.models import SteerableGINO
from eqops.models.steerable import _sweeps
from eqops.testing import Features, Points, Scalars, Vectors, check_equivariance, strategies

from .common import EXACT, case, prepared, tiny


def report(model, inputs, group="E3", directions=None):
    specs = {
        "pos": Points(),
        "query": Points(),
        "features": Features(model.irreps_in),
        "conditions": None,
        "directions": directions or Features("1o", per_point=False),
        "weights": Scalars(),
        "normals": Vectors(),
    }
    return check_equivariance(
        model,
        (),
        inputs=(),
        kwargs=inputs,
        kwarg_inputs={name: specs[name] for name in inputs},
        output=Features(model.irreps_out),
        group=group,
        samples=4,
        diagnose=False,
    )


def regular_shapes():
    side = torch.linspace(-1, 1, 5).double()
    solid = torch.cartesian_prod(side, side, side)
    cube = solid[solid.abs().amax(1) == 1]
    angle, height = torch.cartesian_prod(torch.arange(12.0).double() * torch.pi / 6, side).T
    return {
        "cube": cube,
        "solid": solid,
        "sphere": torch.nn.functional.normalize(cube),
        "cylinder": torch.stack([angle.cos(), angle.sin(), height], 1),
        "plate": solid[solid[:, 2] == 0],
    }


@pytest.mark.parametrize(
    ("irreps_in", "irreps_out"),
    [("0e + 1o", "0e + 1o"), ("1o + 0o + 2e + 1e + 0e", "2e + 0e + 1e + 0o"), ("3o", "3o + 2o")],
)
def test_equivariant_under_e3_with_any_irreps(irreps_in, irreps_out):
    model = tiny(irreps_in, irreps_out)
    found = report(model, case(features=model.irreps_in.dim), "E3+permutations")
    assert found.passed, found
    assert found.error < 1e-10


@pytest.mark.parametrize("name", regular_shapes())
@pytest.mark.parametrize("directions", [0, 1])
def test_equivariant_on_symmetric_bare_clouds(name, directions):
    model = tiny("", directions=directions, normals=False, conditions=0)
    inputs = {"pos": regular_shapes()[name], "directions": torch.eye(3)[None, 2:].double()}
    found = report(model, inputs if directions else {"pos": inputs["pos"]})
    assert found.passed, found
    assert found.error < 1e-10


@given(strategies.clouds(min_points=12, degenerate=False), strategies.orthogonal())
def test_equivariant_at_queries_without_the_tester(pos, g):
    model, inputs = tiny(), case(len(pos))
    inputs |= {"pos": pos + 0.1 * inputs["pos"], "query": 3 * torch.randn(9, 3).double()}
    moved = inputs | {name: inputs[name] @ g.T + 7 for name in ("pos", "query")}
    moved |= {name: inputs[name] @ g.T for name in ("directions", "normals")}
    moved["features"] = transform_features(inputs["features"], "0e + 1o", g)
    y = model(**inputs)
    assert y.std(0).min() > 1e-4
    assert_close(model(**moved), transform_features(y, "0e + 1o", g), **EXACT)


def test_a_lattice_that_stays_put_is_caught(monkeypatch):
    from eqops.graph import _posed_lattice

    def unrotated(*args, pose=_posed_lattice.pose, **keywords):
        return pose(*args, **keywords)._replace(axes=torch.eye(3).double()[None])

    monkeypatch.setattr(_posed_lattice, "pose", unrotated)
    model, inputs = tiny(), case()
    assert report(model, inputs, "Oh").passed
    assert not report(model, inputs, "SO3").passed


def test_an_axial_direction_has_a_chirality():
    model, inputs = tiny(directions="1o + 1e"), case()
    spec = Features("1o + 1e", per_point=False)

    def flat_directions(directions, **rest):
        return model(directions=directions.view(1, 2, 3), **rest)

    flat_directions.irreps_in, flat_directions.irreps_out = model.irreps_in, model.irreps_out
    inputs["directions"] = inputs["directions"].flatten(1)
    assert report(flat_directions, inputs, directions=spec).passed
    assert not report(flat_directions, inputs, "Oh", Features("2x1o", per_point=False)).passed


def test_a_constant_pseudoscalar_lets_mirror_images_differ():
    model, inputs = tiny("0o", "0e"), case() | {"features": torch.ones(40, 1).double()}
    mirrored = inputs | {name: -inputs[name] for name in ("pos", "directions", "normals")}
    assert (model(**inputs) - model(**mirrored)).abs().max() > 1e-4


def test_a_batch_equals_the_loop():
    model, cases = tiny(), [case(n) for n in (30, 12, 21)]
    batch = torch.repeat_interleave(torch.tensor([30, 12, 21]))
    order = torch.randperm(63)
    joined = {name: torch.cat([c[name] for c in cases]) for name in cases[0]}
    joined |= {name: joined[name][order] for name in ("pos", "features", "weights", "normals")}
    looped = torch.cat([model(**c) for c in cases])
    assert_close(model(**joined, batch=batch[order]), looped[order], **EXACT)

    asked = torch.tensor([50, 3, 60, 7])  # none of the second shape
    query = torch.cat([c["pos"] for c in cases])[asked]
    at_queries = model(**joined, batch=batch[order], query=query, query_batch=batch[asked])
    assert_close(at_queries, looped[asked], **EXACT)


def test_far_queries_and_unused_points_change_nothing_else():
    model, inputs = tiny(), case()
    y = model(**inputs)
    far = torch.tensor([[1e4, 0, 0], [0, -3.0, 2.0]]).double()
    with_queries = model(**inputs, query=torch.cat([inputs["pos"], far]))
    assert_close(with_queries[:40], y, **EXACT)
    assert with_queries.isfinite().all()
    extra = {
        "pos": far,
        "features": far.new_ones(2, 4),
        "normals": 0 * far,
        "weights": far[:, 0] * 0,
    }
    longer = inputs | {name: torch.cat([inputs[name], rows]) for name, rows in extra.items()}
    assert_close(model(**longer)[:40], y, **EXACT)
    near = far[1:] + 0.1
    assert_close(model(**longer, query=near), model(**inputs, query=near), **EXACT)


@pytest.mark.parametrize(("room", "smooth"), [(0, False), (700, True), (10**6, False)])
def test_pieces_give_the_values_of_the_whole(monkeypatch, room, smooth):
    model, inputs = tiny(smooth=smooth), case(100)
    query = inputs["pos"] + 0.1
    expected = model(**inputs), model(**inputs, query=query)
    for name, value in {"MOST_KEPT": room, "PIECE": 32, "WHOLE": 0}.items():
        monkeypatch.setattr(_sweeps, name, value)
    with torch.no_grad():
        assert_close((model(**inputs), model(**inputs, query=query)), expected, **EXACT)


def test_joined_geometry_equals_the_loop():
    model, cases = tiny(), [case(n) for n in (30, 12, 21)]
    parts = [prepared(model, c) for c in cases]
    features, conditions = (
        torch.cat([c[name] for c in cases]) for name in ("features", "conditions")
    )
    joined = model(model.join([model.join(parts[:2]), parts[2]]), features, conditions=conditions)
    assert_close(joined, torch.cat([model(**c) for c in cases]), **EXACT)


def test_a_subset_keeps_the_description_of_the_whole():
    model, inputs, rows = (
        tiny(channels=0, vectors=0, near=0, irreps_in="1o"),
        case(features=3),
        torch.arange(9),
    )
    part = model.subset(prepared(model, inputs), rows)
    y = model(part, inputs["features"][rows], conditions=inputs["conditions"])
    assert_close(y, model(**inputs)[rows], **EXACT)


@pytest.mark.parametrize(
    "other", [{"resolution": 4.0}, {"typical_size": 2.0}, {"near": 0}, {"deflection": False}]
)
def test_another_models_geometry_is_refused(other):
    inputs = case()
    rest = {"features": inputs["features"], "conditions": inputs["conditions"]}
    tiny(width=8)(prepared(tiny(), inputs), **rest)
    with pytest.raises(ValueError, match="other settings"):
        tiny()(prepared(tiny(**other), inputs), **rest)


def test_what_would_be_ignored_is_refused():
    inputs = case()
    with pytest.raises(ValueError, match="does not use them"):
        tiny(normals=False)(**inputs)
    with pytest.raises(ValueError, match="faces were passed"):
        tiny()(**inputs, faces=torch.arange(3)[None])
    with pytest.raises(ValueError, match="Pass weights to prepare"):
        tiny()(prepared(tiny(), inputs), weights=inputs["weights"])


@pytest.mark.parametrize("name", ["width", "depth", "channels", "vectors", "near", "resolution"])
def test_huge_options_are_refused(name):
    with pytest.raises(ValueError, match=f"{name}=1000000 must be"):
        tiny(**{name: 10**6})


def test_a_vector_field_can_be_smoothed():
    pos = torch.randn(60, 3) * torch.tensor([1, 0.7, 0.5])
    kernel = torch.softmax(-torch.cdist(pos, pos).square(), 1)
    model = SteerableGINO.build("1o", "1o", resolution=4, width=16, depth=1, channels=1, near=0)
    geometry, optimizer = (
        model.prepare(pos, weights=torch.ones(60)),
        torch.optim.Adam(model.parameters(), 0.02),
    )
    for _ in range(120):
        x = torch.randn(60, 3)
        error = (model(geometry, x) - kernel @ x).norm() / (kernel @ x).norm()
        optimizer.zero_grad()
        error.backward()
        optimizer.step()
    assert error < 0.35  # a model that sends only scalars stays above 0.6


def test_the_receptive_field_spans_the_shape():
    inputs = case(features=3)
    inputs["features"].requires_grad_()
    left, right = inputs["pos"][:, 0].argmin(), inputs["pos"][:, 0].argmax()
    for channels, reached in [(2, True), (0, False)]:
        y = tiny("1o", channels=channels, vectors=channels)(**inputs)
        (slope,) = torch.autograd.grad(y[left, 0], inputs["features"])
        assert (slope[right].abs().max() > 1e-8) == reached


def test_physical_size_is_an_input():
    model, inputs = tiny(), case()
    assert (model(**inputs) - model(**inputs | {"pos": 2 * inputs["pos"]})).abs().max() > 1e-3


def test_float32_serves_a_float64_mesh_far_from_the_origin():
    model, inputs = tiny(), case()
    expected, g = model(**inputs), random_orthogonal()
    moved = inputs | {name: inputs[name] @ g.T for name in ("directions", "normals")}
    moved |= {"pos": inputs["pos"] @ g.T + 1e5}
    moved["features"] = transform_features(inputs["features"], "0e + 1o", g)
    y = transform_features(model.float()(**moved), "0e + 1o", g.T)
    assert_close(y, expected.float(), rtol=0, atol=2e-5)


def test_first_and_second_derivatives():
    model, inputs = tiny(depth=1), case(8)

    def predict(pos, features):
        return model(**inputs | {"pos": pos, "features": features})

    variables = inputs["pos"].requires_grad_(), inputs["features"].requires_grad_()
    assert torch.autograd.gradcheck(predict, variables, fast_mode=True)
    assert torch.autograd.gradgradcheck(predict, variables, fast_mode=True)


def test_the_shape_gradient_is_right_at_a_flat_end():
    model, pos = tiny("", "0e", directions=1, normals=False, conditions=0), regular_shapes()["cube"]
    pos, step = pos * torch.tensor([2, 1, 0.5]), torch.randn_like(pos)

    def total(points):
        return model(points, directions=torch.eye(3)[0], weights=torch.ones(len(pos))).sum()

    (slope,) = torch.autograd.grad(total(pos.requires_grad_()), pos)
    expected = (total(pos + 1e-7 * step) - total(pos - 1e-7 * step)) / 2e-7
    assert_close((slope * step).sum(), expected, rtol=1e-4, atol=0)


def test_a_call_frees_its_tensors_without_the_garbage_collector():
    model, inputs = tiny(), case()
    features = weakref.ref(inputs["features"])
    gc.disable()
    try:
        model(**inputs)
        del inputs
        assert features() is None
    finally:
        gc.enable()


def test_copies_and_autocast():
    model, inputs = tiny().float(), case()
    expected, other = model(**inputs), tiny().float()
    other.load_state_dict(model.state_dict())
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), other):
        assert torch.equal(twin(**inputs), expected)
    with torch.autocast("cpu", torch.bfloat16):
        y = model(**inputs)
    assert (y - expected).norm() < 0.05 * expected.norm()
    y.sum().backward()
    assert all(p.grad.isfinite().all() for p in model.parameters())


def test_compile_and_export_take_any_number_of_points():
    model = tiny(depth=1).float()

    def arguments(count):
        inputs = case(count)
        features, conditions = inputs.pop("features"), inputs.pop("conditions")
        return (model.prepare(**inputs), features), {"conditions": conditions}

    args, keywords = arguments(40)
    any_size = torch.export.AdditionalInputs()
    for count in (40, 55, 300, 7):
        any_size.add(*arguments(count))
    exported = torch.export.export(model, args, keywords, dynamic_shapes=any_size).module()
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    args, keywords = arguments(61)
    for twin in (exported, compiled):
        assert_close(twin(*args, **keywords), model(*args, **keywords))


def test_settings_follow_the_data():
    def sphere(count, radius):
        pos = radius * torch.nn.functional.normalize(torch.randn(count, 3))
        return pos, torch.full((count,), 4 * torch.pi * radius**2 / count)

    coarse, fine = (SteerableGINO.settings_for([sphere(n, 1000.0)]) for n in (1000, 4000))
    assert coarse["size"] == pytest.approx(1000, rel=0.01)
    assert 1.5 < fine["resolution"] / coarse["resolution"] < 2.1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pos": torch.full((40, 3), torch.nan)}, "NaN"),
        ({"pos": torch.ones(40, 3)}, "collapsed"),
        ({"pos": torch.ones(0, 3)}, "empty"),
        ({"features": None}, "features is missing"),
        ({"features": torch.ones(39, 4)}, "40 points"),
        ({"features": torch.full((40, 4), torch.inf)}, "infinite"),
        ({"normals": None}, "normals=False"),
        ({"normals": torch.ones(40, 3)}, "unit vectors"),
        ({"directions": None}, "directions is missing"),
        ({"directions": torch.zeros(1, 2, 3)}, "zero vector"),
        ({"conditions": None}, "conditions is missing"),
        ({"weights": -torch.ones(40)}, "negative"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        tiny()(**case() | change)
