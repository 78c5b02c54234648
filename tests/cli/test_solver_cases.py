import csv
import json
from unittest.mock import patch

import pytest

from eqops import data
from eqops.data import read
from tests.training.bodies import body, save

OWN = ["--model", "tests.training.own_model:factory"]
SMALL = ["--steps", 1, "--option", "width=8", "--option", "depth=1"]


def test_a_users_model_is_named_for_every_command(command, tmp_path):
    meshes, run = save(tmp_path / "meshes", [body(0, 200)], ".vtp"), tmp_path / "run"
    task = ["--target", "p", "--direction", "flow=1,0,0", "--steps", 2]
    command("train", meshes, *task, *OWN, "--out", run)
    for arguments in (["predict", run, meshes, "--out", tmp_path], ["evaluate", run, meshes]):
        assert " ".join(OWN) in command(*arguments, code=2).err
        command(*arguments, *OWN)
    assert read(tmp_path / "body0.vtp").fields["p_pred"].std() > 0


@pytest.mark.parametrize("names", [["case_1", "case_2"], ["duct"]])
def test_openfoam_cases_bring_their_flow_speed_and_signs(names, command, real_data, tmp_path):
    folder = real_data / "solvers" / "openfoam"
    cases, table = [folder / name for name in names], folder / "forces.csv"
    walls = ["--patch", "body", "--target", "p", "--target", "wallShearStress"]
    assert "Conditions: speed" in command("train", *cases, *walls, *SMALL, "--out", tmp_path).out
    report = json.loads(command("evaluate", tmp_path, *cases, "--table", table, "--json").out)
    expected = {row["case"]: float(row["Cd"]) for row in csv.DictReader(table.read_text().split())}
    found = {case["name"]: case["quantities"]["drag"][1] for case in report["cases"]}
    assert found == pytest.approx({name: expected[name] for name in names}, rel=0.015)


def test_a_deck_alone_predicts_as_its_results_do(command, real_data, tmp_path):
    plate, run = real_data / "solvers" / "calculix" / "plate_00.frd", tmp_path / "run"
    task = ["--target", "STRESS", *SMALL, "--option", "cells=1000"]
    with patch.object(data, "read", wraps=data.read) as reads:
        printed = command("train", plate, *task, "--out", run).out
    assert reads.call_count == 1
    assert "STRESS:vtk" in printed and "Inputs: fixed:0e, loaded:0e" in printed
    peaks = []
    for suffix in (".frd", ".inp"):
        out = tmp_path / suffix[1:]
        command("predict", run, plate.with_suffix(suffix), "--out", out, "--summary", out / "s.csv")
        (row,) = csv.DictReader((out / "s.csv").read_text().splitlines())
        peaks.append(float(row["STRESS_max"]))
    assert peaks[0] == pytest.approx(peaks[1], rel=1e-2) and peaks[0] > 0
