from dataclasses import replace

import numpy as np
import pytest
import torch
from e3nn import o3

from eqops.data import Sample
from eqops.training.trust import describe
from eqops.training.trust._measures import GROUPS, group_of, key, kind_of
from tests.training.trust.cases import car, plate, schema

EVERYTHING = schema(
    ["load:1o", "up:1o", "spin:1e"], ["fixed:0e", "pull:1o", "swirl:1e"], ["force:0e"]
)


def loaded_plate(matrix=None):
    """A skewed plate with every kind of input and direction, moved by ``matrix``."""
    matrix = torch.eye(3, dtype=torch.float64) if matrix is None else matrix
    flat = plate(0, stretch=2)
    pos = flat.pos + 2e-3 * flat.pos.roll(1, 1) * flat.pos.roll(2, 1)
    pull = flat.fields["loaded"][:, None] * torch.tensor([3.0, 1, 0.5])
    swirl = flat.fields["fixed"][:, None] * torch.tensor([1.0, -2, 2])
    load, up, spin = (
        torch.tensor([[1, 0.2, 0.1], [0.1, 0.3, 1], [0.5, -1, 0.4]]).double() @ matrix.T
    )
    return Sample.from_triangles(
        pos @ matrix.T + 1e4 * matrix[0],
        flat.faces,
        fields={
            "fixed": flat.fields["fixed"],
            "pull": pull @ matrix.T,
            "swirl": swirl @ matrix.T * matrix.det(),
        },
        directions={"load": load, "up": up, "spin": spin * matrix.det()},
        conditions=flat.conditions,
    )


def changes(a, b):
    """The greatest change of each group, in tolerances."""
    assert list(a) == list(b)
    found = {}
    for name in a:
        measures = zip(group_of(name).measures, a[name].tolist(), strict=True)
        units = [m.tolerance * (abs(x) + 1e-9 if m.relative else 1) for m, x in measures]
        found[name] = ((a[name] - b[name]).abs() / torch.tensor(units)).max().item()
    return found


def test_every_kind_of_group_is_described():
    found = describe(loaded_plate(), EVERYTHING, symmetries=())
    assert {kind_of(name) for name in found} == {*GROUPS}


@pytest.mark.parametrize("sign", [1, -1])
def test_invariant_when_case_and_directions_move_together(sign):
    moved = loaded_plate(sign * o3.rand_matrix(dtype=torch.float64))
    first = describe(loaded_plate(), EVERYTHING)
    assert max(changes(first, describe(moved, EVERYTHING)).values()) < 0.01
    alone = replace(moved, directions=loaded_plate().directions)
    assert max(changes(first, describe(alone, EVERYTHING)).values()) > 10


def test_only_tilt_sees_the_axes():
    moved = loaded_plate(o3.rand_matrix(dtype=torch.float64))
    first, second = (
        describe(s, EVERYTHING, ["translation", "quarter"]) for s in (loaded_plate(), moved)
    )
    assert {kind_of(name) for name, x in changes(first, second).items() if x > 0.01} == {"tilt"}


def test_a_cube_of_twelve_triangles_has_its_known_moments():
    from scipy.spatial import ConvexHull

    corners = torch.cartesian_prod(*[torch.tensor([-1.0, 1])] * 3)
    found = describe(Sample.from_triangles(corners, ConvexHull(corners).simplices), schema())
    assert found[key("size")].item() == pytest.approx((5 / 3) ** 0.5)
    area, opening, fullness, *_, boxiness, _ = found[key("surface", "faces")].tolist()
    expected = [24 * 3 / 5, 0, (3 / 5) ** 0.5, 7 / 12]
    assert [area, opening, fullness, boxiness] == pytest.approx(expected, abs=1e-5)
    assert found[key("proportions")][-1].item() == pytest.approx((133 / 45) / (5 / 3) ** 2)


@pytest.mark.parametrize("points", [3000, 20_000])
def test_remeshing_changes_less_than_the_tolerances(points):
    """The larger mesh has its faces sampled."""
    with_flow = schema(["flow:1o", "up:1o"])
    coarse, fine = describe(car(0, 1000), with_flow), describe(car(0, points), with_flow)
    assert max(changes(coarse, fine).values()) < 1


def test_points_without_weight_do_not_count():
    clean = plate(0)
    marked = schema(["load:1o"], ["fixed:0e"])
    speck = Sample(
        torch.cat([clean.pos, 1e5 + torch.eye(3)]),
        torch.cat([clean.weights, torch.zeros(3)]),
        torch.cat([clean.normals, torch.eye(3)]),
        fields={"fixed": torch.cat([clean.fields["fixed"], torch.full((3,), 99.0)])},
        directions=clean.directions,
        faces=torch.cat([clean.faces, len(clean.pos) + torch.arange(3)[None]]),
        cells=clean.cells,
    )
    assert max(changes(describe(clean, marked), describe(speck, marked)).values()) < 0.01


@pytest.mark.parametrize(
    "sample",
    [
        lambda: Sample([[1.0, 2, 3]], [1.0]),
        lambda: Sample(np.outer(np.arange(9), [1, 2, 3]), np.ones(9)),
        lambda: Sample.from_triangles(np.eye(3), [[0, 1, 2]]),
        lambda: Sample.from_tetrahedra(np.eye(4)[:, :3], [[0, 1, 2, 3]]),
    ],
)
def test_degenerate_shapes_have_finite_descriptions(sample):
    case = sample()
    directions = {"a": [1.0, 0, 0], "b": [2.0, 0, 0]}
    case = replace(case, fields={"v": 0 * case.pos}, directions=directions)
    found = describe(case, schema(["a:1o", "b:1o"], ["v:1o"]), symmetries=())
    assert torch.cat(list(found.values())).isfinite().all()


def test_the_winding_of_a_sheet_does_not_count():
    pos = torch.tensor([[0.0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0]])
    faces, up = torch.tensor([[0, 1, 2], [0, 2, 3]]), {"up": [0, 0, 1.0]}
    a, b = (Sample.from_triangles(pos, f, directions=up) for f in (faces, faces.flip(1)))
    assert max(changes(*(describe(s, schema(["up:1o"])) for s in (a, b))).values()) < 0.01
