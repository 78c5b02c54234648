"""Other programs' formats that VTK reads: VTKHDF, EnSight, CGNS, Exodus, Fluent and Tecplot."""

import glob
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from .._choice import Choice
from .._components import join_components
from .._errors import Refusal
from ._data_sets import (
    DataSet,
    annotate,
    build,
    complaints,
    get_arrays,
    get_notes,
    join,
    set_arrays,
    to_numpy,
    vtk,
)
from ._files import check_read
from ._fluent_faces import zone_faces
from ._isolation import isolated
from ._parts import Part, assemble, leaves

Read = Callable[[Path, Choice], list[Part]]
_FLUENT_CELLS = ("fluid", "solid")
_EXODUS_PIECE = re.compile(r"(.+\.(?:e|exo|ex2|exii|g|gen)\.(\d+))\.(\d+)", re.I)


def _run(reader: Any, choice: Choice, select: Callable[[], None] = lambda: None) -> list[Part]:
    reader.UpdateInformation()
    select()
    key = vtk("vtkCommonExecutionModel").vtkStreamingDemandDrivenPipeline.TIME_STEPS()
    if times := reader.GetOutputInformation(0).Get(key):
        reader.UpdateTimeStep(times[choice.step(times)])
    else:
        reader.Update()
    return list(leaves(reader.GetOutputDataObject(0)))


def _reader(module: str, name: str, path: Path) -> Any:
    reader = getattr(vtk(module), name)()
    reader.SetFileName(str(path))
    return reader


def _vtkhdf(path: Path, choice: Choice) -> list[Part]:
    return _run(_reader("vtkIOHDF", "vtkHDFReader", path), choice)


def _ensight(path: Path, choice: Choice) -> list[Part]:
    reader = vtk("vtkIOEnSight").vtkGenericEnSightReader()
    reader.SetCaseFileName(str(path.absolute()))
    return _run(reader, choice)


def _cgns(path: Path, choice: Choice) -> list[Part]:
    reader = _reader("vtkIOCGNSReader", "vtkCGNSReader", path)
    reader.SetLoadBndPatch(True)

    def select() -> None:
        for kind in ("Bases", "Families", "PointArrays", "CellArrays", "FaceArrays"):
            getattr(reader, f"EnableAll{kind}")()

    return _run(reader, choice, select)


def exodus_pieces(path: Path) -> list[Path]:
    """The files of a decomposed run, such as a.e.4.0 to a.e.4.3, from any one of them."""
    if not (match := _EXODUS_PIECE.fullmatch(path.name)):
        return []
    found = path.parent.glob(glob.escape(match[1]) + ".*")
    return sorted(piece for piece in found if _EXODUS_PIECE.fullmatch(piece.name))


def _exodus(path: Path, choice: Choice) -> list[Part]:
    pieces = exodus_pieces(path)
    if (match := _EXODUS_PIECE.fullmatch(path.name)) and len(pieces) != int(match[2]):
        raise Refusal(f"Only {len(pieces)} of its {match[2]} pieces are there. Copy them all.")
    reader = _reader("vtkIOIOSS", "vtkIOSSReader", path)
    reader.SetDatabaseTypeOverride("exodus")
    reader.SetApplyDisplacements(False)  # or the shape would give the answer away
    reader.SetReadIds(False)
    reader.AddProperty("ENABLE_FIELD_RECOGNITION", "OFF")  # it takes SXX, SXY, SXZ for a vector

    def select() -> None:
        for kind in (reader.SIDESET, reader.NODESET):
            reader.GetEntitySelection(kind).EnableAllArrays()

    return _run(reader, choice, select)


def _own_points(zone: DataSet) -> DataSet:
    return join([zone], merge_points=True)  # which leaves out those of other zones


def _fluent_wall(path: Path, name: str, behind: DataSet) -> DataSet:
    points = to_numpy(behind.GetPoints().GetData())
    surface = build(points, zone_faces(path.read_bytes(), name))
    if surface.GetNumberOfCells() != behind.GetNumberOfCells():
        raise Refusal(f"VTK cannot place the values of {name!r}. Export it as EnSight or CGNS.")
    surface.GetCellData().ShallowCopy(behind.GetCellData())
    return _own_points(surface)


