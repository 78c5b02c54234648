"""VTK's own files with one mesh each: XML and legacy.

VTK ends the process when it cannot allocate what a header declares, so headers are checked first.
"""

import math
import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import Refusal
from .._limits import check_fits, check_size
from ._data_sets import DataSet, annotate, complaints, get_arrays, text_of, unstructured, vtk

MARK = b"<!-- A copy of a mesh, with arrays added by eqops. -->"
_END_MARK = "eqops_end_of_file"
# Remarks on an array's cached range or another program's notes, or on a newer format version.
# A CGNS boundary that VTK skips is only a part that is not offered, and we read Tecplot's times.
_HARMLESS = re.compile(
    f"{_END_MARK}|InformationKey|locate key|file version|Skipping BC_t|STRANDID|SOLUTIONTIME", re.I
)
_TAG = re.compile(rb"""<(\w+)((?:[^<>"']|"[^"<]*"|'[^'<]*')*+)>""")
_ATTRIBUTE = re.compile(rb"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_CELL_KINDS = (b"Cells", b"Verts", b"Lines", b"Strips", b"Polys")
_BEST_COMPRESSION = 7000  # LZMA's, on zeros
_LEGACY_HEADER = re.compile(rb"\n *([A-Za-z_%][!-~]{0,255})[ \t]+([ -~]{1,300})")
_FOAM_TO_VTK = re.compile(rb"<!-- (patch|case)='[^>]*time='")
_LEGACY_BYTES = {b"float": 4, b"int": 4, b"vtktypeint32": 4, b"double": 8, b"vtktypeint64": 8}
_ESCAPES = {ord(letter): f"&#{ord(letter)};" for letter in '&<>"\n\r\t'}


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def check_read(found: list[str], problem: str, complete: bool = True) -> None:
    """Refuse a file of which VTK has complained."""
    found = [text for text in found if not _HARMLESS.search(text)]
    if found or not complete:
        detail = f" (VTK reports: {found[0][:300]!a})" if found else ""
        raise Refusal(f"{problem}{detail}. Export it again, as .vtu or .vtp.")


def run_reader(reader: Any, path: Path, kind: str) -> DataSet:
    reader.SetFileName(str(path))
    with complaints() as found:
        reader.Update()
        mesh = reader.GetOutputDataObject(0)
    check_read(
        found,
        f"It is cut short, damaged, or not {kind}",
        mesh is not None and mesh.IsA("vtkDataSet"),
    )
    return unstructured(mesh)


def from_openfoam(mesh: DataSet, patch: bool) -> DataSet:
    """Note OpenFOAM's conventions: it meshes the fluid, and winds its patches out of it."""
    loads = {"pressure": "p", "shear": "-wallShearStress"}
    arrays = get_arrays(mesh.GetCellData()) | get_arrays(mesh.GetPointData())
    orders = {(6,): "vtk", (9,): "tensor"}  # foamToVTK and VTK's reader both reorder
    types = {name: orders[x.shape[1:]] for name, x in arrays.items() if x.shape[1:] in orders}
    types |= {"vorticity": "1e"}
    return annotate(mesh, loads=loads, types=types, wound=patch, fluid=None if patch else "inside")


def _grid_size(sides: list[int]) -> tuple[int, int]:
    return math.prod(max(n, 0) for n in sides), math.prod(max(n - 1, 1) for n in sides)


def _check_xml(content: mmap.mmap) -> None:
    if content.rfind(b"</VTKFile>", max(0, len(content) - 4096)) < 0:
        raise Refusal("It is cut short, or not a VTK XML file. Export it again.")
    rows: dict[bytes, int] = {}
    points = cells = values = count = 0
    per_byte, start = 8, 0
    while (tag := _TAG.search(content, start)) and tag[1] != b"AppendedData":
        stated = {key: one or other for key, one, other in _ATTRIBUTE.findall(tag[2])}
        start = max(content.find(b"<", tag.end()), tag.end())
        if stated.get(b"compressor"):
            per_byte = _BEST_COMPRESSION
        if extent := [
            int(n) for n in stated.get(b"Extent", stated.get(b"WholeExtent", b"")).split()
        ]:
            size = _grid_size([b - a + 1 for a, b in zip(extent[::2], extent[1::2], strict=True)])
            rows = {b"Points": size[0], b"PointData": size[0], b"CellData": size[1]}
            check_size(*size)
        elif tag[1] == b"Piece":
            rows = {k: abs(int(stated.get(b"NumberOf" + k, 0))) for k in (b"Points", *_CELL_KINDS)}
            rows[b"CellData"] = sum(rows[kind] for kind in _CELL_KINDS)
            rows[b"PointData"] = rows[b"Points"]
            points, cells = points + rows[b"Points"], cells + rows[b"CellData"]
            check_size(points, cells)
            check_fits(max(points, cells), len(content), per_byte)
        elif tag[1] in (b"DataArray", b"Array"):
            name, width = stated.get(b"Name", b""), abs(int(stated.get(b"NumberOfComponents") or 1))
            values += width * max(abs(int(stated.get(b"NumberOfTuples", count))), 1)
            check_fits(values, len(content), per_byte)
            if name.endswith(b"offsets") and stated.get(b"format") == b"ascii":
                last = content[max(tag.end(), start - 200) : start].split()[-1:]
                check_fits(max(int(last[0]), 0) if last else 0, len(content))
        elif tag[1] not in (b"InformationKey", b"Value"):
            count = rows.get(tag[1], 0)


def load_xml(path: Path) -> DataSet:
    with _mapped(path) as content:
        _check_xml(content)
        exported = _FOAM_TO_VTK.search(content[:512])
    mesh = run_reader(vtk("vtkIOXML").vtkXMLGenericDataObjectReader(), path, "a VTK XML file")
    return from_openfoam(mesh, patch=exported[1] == b"patch") if exported else mesh


def _check_legacy(content: mmap.mmap, binary: bool) -> None:
    rows, place = 1, max(content.find(b"\n", content.find(b"\n") + 1), 0)  # after the title
    listed: list[int] = []
    while header := _LEGACY_HEADER.search(content, place):
        key, words, values = header[1].upper(), header[2].split(), 0
        named = key in (b"SCALARS", b"COLOR_SCALARS", b"TEXTURE_COORDINATES")
        numbers = [int(word) for word in words[named:] if word.isdigit()]
        if key == b"DIMENSIONS":
            check_size(*_grid_size(numbers))
        elif key in (b"POINT_DATA", b"CELL_DATA") and numbers:
            rows = numbers[0]
        elif named or key in (b"VECTORS", b"NORMALS", b"TENSORS"):
            values = rows * math.prod(numbers if named else [])
        elif len(words) == 3 and len(numbers) == 2 and words[2][:1].isalpha():  # a field's array
            values = max(*numbers, math.prod(numbers))
        elif key in (b"OFFSETS", b"CONNECTIVITY") and len(listed) == 2:
            values = listed[key == b"CONNECTIVITY"]
        elif numbers and key not in (b"ORIGIN", b"SPACING", b"ASPECT_RATIO", b"DATA"):
            check_size(numbers[0] if key == b"POINTS" else 0)
            check_fits(max(numbers) if key != b"FIELD" else numbers[-1], len(content))
            listed, values = numbers, 3 * numbers[0] * (key == b"POINTS")
        check_fits(values, len(content), 8)
        least = max((_LEGACY_BYTES.get(word, 0) for word in words[-2:]), default=0)
        place = header.end() + values * least * binary  # which saves searching most of the file


def load_legacy(path: Path) -> DataSet:
    reader = vtk("vtkIOLegacy").vtkDataSetReader()
    for kind in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields"):
        getattr(reader, f"ReadAll{kind}On")()  # or only the first array of each kind is read
    with _mapped(path) as content:
        binary = not re.search(rb"^\s*ASCII\s*$", content[:1024], re.M | re.I)
        _check_legacy(content, binary)
        if not binary:
            # If text ends early, VTK leaves stale memory in the array. It does object to a word.
            text = np.frombuffer(content[:] + f"\n\n{_END_MARK}\n".encode(), np.int8)
            array = vtk("util.numpy_support").numpy_to_vtk(
                text, deep=True, array_type=vtk("vtkCommonCore").VTK_CHAR
            )
            reader.SetInputArray(array)
            reader.ReadFromInputStringOn()
    return run_reader(reader, path, "a legacy VTK file")


def suffix_of(mesh: DataSet) -> str:
    return ".vtp" if mesh.IsA("vtkPolyData") else ".vtu"


def _rename(mesh: DataSet, new: Callable[[str], str]) -> None:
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

    _rename(mesh, stand_in)
    xml = vtk("vtkIOXML")
    poly = suffix_of(mesh) == ".vtp"
    writer = xml.vtkXMLPolyDataWriter() if poly else xml.vtkXMLUnstructuredGridWriter()
    writer.SetInputData(mesh)
    writer.SetHeaderTypeToUInt64()
    return writer, names


def save_raw(mesh: DataSet, path: Path) -> dict[str, str]:
    """Write quickly, for `load_raw` alone, which needs the names that this returns."""
    writer, names = _writer(mesh)
    writer.SetCompressorTypeToNone()
    writer.EncodeAppendedDataOff()
    writer.SetFileName(str(path))
    if not writer.Write() or writer.GetErrorCode():
        raise Refusal(f"There is no room for a copy of it in {path.parent.parent}. Set TMPDIR.")
    return names


def load_raw(path: Path, names: dict[str, str]) -> DataSet:
    mesh = run_reader(vtk("vtkIOXML").vtkXMLGenericDataObjectReader(), path, "a mesh")
    _rename(mesh, lambda name: names.get(name, name))
    return mesh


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
