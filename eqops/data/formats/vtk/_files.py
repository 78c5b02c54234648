"""VTK's own files with one mesh each: XML and legacy.

VTK ends the process when it cannot allocate what a header declares, so headers are checked first.
"""

import math
import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import Refusal
from .._limits import check_fits, check_size
from ._data_sets import (
    END_MARK,
    DataSet,
    annotate,
    check_read,
    complaints,
    get_arrays,
    unstructured,
    vtk,
)

_TAG = re.compile(rb"""<(\w+)((?:[^<>"']|"[^"<]*"|'[^'<]*')*+)>""")
_ATTRIBUTE = re.compile(rb"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_CELL_KINDS = (b"Cells", b"Verts", b"Lines", b"Strips", b"Polys")
_BEST_COMPRESSION = 7000  # LZMA's, on zeros
_LEGACY_HEADER = re.compile(rb"\n *([A-Za-z_%][!-~]{0,255})[ \t]+([ -~]{1,300})")
_FOAM_TO_VTK = re.compile(rb"<!-- (patch|case)='[^>]*time='")
_LEGACY_BYTES = {b"float": 4, b"int": 4, b"vtktypeint32": 4, b"double": 8, b"vtktypeint64": 8}


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def run_reader(reader: Any, path: Path, kind: str) -> DataSet:
    reader.SetFileName(str(path))
    with complaints() as found:
        reader.Update()
        mesh = reader.GetOutputDataObject(0)
    complete = mesh is not None and mesh.IsA("vtkDataSet")
    check_read(found, f"It is cut short, damaged, or not {kind}", complete)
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
        if words := stated.get(b"Extent", stated.get(b"WholeExtent", b"")).split():
            extent = list(map(int, words))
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
    # These are followed by 32-bit integers. From version 5 on, the cells have headers of their own.
    old = re.search(rb"Version [1-4]\.", content[:40])
    untyped = (b"CELL_TYPES", b"CELLS", b"POLYGONS") if old else (b"CELL_TYPES",)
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
        if key in untyped and numbers:
            values, least = numbers[-1], 4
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
            text = np.frombuffer(content[:] + f"\n\n{END_MARK}\n".encode(), np.int8)
            support, char = vtk("util.numpy_support"), vtk("vtkCommonCore").VTK_CHAR
            reader.SetInputArray(support.numpy_to_vtk(text, deep=True, array_type=char))
            reader.ReadFromInputStringOn()
    return run_reader(reader, path, "a legacy VTK file")
