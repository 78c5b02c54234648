"""Which loader reads which file."""

from collections.abc import Callable
from pathlib import Path

from .._sample import Sample
from ._abaqus import load_abaqus
from ._choice import Choice
from ._comsol import comsol_header, load_sectionwise
from ._errors import Refusal, parsing
from ._npz import read_npz
from ._ply import load_ply
from ._point_tables import read_points
from ._solver_formats import load_gmsh, load_nastran
from ._surface_formats import load_obj, load_stl
from ._vtk import DataSet
from ._vtk_files import load_legacy, load_xml
from ._vtk_indexes import INDEXES, Load, load_index

TABLES = (".csv", ".tsv", ".txt", ".dat")


def _whole(load: Callable[[Path], DataSet]) -> Load:
    return lambda path, _: load(path)


_LOADERS: dict[str, Load] = {
    **dict.fromkeys([".vtp", ".vtu", ".vts", ".vtr", ".vti"], _whole(load_xml)),
    ".vtk": _whole(load_legacy),
    **dict.fromkeys(INDEXES, lambda path, choice: load_index(path, choice, _load_listed)),
    ".stl": load_stl,
    ".ply": _whole(load_ply),
    ".obj": load_obj,
    ".msh": _whole(load_gmsh),
    ".inp": _whole(load_abaqus),
    **dict.fromkeys([".bdf", ".nas", ".fem"], _whole(load_nastran)),
}
SUFFIXES = (*_LOADERS, ".npz", *TABLES)


def suffix(path: Path) -> str:
    return path.suffix.lower()


def mesh_loader(path: Path) -> Load | None:
    if suffix(path) in TABLES and "Coordinates" in comsol_header(path):
        return load_sectionwise
    return _LOADERS.get(suffix(path))


def _load_listed(path: Path, choice: Choice) -> DataSet:
    if (loader := mesh_loader(path)) is None:
        raise Refusal("It is not a mesh that eqops reads.")
    with parsing(path):
        return loader(path, choice)


def load(path: Path, choice: Choice) -> DataSet | Sample:
    """A file's mesh or, if it is an archive or a table, its sample."""
    if mesh_loader(path):
        loaded = _load_listed(path, choice)
    elif suffix(path) == ".npz":
        loaded = read_npz(path)
    elif suffix(path) in TABLES:
        loaded = read_points(path, choice)
    else:
        raise Refusal(f"Its extension is not one that eqops reads: {' '.join(SUFFIXES)}.")
    choice.check_offered()
    return loaded
