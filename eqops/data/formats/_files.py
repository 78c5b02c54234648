"""Reading and writing files, chosen by extension."""

import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor

from .._sample import Sample, as_array, check_field
from . import _vtk
from ._abaqus import load_abaqus
from ._errors import ReadError, reading
from ._meshes import mesh_to_sample, sample_to_mesh
from ._npz import read_npz, write_npz
from ._ply import load_ply
from ._point_tables import read_points
from ._solver_formats import load_gmsh, load_nastran
from ._surface_formats import load_obj, load_stl

_MESH_LOADERS: dict[str, Callable[[Path], _vtk.DataSet]] = {
    **dict.fromkeys([".vtp", ".vtu", ".vts", ".vtr", ".vti"], _vtk.load_xml),
    ".vtk": _vtk.load_legacy,
    ".stl": load_stl,
    ".ply": load_ply,
    ".obj": load_obj,
    ".msh": load_gmsh,
    ".inp": load_abaqus,
    **dict.fromkeys([".bdf", ".nas", ".fem"], load_nastran),
}
_SAMPLE_READERS = {".npz": read_npz, ".csv": read_points, ".tsv": read_points}
SUFFIXES = (*_MESH_LOADERS, *_SAMPLE_READERS)


def read(path: str | os.PathLike[str]) -> Sample:
    """Read a mesh, a CSV point export or an .npz archive.

    The file's points keep their order, and only the corners of an STL file are merged. Points that
    no cell uses weigh zero. Field data with one number becomes a condition, and with three a
    direction. The sample is named after the file.

    Raises
    ------
    ReadError
        If the file is missing, empty, cut short or of another type.

    Examples
    --------
    >>> _ = Path("plate.obj").write_text("v 0 0 0\\nv 2 0 0\\nv 2 1 0\\nv 0 1 0\\nf 1 2 3 4")
    >>> read("plate.obj").weights
    tensor([0.5000, 0.5000, 0.5000, 0.5000], dtype=torch.float64)
    """
    path = Path(path)
    suffix = path.suffix.lower()
    with reading(path):
        if suffix in _MESH_LOADERS:
            return mesh_to_sample(_MESH_LOADERS[suffix](path), path.stem)
        if suffix in _SAMPLE_READERS:
            return _SAMPLE_READERS[suffix](path)
        raise ValueError(f"Its extension is not one that eqops reads: {' '.join(SUFFIXES)}.")


def natural_order(path: Path) -> list[Any]:
    """A sort key that puts case2 before case10."""
    parts = re.split(r"([0-9]+)", str(path))
    return [[int(part) if i % 2 else part for i, part in enumerate(parts)], str(path)]


def find_files(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The given files, with each folder replaced by the cases directly inside it, in order.

    In a folder that holds meshes or archives, CSV files are taken to be tables about them.
    """
    files = []
    for path in map(Path, paths):
        if not path.is_dir():
            files.append(path)
            continue
        visible = [file for file in path.iterdir() if file.is_file() and file.name[0] != "."]
        found = [file for file in visible if file.suffix.lower() in SUFFIXES]
        if not found:
            raise ReadError(f"{path}: This folder has no file ending in {' '.join(SUFFIXES)}.")
        meshes = [file for file in found if file.suffix.lower() not in (".csv", ".tsv")]
        files += sorted(meshes or found, key=natural_order)
    return files


@contextmanager
def replacing(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """A temporary file that takes the place of ``path`` once it is complete."""
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists already. Choose another name, or ask to overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _attach(
    mesh: _vtk.DataSet, fields: Mapping[str, Tensor], cell_fields: Mapping[str, Tensor]
) -> None:
    for data, arrays, count, of in [
        (mesh.GetPointData(), fields, mesh.GetNumberOfPoints(), "points"),
        (mesh.GetCellData(), cell_fields, mesh.GetNumberOfCells(), "cells"),
    ]:
        for name, values in arrays.items():
            check_field(values, f"The array {name!r}", count, of)
        _vtk.set_arrays(data, {name: as_array(values) for name, values in arrays.items()})


def write(sample: Sample, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a sample as .npz, which keeps all of it, or as .vtp or .vtu for ParaView.

    The file appears whole or not at all. To put results on an existing file's mesh, use
    :func:`add_arrays`.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in (".npz", ".vtp", ".vtu"):
        raise ValueError(f"Cannot write {path}: the extension must be .npz, .vtp or .vtu.")
    with replacing(path, overwrite) as partial:
        if suffix == ".npz":
            write_npz(sample, partial)
        else:
            mesh = sample_to_mesh(sample, poly=suffix == ".vtp")
            _attach(mesh, sample.fields, sample.cell_fields)
            _vtk.save(mesh, partial)


def add_arrays(
    source: str | os.PathLike[str] | Sample,
    stem: str | os.PathLike[str],
    fields: Mapping[str, Tensor],
    cell_fields: Mapping[str, Tensor] | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write a copy of a file's mesh with more arrays on it, and return its path.

    The path is ``stem`` followed by .vtp for polygons and clouds, or .vtu for other meshes. All the
    source's cells and arrays are kept, except any array with the name of a new one.
    """
    if not isinstance(source, Sample) and Path(source).suffix.lower() in _MESH_LOADERS:
        with reading(Path(source)):
            mesh = _MESH_LOADERS[Path(source).suffix.lower()](Path(source))
    else:
        sample = source if isinstance(source, Sample) else read(source)
        mesh = sample_to_mesh(sample)
        _attach(mesh, sample.fields, sample.cell_fields)
    _attach(mesh, fields, cell_fields or {})
    path = Path(os.fspath(stem) + _vtk.suffix_of(mesh))
    with replacing(path, overwrite) as partial:
        _vtk.save(mesh, partial)
    return path
