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
    check_read,
    complaints,
    get_arrays,
    join,
    set_arrays,
    to_numpy,
    vtk,
)
from ._fluent_faces import zone_faces
from ._isolation import isolated
from ._parts import Part, assemble, leaves

EXODUS = (".e", ".exo", ".ex2", ".exii", ".g", ".gen")
_FLUENT_CELLS = ("fluid", "solid")
_EXODUS_PIECE = re.compile(rf"(.+(?:{'|'.join(map(re.escape, EXODUS))})\.(\d+))\.(\d+)", re.I)


def _run(reader: Any, path: Path, choice: Choice) -> list[Part]:
    reader.UpdateInformation()
    key = vtk("vtkCommonExecutionModel").vtkStreamingDemandDrivenPipeline.TIME_STEPS()
    if times := reader.GetOutputInformation(0).Get(key):
        reader.UpdateTimeStep(times[choice.step(times)])
    else:
        reader.Update()
    return list(leaves(reader.GetOutputDataObject(0)))


def _cgns(reader: Any, path: Path, choice: Choice) -> list[Part]:
    reader.SetLoadBndPatch(True)
    reader.UpdateInformation()
    for kind in ("Bases", "Families", "PointArrays", "CellArrays", "FaceArrays"):
        getattr(reader, f"EnableAll{kind}")()
    return _run(reader, path, choice)


def exodus_pieces(path: Path) -> list[Path]:
    """The files of a decomposed run, such as a.e.4.0 to a.e.4.3, from any one of them."""
    if not (match := _EXODUS_PIECE.fullmatch(path.name)):
        return []
    found = path.parent.glob(glob.escape(match[1]) + ".*")
    return sorted(piece for piece in found if _EXODUS_PIECE.fullmatch(piece.name))


def _exodus(reader: Any, path: Path, choice: Choice) -> list[Part]:
    pieces = exodus_pieces(path)
    if (match := _EXODUS_PIECE.fullmatch(path.name)) and len(pieces) != int(match[2]):
        raise Refusal(f"Only {len(pieces)} of its {match[2]} pieces are there. Copy them all.")
    reader.SetDatabaseTypeOverride("exodus")
    reader.SetApplyDisplacements(False)  # or the shape would give the answer away
    reader.SetReadIds(False)
    reader.AddProperty("ENABLE_FIELD_RECOGNITION", "OFF")  # it takes SXX, SXY, SXZ for a vector
    reader.UpdateInformation()
    for kind in (reader.SIDESET, reader.NODESET):
        reader.GetEntitySelection(kind).EnableAllArrays()
    return _run(reader, path, choice)


def _own_points(zone: DataSet) -> DataSet:
    return join([zone], merge_points=True)  # which leaves out those of other zones


def _fluent_wall(path: Path, name: str, behind: DataSet) -> DataSet:
    points = to_numpy(behind.GetPoints().GetData())
    surface = build(points, zone_faces(path.read_bytes(), name))
    if surface.GetNumberOfCells() != behind.GetNumberOfCells():
        raise Refusal(f"VTK cannot place the values of {name!r}. Export it as EnSight or CGNS.")
    surface.GetCellData().ShallowCopy(behind.GetCellData())
    return _own_points(surface)


def _fluent(reader: Any, path: Path, choice: Choice) -> list[Part]:
    """VTK calls a zone NAME:KIND, and gives each all the points."""
    zones = _run(reader, path, choice)
    named = [(*":".join(zone.names).rpartition(":")[::2], zone.load()) for zone in zones]
    solid = any(kind in _FLUENT_CELLS for _, kind, _ in named)
    parts = []
    for name, kind, mesh in named:
        if kind in _FLUENT_CELLS or not (solid and name):
            parts.append(Part((name or kind,), partial(_own_points, mesh)))
        elif kind != "interior":
            parts.append(Part((name, kind), partial(_fluent_wall, path, name, mesh), True))
    return parts


def _fluent_hdf(reader: Any, path: Path, choice: Choice) -> list[Part]:
    parts = _run(reader, path, choice)
    return [Part(part.names, partial(_own_points, part.load())) for part in parts]


def _tecplot(reader: Any, path: Path, choice: Choice) -> list[Part]:
    """VTK would lay the zones of all times over each other."""
    zones = re.split(rb"(?i)\n[ \t]*ZONE\b", b"\n" + path.read_bytes())[1:]
    heads = [zone[:2048].upper() for zone in zones]
    for word in (b"VARSHARELIST", b"CONNECTIVITYSHAREZONE", b"PASSIVEVARLIST"):
        if any(word in head for head in heads):
            raise Refusal(f"It uses {word.decode()}, which VTK does not read. Export it unshared.")
    stamps = [re.search(rb"SOLUTIONTIME\s*=\s*([-+.\dE]+)", head) for head in heads]
    parts = _run(reader, path, choice)
    if len(parts) != len(zones):
        raise Refusal(f"VTK reads only {len(parts)} of its {len(zones)} zones. Export it as .vtu.")
    time = choice.time_among(float(stamp[1]) for stamp in stamps if stamp)
    return [p for p, at in zip(parts, stamps, strict=True) if not at or float(at[1]) == time]


# For each format: VTK's module and reader, and how to run it.
_FORMATS: dict[str, tuple[str, str, Callable[[Any, Path, Choice], list[Part]]]] = {
    "VTKHDF": ("vtkIOHDF", "vtkHDFReader", _run),
    "EnSight": ("vtkIOEnSight", "vtkGenericEnSightReader", _run),
    "CGNS": ("vtkIOCGNSReader", "vtkCGNSReader", _cgns),
    "Exodus": ("vtkIOIOSS", "vtkIOSSReader", _exodus),
    "Fluent": ("vtkIOGeometry", "vtkFLUENTReader", _fluent),
    "Fluent CFF": ("vtkIOFLUENTCFF", "vtkFLUENTCFFReader", _fluent_hdf),
    "Tecplot": ("vtkIOGeometry", "vtkTecplotReader", _tecplot),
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
        annotate(mesh, units=units, types=types)
    if unplaced:
        raise Refusal("VTK finds no coordinates in it. Call them X, Y and Z.")


def load_with_vtk(kind: str, path: Path, choice: Choice) -> DataSet:
    module, name, run = _FORMATS[kind]
    make = getattr(vtk(module), name)  # imported once here, and not in every child

    def load() -> DataSet:
        reader = make()
        (reader.SetCaseFileName if kind == "EnSight" else reader.SetFileName)(str(path.absolute()))
        with complaints() as found:
            parts = run(reader, path, choice)
        check_read(found, f"VTK's {kind} reader cannot read it", bool(parts))
        mesh = assemble(parts, choice)
        if kind not in ("VTKHDF", "EnSight"):  # the others store vectors as separate scalars
            _join_scalars(mesh)
        return mesh

    stem = glob.escape(path.name.partition(".")[0])
    files = [*path.parent.glob(f"{stem}*")]
    if kind == "EnSight":  # its lines end in the names of files, which may have wildcards
        names = re.findall(r"(?m)^[^#\n]*:.*\s([^\s/]\S*)\s*$", path.read_text(errors="replace"))
        files += [file for n in names for file in path.parent.glob(re.sub(r"\*+", "*", n))]
    return isolated(load, choice, files)
