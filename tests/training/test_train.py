import csv
import json
import warnings
from dataclasses import replace
from unittest.mock import patch

import pytest
import pyvista
import torch
from lightning.pytorch.loggers import CSVLogger

import eqops
from eqops.data import Sample
from eqops.groups import random_rotation
from eqops.training import Config, OutOfRangeWarning, evaluate, relative_l2, train
from eqops.training._dataset import Draws, TrainingData
from eqops.training._split import new_split
from tests.training.bodies import SETTINGS, TINY, body, same_weights, save

BODIES = [body(n) for n in range(4)]


def settings(model, **more):
    return SETTINGS | {"model": model, "options": TINY[model]} | more


def survey(config, samples):
    data = TrainingData(config, samples)
    data.split = new_split(data.records, (), (), config)
    return data, data.types.scaled([record.moments for record in data.records.values()])


@pytest.fixture(scope="module", params=list(TINY))
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(BODIES[:3], folder, **settings(request.param, steps=60, learning_rate=0.01))
    return folder


def test_it_learns_in_physical_units(run):
    predicted, truth = eqops.load(run)(BODIES[3]), BODIES[3].fields
    assert (predicted["p"] - truth["p"]).std() < 0.6 * truth["p"].std()
    assert relative_l2(predicted["u"], truth["u"]) < 0.5


def test_a_finished_run_holds_these_files(run):
    names = {path.name for path in run.iterdir()}
    assert names == {
        "run.json",
        "model.safetensors",
        "metrics.csv",
        "loss.png",
        "trust.safetensors",
    }
    rows = list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))
    assert [int(row["step"]) for row in rows] == list(range(0, 61, 10))
    assert float(rows[-1]["loss"]) < 0.6 * float(rows[0]["loss"])


def test_errors_are_unchanged_by_the_rotations_that_the_model_respects(run):
    surrogate = eqops.load(run)
    plain, cube, anyhow = (
        evaluate(surrogate, BODIES[3], rotate=rotate).overall["u"]
        for rotate in (None, "cube", "any")
    )
    assert cube["relative_l2"] == pytest.approx(plain["relative_l2"], abs=1e-4)
    assert cube["rotation_spread"] < 1e-4
    assert (anyhow["rotation_spread"] < 1e-4) == (surrogate.network.name == "steerable")


def test_a_mesh_far_from_the_origin_gives_the_same_prediction(run):
    surrogate, near = eqops.load(run), BODIES[3]
    far = replace(near, pos=near.pos + 4e5)
    torch.testing.assert_close(surrogate(far), surrogate(near), rtol=1e-4, atol=1e-3)


def test_large_faces_predict_like_the_same_faces_subdivided(run):
    box = pyvista.Box((-1.6, 1.6, -0.8, 0.8, -0.5, 0.5)).triangulate()
    coarse, fine = (
        Sample.from_triangles(mesh.points, mesh.regular_faces) for mesh in (box, box.subdivide(4))
    )
    surrogate = eqops.load(run)
    with warnings.catch_warnings(action="ignore", category=OutOfRangeWarning):
        expected, predicted = surrogate(fine)["u"][:8], surrogate(coarse)["u"]
        bare = surrogate(replace(coarse, faces=None, cells=None))["u"]
    assert relative_l2(predicted, expected) < 0.5 * relative_l2(bare, expected)


def test_gradients_reach_the_points_only_on_request(run):
    surrogate, pos = eqops.load(run), BODIES[3].pos.clone().requires_grad_()
    assert not surrogate(BODIES[3])["p"].requires_grad
    surrogate(replace(BODIES[3], pos=pos))["p"].sum().backward()
    assert pos.grad.isfinite().all() and pos.grad.any()


@pytest.mark.filterwarnings("error::eqops.training.OutOfRangeWarning")
def test_only_a_case_outside_the_training_range_warns(run):
    surrogate, case = eqops.load(run), BODIES[0]
    assert surrogate(case).familiarity.nearest == case.name
    with pytest.warns(OutOfRangeWarning, match="size"):
        surrogate(replace(case, pos=case.pos * 2))
    with pytest.warns(OutOfRangeWarning, match="flow.*nearest training case is body"):
        assert not surrogate(case, directions={"flow": (0, 0, 1)}).familiarity.familiar


def test_fine_tuning_starts_from_the_weights_and_keeps_the_scaling(run, tmp_path):
    earlier = eqops.load(run)
    tuned = train(BODIES[3], tmp_path, init=run, steps=2, learning_rate=1e-5)
    assert tuned.schema == earlier.schema and not same_weights(tuned, earlier)
    assert relative_l2(tuned(BODIES[3])["u"], earlier(BODIES[3])["u"]) < 0.01
    with pytest.raises(ValueError, match="cannot change targets"):
        train(BODIES, tmp_path / "other", init=run, targets=["p"])
    with pytest.raises(ValueError, match="would replace"):
        train(BODIES, run, init=run, overwrite=True)


