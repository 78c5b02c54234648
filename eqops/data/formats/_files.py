"""Reading a case, and writing samples and results."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from torch import Tensor

from .._sample import Sample, as_array, as_field
from ._choice import Choice, Contents
from ._errors import reading
from ._finding import case_name, companions
from ._loaders import load
from ._meshes import mesh_to_sample, sample_to_mesh
from ._npz import write_npz
from ._replacing import replacing
from .vtk._data_sets import DataSet, annotate, set_arrays
from .vtk._writing import MARK, save, suffix_of

Patch = str | Iterable[str] | None


def read_chosen(path: Path, choice: Choice) -> Sample:
    loaded = load(path, choice)
    with reading(path):
        return loaded if isinstance(loaded, Sample) else mesh_to_sample(loaded, case_name(path))


def read(path: str | os.PathLike[str], *, patch: Patch = None, time: float | None = None) -> Sample:
    """Read a mesh, a solver's results, a table of points or an .npz archive.

    The file's points keep their order, and only the corners of an STL file are merged. Points that
    no cell uses weigh zero. Field data with one number becomes a condition, and with three a
    direction. The sample is named by :func:`case_name`.

    Parameters
    ----------
    patch : str or iterable of str, optional
        The named parts to read, which may have wildcards. By default the volume is read or, if
        there is none, every surface.
    time : float, optional
        One of the file's times. By default the latest.

    Raises
    ------
    ReadError
        If the file is missing, empty, cut short or of another type, or lacks that part or time.

    Examples
    --------
    >>> _ = Path("plate.obj").write_text("v 0 0 0\\nv 2 0 0\\nv 2 1 0\\nv 0 1 0\\nf 1 2 3 4")
    >>> read("plate.obj").weights
    tensor([0.5000, 0.5000, 0.5000, 0.5000], dtype=torch.float64)
    """
    return read_chosen(Path(path), Choice(patch, time))


def contents(path: str | os.PathLike[str]) -> Contents:
    """The named parts and the times that :func:`read` can choose from in a file."""
    choice = Choice()
    choice.only_contents = True
    load(Path(path), choice)
    return choice.contents


def _attach(mesh: DataSet, fields: Mapping[str, Tensor], cell_fields: Mapping[str, Tensor]) -> None:
    for data, arrays, count, of in [
        (mesh.GetPointData(), fields, mesh.GetNumberOfPoints(), "points"),
        (mesh.GetCellData(), cell_fields, mesh.GetNumberOfCells(), "cells"),
    ]:
        for name, values in arrays.items():
            set_arrays(data, {name: as_array(as_field(values, f"The array {name!r}", count, of))})


def _as_mesh(sample: Sample, poly: bool | None = None) -> DataSet:
    mesh = sample_to_mesh(sample, poly)
    _attach(mesh, sample.fields, sample.cell_fields)
    return mesh


def _check_names(*groups: Iterable[str]) -> None:
    for name in (name for group in groups for name in group):
        if not name or any(letter < " " and letter not in "\t\n\r" for letter in name):
            raise ValueError(
                f"An array is called {name!r}, but a name in a file must not be empty or hold "
                "control characters. Rename it."
            )


def write(sample: Sample, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a sample as .npz, which keeps all of it, or as .vtp or .vtu for ParaView.

    The file appears whole or not at all. To put results on an existing file's mesh, use
    :func:`add_arrays`.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in (".npz", ".vtp", ".vtu"):
        raise ValueError(f"Cannot write {path}: the extension must be .npz, .vtp or .vtu.")
    _check_names(sample.fields, sample.cell_fields, sample.conditions, sample.directions)
    with replacing(path, overwrite) as partial:
        if suffix == ".npz":
            write_npz(sample, partial)
        else:
            save(_as_mesh(sample, poly=suffix == ".vtp"), partial)


def written_by_eqops(path: str | os.PathLike[str]) -> bool:
    """Whether :func:`add_arrays` made this file as a copy, so that replacing it loses no original.

    The mark is a comment, which is gone once another program has saved the file.
    """
    try:
        with open(path, "rb") as file:
            return MARK in file.read(256)
    except OSError:
        return False


def add_arrays(
    source: str | os.PathLike[str] | Sample,
    stem: str | os.PathLike[str],
    fields: Mapping[str, Tensor],
    cell_fields: Mapping[str, Tensor] | None = None,
    *,
    patch: Patch = None,
    time: float | None = None,
    types: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a copy of a file's mesh with more arrays on it, and return its path.

    The path is ``stem`` followed by .vtp for polygons and clouds, or .vtu for other meshes. All the
    source's cells and arrays are kept, except any array with the name of a new one. The copy
    replaces its own source only if nothing is lost. ``patch`` and ``time`` are as in :func:`read`,
    and ``types`` and ``units`` are those of the new arrays, as in a sample.
    """
    cell_fields = cell_fields or {}
    _check_names(fields, cell_fields)
    loaded = source if isinstance(source, Sample) else load(Path(source), Choice(patch, time))
    mesh = _as_mesh(loaded) if isinstance(loaded, Sample) else loaded
    path, mark = Path(os.fspath(stem) + suffix_of(mesh)), MARK
    if not isinstance(source, Sample) and path.exists() and overwrite:
        if path.resolve() in companions(Path(source)):
            raise FileExistsError(f"{path} is a piece of {source}. Choose another name.")
        if path.samefile(source) and not written_by_eqops(path):
            lost = [name for name in fields if mesh.GetPointData().HasArray(name)]
            lost += [name for name in cell_fields if mesh.GetCellData().HasArray(name)]
            if lost:
                raise FileExistsError(
                    f"Replacing {path} would lose its array {lost[0]!r}. Choose another name for "
                    "the file or the array."
                )
            mark = b""  # it is still the user's only copy
    _attach(mesh, fields, cell_fields)
    cleared = dict.fromkeys([*fields, *cell_fields], "")
    annotate(mesh, types={**cleared, **(types or {})}, units={**cleared, **(units or {})})
    with replacing(path, overwrite) as partial:
        save(mesh, partial, mark)
    return path
