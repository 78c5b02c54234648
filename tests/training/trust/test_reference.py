import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from e3nn import o3
from safetensors.torch import load, save

from eqops.data import Sample
from eqops.training.trust import Reference, describe
from eqops.training.trust._measures import key
from tests.training.trust.cases import along, car, judge_by, plate, schema, torus

CARS = schema(["flow:1o", "up:1o"])
PLATES = schema(["load:1o"], ["fixed:0e", "loaded:0e"], ["force:0e"])


@pytest.fixture(scope="module")
def cars():
    return [car(i) for i in range(60)]


@pytest.fixture(scope="module")
def judge_car(cars):
    return judge_by(cars[:30], CARS)


@pytest.fixture(scope="module")
def judge_plate():
    return judge_by([plate(i) for i in range(19)], PLATES)


def says(verdict, words):
    return not verdict.familiar and any(words in phrase for phrase in verdict.unusual)


def conditions(rows):
    """A judge of cases that are only numbers."""

    def described(row):
        return {
            key("condition", name): torch.tensor([float(x)])
            for name, x in zip("ab", row, strict=False)
        }

    reference = Reference.fit({str(i): described(row) for i, row in enumerate(rows)})
    return lambda *row: reference.judge(described(row))


def test_new_cases_of_the_same_kind_are_familiar(cars, judge_car, judge_plate):
    assert sum(judge_car(sample).familiar for sample in cars[30:]) >= 27
    assert sum(judge_plate(plate(i)).familiar for i in range(19, 49)) >= 27


@pytest.mark.parametrize("count", [1, 2, 3, 10])
def test_a_few_cases_know_themselves_remeshed_but_not_reversed(cars, count):
    judge = judge_by(cars[:count], CARS)
    verdict = judge(car(count - 1, points=2000))
    assert (verdict.familiar, verdict.unusual, verdict.nearest) == (True, (), f"car{count - 1}")
    assert says(judge(along(cars[0], flow=[-1.0, 0, 0])), "flow is reversed")


@pytest.mark.parametrize(
    ("directions", "words"),
    [
        ({"flow": [-1.0, 0, 0]}, "flow is reversed"),
        ({"up": [0, 0, -1.0]}, "up is reversed"),
        ({"flow": [1, 0.1, 0]}, "yawed"),
        ({"up": [0.2, 0, 1]}, "between flow and up is 78.7, where training had 90"),
    ],
)
def test_a_wrong_orientation_is_named(cars, judge_car, directions, words):
    assert all(says(judge_car(along(sample, **directions)), words) for sample in cars[30:40])


def test_other_shapes_and_sizes_are_named(cars, judge_car):
    whole = cars[40]
    kept = whole.faces[(whole.pos[whole.faces, 1] > 0).all(1)]
    half = Sample.from_triangles(whole.pos, kept, directions=whole.directions)
    assert says(judge_car(half), "halved")
    assert says(judge_car(torus()), "hole")
    millimetres = Sample.from_triangles(1e3 * whole.pos, whole.faces, directions=whole.directions)
    (phrase,) = judge_car(millimetres).unusual
    assert "unit of length" in phrase


@pytest.mark.parametrize(
    ("degrees", "shift", "for_cube", "for_none"),
    [(0, 0, True, True), (0, 3, True, False), (90, 0, True, False), (40, 0, False, False)],
)
def test_a_motion_counts_only_if_the_model_lacks_it(cars, degrees, shift, for_cube, for_none):
    roll = o3.matrix_x(torch.tensor(degrees).double().deg2rad())
    moved = replace(cars[0], pos=cars[0].pos @ roll.T + shift)
    verdicts = [
        judge_by(cars[:10], schema(["flow:1o"]), **options)(moved).familiar
        for options in ({}, {"symmetries": ["translation", "quarter"]}, {"symmetries": []})
    ]
    assert verdicts == [True, for_cube, for_none]


def test_a_cloud_is_judged_by_what_it_has(cars, judge_car):
    for normals in (None, cars[0].normals):
        cloud = Sample(cars[0].pos, cars[0].weights, normals, directions=cars[0].directions)
        assert judge_car(cloud).familiar
        assert not judge_car(along(cloud, flow=[-1.0, 0, 0])).familiar


@pytest.mark.parametrize("load", [[-1.0, 0, 0], [1, 0.194, 0], [1, 0, 0.194]])
def test_reversed_and_tilted_loads_are_named(judge_plate, load):
    assert all(says(judge_plate(along(plate(i), load=load)), "load is tilted") for i in (20, 21))


@pytest.mark.parametrize("hole", [{"stretch": 1.4}, {"power": 8}])
def test_a_changed_hole_is_named(judge_plate, hole):
    assert judge_plate(plate(3, sides=20)).familiar
    assert says(judge_plate(plate(3, **hole)), "hole")


def test_a_moved_or_missing_support_is_named(judge_plate):
    sample = plate(3)
    for fixed, words in [(sample.pos[:, 1] > 17, "fixed"), (sample.pos[:, 1] > 99, "greatest")]:
        moved = replace(sample, fields=sample.fields | {"fixed": fixed.double()})
        assert says(judge_plate(moved), words)


def test_a_direction_between_two_load_cases_is_unfamiliar():
    loads = [[1.0, 0, 0], [0, 1.0, 0]]
    judge = judge_by([along(plate(i), load=loads[i % 2]) for i in range(40)], PLATES)
    assert judge(along(plate(0), load=loads[1])).familiar
    assert says(judge(along(plate(0), load=[1.0, 1, 0])), "nothing from")


def test_conditions_interpolate_but_do_not_extrapolate():
    judge = conditions([[20], [40]] * 20)
    assert [judge(x).familiar for x in (17, 20, 30, 40.5, 43)] == [False, True, True, True, False]
    assert judge(43).unusual == (
        "a is 43, where training had 20 to 40 (extrapolation, or another unit)",
    )
    assert not conditions([[x] for x in np.logspace(3, 6, 20)])(100).familiar
    assert says(conditions([[101325]] * 3)(101330), "is 101330, where training had 101325")


def test_conditions_that_went_together_must_still():
    judge = conditions([[x, 2 * x] for x in np.linspace(10, 50, 30)])
    assert judge(23, 46).familiar
    assert says(judge(15, 90), "combination")


def test_shapes_that_recur_do_not_narrow_the_limits(cars):
    once = {s.name: describe(s, CARS) for s in cars[:15]}
    often = Reference.fit({f"{name}_{k}": d for name, d in once.items() for k in range(30)})
    new = [describe(s, CARS) for s in cars[15:]]
    verdicts = [[r.judge(d).familiar for d in new] for r in (Reference.fit(once), often)]
    assert verdicts[0] == verdicts[1]


def test_fine_tuning_adds_to_a_stored_reference(cars):
    first = Reference.fit({s.name: describe(s, CARS) for s in cars[:20]})
    tensors, notes = first.state()
    stored = Reference.from_state(load(save(tensors)), json.loads(json.dumps(notes)))
    ring = describe(torus(), CARS)
    assert stored.judge(ring) == first.judge(ring)
    tuned = Reference.fit({"torus": ring}, stored)
    assert (tuned.judge(ring).familiar, tuned.judge(ring).nearest) == (True, "torus")
    assert tuned.judge(describe(cars[5], CARS)).nearest == "car5"
