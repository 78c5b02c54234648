"""Writing a mesh as VTK XML."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._errors import Refusal
from ._data_sets import DataSet, complaints, text_of, vtk

MARK = b"<!-- A copy of a mesh, with arrays added by eqops. -->"
_ESCAPES = {ord(letter): f"&#{ord(letter)};" for letter in '&<>"\n\r\t'}


def suffix_of(mesh: DataSet) -> str:
    return ".vtp" if mesh.IsA("vtkPolyData") else ".vtu"


def rename(mesh: DataSet, new: Callable[[str], str]) -> None:
    datas = mesh.GetPointData(), mesh.GetCellData(), mesh.GetFieldData()
    arrays = [data.GetAbstractArray(i) for data in datas for i in range(data.GetNumberOfArrays())]
    arrays += [mesh.GetPoints().GetData()] if mesh.GetPoints() else []
    for array in {id(array): array for array in arrays}.values():
        if array.GetName():
            array.SetName(new(text_of(array.GetName())))
        for i in range(array.GetNumberOfComponents() if array.HasAComponentName() else 0):
            if array.GetComponentName(i):
                array.SetComponentName(i, new(text_of(array.GetComponentName(i))))


def _writer(mesh: DataSet) -> tuple[Any, dict[str, str]]:
    """VTK does not escape names, so each gets a stand-in. Also returns what these stand for."""
    names: dict[str, str] = {}

    def stand_in(name: str) -> str:
        names[key := f"eqops-name-{len(names)}"] = name
        return key

    rename(mesh, stand_in)
    xml = vtk("vtkIOXML")
    poly = suffix_of(mesh) == ".vtp"
    writer = xml.vtkXMLPolyDataWriter() if poly else xml.vtkXMLUnstructuredGridWriter()
    writer.SetInputData(mesh)
    writer.SetHeaderTypeToUInt64()
    return writer, names


def save_raw(mesh: DataSet, path: Path) -> dict[str, str]:
    """Write quickly, with stand-ins for the arrays' names. Returns what they stand for."""
    writer, names = _writer(mesh)
    writer.SetCompressorTypeToNone()
    writer.EncodeAppendedDataOff()
    writer.SetFileName(str(path))
    if not writer.Write() or writer.GetErrorCode():
        raise Refusal(f"There is no room for a copy of it in {path.parent.parent}. Set TMPDIR.")
    return names


def save(mesh: DataSet, path: Path, mark: bytes = b"") -> None:
    """Write the mesh, which loses its arrays' names."""
    writer, names = _writer(mesh)
    writer.SetCompressionLevel(1)
    writer.WriteToOutputStringOn()  # Python writes the file, so a full disk raises OSError
    with complaints() as found:
        writer.Write()
    if found:
        raise ValueError(f"VTK cannot write this mesh: {found[0]}.")
    head, appended, body = text_of(writer.GetOutputString()).partition("<AppendedData")
    head = re.sub(r"eqops-name-\d+", lambda m: names[m[0]].translate(_ESCAPES), head)
    head = re.sub(r"[\0-\x08\x0b\x0c\x0e-\x1f]", "\ufffd", head)  # XML has no way to write these
    with path.open("wb") as file:
        file.write(head.encode().replace(b"<VTKFile", mark + b"\n" * bool(mark) + b"<VTKFile", 1))
        file.write(appended.encode())
        file.write(body.encode())
