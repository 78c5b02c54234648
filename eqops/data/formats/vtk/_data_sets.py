"""VTK data sets in memory: their arrays and notes, and building, joining and cutting them.

VTK's modules are used directly, because importing all of pyvista takes three times as long.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy import ndarray

from eqops._extras import require

from ..._sample import check_nodes
from ...mesh._geometry import POLY_VERTEX, Layout
from .._choice import Choice
from .._errors import Refusal
from .._limits import check_size
from .._notes import KEY, parse_notes

DataSet = Any
GHOSTS, END_MARK = "vtkGhostType", "eqops_end_of_file"
# Remarks on an array's cached range or another program's notes, or on a newer format version.
# A CGNS boundary that VTK skips is only a part that is not offered, and we read Tecplot's times.
_HARMLESS = re.compile(
    f"{END_MARK}|InformationKey|locate key|file version|Skipping BC_t|STRANDID|SOLUTIONTIME", re.I
)


@cache
def vtk(module: str) -> Any:
    return require(f"vtkmodules.{module}", "train")


def text_of(word: str | bytes | None) -> str:
    """VTK returns bytes where its text is not UTF-8."""
    return word.decode("latin-1") if isinstance(word, bytes) else word or ""


@contextmanager
def complaints() -> Iterator[list[str]]:
    """Collect what VTK would print. It reports a damaged file that way, and then carries on."""
    core = vtk("vtkCommonCore")
    found: list[str] = []
    window, previous = core.vtkStringOutputWindow(), core.vtkOutputWindow.GetInstance()
    verbosity, shown = core.vtkLogger.GetCurrentVerbosityCutoff(), window.GetGlobalWarningDisplay()
    core.vtkOutputWindow.SetInstance(window)
    core.vtkLogger.SetStderrVerbosity(core.vtkLogger.VERBOSITY_OFF)
    window.SetGlobalWarningDisplay(1)
    try:
        yield found
    finally:
        window.SetGlobalWarningDisplay(shown)
        core.vtkLogger.SetStderrVerbosity(verbosity)
        core.vtkOutputWindow.SetInstance(previous)
    output = text_of(window.GetOutput())
    texts = re.findall(r"^.*, line \d+\n(?:vtk\w+ \(\w+\): )?(.*)", output, re.M)
    found += [text.partition(" for file:")[0].strip(" .") for text in texts]


def check_read(found: list[str], problem: str, complete: bool = True) -> None:
    """Refuse a file of which VTK has complained."""
    found = [text for text in found if not _HARMLESS.search(text)]
    if found or not complete:
        detail = f" (VTK reports: {found[0][:300]!a})" if found else ""
        raise Refusal(f"{problem}{detail}. Export it again, as .vtu or .vtp.")


def to_numpy(array: Any) -> ndarray:
    if array.IsA("vtkBitArray"):
        bits, array = array, vtk("vtkCommonCore").vtkUnsignedCharArray()
        array.DeepCopy(bits)
    return vtk("util.numpy_support").vtk_to_numpy(array)


def _to_vtk(values: ndarray) -> Any:
    values = values.astype(np.uint8) if values.dtype == bool else values
    native = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return vtk("util.numpy_support").numpy_to_vtk(native, deep=True)


def named_arrays(data: Any) -> dict[str, Any]:
    """The named numeric arrays in VTK's point, cell or field data."""
    arrays = [a for a in map(data.GetArray, range(data.GetNumberOfArrays())) if a is not None]
    return {text_of(array.GetName()): array for array in arrays if array.GetName()}


def get_arrays(data: Any) -> dict[str, ndarray]:
    return {name: to_numpy(array) for name, array in named_arrays(data).items()}


def set_arrays(data: Any, arrays: Mapping[str, ndarray]) -> None:
    for name, values in arrays.items():
        array = _to_vtk(values)
        array.SetName(name)
        data.AddArray(array)


def get_notes(mesh: DataSet) -> dict[str, Any]:
    array = mesh.GetFieldData().GetAbstractArray(KEY)
    if array is None or not array.IsA("vtkStringArray") or not array.GetNumberOfValues():
        return {}
    return parse_notes(text_of(array.GetValue(0)))


def annotate(mesh: DataSet, **notes: Any) -> DataSet:
    """Add to a mesh's units, types and the like, which it keeps as text. An empty word clears."""
    merged = get_notes(mesh)
    for key, value in notes.items():
        if isinstance(value, dict):
            value = {name: x for name, x in (merged.get(key, {}) | value).items() if x != ""}
        merged[key] = value
    if notes := {key: value for key, value in merged.items() if value}:
        array = vtk("vtkCommonCore").vtkStringArray()
        array.SetName(KEY)
        array.InsertNextValue(json.dumps(notes))
        mesh.GetFieldData().AddArray(array)
    else:
        mesh.GetFieldData().RemoveArray(KEY)
    return mesh


