from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from eqops.data import Sample
from tests.data.meshes import torus


def test_cell_values_reach_the_points_with_their_integral():
    points, triangles, _ = torus()
    values = torch.randn(len(triangles), 3, dtype=torch.float64)
    sample = Sample.from_triangles(points, triangles, cell_fields={"Shear": values})
    assert_allclose(sample.weights @ sample.field("shear"), sample.cells.sizes @ values)
    assert_allclose(sample.to_cells(points), points[triangles].mean(1), atol=1e-15)
    with pytest.raises(ValueError, match=r"no array 'p'.*'Shear'"):
        sample.field("p")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pos": torch.ones(4, 2)}, r"\(N, 3\)"),
        ({"pos": torch.eye(4, 3).log()}, "NaN or infinite"),
        ({"weights": -torch.ones(4)}, "negative value"),
        ({"fields": {"p": torch.ones(5)}}, "there are 4 points"),
        ({"cell_fields": {"p": torch.ones(5)}}, "there are 1 cells"),
        ({"directions": {"flow": [1, 0]}}, "flow"),
        ({"faces": [[0, 1, 4]]}, "only the points 0 to 3"),
    ],
)
def test_a_sample_refuses_parts_that_do_not_fit(change, message):
    with pytest.raises(ValueError, match=message):
        replace(Sample.from_tetrahedra(np.eye(4, 3), [[0, 1, 2, 3]]), **change)


def test_an_unused_point_takes_the_nearest_value():
    pos = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [2, 2, 0]]
    sample = Sample.from_triangles(pos, [[0, 1, 2], [1, 2, 3]], cell_fields={"p": [100.0, 104]})
    assert_allclose(sample.field("p"), [100, 102, 102, 104, 104])
