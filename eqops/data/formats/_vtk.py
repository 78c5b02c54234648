"""VTK data sets: reading, building and writing them.

VTK's modules are used directly, because importing all of pyvista takes three times as long.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from eqops._extras import require

from .._sample import check_nodes, check_point_count
from ..mesh._geometry import Layout

DataSet = Any
_END_MARK = "eqops_end_of_file"
# Remarks on an array's cached range or another program's notes, or on a newer format version.
_HARMLESS = re.compile(f"{_END_MARK}|InformationKey|locate key|file version", re.I)
_DECLARED_POINTS = re.compile(rb'(?:NumberOfPoints=["\']|^POINTS )\s*(\d+)', re.M)


def vtk(module: str) -> Any:
    return require(f"vtkmodules.{module}", "train")


def to_numpy(array: Any) -> ndarray:
    if array.IsA("vtkBitArray"):
        bits, array = array, vtk("vtkCommonCore").vtkUnsignedCharArray()
        array.DeepCopy(bits)
    return vtk("util.numpy_support").vtk_to_numpy(array)


def _to_vtk(values: ndarray) -> Any:
    values = values.astype(np.uint8) if values.dtype == bool else values
    native = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return vtk("util.numpy_support").numpy_to_vtk(native, deep=True)


def get_arrays(data: Any) -> dict[str, ndarray]:
    """The named numeric arrays in VTK's point, cell or field data."""
    arrays = map(data.GetArray, range(data.GetNumberOfArrays()))
    return {a.GetName(): to_numpy(a) for a in arrays if a is not None and a.GetName()}


def set_arrays(data: Any, arrays: Mapping[str, ndarray]) -> None:
    for name, values in arrays.items():
        array = _to_vtk(values)
        array.SetName(name)
        data.AddArray(array)


def set_points(mesh: DataSet, coordinates: ndarray) -> None:
    points = vtk("vtkCommonCore").vtkPoints()
    points.SetData(_to_vtk(coordinates))
    mesh.SetPoints(points)


def build(points: ndarray, layout: Layout, cells: str | None = None) -> DataSet:
    """An unstructured grid or, if ``cells`` is "Polys" or "Verts", poly data."""
    check_nodes(layout.nodes, len(points))
    model = vtk("vtkCommonDataModel")
    array = model.vtkCellArray()
    array.SetData(*(_to_vtk(x.astype(np.int64)) for x in (layout.offsets, layout.nodes)))
    mesh = model.vtkPolyData() if cells else model.vtkUnstructuredGrid()
    set_points(mesh, points)
    if cells:
        getattr(mesh, f"Set{cells}")(array)
    else:
        mesh.SetCells(_to_vtk(layout.types.astype(np.uint8)), array)
    return mesh


@contextmanager
def _complaints() -> Iterator[list[str]]:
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
    output = window.GetOutput()  # bytes, if it quotes a binary file
    output = output.decode("latin-1") if isinstance(output, bytes) else output
    for text in re.findall(r"^.*, line \d+\n(?:vtk\w+ \(\w+\): )?(.*)", output, re.M):
        found.append(text.partition(" for file:")[0].strip(" ."))


def run_reader(reader: Any, path: Path, kind: str) -> DataSet:
    with path.open("rb") as file:
        check_point_count(sum(map(int, _DECLARED_POINTS.findall(file.read(2**16)))))
    reader.SetFileName(str(path))
    with _complaints() as complaints:
        reader.Update()
        mesh = reader.GetOutputDataObject(0)
    complaints = [text for text in complaints if not _HARMLESS.search(text)]
    if complaints or mesh is None or not mesh.IsA("vtkDataSet"):
        detail = f" (VTK reports: {complaints[0][:200]!a})" if complaints else ""
        raise ValueError(f"It is cut short, damaged, or not {kind}{detail}. Export it again.")
    if mesh.IsA("vtkPolyData") or mesh.IsA("vtkUnstructuredGrid"):
        return mesh
    check_point_count(mesh.GetNumberOfPoints())
    unstructured = vtk("vtkFiltersCore").vtkAppendFilter()
    unstructured.SetInputData(mesh)
    unstructured.Update()
    unstructured.GetOutput().GetFieldData().ShallowCopy(mesh.GetFieldData())
    return unstructured.GetOutput()


def load_xml(path: Path) -> DataSet:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        if b"</VTKFile>" not in file.read():  # VTK can crash on such a file
            raise ValueError("It is cut short, or not a VTK XML file. Export it again.")
    return run_reader(vtk("vtkIOXML").vtkXMLGenericDataObjectReader(), path, "a VTK XML file")


def load_legacy(path: Path) -> DataSet:
    reader = vtk("vtkIOLegacy").vtkDataSetReader()
    for kind in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields"):
        getattr(reader, f"ReadAll{kind}On")()  # or only the first array of each kind is read
    with path.open("rb") as file:
        if re.search(rb"^\s*ASCII\s*$", file.read(1024), re.M | re.I):
            # If text ends early, VTK leaves stale memory in the array. It does object to a word.
            content = path.read_bytes() + f"\n\n{_END_MARK}\n".encode()
            array = vtk("util.numpy_support").numpy_to_vtk(
                np.frombuffer(content, np.int8), deep=True, array_type=vtk("vtkCommonCore").VTK_CHAR
            )
            reader.SetInputArray(array)
            reader.ReadFromInputStringOn()
    return run_reader(reader, path, "a legacy VTK file")


def suffix_of(mesh: DataSet) -> str:
    return ".vtp" if mesh.IsA("vtkPolyData") else ".vtu"


def save(mesh: DataSet, path: Path) -> None:
    xml = vtk("vtkIOXML")
    poly = suffix_of(mesh) == ".vtp"
    writer = xml.vtkXMLPolyDataWriter() if poly else xml.vtkXMLUnstructuredGridWriter()
    writer.SetInputData(mesh)
    writer.SetHeaderTypeToUInt64()
    writer.SetCompressionLevel(1)
    writer.WriteToOutputStringOn()  # Python writes the file, so a full disk raises OSError
    with _complaints() as complaints:
        writer.Write()
    if complaints:
        raise ValueError(f"VTK cannot write this mesh: {complaints[0]}.")
    path.write_text(writer.GetOutputString(), encoding="utf-8", newline="")
