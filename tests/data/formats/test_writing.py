import pytest
import pyvista as pv
import torch

from eqops import data
from eqops.data import Sample
from tests.data.meshes import torus

NAMES = ["y+ < 1", 'a "b" & c', "&lt;", "τ\nline", "eqops-name-0", "x.npy", "x", "a:b/c", " gap "]


@pytest.fixture
def ring():
    points, triangles, _ = torus()
    return Sample.from_triangles(points, triangles, fields={"p": points[:, 0]})


@pytest.mark.parametrize("suffix", [".npz", ".vtp", ".vtu"])
def test_names_stay_text(tmp_path, ring, suffix):
    fields = {name: ring.weights + i for i, name in enumerate(NAMES)}
    conditions = {f"{name}!": float(i) for i, name in enumerate(NAMES)}
    path = tmp_path / f"a{suffix}"
    data.write(Sample(ring.pos, fields=fields, conditions=conditions), path)
    copy = data.read(data.add_arrays(path, tmp_path / "b", {"<new>": ring.weights}))
    torch.testing.assert_close(copy.fields, fields | {"<new>": ring.weights})
    assert copy.conditions == conditions
    with pytest.raises(ValueError, match="control characters"):
        data.write(Sample(ring.pos, fields={"a\0": ring.weights}), path, overwrite=True)


def test_only_copies_are_marked_and_a_source_loses_nothing(tmp_path, ring):
    source = tmp_path / "a.vtp"
    data.write(ring, source)
    copy = data.add_arrays(source, tmp_path / "b", {"q": ring.weights})
    assert [data.written_by_eqops(p) for p in (source, copy, tmp_path)] == [False, True, False]
    assert data.read(copy).conditions == {}
    typed = data.add_arrays(
        copy, tmp_path / "c", {"w": ring.pos}, types={"w": "1e"}, units={"w": "1/s"}
    )
    assert (data.read(typed).types, data.read(typed).units) == ({"w": "1e"}, {"w": "1/s"})
    assert data.read(data.add_arrays(typed, tmp_path / "d", {"w": ring.pos})).types == {}
    with pytest.raises(FileExistsError, match="lose its array 'p'"):
        data.add_arrays(source, tmp_path / "a", {"p": ring.weights}, overwrite=True)
    data.add_arrays(source, tmp_path / "a", {"q": ring.weights}, overwrite=True)
    assert (list(data.read(source).fields), data.written_by_eqops(source)) == (["p", "q"], False)
    pv.read(copy).save(copy)
    assert not data.written_by_eqops(copy)


def test_only_our_own_remnants_are_cleared(tmp_path):
    (tmp_path / ".mesh.zip.partial").touch()
    with pytest.raises(FileNotFoundError), data.replacing(tmp_path / "a") as partial:
        partial.touch()
        data.clear_remnants(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [".mesh.zip.partial"]
