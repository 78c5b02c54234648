import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import pyvista
import torch

import eqops
from eqops.cli import main
from eqops.data import drag_coefficient, read, write
from tests.training.bodies import TINY, body, save

SMALL = ["--model", "eqgino", "--steps", "2"]
SMALL += [f"--option={name}={value}" for name, value in TINY["eqgino"].items()]
FLOW = ["--target", "p", "--target", "u", "--direction", "flow=1,0,0"]


@pytest.fixture(scope="module")
def meshes(tmp_path_factory):
    return save(tmp_path_factory.mktemp("meshes"), [body(n) for n in range(3)], ".vtp")


@pytest.fixture(scope="module")
def run(meshes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with pytest.raises(SystemExit, match="0"):
        main(["train", str(meshes), *FLOW, *SMALL, "--out", str(folder)])
    return folder


def test_predict_keeps_the_mesh_and_says_what_it_reuses(command, run, meshes, tmp_path):
    printed = command("predict", run, meshes, "--out", tmp_path)
    assert printed.out.count("flow=1,0,0") == 1 and not printed.err
    result, original = pyvista.read(tmp_path / "body1.vtp"), pyvista.read(meshes / "body1.vtp")
    assert np.array_equal(result.points, original.points)
    assert np.array_equal(result["p"], original["p"])
    assert np.allclose(result["u_pred"], eqops.load(run)(meshes / "body1.vtp")["u"])
    assert "is a file" in command("predict", run, meshes, "--out", run / "run.json", code=2).err
    assert "body0.vtp exists" in command("predict", run, meshes, "--out", tmp_path, code=2).err
    rotated = ["--direction", "flow=0,-1,0", "--overwrite"]
    assert "Warning: body0" in command("predict", run, meshes, "--out", tmp_path, *rotated).err
    assert not np.allclose(pyvista.read(tmp_path / "body1.vtp")["u_pred"], result["u_pred"])


def test_predict_separates_equal_stems_and_goes_on_past_a_bad_file(command, run, meshes, tmp_path):
    for number, folder in enumerate("ab"):
        write(body(number), tmp_path / folder / "car.vtp")
    pyvista.read(meshes / "body2.vtp").save(tmp_path / "b" / "car.stl")
    (tmp_path / "a" / "broken.vtp").write_text("")
    out = tmp_path / "out"
    printed = command("predict", run, tmp_path / "a", tmp_path / "b", "--out", out, code=2)
    assert "broken.vtp" in printed.err
    assert len({pyvista.read(path)["p_pred"].sum() for path in out.iterdir()}) == 3


def test_predict_prints_the_drag_of_what_it_wrote(command, run, meshes, tmp_path):
    predict = ["predict", run, meshes / "body0.vtp", "--out", tmp_path]
    assert "but not q" in command(*predict, "--pressure", "q", code=2).err
    printed = command(*predict, "--pressure", "p", "--shear", "-u", "--speed", 3).out
    result = read(tmp_path / "body0.vtp")
    loads = result.fields["p_pred"], -result.fields["u_pred"]
    assert f"coefficient {drag_coefficient(result, *loads, flow=(1, 0, 0), speed=3):.4f}" in printed


def test_evaluate_reports_what_the_predictions_show(command, run, meshes, tmp_path):
    report = json.loads(command("evaluate", run, meshes, "--json").out)
    errors = {}
    for path in sorted(meshes.iterdir()):
        truth = read(path).fields["u"]
        errors[path.stem] = ((eqops.load(run)(path)["u"] - truth).norm() / truth.norm()).item()
    listed = {case["name"]: case["errors"]["u"]["relative_l2"] for case in report["cases"]}
    assert listed == pytest.approx(errors)
    assert report["overall"]["u"]["relative_l2"] == pytest.approx(np.mean(list(errors.values())))
    assert report["worst"]["u"] == max(errors, key=errors.get)
    printed = command(
        "evaluate", run, meshes / "body0.vtp", "--rotate", "cube", "--pictures", tmp_path
    )
    assert "body0 (train)" in printed.out and f"{errors['body0']:.4g}" in printed.out
    assert {path.name for path in tmp_path.iterdir()} == {"body0_p.png", "body0_u.png"}


def test_conditions_and_directions_from_a_table_or_from_the_files(command, meshes, tmp_path):
    table = shutil.copytree(meshes, tmp_path / "meshes") / "cases.csv"
    rows = [f"Body{n}.vtp;{10 + n},5;1;0,{n};0" for n in range(3)]
    table.write_text("\n".join(["case;speed;wind_x;wind_y;wind_z", *rows]))
    shared = ["--target", "u", "--direction", "flow=@wind", *SMALL]
    shared += ["--condition", "speed"]
    printed = command("train", table.parent, *shared, "--table", table, "--out", tmp_path / "a")
    assert "u:1o" in printed.out and "Conditions: speed" in printed.out
    inside = [
        replace(body(n), conditions={"speed": 10.5 + n}, directions={"wind": [1, n / 10, 0]})
        for n in range(3)
    ]
    files = save(tmp_path / "inside", inside, ".vtp")
    command("train", files, *shared, "--out", tmp_path / "b")
    a, b = (eqops.load(tmp_path / name)(files / "body2.vtp") for name in "ab")
    torch.testing.assert_close(a, b)

    predict = ["predict", tmp_path / "a", meshes / "body0.vtp", "--out", tmp_path / "out"]
    assert "'wind'" in command(*predict, code=2).err
    predict += ["--direction", "flow=1,0,0"]
    assert "condition speed is missing" in command(*predict, code=2).err
    assert "no condition sped" in command(*predict, "--condition", "sped=1", code=2).err
    assert "speed is 90" in command(*predict, "--condition", "speed=90").err


def test_cell_targets_come_back_on_cells_too(command, meshes, tmp_path):
    pyvista.read(meshes / "body0.vtp").point_data_to_cell_data().save(tmp_path / "cells.vtp")
    command("train", tmp_path / "cells.vtp", *FLOW, *SMALL, "--out", tmp_path / "run")
    command("predict", tmp_path / "run", tmp_path / "cells.vtp", "--out", tmp_path / "out")
    result = pyvista.read(tmp_path / "out" / "cells.vtp")
    assert result.cell_data["u_pred"].shape == result.cell_data["u"].shape


def test_every_bad_file_is_reported_at_once(command, meshes, tmp_path):
    folder, good = shutil.copytree(meshes, tmp_path / "data"), body(5)
    p, u = good.fields.values()
    changes = {
        "nan_target": {"fields": {"p": p.where(p > p.min(), torch.nan), "u": u}},
        "no_target": {"fields": {"pressure": p, "u": u}},
        "wide": {"fields": {"p": u, "u": u}},
        "collapsed": {"weights": 0 * good.weights},
    }
    save(folder, [replace(good, name=name, **change) for name, change in changes.items()])
    (folder / "empty.vtp").write_bytes(b"")
    (folder / "cut.vtp").write_bytes((meshes / "body0.vtp").read_bytes()[:900])
    (folder / "text.vtu").write_text("Dear all")
    mesh = pyvista.read(meshes / "body0.vtp")
    mesh.points[3] = np.nan
    mesh.save(folder / "nan_points.vtp")
    lines = command(
        "train", folder, *FLOW, *SMALL, "--out", tmp_path / "run", code=2
    ).err.splitlines()
    causes = {
        "nan_target.npz": "NaN",
        "no_target.npz": "'pressure'",
        "wide.npz": "3 components (1o), but has 1",
        "collapsed.npz": "collapsed",
        "empty.vtp": "empty",
        "cut.vtp": "cut short",
        "text.vtu": "VTK",
        "nan_points.vtp": "NaN",
    }
    for name, cause in causes.items():
        assert any(name in line and cause in line for line in lines), name
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "No target"),
        ("--target u", "direction"),
        ("--target u --direction flow=0,0,0", "body0.vtp: The direction flow is [0.0, 0.0, 0.0]"),
        ("--target u --direction flow=1,0", "flow=X,Y,Z"),
        ("--target u:0e", "3 components"),
        ("--target p --input p", "twice"),
        ("--target p --epochs 3", "Give one of them"),
        ("--target q", "The same holds for 2 more"),
        ("--target p --condition speed", "speed is missing"),
        ("--target p --validation 3", "No case is left"),
        ("--target p --option groups=5", "groups"),
        ("--target p --option depth_of_field=5", "Its options are"),
        ("--target p --option extent=wide", "a value like"),
        ("--target p --option rescale=false", "body0.vtp"),
        ("--target p --preset cars", "shapenetcar-pressure"),
        ("--target p --config missing.toml", "missing.toml"),
        ("--target p --table missing.csv", "missing.csv"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(
    arguments, message, command, meshes, tmp_path
):
    out = tmp_path / "run"
    assert message in command("train", meshes, *SMALL, *arguments.split(), "--out", out, code=2).err
    assert not out.exists()


def test_a_huge_lattice_is_refused_before_it_is_allocated(command, meshes, tmp_path):
    huge = ["--model", "eqgino", "--option", "size=5000", "--out", tmp_path]
    assert "5000" in command("train", meshes, *FLOW, *huge, code=2).err


@pytest.mark.parametrize("model", list(TINY))
def test_the_car_preset_trains_on_real_cars(model, command, real_data, tmp_path):
    cars, small = real_data / "shapenetcar", [f"--option={k}={v}" for k, v in TINY[model].items()]
    preset = ["--preset", "shapenetcar-pressure", "--model", model, "--steps", 2]
    command("train", cars, *preset, *small, "--out", tmp_path)
    report = json.loads(command("evaluate", tmp_path, cars, "--json").out)
    assert report["cases"] and not any(case["seen"] for case in report["cases"])


def test_demo(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "eqops-demo").mkdir()
    lines = command("demo", "--bodies", 2, "--steps", 2).out.splitlines()
    given, rotated = (
        [float(word) for word in line.split()[2:]]
        for line in lines
        if line.startswith(("as given", "randomly rotated"))
    )
    assert len(given) == 2 and rotated == pytest.approx(given, abs=2e-4)
    assert "pressure_pred" in read(tmp_path / "eqops-demo-2" / "body_0.vtp").fields
    assert (tmp_path / "eqops-demo-2" / "pressure.png").exists()
