import csv
import json
import warnings
from dataclasses import replace

import pytest
import pyvista
import torch
from lightning.pytorch.loggers import CSVLogger

import eqops
from eqops.data import Sample
from eqops.groups import random_rotation
from eqops.training import (
    OutOfRangeWarning,
    evaluate,
    relative_l2,
    train,
)
from tests.training.bodies import SETTINGS, TINY, body, same_weights, save

BODIES = [body(n) for n in range(4)]


def settings(model, **more):
    return SETTINGS | {"model": model, "options": TINY[model]} | more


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


def test_typed_inputs_axial_directions_and_tensors_rotate_together(tmp_path):
    def case(sample):
        stress = sample.pos[:, [0, 1, 2, 1, 0, 0]] * sample.pos[:, [0, 1, 2, 2, 2, 1]]
        return replace(sample, fields=sample.fields | {"stress": stress})

    directions = {"flow": (1, 0, 0), "spin:1e": (0, 1, 1)}
    more = {"targets": ["stress:voigt"], "inputs": ["u"], "directions": directions, "chiral": True}
    surrogate = train(map(case, BODIES), tmp_path, **settings("steerable", **more))
    sample, (field,) = surrogate.complete(case(BODIES[0])), surrogate.schema.targets

    def change(matrix):
        rotated = surrogate.forward(surrogate.schema.transform(sample, matrix))["stress"]
        return relative_l2(rotated, field.transform(surrogate(sample)["stress"], matrix))

    assert change(random_rotation()) < 1e-4 < change(-random_rotation())
    with pytest.raises(ValueError, match="bare point cloud"):
        surrogate(Sample(sample.pos, sample.weights, fields=sample.fields))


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


def test_an_offset_does_not_flatter_the_validation_error(fit, caplog):
    caplog.set_level("INFO", "eqops")
    for offset in (0, 101_325):
        fit([replace(b, fields={"p": b.fields["p"] + offset}) for b in BODIES], validation=1)
    gauge, absolute = (r.args["validation"] for r in caplog.records if "best valid" in r.message)
    assert absolute == pytest.approx(gauge, rel=1e-4) and gauge > 0.5