def build(
    points: ndarray,
    layout: Layout | None,
    on_points: Mapping[str, ndarray] | None = None,
    on_cells: Mapping[str, ndarray] | None = None,
    poly: bool = False,
) -> DataSet:
    """An unstructured grid, or poly data of polygons or vertices. No layout means a cloud."""
    layout = layout or Layout.of_points(len(points))
    try:
        check_nodes(layout.nodes, len(points))
    except ValueError as error:
        raise Refusal(error) from None
    model = vtk("vtkCommonDataModel")
    array = model.vtkCellArray()
    array.SetData(*(_to_vtk(np.asarray(x, np.int64)) for x in (layout.offsets, layout.nodes)))
    mesh = model.vtkPolyData() if poly else model.vtkUnstructuredGrid()
    mesh.SetPoints(vtk("vtkCommonCore").vtkPoints())
    mesh.GetPoints().SetData(_to_vtk(points))
    if not poly:
        mesh.SetCells(_to_vtk(layout.types.astype(np.uint8)), array)
    else:
        (mesh.SetVerts if (layout.types <= POLY_VERTEX).all() else mesh.SetPolys)(array)
    set_arrays(mesh.GetPointData(), on_points or {})
    set_arrays(mesh.GetCellData(), on_cells or {})
    return mesh


def _filtered(algorithm: Any, *meshes: DataSet) -> DataSet:
    for mesh in meshes:
        algorithm.AddInputDataObject(mesh)
    algorithm.Update()
    output = algorithm.GetOutput()
    output.GetFieldData().ShallowCopy(meshes[0].GetFieldData())
    return output


def unstructured(mesh: DataSet) -> DataSet:
    """The mesh as poly data or an unstructured grid."""
    if mesh.IsA("vtkPolyData") or mesh.IsA("vtkUnstructuredGrid"):
        return mesh
    check_size(mesh.GetNumberOfPoints(), mesh.GetNumberOfCells())
    return _filtered(vtk("vtkFiltersCore").vtkAppendFilter(), mesh)


def _give_same_arrays(datas: Sequence[Any], counts: Sequence[int]) -> None:
    """VTK drops an array that one piece lacks or stores in another type. Fill in NaN instead."""
    arrays = [get_arrays(data) for data in datas]
    for name in dict.fromkeys(name for found in arrays for name in found):
        present = [found[name] for found in arrays if name in found]
        if len({values.shape[1:] for values in present}) > 1:
            raise Refusal(f"Its parts differ in the components of {name!r}. Choose one part.")
        gap = 0 if name == GHOSTS else np.nan
        complete = len(present) == len(arrays) or name == GHOSTS
        dtype = np.result_type(*present, *[] if complete else [np.float32])
        for data, found, count in zip(datas, arrays, counts, strict=True):
            if name not in found:
                set_arrays(data, {name: np.full((count, *present[0].shape[1:]), gap, dtype)})
            elif found[name].dtype != dtype:
                set_arrays(data, {name: found[name].astype(dtype)})


def join(pieces: Sequence[DataSet], merge_points: bool = False) -> DataSet:
    """One mesh of all the pieces, in their order."""
    pieces = [piece for piece in pieces if piece.GetNumberOfPoints()]
    if not pieces:
        raise Refusal("It holds no points there. Choose another part, or export it again.")
    if len(pieces) == 1 and not merge_points:
        return unstructured(pieces[0])
    points, cells = [p.GetNumberOfPoints() for p in pieces], [p.GetNumberOfCells() for p in pieces]
    check_size(sum(points), sum(cells))
    _give_same_arrays([piece.GetPointData() for piece in pieces], points)
    _give_same_arrays([piece.GetCellData() for piece in pieces], cells)
    core, poly = vtk("vtkFiltersCore"), all(piece.IsA("vtkPolyData") for piece in pieces)
    mesh = _filtered(core.vtkAppendPolyData() if poly else core.vtkAppendFilter(), *pieces)
    if not merge_points:
        return mesh
    merging = core.vtkStaticCleanPolyData() if poly else core.vtkStaticCleanUnstructuredGrid()
    if poly:
        merging.ConvertPolysToLinesOff()
    return _filtered(merging, mesh)


def chosen_cells(mesh: DataSet, parts: Mapping[str, ndarray], choice: Choice) -> DataSet:
    """The cells of the chosen parts with their points, or the whole mesh if none is chosen."""
    if not (chosen := choice.parts({name: cells for name, cells in parts.items() if len(cells)})):
        return mesh
    cells = np.unique(np.concatenate(chosen))
    extraction = vtk("vtkFiltersCore").vtkExtractCells()
    extraction.SetCellIds(cells, len(cells))
    part = _filtered(extraction, mesh)
    part.GetCellData().RemoveArray("vtkOriginalCellIds")
    return part
