import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.accuracy.solvers import body_errors, cantilever_errors, ellipsoid_errors
from eqops.data import elastic_brackets, potential_flow, solve_potential_flow
from eqops.data.problems import _problems
from eqops.data.problems._bodies import random_body, sphere_mesh
from eqops.data.problems._brackets import Bracket, Hole, random_bracket
from eqops.data.problems._elasticity import YOUNG, solve_elasticity
from eqops.data.problems._panels import surface_velocity
from eqops.groups import random_rotation, six_to_tensor, von_mises
from eqops.training import train


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EQOPS_CACHE", str(tmp_path))
    return tmp_path


@pytest.fixture(scope="module")
def bracket():
    return elastic_brackets([1], cache=False)[0]


def test_sphere_has_the_textbook_velocity():
    unit, _ = sphere_mesh(200)
    flow = np.array([0.6, 0.0, 0.8])
    exact = 1.5 * (flow - unit * (unit @ flow)[:, None])
    np.testing.assert_allclose(surface_velocity(lambda u: 3 * u, flow, unit, 32), exact, atol=5e-3)


def test_ellipsoid_converges_to_the_exact_flow():
    coarse, fine = (ellipsoid_errors(panels)["pressure"] for panels in (20, 40))
    assert fine < 0.005
    assert fine < coarse / 3


def test_hard_body_converges():
    coarse, fine = (body_errors(1, True, panels, 64)["velocity"] for panels in (20, 40))
    assert fine < 0.01
    assert fine < coarse / 2


def test_flow_rotates_with_the_body():
    body, (unit, _) = random_body(np.random.default_rng(0), hard=True), sphere_mesh(50)
    matrix, flow = random_rotation().numpy(), np.array([1.0, 0, 0])
    rotated = surface_velocity(lambda u: body(u) @ matrix.T + 5, matrix @ flow, unit, 16)
    np.testing.assert_allclose(
        rotated, surface_velocity(body, flow, unit, 16) @ matrix.T, atol=1e-5
    )


@pytest.mark.parametrize("hard", [False, True])
def test_flow_follows_the_mesh_and_exerts_no_force(hard):
    (body,) = potential_flow([1], hard=hard)
    velocity, push = body.fields["velocity"], body.fields["pressure"] * body.weights
    assert (velocity * body.normals).sum(1).norm() < 0.03 * velocity.norm()
    assert (push @ body.normals).norm() < 0.02 * push.abs().sum()  # d'Alembert's paradox
    assert 0.95 < body.fields["pressure"].max() <= 1


def test_hard_bodies_are_not_convex():
    (body,) = potential_flow(1, hard=True)
    beyond = body.normals @ body.pos.T - (body.normals * body.pos).sum(1, keepdim=True)
    assert (beyond.amax(1) > 0.05).double().mean() > 0.2


def test_cantilever_agrees_with_beam_theory_and_does_not_lock():
    coarse, fine = cantilever_errors(4), cantilever_errors(16)
    assert fine["tip displacement"] < coarse["tip displacement"] < 0.06
    assert max(fine.values()) < 0.02


def test_bent_plate_agrees_with_castigliano():
    holes = (Hole(30, 0, 0.1), Hole(170, 0, 0.1))
    mesh = Bracket((10, 10), 8, 60, 40, np.pi / 2, holes).mesh()
    displacement, _ = solve_elasticity(*mesh, np.array([0, 0, -100.0]))
    radius = 40 / (np.pi / 2)
    lever_squared = ((60 + radius) ** 3 - radius**3) / 3 + radius**3 * (3 * np.pi / 4 - 2)
    sag = 100 * lever_squared / (YOUNG * 20 * 8**3 / 12)
    assert -displacement[mesh.loaded, 2].mean() == pytest.approx(sag, rel=0.03)


