"""PLY files.

VTK's reader crashes on a file that is cut short, rounds coordinates to single precision and drops
the values at the vertices; meshio's hangs or misreads.
"""

import re
from pathlib import Path

import numpy as np
from numpy import ndarray

from ..mesh._geometry import POLYGON, Layout
from ._errors import Refusal
from ._limits import check_size
from ._stream import Column, Stream
from .vtk._data_sets import DataSet, build

_TYPES = {"char": "i1", "uchar": "u1", "int": "i4", "uint": "u4", "float": "f4"}
_VECTORS = {"Normals": ("nx", "ny", "nz"), "RGB": ("red", "green", "blue")}


def _element(stream: Stream, count: int, section: str) -> tuple[dict[str, ndarray], list[ndarray]]:
    """An element's values by name, and its lists of vertices in runs of one length."""
    # A list is two columns: its length, which gets no name, and its items.
    declared = re.findall(r"^property +(?:list +(\w+) +)?(\w+) +(\S+)", section, re.M)
    names, kinds = [], []
    for length, kind, name in declared:
        names += ["", name] if length else [name]
        kinds += [length, kind] if length else [kind]
    codes = [np.dtype(_TYPES.get(kind, kind)).str[1:] if stream.order else "f8" for kind in kinds]
    heads = [i for i, name in enumerate(names) if not name]

    def describe() -> list[Column]:
        columns, width = [], 1
        for name, code in zip(names, codes, strict=True):
            columns.append((code, width))
            values = stream.take(code, width)
            width = 1 if name else int(values[0])
        return columns

    runs = stream.runs(count if names else 0, describe, heads)
    found = dict(zip(names, zip(*runs, strict=True), strict=False))
    scalars = [name for length, _, name in declared if not length and name in found]
    arrays = {name: np.concatenate(found[name])[:, 0] for name in scalars}
    for whole, parts in _VECTORS.items():
        if arrays.keys() >= set(parts):
            arrays[whole] = np.stack([arrays.pop(part) for part in parts], 1)
    return arrays, list(found.get("vertex_index") or found.get("vertex_indices", ()))


def load_ply(path: Path) -> DataSet:
    content = path.read_bytes()
    if not (match := re.match(rb"ply\s.*?end_header[ \r]*\n", content[: 2**16], re.S)):
        raise Refusal("It has no PLY header, so it is cut short or not a PLY file.")
    header = match[0].decode("latin-1")
    order = ">" if re.search(r"^format +binary_big", header, re.M) else "<"
    text = re.search(r"^format +ascii", header, re.M)
    stream, elements = Stream(memoryview(content)[match.end() :], None if text else order), {}
    for section in re.split(r"^element +", header, flags=re.M)[1:]:
        name, count = section.split()[:2]
        check_size(int(count) * (name == "vertex"), int(count))
        if int(count) > 0:
            elements[name] = _element(stream, int(count), section)
    stream.finish()
    if "vertex" not in elements:
        raise Refusal("It has no vertices. Export it again.")
    (values, _), (on_faces, faces) = elements["vertex"], elements.get("face", ({}, []))
    if "tristrips" in elements or ("face" in elements and not faces):
        raise Refusal(
            "It has triangle strips, or faces with no vertex_indices. Export plain faces."
        )
    points = np.stack([values.pop(axis) for axis in "xyz"], 1)
    layout = Layout.of_blocks([(POLYGON, run.astype(np.int64)) for run in faces]) if faces else None
    return build(points, layout, values, on_faces, poly=True)
