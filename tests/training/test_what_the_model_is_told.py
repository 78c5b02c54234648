import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from eqops.data import Sample, rescaled, write
from eqops.groups import random_rotation
from eqops.training import Config, evaluate, train
from eqops.training._cases import find_cases
from tests.training.bodies import body, same_weights, save
from tests.training.own_model import OWN

BODIES = [body(n, 300) for n in range(4)]


def table(folder, text):
    (folder / "cases.csv").write_text(text)
    return folder / "cases.csv"


@pytest.fixture
def fit(tmp_path):
    folders = (tmp_path / f"run{n}" for n in itertools.count())
    return lambda data=BODIES, **more: train(data, next(folders), **OWN | more)


@pytest.mark.parametrize(
    "settings",
    [
        {"targets": ["Cd"], "conditions": ["Cd"]},
        {"inputs": ["P"]},
        {"inputs": ["copy"]},
        {"targets": ["u"], "directions": {"flow": "@u"}},
    ],
)
def test_a_target_is_never_an_input(fit, settings):
    cases = [
        replace(b, conditions={"Cd": n}, fields=b.fields | {"copy": b.fields["p"]})
        for n, b in enumerate(BODIES)
    ]
    with pytest.raises(ValueError, match="target"):
        fit(cases, **settings)


def test_a_column_is_an_input_only_when_named(fit, tmp_path):
    rows = "".join(f"body{n},{n + 1},0.{n},{5 * n}°\n" for n in range(4))
    path = table(tmp_path, f"case,speed,Cd,aoa\n{rows}")
    with pytest.warns(UserWarning, match="differs between cases but is not an input"):
        assert not fit(table=path).schema.conditions
    assert [f.name for f in fit(table=path, conditions="speed").schema.conditions] == ["speed"]
    with pytest.raises(ValueError, match="aoa holds text"):
        fit(table=path, conditions="aoa")


def test_a_direction_never_overwrites_a_condition(fit):
    stated = fit(
        [replace(b, conditions={"flow": 100.0 * n}) for n, b in enumerate(BODIES)],
        conditions="flow",
    )
    assert stated.ranges["condition flow"] == [0, 300]
    with pytest.raises(ValueError, match="condition flow is missing"):
        stated(BODIES[0])
    lengths = [replace(b, directions={"flow": [n + 1.0, 0, 0]}) for n, b in enumerate(BODIES)]
    run = fit(lengths, conditions="flow", directions=["flow"])
    assert run.complete(BODIES[0], {"flow": (2.5, 0, 0)}).conditions == {"flow": 2.5}


def test_names_and_rows_follow_from_the_path_alone(tmp_path):
    paths = [tmp_path / f"run_{n}" / "VTK" / "wall.npz" for n in (1, 10, 2)]
    for path in paths:
        write(BODIES[0], path)
    config = Config(table=table(tmp_path, "case,speed\nrun_1,1\nrun_2,2\nrun_10,10"))
    for count in (1, 2, 3):
        for chosen in itertools.permutations(paths, count):
            for case in find_cases(chosen, config):
                folder = case.path.parts[-3]
                assert case.load().conditions == {"speed": int(folder[4:])}
                assert case.name == ("wall" if count == 1 else f"{folder}_wall")


@pytest.mark.parametrize(
    ("rows", "message"), [("wall,1", "fits both"), ("a,1\nb,2\nwall,3", "both fit")]
)
def test_an_ambiguous_row_is_refused(rows, message, fit, tmp_path):
    for folder, sample in zip("ab", BODIES, strict=False):
        write(sample, tmp_path / folder / "wall.npz")
    with pytest.raises(ValueError, match=message):
        fit([tmp_path / "a", tmp_path / "b"], table=table(tmp_path, f"case,speed\n{rows}"))


def test_the_order_of_files_changes_nothing(fit, tmp_path):
    files = sorted(save(tmp_path / "data", BODIES).iterdir())
    assert same_weights(fit(files, validation=1), fit(files[::-1], validation=1))


def disguised(sample, rotation):
    """The same case renumbered, moved, rotated and rounded."""
    order = torch.randperm(len(sample.pos))
    return Sample.from_triangles(
        (sample.pos[order] @ rotation.T + 3).float(),
        order.argsort()[sample.faces],
        fields={"p": sample.fields["p"][order]},
        directions={"flow": rotation[:, 0]},
        name=f"{sample.name} again",
    )


@pytest.mark.parametrize("seed", range(3))
def test_copies_stay_on_one_side_and_out_of_the_mean(fit, seed):
    originals = [replace(b, directions={"flow": [1.0, 0, 0]}) for b in BODIES]
    copies = [disguised(b, random_rotation()) for b in BODIES]
    run = fit(originals + copies, directions=["flow"], validation=1, seed=seed)
    held, again = run.cases["validation"]
    assert again == f"{held} again"
    result = evaluate(run, [disguised(b, random_rotation()) for b in BODIES])
    (counted,) = result.counted
    assert counted.name == again and result.overall == counted.errors != result.mean_of_all


