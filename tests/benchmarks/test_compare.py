import json
from functools import partial

import pytest
import torch

from benchmarks.accuracy import claims, compare
from benchmarks.accuracy._entrants import Entrant
from benchmarks.accuracy._results import Result, Results
from benchmarks.accuracy._settings import MODELS
from benchmarks.accuracy._tasks import Task, find_task
from benchmarks.accuracy._trial import Budget, Trial
from eqops.data import Sample, write
from eqops.data.problems._bodies import sphere_mesh
from eqops.training import Config

TINY = "transolver:width=16:layers=1:heads=2:slices=2"


def ellipsoid(seed):
    unit, triangles = sphere_mesh(60)
    axes = 0.5 + torch.rand(3, generator=torch.Generator().manual_seed(seed))
    pos = torch.tensor(unit) * axes
    fields = {"pMean": 2 + pos[:, 0], "wallShearStressMean": pos}
    return Sample.from_triangles(pos, triangles, fields=fields, directions={"flow": [1.0, 0, 0]})


@pytest.fixture
def task():
    config = Config(targets=["pMean", "wallShearStressMean"], directions={"flow": "@flow"})
    cases = [partial(ellipsoid, seed) for seed in range(3)]
    return Task("flow", config, [{"train": cases[:2], "test": cases[2:]}])


def trial(task, spec):
    return Trial(task, task.folds[0], Entrant.parse(spec, task), seed=0, device="cpu")


@pytest.mark.parametrize("name", [name for name in MODELS if name != "eqgino-star"])
def test_every_model_trains_and_has_its_symmetry(task, name):
    run = trial(task, name)
    assert run.train(Budget(None, epochs=2), augment=False) == 4
    scores = run.score("test")
    none, cube, turned = (
        scores[f"{r}/relative-l2/wallShearStressMean"] for r in ("none", "cube", "any")
    )
    assert (abs(cube - none) < 1e-4) == (run.entrant.kind not in ("gino", "transolver"))
    assert (abs(turned - none) < 1e-5) == run.entrant.is_exact


def test_augmentation_closes_the_gap_to_turned_cases(task):
    plain, augmented = trial(task, TINY), trial(task, TINY)
    plain.train(Budget(None, epochs=40), augment=False)
    augmented.train(Budget(None, epochs=40), augment=True)
    before, after = plain.score("test"), augmented.score("test")
    assert before["none/relative-l2/pMean"] < 0.5 * before["any/relative-l2/pMean"]
    assert after["any/relative-l2/pMean"] < before["any/relative-l2/pMean"]


def test_a_budget_in_seconds_ends_by_the_cpu_clock(task, monkeypatch):
    monkeypatch.setattr("time.process_time", partial(next, iter(range(100))))
    assert trial(task, TINY).train(Budget(5.0), augment=False) == 6  # the first step is free


def test_results_resume_and_tell_variants_apart(task, tmp_path):
    path = tmp_path / "results.jsonl"

    def table(spec, seeds):
        results = Results(path, task, Budget(None, 1), seeds)
        return compare.table(
            results, [Entrant.parse(spec, task)], ["unrotated", "cube"], "relative-l2"
        )

    assert table(TINY, 1) == table(TINY, 1)
    assert "±" in table(TINY, 2)
    table(f"{TINY}:lr=0.001", 1)
    assert [json.loads(line)["trial"]["seed"] for line in path.open()] == [0, 1, 0]


def test_the_command_leaves_each_body_out(tmp_path, capsys):
    for seed in range(3):
        write(ellipsoid(seed), tmp_path / f"body_{seed}.npz")
    options = ["--models", TINY, "--epochs", "1", "--results", str(tmp_path / "out")]
    compare.main(["ahmedml", str(tmp_path), *options])
    assert "| Transolver width=16" in capsys.readouterr().out
    assert len((tmp_path / "out/ahmedml.jsonl").read_text().splitlines()) == 3 * 2
    for fold in find_task("ahmedml", tmp_path).folds:
        assert fold["test"][0]().name not in [load().name for load in fold["train"]]


def test_a_preset_runs_on_the_real_cars(real_data, tmp_path, capsys):
    options = ["--models", TINY, "eqgino:size=8:width=8:radius=0.4", "--protocols", "cube"]
    folder = str(real_data / "shapenetcar")
    compare.main(["shapenetcar-pressure", folder, *options, "--epochs=1", f"--results={tmp_path}"])
    assert len(capsys.readouterr().out.splitlines()) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["flw"], "no data set 'flw'"),
        (["ahmedml"], "Name their folder"),
        (["flow", "--models", "fno"], "no model 'fno'"),
        (["flow", "--models", "gino:width"], "NAME:KEY=VALUE"),
        (["flow", "--seconds", "0"], "invalid positive value"),
    ],
)
def test_mistakes_are_named(arguments, message, tmp_path, capsys):
    with pytest.raises(SystemExit):
        compare.main([*arguments, "--results", str(tmp_path)])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("growth", "verdict"), [(5, "confirmed"), (2, "refuted")])
def test_verdicts_follow_the_figures(task, tmp_path, monkeypatch, growth, verdict):
    def get(self, entrant, augment=False):
        turned = 0.1 * (1 if entrant.kind == "eqgino" else growth)
        errors = {"none": 0.1, "cube": turned, "any": turned}
        errors = {f"{rotation}/relative-l2/pMean": value for rotation, value in errors.items()}
        return Result([[{"parameters": 1, "errors": errors}]])

    monkeypatch.setattr(Results, "get", get)
    rows = claims.claims(Results(tmp_path / "results.jsonl", task, Budget(1.0)))
    assert [row[2] for row in rows[:2]] == [verdict, "confirmed"]