def test_bracket_fields_lie_on_their_points(bracket):
    fields, (x, _, z) = bracket.fields, bracket.pos.T
    assert fields["clamped"].bool().equal(x.abs() < 1e-9)
    assert not fields["displacement"][fields["clamped"] > 0].any()
    assert (x + z)[fields["loaded"] > 0].min() > 0.7 * (x + z).max()
    assert (fields["loaded"] @ fields["displacement"]) @ bracket.directions["load"] > 0
    stress = six_to_tensor(fields["stress"], "vtk")
    torch.testing.assert_close(von_mises(stress), fields["von_mises"])
    free = (fields["clamped"] + fields["loaded"] == 0) & (z > 5) & (x < 40)  # on the upper face
    assert stress[free, 2].norm() < 0.1 * stress[free].norm()


def test_bracket_is_watertight_with_three_holes(bracket):
    vertices, faces = len(bracket.faces.unique()), len(bracket.faces)
    assert vertices - faces // 2 == 2 - 2 * 3  # Euler's formula


def test_no_bracket_has_a_folded_element():
    for seed in range(30):
        flat = replace(random_bracket(np.random.default_rng(seed)), bend_angle=1e-6)
        for patch in flat._patches(2):
            (a, b), (c, d) = np.diff(patch, axis=0)[:, 1:].T, np.diff(patch, axis=1)[1:].T
            assert (a * d - b * c > 0).all()


def test_a_case_depends_only_on_its_number_and_seed():
    first, second = potential_flow(2, cache=False)
    assert potential_flow([1], cache=False)[0].pos.equal(second.pos)
    assert not first.pos.equal(second.pos)
    assert not potential_flow([1], seed=1, cache=False)[0].pos.equal(second.pos)


def test_cache_is_reused_until_the_version_changes(cache, monkeypatch):
    potential_flow(1, cache=False)
    assert not list(cache.iterdir())
    (made,) = potential_flow(1)
    monkeypatch.setattr(_problems, "surface_velocity", None)
    (kept,) = potential_flow(1)
    assert kept.name == made.name
    assert kept.fields["velocity"].equal(made.fields["velocity"])
    monkeypatch.setattr(_problems, "VERSION", 0)
    with pytest.raises(TypeError, match="not callable"):
        potential_flow(1)


def test_a_damaged_cache_file_is_made_again(cache):
    (made,) = potential_flow(1)
    next(cache.rglob("*.npz")).write_bytes(b"")
    assert potential_flow(1)[0].pos.equal(made.pos)


def test_an_unusable_cache_folder_names_the_remedy(cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("EQOPS_CACHE", str(cache / "file"))
    with pytest.raises(OSError, match="EQOPS_CACHE"):
        potential_flow(1)


@pytest.mark.parametrize("cases", [-1, 2.5, [0, -3], "ab"])
def test_bad_case_numbers_are_refused(cases):
    with pytest.raises(ValueError, match="whole numbers from 0"):
        potential_flow(cases)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_moved_body_is_solved_again(sign):
    (body,) = potential_flow(1, cache=False)
    unit = torch.from_numpy(sphere_mesh(1000)[0])
    flow = body.directions["flow"]
    ball = solve_potential_flow(replace(body, pos=sign * 2 * unit))
    expected = 1.5 * (flow - unit * (unit @ flow)[:, None])
    assert (ball.fields["velocity"] - expected).abs().max() < 0.01
    with pytest.raises(ValueError, match="more smoothly"):
        solve_potential_flow(replace(body, pos=unit + torch.randn(1000, 3) / 50))


def test_following_the_sensitivity_lowers_the_solved_drag(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/lower_drag.py"))
    start, *bodies = potential_flow(9, cache=False)
    small = {"steps": 40, "validation": 0, "options": {"width": 16, "depth": 1}}
    run = train(bodies, tmp_path, targets="velocity", directions=["flow"], **small)
    best, _ = example["optimise"](bodies[0], run, most=3)
    drag, volume = example["drag"], example["volume"]
    before, after = (drag(b, solve_potential_flow(b).fields["velocity"]) for b in (bodies[0], best))
    assert after < 0.99 * before
    assert volume(best).item() == pytest.approx(volume(bodies[0]).item())
    needle = replace(start, pos=start.pos * torch.tensor([4, 0.5, 0.5]))
    with pytest.warns(UserWarning, match="unfamiliar"):
        same, reason = example["optimise"](needle, run)
    assert same is needle
    assert "unfamiliar" in reason
