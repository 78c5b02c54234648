from dataclasses import replace

import pytest
import torch

from tests.training.bodies import body

BODIES = [body(n, 300) for n in range(4)]


def with_copies():
    def case(n, b):
        p = b.fields["p"]
        arrays = {"copy": p, "Cp": ((p - 1000) / (n + 7)).float(), "guess": p + b.pos[:, 0]}
        return replace(b, conditions={"Cd": n**2, "counts": 1e4 * n**2}, fields=b.fields | arrays)

    return [case(n, b) for n, b in enumerate(BODIES)]


@pytest.mark.parametrize(
    "settings",
    [
        {"targets": ["Cd"], "conditions": ["Cd"]},
        {"inputs": ["P"]},
        {"inputs": ["copy"]},
        {"inputs": ["Cp"]},
        {"targets": ["Cd"], "conditions": ["counts"]},
        {"targets": ["u"], "directions": {"flow": "@u"}},
    ],
)
def test_a_target_is_never_an_input(fit, settings):
    with pytest.raises(ValueError, match="target"):
        fit(with_copies(), **settings)


def test_an_input_may_resemble_a_target_or_be_vouched_for(fit):
    assert fit(with_copies(), inputs="guess").schema.inputs
    assert fit(with_copies(), inputs="Cp", check_leaks=False).schema.inputs
    assert fit(with_copies()[:2], targets="Cd", conditions="counts").schema.conditions


def test_a_direction_never_overwrites_a_condition(fit):
    stated = fit(
        [replace(b, conditions={"flow": 100.0 * n}) for n, b in enumerate(BODIES)],
        conditions="flow",
    )
    assert stated.ranges.conditions["flow"] == [0, 300]
    with pytest.raises(ValueError, match="condition flow is missing"):
        stated(BODIES[0])
    lengths = [replace(b, directions={"flow": [n + 1.0, 0, 0]}) for n, b in enumerate(BODIES)]
    run = fit(lengths, conditions="flow", directions=["flow"])
    assert run.complete(BODIES[0], {"flow": (2.5, 0, 0)}).conditions == {"flow": 2.5}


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
