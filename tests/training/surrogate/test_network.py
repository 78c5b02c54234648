import json
import shutil
from dataclasses import replace

import pytest
import torch

import eqops
from eqops.training import evaluate, train
from tests.training import own_model
from tests.training.bodies import body, same_weights, save
from tests.training.interruptions import at
from tests.training.own_model import OWN, factory

BODIES = [body(n, 300) for n in range(3)]


NAME = "tests.training.own_model:factory"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(BODIES[:2], folder, **OWN | {"steps": 150, "learning_rate": 0.03})
    return folder


@pytest.mark.parametrize("model", [factory, NAME, f"{own_model.__file__}:factory"])
def test_it_learns_and_opens_with_its_factory(run, model):
    errors = evaluate(eqops.load(run, model=model), BODIES[2], rotate="any").overall["p"]
    assert errors["centred_relative_l2"] < 0.2 and errors["rotation_spread"] < 1e-5


def test_float32_geometry_survives_a_far_origin(run):
    surrogate, near = eqops.load(run, model=factory), BODIES[0]
    far = surrogate(replace(near, pos=near.pos + 4e6))
    torch.testing.assert_close(far["p"], surrogate(near)["p"], rtol=0, atol=0.1)


@pytest.mark.filterwarnings("ignore::eqops.training.OutOfRangeWarning")
def test_place_and_attitude_count_only_for_a_model_that_depends_on_them(run, tmp_path):
    case, placed = BODIES[0], train(BODIES, tmp_path, **OWN | {"model": own_model.placed})
    moved = replace(case, pos=case.pos + 5)
    rotated = replace(case, pos=case.pos.roll(1, 1), directions={"flow": [0, 1, 0]})
    for surrogate, expected in [(eqops.load(run, model=factory), True), (placed, False)]:
        verdicts = [surrogate(x).familiarity.familiar for x in (case, moved, rotated)]
        assert verdicts == [True, expected, expected]


def test_a_run_never_causes_an_import(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "planted.py").write_text("open('imported', 'w')")
    copy = shutil.copytree(run, tmp_path / "run")
    stored = json.loads((copy / "run.json").read_text())
    stored["model"]["name"] = stored["settings"]["model"] = "planted:factory"
    (copy / "run.json").write_text(json.dumps(stored))
    for call in (
        lambda: eqops.load(copy),
        lambda: train(out=copy, resume=True),
        lambda: train(BODIES, "tuned", init=copy),
    ):
        with pytest.raises(ValueError, match="name it again: --model planted:factory"):
            call()
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (own_model.other_code, "computes something else"),
        (own_model.too_wide, "does not fit"),
        ("eqgino", "not eqgino"),
    ],
)
def test_another_model_is_refused(run, model, message):
    with pytest.raises(ValueError, match=message):
        eqops.load(run, model=model)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": own_model.too_wide}, r"must return a tensor of shape \(\d+, 1\)"),
        ({"model": own_model.wrong_call}, r"It is called as model\(pos, features"),
        ({"options": {"heads": 2}}, r"heads.*It is called as factory"),
        ({"model": "tests.training.own_model:missing"}, "Cannot load"),
    ],
)
def test_a_broken_contract_is_refused_before_anything_is_written(settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(BODIES, tmp_path / "run", **OWN | settings)
    assert not (tmp_path / "run").exists()


def test_a_model_with_dropout_resumes_exactly_and_is_fine_tuned(tmp_path):
    files, run = save(tmp_path / "data", BODIES), tmp_path / "run"
    settings, state = OWN | {"steps": 30, "options": {"dropout": 0.3}}, torch.get_rng_state()
    unbroken = train(files, tmp_path / "unbroken", **settings)
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(ZeroDivisionError):
        train(files, run, trainer=at(15, lambda _: 1 / 0), **settings)
    assert same_weights(train(out=run, resume=True, model=NAME), unbroken)
    tuned = train(files, tmp_path / "tuned", init=run, model=factory, steps=1)
    assert tuned.network.options == {"dropout": 0.3} and not same_weights(tuned, unbroken)
