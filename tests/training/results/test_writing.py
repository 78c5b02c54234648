import csv
from dataclasses import replace

import pytest
import torch

from eqops.data import drag_coefficient, read
from eqops.training import (
    train,
)
from tests.training.bodies import TINY, UNSEEN, save, solved
from tests.training.own_model import OWN

pytestmark = pytest.mark.filterwarnings("ignore::eqops.training.OutOfRangeWarning")


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_the_summary_gives_each_case_its_own_speed_and_peak(calibrated, tmp_path, caplog):
    caplog.set_level("INFO", "eqops")
    names = ["=1+1", "007", "658", "-x", "mémoire"]
    cases = [replace(case, name=name) for case, name in zip(UNSEEN, names, strict=False)]
    calibrated.write(cases, tmp_path, summary=tmp_path / "summary.csv")
    table = rows(tmp_path / "summary.csv")
    assert [row["case"] for row in table] == ["'=1+1", "'007", "658", "'-x", "mémoire"]
    assert f"bulk {float(table[0]['bulk']):.5g} +/- " in caplog.text
    assert list(table[0])[:3] == ["case", "familiar", "drag"]
    for case, row in zip(cases, table, strict=True):
        p, speed = calibrated(case)["p"], case.conditions["speed"]
        assert float(row["drag"]) == pytest.approx(
            drag_coefficient(case, p, flow=(1, 0, 0), speed=speed)
        )
        assert [float(row[f"p_max_{axis}"]) for axis in "xyz"] == case.pos[p.argmax()].tolist()


def test_overwriting_replaces_predictions_and_nothing_else(calibrated, tmp_path):
    files = save(tmp_path / "in", UNSEEN[:1], ".vtp")
    before = (files / "body100.vtp").read_bytes()
    for source in (files, UNSEEN[0]):
        with pytest.raises(ValueError, match="never replaced"):
            calibrated.write(source, files, overwrite=True)
    assert (files / "body100.vtp").read_bytes() == before
    for _ in range(2):
        (path,) = calibrated.write(
            files, tmp_path, overwrite=True, summary=tmp_path / "summary.csv"
        )
    with pytest.raises(ValueError, match="is an input"):
        calibrated.write(path, tmp_path, overwrite=True)
    (tmp_path / "summary.csv").write_text("case,speed\n")
    with pytest.raises(FileExistsError, match="never replaced"):
        calibrated.write(files, tmp_path, overwrite=True, summary=tmp_path / "summary.csv")


def test_the_sensitivity_predicts_the_change_of_a_bulge(tmp_path):
    settings = OWN | {"model": "steerable", "options": TINY["steerable"], "steps": 20}
    run, case = (
        train(map(solved, range(2)), tmp_path / "run", **settings).to(torch.float64),
        solved(0),
    )
    (path,) = run.write(case, tmp_path, sensitivity="drag")
    bulge = torch.exp(-(case.pos - case.pos[40]).square().sum(1))

    def drag(step):
        moved = replace(case, pos=case.pos + step * bulge[:, None] * case.normals)
        return drag_coefficient(moved, run(moved)["p"], flow=(1, 0, 0))

    slope = (read(path).fields["drag_sensitivity"] * case.weights) @ bulge
    torch.testing.assert_close(slope, (drag(1e-6) - drag(-1e-6)) / 2e-6, rtol=1e-3, atol=0)