def _fluent(path: Path, choice: Choice) -> list[Part]:
    """VTK calls a zone NAME:KIND, and gives each all the points."""
    zones = _run(_reader("vtkIOGeometry", "vtkFLUENTReader", path), choice)
    named = [(*":".join(zone.names).rpartition(":")[::2], zone.load()) for zone in zones]
    solid = any(kind in _FLUENT_CELLS for _, kind, _ in named)
    parts = []
    for name, kind, mesh in named:
        if kind in _FLUENT_CELLS or not (solid and name):
            parts.append(Part((name or kind,), partial(_own_points, mesh)))
        elif kind != "interior":
            parts.append(Part((name, kind), partial(_fluent_wall, path, name, mesh), True))
    return parts


def _fluent_hdf(path: Path, choice: Choice) -> list[Part]:
    parts = _run(_reader("vtkIOFLUENTCFF", "vtkFLUENTCFFReader", path), choice)
    return [Part(part.names, partial(_own_points, part.load())) for part in parts]


def _tecplot(path: Path, choice: Choice) -> list[Part]:
    """VTK would lay the zones of all times over each other."""
    zones = re.split(rb"(?i)\n[ \t]*ZONE\b", b"\n" + path.read_bytes())[1:]
    heads = [zone[:2048].upper() for zone in zones]
    for word in (b"VARSHARELIST", b"CONNECTIVITYSHAREZONE", b"PASSIVEVARLIST"):
        if any(word in head for head in heads):
            raise Refusal(f"It uses {word.decode()}, which VTK does not read. Export it unshared.")
    stamps = [re.search(rb"SOLUTIONTIME\s*=\s*([-+.\dE]+)", head) for head in heads]
    parts = _run(_reader("vtkIOGeometry", "vtkTecplotReader", path), choice)
    if len(parts) != len(zones):
        raise Refusal(f"VTK reads only {len(parts)} of its {len(zones)} zones. Export it as .vtu.")
    times = sorted({float(stamp[1]) for stamp in stamps if stamp})
    time = times[choice.step(times)] if times else None
    return [
        p for p, stamp in zip(parts, stamps, strict=True) if not stamp or float(stamp[1]) == time
    ]


# For each format: VTK's module, the reader, and whether vectors come as separate scalars.
_FORMATS: dict[str, tuple[str, Read, bool]] = {
    "VTKHDF": ("vtkIOHDF", _vtkhdf, False),
    "EnSight": ("vtkIOEnSight", _ensight, False),
    "CGNS": ("vtkIOCGNSReader", _cgns, True),
    "Exodus": ("vtkIOIOSS", _exodus, True),
    "Fluent": ("vtkIOGeometry", _fluent, True),
    "Fluent CFF": ("vtkIOFLUENTCFF", _fluent_hdf, True),
    "Tecplot": ("vtkIOGeometry", _tecplot, True),
}


def _join_scalars(mesh: DataSet) -> None:
    points = to_numpy(mesh.GetPoints().GetData())
    unplaced = not points.any()  # VTK does not know coordinates with a unit, such as "x [m]"
    for data in (mesh.GetPointData(), mesh.GetCellData()):
        before = get_arrays(data)
        arrays, units, types = join_components(before, planar=not points[:, 2].any())
        if unplaced and "" in arrays:
            points[:], unplaced = arrays.pop(""), False
            units["pos"] = units.get("", "")
        set_arrays(data, {name or "xyz": x for name, x in arrays.items() if name not in before})
        for name in before.keys() - arrays.keys():
            data.RemoveArray(name)
        notes = get_notes(mesh)
        annotate(mesh, units=notes.get("units", {}) | units, types=notes.get("types", {}) | types)
    if unplaced:
        raise Refusal("VTK finds no coordinates in it. Call them X, Y and Z.")


def load_with_vtk(kind: str, path: Path, choice: Choice) -> DataSet:
    module, read, scalars = _FORMATS[kind]

    def load() -> DataSet:
        with complaints() as found:
            parts = read(path, choice)
        check_read(found, f"VTK's {kind} reader cannot read it", bool(parts))
        mesh = assemble(parts, choice)
        if scalars:
            _join_scalars(mesh)
        return mesh

    vtk(module)  # imported once here, and not in every child
    stem = glob.escape(path.name.partition(".")[0])
    files = [*path.parent.glob(f"{stem}*")]
    if kind == "EnSight":  # its lines end in the names of files, which may have wildcards
        names = re.findall(r"(?m)^[^#\n]*:.*\s([^\s/]\S*)\s*$", path.read_text(errors="replace"))
        files += [file for name in names for file in path.parent.glob(re.sub(r"\*+", "*", name))]
    return isolated(load, choice, files)
