import numpy as np
import pytest
import pyvista as pv
import torch
from numpy.testing import assert_allclose

from eqops import data
from eqops.data import Sample
from eqops.data.pictures._views import cloud_view, project, section_view, surface_view
from tests.data.meshes import block_of, through_file, torus


def from_above(sample):
    return project(sample.pos.numpy(), slice(None), np.array([0, 0, 1.0]), np.array([0, 1.0, 0]))


def test_a_view_shows_the_near_side_at_the_right_pixels():
    ring = Sample.from_triangles(*torus()[:2])
    xyz = from_above(ring)
    view = surface_view(xyz, ring.faces.numpy())
    rows, columns = view.light.nonzero()
    assert_allclose(view.show(xyz[:, 0])[rows, columns], columns)
    assert_allclose(view.show(xyz[:, 1])[rows, columns], rows)
    assert np.nanmin(view.show(ring.pos[:, 2].numpy())) > -1e-9
    assert_allclose(len(rows) / 200**2, data.frontal_area(ring, (0, 0, 1)), rtol=1e-3)
    assert np.nanmin(cloud_view(xyz).show(ring.pos[:, 2].numpy())) > -1e-9


def test_a_cut_shows_the_inside_and_leaves_a_cavity_empty(tmp_path):
    hollow = pv.ImageData(dimensions=(4, 4, 4)).cast_to_unstructured_grid().remove_cells([13])
    solid = through_file(hollow, tmp_path)
    view = section_view(from_above(solid), solid.faces.numpy(), np.arange(64))
    assert view.light.sum() / 560**2 == pytest.approx(8 / 9, rel=0.01)
    assert np.nanmin(view.show(solid.pos[:, 2].numpy())) > 0.99


@pytest.mark.parametrize(("kind", "panels"), [("surface", 6), ("cloud", 6), ("volume", 9)])
def test_truth_and_prediction_share_their_colours(tmp_path, kind, panels):
    sample = {
        "surface": lambda: Sample.from_triangles(*torus()[:2]),
        "cloud": lambda: Sample(torus()[0]),
        "volume": lambda: through_file(block_of(pv.CellType.TETRA), tmp_path),
    }[kind]()
    truth = sample.pos if kind == "volume" else sample.pos[:, 0]
    path = tmp_path / "picture.png" if kind == "surface" else None
    figure = data.plot_comparison(sample, truth, truth / 2, path, title=r"cost in $\frac$")
    images = [panel.images[0].get_array() for panel in figure.axes if panel.images]
    assert len(images) == panels
    assert not np.allclose(images[0], images[1], atol=0.1)  # separate scales would make them equal
    assert path is None or path.read_bytes().startswith(b"\x89PNG")


def test_values_must_fit_the_points():
    ring = Sample.from_triangles(*torus()[:2])
    with pytest.raises(ValueError, match="there are 288 points"):
        data.plot_comparison(ring, torch.ones(5), torch.ones(5))
