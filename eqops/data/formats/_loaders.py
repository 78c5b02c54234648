"""Which loader reads which file."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .._sample import Sample
from ._choice import Choice
from ._errors import Refusal, parsing, reading
from ._npz import read_npz
from ._ply import load_ply
from ._surface_formats import load_obj, load_stl
from .abaqus._cases import load_deck, load_frd
from .fea._nastran import load_nastran
from .gmsh._mesh import load_gmsh
from .openfoam._case import is_case, load_openfoam
from .tables._comsol import comsol_header, load_sectionwise
from .tables._points import read_points
from .vtk._data_sets import DataSet
from .vtk._files import load_legacy, load_xml
from .vtk._indexes import INDEXES, Load, load_index
from .vtk._readers import EXODUS, exodus_pieces, load_with_vtk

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
    ".msh": load_gmsh,
    ".inp": load_deck,
    ".frd": load_frd,
    **dict.fromkeys([".bdf", ".nas", ".fem"], load_nastran),
    ".foam": load_openfoam,
    **dict.fromkeys([".vtkhdf", ".hdf"], partial(load_with_vtk, "VTKHDF")),
    **dict.fromkeys([".case", ".encas"], partial(load_with_vtk, "EnSight")),
    ".cgns": partial(load_with_vtk, "CGNS"),
    **dict.fromkeys(EXODUS, partial(load_with_vtk, "Exodus")),
    ".cas": partial(load_with_vtk, "Fluent"),
    ".cas.h5": partial(load_with_vtk, "Fluent CFF"),
    **dict.fromkeys([".tec", ".tp"], partial(load_with_vtk, "Tecplot")),
}
# Extensions that another format uses too: how such a file starts, and that format's own extension.
_SHARED_SUFFIXES = {
    ".msh": (rb"\s*\(\d", ".cas"),
    ".dat": (rb"(\s*#.*\n)*+\s*(TITLE|VARIABLES|FILETYPE)\s*=", ".tec"),
}
_REMEDIES = {
    ".plt": "Export it from Tecplot as ASCII .dat.",
    ".szplt": "Export it from Tecplot as ASCII .dat.",
    ".h5": "Of Fluent's two files, name the .cas.h5.",
    ".gz": "Unpack it first.",
}
SUFFIXES = (*_LOADERS, ".npz", *TABLES)


def suffix(path: Path) -> str:
    if path.name.lower().endswith(".cas.h5"):
        return ".cas.h5"
    return ".e" if path.suffix[1:].isdigit() and exodus_pieces(path) else path.suffix.lower()


def mesh_loader(path: Path) -> Load | None:
    if path.is_dir():
        return load_openfoam if is_case(path) else None
    if suffix(path) in _SHARED_SUFFIXES:
        start, other = _SHARED_SUFFIXES[suffix(path)]
        with path.open("rb") as file:
            if re.match(start, file.read(4096), re.I):
                return _LOADERS[other]
    if suffix(path) in TABLES and "Coordinates" in comsol_header(path):
        return load_sectionwise
    return _LOADERS.get(suffix(path))


def _load_listed(path: Path, choice: Choice) -> DataSet:
    with parsing(path):
        if (loader := mesh_loader(path)) is None:
            raise Refusal("It is not a mesh that eqops reads.")
        return loader(path, choice)


def load(path: Path, choice: Choice) -> DataSet | Sample:
    """A file's mesh or, if it is an archive or a table, its sample."""
    with reading(path):
        if mesh_loader(path):
            loaded = _load_listed(path, choice)
        elif path.is_dir():
            raise Refusal("It is a folder, and not an OpenFOAM case. Name a file in it.")
        elif suffix(path) == ".npz":
            loaded = read_npz(path)
        elif suffix(path) in TABLES:
            loaded = read_points(path, choice)
        else:
            remedy = _REMEDIES.get(suffix(path), f"Those are: {' '.join(SUFFIXES)}.")
            raise Refusal(f"Its extension is not one that eqops reads. {remedy}")
        choice.check_offered()
    return loaded
