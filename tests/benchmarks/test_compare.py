import shutil

import pytest
import torch

from benchmarks.accuracy import claims, compare
from benchmarks.accuracy._entrants import Entrant
from benchmarks.accuracy._results import Result, Results
from benchmarks.accuracy._tasks import Fold, Task, find_task
from benchmarks.accuracy._trial import Budget, _Clock
from eqops.data import Sample, write
from eqops.data.problems._bodies import sphere_mesh

TINY = "transolver:width=16:layers=1:heads=2:slices=2"


def ellipsoid(seed):
    unit, triangles = sphere_mesh(60)
    axes = 0.5 + torch.rand(3, generator=torch.Generator().manual_seed(seed))
    pos = torch.tensor(unit) * axes
    fields = {"pMean": 2 + pos[:, 0], "wallShearStressMean": pos}
    return Sample.from_triangles(pos, triangles, fields=fields, directions={"flow": [1.0, 0, 0]})


@pytest.fixture
def task():
    settings = {"targets": ["pMean", "wallShearStressMean"], "directions": {"flow": "@flow"}}
    cases = [ellipsoid(seed) for seed in range(3)]
    return Task("flow", settings, [Fold(cases[:2].copy, cases[2:].copy)])


@pytest.mark.parametrize("name", ["mlp", "eqgino:size=8:radius=0.4", "gino", TINY, "egnn"])
def test_every_model_trains_and_has_its_symmetry(task, name, tmp_path):
    entrant, results = Entrant.parse(name, task), Results(tmp_path, task, Budget(None, epochs=1))
    plain, rotated = (results.get(entrant, None, rotation) for rotation in ("none", "any"))
    assert plain.count("steps") == "2"
    (before,), (after,) = (x.errors("wallShearStressMean") for x in (plain, rotated))
    assert (abs(after - before) < 1e-5) == entrant.is_equivariant


def test_the_time_of_a_step_can_leave_out_the_slow_first_ones():
    clock = _Clock()
    clock.times = [10, 14, 15, 16]
    assert (clock.step_seconds(), clock.step_seconds(skipped=1)) == (2, 1)


def test_results_resume_and_tell_variants_apart(task, tmp_path):
    def table(spec, seeds):
        results = Results(tmp_path, task, Budget(0.05), seeds)
        return compare.table(results, [Entrant.parse(spec, task)], ["unrotated"], "relative-l2")

    assert table(TINY, 1) == table(TINY, 1)
    assert "±" in table(TINY, 2)
    table(f"{TINY}:lr=0.001", 1)
    assert len(list(tmp_path.glob("*/*/none.json"))) == 3


def test_the_command_leaves_each_body_out(tmp_path, capsys):
    for seed in range(3):
        write(ellipsoid(seed), tmp_path / f"body_{seed}.npz")
    options = [
        "--models",
        TINY,
        "--steps=1",
        "--protocols=unrotated",
        "--results",
        str(tmp_path / "out"),
    ]
    compare.main(["ahmedml", str(tmp_path), *options])
    assert "| Transolver width=16" in capsys.readouterr().out
    assert len(list(tmp_path.glob("out/ahmedml/*/*/none.json"))) == 3
    for fold in find_task("ahmedml", tmp_path).folds:
        assert fold.scored()[0] not in fold.train()


def test_a_preset_runs_on_the_real_cars(real_data, tmp_path, capsys):
    options = ["--models", TINY, "eqgino:size=8:width=8:radius=0.4", "--protocols", "unrotated"]
    folder = str(real_data / "shapenetcar")
    compare.main(["shapenetcar-pressure", folder, *options, "--epochs=1", f"--results={tmp_path}"])
    assert len(capsys.readouterr().out.splitlines()) == 4


def test_the_brackets_table_has_rows_with_the_prior(real_data, tmp_path, capsys):
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        shutil.copy(min((real_data / "simjeb" / split).iterdir()), tmp_path / split)
    rows = [
        f"{name}:prior=elastic:cells=1000"
        for name in ("prior", "eqgino:size=6:width=4:depth=1:radius=0.5")
    ]
    compare.main(["simjeb", str(tmp_path), "--models", *rows, "--steps=1", f"--results={tmp_path}"])
    alone = capsys.readouterr().out.splitlines()[2].split("|")
    assert float(alone[-2]) < 0.8  # the stress, with next to nothing learned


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


@pytest.mark.parametrize(("growth", "verdict"), [(5, "confirmed"), (2, "not observed here")])
def test_verdicts_follow_the_figures(task, tmp_path, monkeypatch, growth, verdict):
    def get(self, entrant, augment=None, rotation="none"):
        rotated = 0.1 * (1 if entrant.kind == "eqgino" else growth)
        errors = {"relative-l2/pMean": 0.1 if rotation == "none" else rotated}
        return Result([[{"parameters": 1, "errors": errors}]])

    monkeypatch.setattr(Results, "get", get)
    rows = claims.claims(Results(tmp_path, task, Budget(1.0)))
    assert [row[2] for row in rows[:2]] == [verdict, "confirmed"]
