"""PLY files.

VTK's reader crashes on a file that is cut short, rounds coordinates to single precision and drops
the values at the vertices; meshio's hangs or misreads. The format is small enough to read here.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
from numpy import ndarray

from ..mesh._geometry import POLYGON, Layout
from ._errors import Refusal
from ._limits import check_size
from ._numbers import numbers
from .vtk._data_sets import DataSet, build, set_arrays

_TYPES = {"char": "i1", "uchar": "u1", "int": "i4", "uint": "u4", "float": "f4"}
_VECTORS = {"Normals": ("nx", "ny", "nz"), "RGB": ("red", "green", "blue")}
_CUT_SHORT = "It is cut short: it holds less than its header declares. Export it again."

Property = tuple[str, str, str]  # the type of a list's length or "", the type, and the name


def _element(
    body: memoryview, count: int, properties: list[Property], dtype: Callable[[str], np.dtype]
) -> tuple[list[ndarray], memoryview]:
    """Read ``count`` records, as runs whose lists are equally long. Also returns what is left."""
    runs, ahead = [], count
    while count > 0 and properties:
        row: list[tuple] = []
        for length_type, kind, name in properties:
            if length_type:
                start, head = np.dtype(row).itemsize, dtype(length_type)
                if len(body) < start + head.itemsize:
                    raise Refusal(_CUT_SHORT)
                length = int(np.frombuffer(body, head, 1, start)[0])
                if not 0 <= length <= len(body):
                    raise Refusal(_CUT_SHORT)
                row += [(f"{name} length", head), (name, dtype(kind), (length,))]
            else:
                row.append((name, dtype(kind)))
        records = np.frombuffer(body, row, min(count, ahead, len(body) // np.dtype(row).itemsize))
        if not len(records):
            raise Refusal(_CUT_SHORT)
        for lengths in [records[f"{name} length"] for is_list, _, name in properties if is_list]:
            records = records[: np.argmax(lengths != lengths[0]) or None]
        runs.append(records)
        body, count, ahead = body[records.nbytes :], count - len(records), 2 * len(records) + 64
    return runs, body


def _elements(path: Path) -> dict[str, list[ndarray]]:
    content = path.read_bytes()
    match = re.match(rb"ply\s.*?end_header[ \r]*\n", content[: 2**16], re.S)
    if match is None:
        raise Refusal("It has no PLY header, so it is cut short or not a PLY file.")
    header, data = match[0].decode("latin-1"), content[match.end() :]
    text = re.search(r"^format +ascii", header, re.M)
    order: Literal["<", ">"] = ">" if re.search(r"^format +binary_big", header, re.M) else "<"
    body = (numbers(data, float) if text else np.frombuffer(data, "u1")).view("u1").data

    def dtype(name: str) -> np.dtype:
        return np.dtype(float) if text else np.dtype(_TYPES.get(name, name)).newbyteorder(order)

    elements = {}
    for section in re.split(r"^element +", header, flags=re.M)[1:]:
        name, count = section.split()[:2]
        check_size(int(count) * (name == "vertex"), int(count))
        properties = re.findall(r"^property +(?:list +(\w+) +)?(\w+) +(\S+)", section, re.M)
        elements[name], body = _element(body, int(count), properties, dtype)
    if len(body) > (0 if text else 2):  # some writers end binary data with a line break
        raise Refusal(
            "It holds more values than its header declares, so they cannot be told apart. Export "
            "it again, or declare the missing property."
        )
    return elements


def _values(runs: list[ndarray]) -> dict[str, ndarray]:
    names = [name for name in runs[0].dtype.names or () if runs[0][name].ndim == 1]
    arrays = {
        name: np.concatenate([run[name] for run in runs]) for name in names if " " not in name
    }
    for whole, parts in _VECTORS.items():
        if arrays.keys() >= set(parts):
            arrays[whole] = np.stack([arrays.pop(part) for part in parts], 1)
    return arrays


def load_ply(path: Path) -> DataSet:
    elements = _elements(path)
    if not elements.get("vertex"):
        raise Refusal("It has no vertices. Export it again.")
    if elements.get("tristrips"):
        raise Refusal("It holds triangle strips. Export it with plain faces.")
    values = _values(elements["vertex"])
    points = np.stack([values.pop(axis) for axis in "xyz"], 1)
    if faces := elements.get("face"):
        key = "vertex_index" if "vertex_index" in (faces[0].dtype.names or ()) else "vertex_indices"
        blocks = [(POLYGON, run[key].astype(np.int64)) for run in faces]
        mesh = build(points, Layout.of_blocks(blocks), "Polys")
        set_arrays(mesh.GetCellData(), _values(faces))
    else:
        mesh = build(points, Layout.of_points(len(points)), "Verts")
    set_arrays(mesh.GetPointData(), values)
    return mesh
