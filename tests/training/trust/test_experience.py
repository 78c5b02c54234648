import csv
from dataclasses import replace

import pytest
import torch

import eqops
from eqops.data import drag_coefficient, read
from eqops.training import (
    train,
)
from tests.training.bodies import UNSEEN, save, solved
from tests.training.own_model import OWN
from tests.training.stored_runs import FOLDER

pytestmark = pytest.mark.filterwarnings("ignore::eqops.training.OutOfRangeWarning")


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_bounds_and_intervals_hold_about_nine_truths_in_ten(calibrated, tmp_path):
    paths = calibrated.write(UNSEEN, tmp_path, summary=tmp_path / "summary.csv")
    results, inside = [read(path).fields for path in paths], []
    covered = torch.cat([(x["p_pred"] - x["p"]).abs() <= x["p_bound"] for x in results])
    assert 0.85 < covered.double().mean() < 0.95
    for case, row in zip(UNSEEN, rows(tmp_path / "summary.csv"), strict=True):
        speed, p = case.conditions["speed"], case.fields["p"]
        truths = {"bulk": case.conditions["bulk"], "p_max": p.max()}
        truths["drag"] = drag_coefficient(case, p, flow=(1, 0, 0), speed=speed)
        inside.append(
            [float(row[f"{k}_low"]) <= x <= float(row[f"{k}_high"]) for k, x in truths.items()]
        )
        assert float(row["drag_high"]) - float(row["drag_low"]) < 0.5 * truths["drag"]
    # With 19 cases to calibrate on and 30 to count, the share itself varies by about 0.09.
    assert (torch.tensor(inside).double().mean(0) >= 0.7).all()


def test_an_unfamiliar_held_out_case_does_not_widen_the_bounds(fit, tmp_path):
    def width(*odd):
        held = save(tmp_path / f"held{len(odd)}", [*UNSEEN[:6], *odd])
        run = fit(map(solved, range(20)), validation_data=held)
        return run(UNSEEN[0]).bounds["p"].mean()

    wild = replace(UNSEEN[6], fields={"p": 30 * UNSEEN[6].fields["p"]})
    assert width(wild) > 3 * width(
        replace(wild, pos=2 * wild.pos), replace(wild, pos=3 * wild.pos, name="huge")
    )


def test_runs_without_bounds_say_so(tmp_path, caplog):
    caplog.set_level("INFO", "eqops")
    run = train(map(solved, range(3)), tmp_path / "run", **OWN)
    assert "to calibrate bounds" in caplog.text and run(solved(0)).bounds == {}
    old = eqops.load(FOLDER / "format-1-steerable")
    case = read(FOLDER / "format-1-steerable" / "expected.npz")
    old.write(case, tmp_path, summary=tmp_path / "summary.csv")
    assert "gives no bounds and does not judge" in caplog.text and old(case).familiarity is None
    assert rows(tmp_path / "summary.csv")[0]["familiar"] == "unknown"