def test_typed_inputs_axial_directions_and_tensors_turn_together(tmp_path):
    def case(sample):
        stress = sample.pos[:, [0, 1, 2, 1, 0, 0]] * sample.pos[:, [0, 1, 2, 2, 2, 1]]
        return replace(sample, fields=sample.fields | {"stress": stress})

    directions = {"flow": (1, 0, 0), "spin:1e": (0, 1, 1)}
    more = {"targets": ["stress:voigt"], "inputs": ["u"], "directions": directions, "chiral": True}
    surrogate = train(map(case, BODIES), tmp_path, **settings("steerable", **more))
    sample, (field,) = surrogate.complete(case(BODIES[0])), surrogate.schema.targets

    def change(matrix):
        turned = surrogate.forward(surrogate.schema.transform(sample, matrix))["stress"]
        return relative_l2(turned, field.transform(surrogate(sample)["stress"], matrix))

    assert change(random_rotation()) < 1e-4 < change(-random_rotation())
    with pytest.raises(ValueError, match="bare point cloud"):
        surrogate(Sample(sample.pos, sample.weights, fields=sample.fields))


@pytest.mark.parametrize(
    ("cases", "asked", "held"), [(9, None, 0), (10, None, 1), (5, 2, 2), (8, 0.25, 2)]
)
def test_validation_split(cases, asked, held):
    split = survey(Config(targets=["p"], validation=asked), [body(n, 12) for n in range(cases)])[
        0
    ].split
    assert (len(split["train"]), len(split["validation"])) == (cases - held, held)


def test_the_best_weights_are_kept_and_loggers_get_the_metrics(tmp_path):
    # The held-out case has the opposite answer, so training makes its error worse.
    opposite = replace(BODIES[1], fields={"p": 2250 - BODIES[1].fields["p"]})
    held, logger = save(tmp_path / "held", [opposite]), CSVLogger(tmp_path / "logs")
    more = {"targets": ["p"], "steps": 30, "validation_data": held}
    surrogate = train(BODIES[0], tmp_path / "run", trainer={"logger": logger}, **SETTINGS | more)
    rows = csv.DictReader(next(tmp_path.glob("logs/**/metrics.csv")).read_text().splitlines())
    errors = [float(row["validation"]) for row in rows if row["validation"]]
    result = evaluate(surrogate, held)
    assert (
        result.overall["p"]["centred_relative_l2"]
        == pytest.approx(min(errors), rel=1e-5)
        != errors[-1]
    )
    assert result.cases[0].seen == "validation"


def test_streaming_gives_the_same_weights_as_caching(tmp_path):
    files, more = save(tmp_path / "data", BODIES), SETTINGS | {"steps": 6}
    cached = train(files, tmp_path / "a", **more)
    assert same_weights(cached, train(files, tmp_path / "b", cache_gb=0, **more))
    assert not same_weights(cached, train(files, tmp_path / "c", seed=1, **more))


def test_each_case_is_read_and_refined_once(tmp_path):
    files = save(tmp_path / "data", [body(n, 30) for n in range(2)])
    with (
        patch.object(eqops.data, "read", wraps=eqops.data.read) as read,
        patch.object(eqops.data, "refine", wraps=eqops.data.refine) as refine,
    ):
        train(files, tmp_path / "run", **settings("steerable", validation=1))
    spacings = [call.args[1] for call in refine.call_args_list]
    # The factory is shown the training case before the model, and so its spacing, exists.
    assert read.call_count == 2 and spacings.count(min(spacings)) == 2 and len(spacings) <= 3


def test_draws_subsample_and_rotate_points_with_their_values():
    config = Config(targets=["pos"], directions={"flow": (1, 0, 0)}, points=200, rotate="any")
    sample = body(0, 2000)
    data, schema = survey(config, [replace(sample, fields={"pos": sample.pos})])
    ((example, index, _),), ((other, *_),) = Draws(data, schema)[0], Draws(data, schema)[1]
    assert index is None and len(example.pos) == 200
    assert not torch.allclose(example.directions, other.directions)
    assert relative_l2(schema.decode(example.targets[0])["pos"], example.pos) < 1e-6
    assert example.weights.sum().item() == pytest.approx(sample.weights.sum().item(), rel=0.15)
    along = example.pos @ example.directions[0, 0]
    assert (along[:, None] - sample.pos[:, 0]).abs().amin(1).max() < 1e-12


@pytest.mark.parametrize("points", [0, 10])
def test_points_added_on_large_faces_carry_no_targets(points):
    sample = body(0, 30)
    data, schema = survey(Config(targets=["p"], points=points), [sample])
    ((example, *_),) = Draws(data, schema)[0]
    (known,) = schema.decode(example.targets[0]).values()
    assert len(known) == (points or 30) < len(example.pos) / 10
    nearest = torch.cdist(example.pos[: len(known)], sample.pos).argmin(1)
    torch.testing.assert_close(known, sample.fields["p"][nearest])


@pytest.mark.parametrize("model", list(TINY))
def test_mixed_precision_stays_near_full_precision(model, tmp_path):
    full, mixed = (
        train(BODIES, tmp_path / precision, **settings(model, precision=precision))(BODIES[0])["u"]
        for precision in ("32", "bf16-mixed")
    )
    assert 0 < relative_l2(mixed, full) < 0.3


def test_a_run_stores_every_option_of_its_model(run):
    model = json.loads((run / "run.json").read_text())["model"]
    assert model["options"].keys() > TINY[model["name"]].keys()
