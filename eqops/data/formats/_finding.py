"""The cases among files and folders, and their names."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ._errors import ReadError, reading
from ._loaders import SUFFIXES, TABLES, mesh_loader, suffix
from .abaqus._cases import deck_beside
from .abaqus._keywords import deck_includes
from .fea._nastran import nastran_includes
from .openfoam._case import is_case
from .tables._comsol import comsol_header
from .vtk._indexes import INDEXES, entries
from .vtk._readers import exodus_pieces


def natural_order(path: str | os.PathLike[str]) -> list[Any]:
    """A sort key that puts case2 before case10."""
    parts = re.split(r"([0-9]+)", str(path))
    return [[int(part) if i % 2 else part for i, part in enumerate(parts)], str(path)]


def case_name(path: str | os.PathLike[str]) -> str:
    """A file's name without its extensions, or the name of an OpenFOAM case's folder.

    Examples
    --------
    >>> [case_name(path) for path in ("runs/wing.1.vtp", "wing.vtm.series", "wing/case.foam")]
    ['wing.1', 'wing', 'wing']
    """
    path = Path(path)
    if path.is_dir() or suffix(path) == ".foam":
        return Path(os.path.abspath(path if path.is_dir() else path.parent)).name
    return re.sub(r"(?i)(\.[a-z]+\.(series|h5|\d+\.\d+)|\.[^.]*)$", "", path.name) or path.name


def companions(path: Path) -> set[Path]:
    """The other files that belong to the case in ``path``, resolved."""
    found: set[Path] = set()
    waiting = [path]
    while waiting:
        file = waiting.pop()
        with suppress(ReadError), reading(file):  # `read` will say what is wrong
            members = {member.resolve() for member in _members(file)} - found
            waiting += members
            found |= members
    return found - {path.resolve()}


def _members(path: Path) -> list[Path]:
    kind = suffix(path)
    if kind in INDEXES:
        return [entry.file for entry in entries(path)]
    if kind == ".frd":
        return [deck] if (deck := deck_beside(path)) else []
    if kind == ".inp":
        return deck_includes(path)
    if kind in (".bdf", ".nas", ".fem"):
        return nastran_includes(path)
    if kind == ".cas":
        return [path.with_suffix(".dat")]
    return exodus_pieces(path)


def _rank(path: Path) -> int:
    """2 for a mesh or an archive, 1 for a table, and 0 for a file that is no case."""
    if not path.is_file():
        return 2 * is_case(path)
    if suffix(path) not in TABLES:
        return 2 * (suffix(path) in SUFFIXES)
    with suppress(ValueError, OSError):
        if mesh_loader(path) or comsol_header(path):
            return 2
    return int(suffix(path) in (".csv", ".tsv"))


def _cases_in(folder: Path) -> list[Path]:
    visible = [path for path in folder.iterdir() if path.name[0] != "."]
    ranks = {path: _rank(path) for path in visible}
    if not (best := max(ranks.values(), default=0)):
        raise ReadError(
            f"{folder}: This folder is no OpenFOAM case, holds none, and has no file ending in "
            f"{' '.join(SUFFIXES)}."
        )
    return sorted((path for path, rank in ranks.items() if rank == best), key=natural_order)


def find_files(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The given cases in order, with each folder replaced by the cases directly inside it.

    Each case comes once: an OpenFOAM case is its folder, a file in pieces stands for its pieces,
    and an .frd file for the deck beside it and that deck's includes. In a folder that holds meshes
    or archives, CSV files are taken to be tables about them.
    """
    cases: dict[Path, Path] = {}
    for path in map(Path, paths):
        for case in _cases_in(path) if path.is_dir() and not is_case(path) else [path]:
            case = case.parent if suffix(case) == ".foam" and case.is_file() else case
            cases.setdefault([*exodus_pieces(case), case][0].resolve(), case)
    members = {key: companions(case) for key, case in cases.items()}
    # Files that list each other are kept, for `read` to refuse.
    covered = {m for key, files in members.items() for m in files if key not in members.get(m, ())}
    return [case for key, case in cases.items() if key not in covered]