def test_another_unit_of_length_is_refused_or_converted(fit, tmp_path):
    mixed = [BODIES[0], rescaled(BODIES[1], 1000), *BODIES[2:]]
    with pytest.raises(ValueError, match=r"unit of length.*--scale 'body1=0\.001'"):
        fit(mixed)
    run, converted = fit(), fit(mixed, scale={"body1": 0.001})
    torch.testing.assert_close(converted(BODIES[0]), run(BODIES[0]))
    with pytest.raises(ValueError, match=r"--scale 0\.03937"):
        run(rescaled(BODIES[0], 25.4))
    torch.testing.assert_close(run(mixed[1], scale=0.001), run(BODIES[1]))
    with pytest.raises(ValueError, match="unit of length"):
        train(mixed[1], tmp_path / "tuned", init=tmp_path / "run1", model=OWN["model"])
    assert fit(mixed, scale=1).ranges["size (root mean square radius)"][1] > 1000


@pytest.mark.parametrize(
    ("unit", "other", "factor", "shift"), [("Pa", "kPa", 1e-3, 0), ("K", "°C", 1, -273.15)]
)
def test_stated_units_that_differ_are_refused_or_converted(fit, unit, other, factor, shift):
    cases = [replace(b, units={"p": unit}) for b in BODIES]
    odd = replace(
        BODIES[0], fields={"p": factor * BODIES[0].fields["p"] + shift}, units={"p": other}
    )
    with pytest.raises(ValueError, match="--unit"):
        fit([odd, *cases[1:]])
    run = fit(cases)
    torch.testing.assert_close(fit([odd, *cases[1:]], units={"p": unit})(odd), run(cases[0]))
    with pytest.raises(ValueError, match=f"--unit 'p={unit}'"):
        evaluate(run, odd)


def test_two_spellings_of_one_unit_pass(fit):
    units = ["Pa", "N/m2", "kg m^-1 s^-2", "Pa"]
    cases = [replace(b, units={"p": unit}) for b, unit in zip(BODIES, units, strict=True)]
    assert fit(cases).facts.units == {"p": "Pa"}


def with_debris(sample):
    """An unused point that holds NaN, and a far speck that holds zeros."""
    n, far = len(sample.pos), [[-40, 0, 0], [-40, 1e-4, 0], [-40, 0, 1e-4], [0, 0, 0]]
    return Sample.from_triangles(
        np.vstack([sample.pos, far]),
        np.vstack([sample.faces, [n, n + 1, n + 2]]),
        fields={"p": np.r_[sample.fields["p"], 0, 0, 0, np.nan]},
        name=sample.name,
    )


@pytest.mark.parametrize("model", [{}, {"model": "steerable", "options": {"width": 8, "depth": 1}}])
def test_specks_and_points_without_weight_change_nothing(fit, model):
    clean, dirty = fit(**model), fit(map(with_debris, BODIES), **model)
    predicted = dirty(with_debris(BODIES[0]))["p"]
    torch.testing.assert_close(predicted[:-4], clean(BODIES[0])["p"], rtol=1e-5, atol=0)
    assert predicted.isfinite().all()
    expected = evaluate(clean, BODIES[0]).overall["p"]
    assert evaluate(dirty, with_debris(BODIES[0])).overall["p"] == pytest.approx(expected, rel=1e-3)


def test_an_offset_does_not_flatter_the_validation_error(fit, caplog):
    caplog.set_level("INFO", "eqops")
    for offset in (0, 101_325):
        fit([replace(b, fields={"p": b.fields["p"] + offset}) for b in BODIES], validation=1)
    gauge, absolute = (r.args["validation"] for r in caplog.records if "best valid" in r.message)
    assert absolute == pytest.approx(gauge, rel=1e-4) and gauge > 0.5


@pytest.mark.parametrize(
    ("target", "wrong", "right", "remedy"),
    [
        ("u", {"directions": {}}, {}, "--direction"),
        ("lift", {}, {"directions": {"flow": (1, 0, 0), "up": (0, 0, 1)}}, "--direction"),
        ("swirl", {}, {"chiral": True}, "--chiral"),
    ],
)
def test_data_that_contradicts_the_declared_symmetry_is_refused(fit, target, wrong, right, remedy):
    def solved(b):
        swirl = torch.linalg.cross(b.normals.new_tensor([[1, 0, 0]]), b.normals)
        return replace(b, fields=b.fields | {"lift": b.normals[:, 2], "swirl": swirl})

    cases = [solved(body(n)) for n in range(2)]
    settings = {"targets": [target], "model": "steerable", "options": {"width": 8, "depth": 1}}
    with pytest.raises(ValueError, match=f"contradict the declared symmetry.*{remedy}"):
        fit(cases, **settings | wrong)
    assert fit(cases, **settings | right)(cases[0])[target].std() > 0
