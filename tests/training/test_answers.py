import csv
from dataclasses import replace

import pytest
import torch

import eqops
from eqops.data import Sample, drag_coefficient, read, write
from eqops.groups import random_rotation, six_to_tensor, von_mises
from eqops.training import Field, Forces, evaluate, relative_l2, train
from tests.training.bodies import TINY, body, save
from tests.training.own_model import OWN
from tests.training.stored_runs import FOLDER

pytestmark = pytest.mark.filterwarnings("ignore::eqops.training.OutOfRangeWarning")


def solved(n, **conditions):
    """A pressure that grows with the speed, and a number that grows with the body."""
    b, speed = body(n, 300), 1 + (n * 0.618) % 1
    noise = 0.1 * torch.randn(300, generator=torch.Generator().manual_seed(n))
    p = speed**2 * (b.pos.square().sum(1) / 4 - b.normals[:, 0] + noise)
    numbers = {"speed": speed, "bulk": b.pos.square().sum(1).mean().item() * speed}
    return replace(b, fields={"p": p}, conditions=numbers | conditions)


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    more = {"targets": ["p", "bulk"], "conditions": ["speed"], "validation": 19}
    more |= {"steps": 400, "learning_rate": 0.02}
    return train(map(solved, range(50)), tmp_path_factory.mktemp("run"), **OWN | more)


UNSEEN = [solved(n) for n in range(100, 130)]


def test_bounds_and_intervals_hold_about_nine_truths_in_ten(run, tmp_path):
    paths = run.write(UNSEEN, tmp_path, summary=tmp_path / "summary.csv")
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


def test_the_summary_gives_each_case_its_own_speed_and_peak(run, tmp_path):
    names = ["=1+1", "007", "658", "-x", "mémoire"]
    cases = [replace(case, name=name) for case, name in zip(UNSEEN, names, strict=False)]
    run.write(cases, tmp_path, summary=tmp_path / "summary.csv")
    table = rows(tmp_path / "summary.csv")
    assert [row["case"] for row in table] == ["'=1+1", "'007", "658", "'-x", "mémoire"]
    assert list(table[0])[:3] == ["case", "familiar", "drag"]
    for case, row in zip(cases, table, strict=True):
        p, speed = run(case)["p"], case.conditions["speed"]
        assert float(row["drag"]) == pytest.approx(
            drag_coefficient(case, p, flow=(1, 0, 0), speed=speed)
        )
        assert [float(row[f"p_max_{axis}"]) for axis in "xyz"] == case.pos[p.argmax()].tolist()


def test_evaluation_ranks_the_cases_and_shows_a_trivial_guess(run, tmp_path):
    result = evaluate(run, UNSEEN)
    assert run(UNSEEN[0])["bulk"].shape == ()
    for name in ("drag", "p_max", "bulk"):
        predicted, truth = torch.tensor(result.pairs[name]).argsort(0).argsort(0).T.double()
        expected = torch.corrcoef(torch.stack([predicted, truth]))[0, 1].item()
        assert result.quantities[name]["rank_correlation"] == pytest.approx(expected)
        assert result.quantities[name]["relative_error"] < 0.2, name
    assert result.quantities["bulk"]["rank_correlation"] > 0.9
    assert result.overall["p"]["relative_l2"] < 0.3 * result.overall["p"]["guess_relative_l2"]
    evaluate(
        run, [replace(UNSEEN[0], name="a b"), replace(UNSEEN[1], name="a_b")], pictures=tmp_path
    )
    assert {path.name for path in tmp_path.iterdir()} == {"a b_p.png", "a_b_p.png", "parity.png"}
    (tmp_path / "parity.png").write_bytes(b"mine")
    with pytest.raises(FileExistsError, match="never replaced"):
        evaluate(run, UNSEEN[:2], pictures=tmp_path)


def test_reference_values_come_from_each_case(run):
    case = run.complete(solved(0, rho=1.2, Aref=2.0))
    expected = drag_coefficient(case, case.fields["p"], flow=(1, 0, 0), density=1.2, area=2)

    def drag(forces, sample, surrogate=run):
        return forces.coefficient("drag", surrogate, sample, case.fields)

    assert drag(Forces("p"), case) == pytest.approx(expected)
    in_kmh = replace(case, conditions=case.conditions | {"speed": 3.6}, units={"speed": "km/h"})
    assert drag(Forces("p"), in_kmh) == pytest.approx(expected)
    assert drag(Forces("p", speed="Aref"), case) == pytest.approx(expected / 4)
    kinematic = replace(run, facts=replace(run.facts, units={"p": "m^2 s^-2"}))
    assert drag(Forces("p"), case, kinematic) == pytest.approx(1.2 * expected)


def test_no_speed_is_assumed_where_a_condition_could_be_one(tmp_path):
    run = train([solved(n, Re=n) for n in range(2)], tmp_path / "run", conditions="Re", **OWN)
    case, forces = replace(body(0, 300), conditions={"Re": 1}), Forces("p")
    with pytest.raises(ValueError, match=r"may depend on Re. Pass --speed"):
        run.write(case, tmp_path, forces=forces)


@pytest.mark.filterwarnings("ignore:.*differs between cases")
def test_what_the_model_was_not_told_must_stay_as_in_training(tmp_path):
    def case(n, **conditions):
        return replace(solved(n), conditions={"speed": 30.0, "nu": 1e-5} | conditions)

    run = train(map(case, range(3)), tmp_path / "run", **OWN)
    bare = run.complete(replace(case(0), conditions={}))
    assert Forces("p").reference(run, bare)["speed"] == 30 and run(case(0)).familiarity.familiar
    assert "nu is 1, outside" in run(case(0, nu=1)).familiarity.unusual[0]
    with pytest.raises(ValueError, match="do not depend on speed"):
        run.write(case(0, speed=60), tmp_path, forces=Forces("p"))


def test_overwriting_replaces_predictions_and_nothing_else(run, tmp_path):
    files = save(tmp_path / "in", UNSEEN[:1], ".vtp")
    before = (files / "body100.vtp").read_bytes()
    for source in (files, UNSEEN[0]):
        with pytest.raises(ValueError, match="never replaced"):
            run.write(source, files, overwrite=True)
    assert (files / "body100.vtp").read_bytes() == before
    for _ in range(2):
        (path,) = run.write(files, tmp_path, overwrite=True, summary=tmp_path / "summary.csv")
    with pytest.raises(ValueError, match="is an input"):
        run.write(path, tmp_path, overwrite=True)
    (tmp_path / "summary.csv").write_text("case,speed\n")
    with pytest.raises(FileExistsError, match="never replaced"):
        run.write(files, tmp_path, overwrite=True, summary=tmp_path / "summary.csv")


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


def test_a_stress_peaks_by_von_mises():
    stress = torch.randn(9, 6, dtype=torch.float64)
    expected = von_mises(six_to_tensor(stress, "openfoam"))
    torch.testing.assert_close(Field("s", "openfoam").magnitude(stress), expected)


def test_queries_on_the_shape_are_interpolated_and_others_refused(run):
    case = UNSEEN[0]
    whole = run(case)
    torch.testing.assert_close(run(case, query=case.pos[::7])["p"], whole["p"][::7])
    between = run(case, query=case.pos[case.faces].mean(1))["p"]
    assert relative_l2(between, whole["p"][case.faces].mean(1)) < 0.1
    with pytest.raises(ValueError, match=r"off the shape.*--volume-target"):
        run(case, query=3 * case.pos)


def sphere_in_a_stream(radius, seed):
    """Potential flow, with a far field that reaches thirty radii."""
    torch.manual_seed(seed)
    wall = torch.nn.functional.normalize(body(seed, 300).pos / torch.tensor([2, 1, 0.7]))
    unit = torch.nn.functional.normalize(torch.randn(1500, 3, dtype=torch.float64))
    r = 30 ** torch.rand(1500, 1, dtype=torch.float64) ** 3
    flow = unit.new_tensor([1, 0, 0])
    u = flow + (flow - 3 * unit * unit[:, :1]) / (2 * r**3)
    p = 1 - 2.25 * (1 - wall[:, 0] ** 2)
    surface = Sample.from_triangles(radius * wall, body(seed, 300).faces, fields={"p": p})
    return surface, Sample(radius * r * unit, torch.ones(1500), fields={"U": u})


def test_a_surface_and_the_volume_around_it_train_in_one_run(tmp_path):
    surfaces, volumes = zip(*(sphere_in_a_stream(1 + n / 10, n) for n in range(3)), strict=True)
    settings = OWN | {"model": "steerable", "options": TINY["steerable"], "steps": 120}
    run = train(surfaces, tmp_path / "run", volumes=volumes, volume_targets="U", **settings)
    surface, volume = sphere_in_a_stream(1.15, 9)
    predicted, flow = run(surface, query=volume.pos)["U"], torch.tensor([1.0, 0, 0])
    assert relative_l2(predicted - flow, volume.fields["U"] - flow) < 0.4
    errors = evaluate(run, surface, volumes=volume).overall
    assert errors["p"]["relative_l2"] < 0.3 and errors["U (volume)"]["relative_l2"] < 0.15

    matrix = random_rotation()
    moved = replace(surface, pos=surface.pos @ matrix.T)
    rotated = run(moved, query=volume.pos @ matrix.T, directions={"flow": matrix[:, 0]})["U"]
    assert relative_l2(rotated, predicted @ matrix.T) < 1e-4
    write(volume, tmp_path / "slice.vtp")
    _, path = run.write(surface, tmp_path / "out", query=tmp_path / "slice.vtp")
    torch.testing.assert_close(read(path).fields["U_pred"], predicted)


def test_runs_without_bounds_say_so(tmp_path, caplog):
    caplog.set_level("INFO", "eqops")
    run = train(map(solved, range(3)), tmp_path / "run", **OWN)
    assert "to calibrate bounds" in caplog.text and run(solved(0)).bounds == {}
    old = eqops.load(FOLDER / "format-1-steerable")
    case = read(FOLDER / "format-1-steerable" / "expected.npz")
    old.write(case, tmp_path, summary=tmp_path / "summary.csv")
    assert "gives no bounds and does not judge" in caplog.text and old(case).familiarity is None
    assert rows(tmp_path / "summary.csv")[0]["familiar"] == "unknown"
