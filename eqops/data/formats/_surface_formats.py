"""STL and OBJ files, with their own points in their own order."""

import re
from pathlib import Path

import numpy as np
from numpy import ndarray

from ..mesh._geometry import POLYGON, Layout
from ._choice import Choice
from ._errors import Refusal
from ._limits import check_size
from ._numbers import groups, numbers
from .vtk._data_sets import DataSet, build, chosen_cells, vtk
from .vtk._files import run_reader


def _named_runs(names: list[bytes], counts: list[int]) -> dict[str, ndarray]:
    """The cells of each name, from runs of cells."""
    numbered = {name: i for i, name in enumerate(dict.fromkeys(names))}
    keys, words = np.repeat([numbered[name] for name in names], counts), list(numbered)
    parts = {words[keys[rows[0]]].decode(errors="replace").strip(): rows for rows in groups(keys)}
    return {name: rows for name, rows in parts.items() if name}


def _text_stl(text: bytes, choice: Choice) -> DataSet:
    """VTK would round the coordinates to single precision."""
    lower, names, corners = text.lower(), [], []
    marks = list(re.finditer(rb"solid([^\r\n]*)", lower))
    ends = [lower[mark.start() - 3 : mark.start()] in (b"end", b"nd ") for mark in marks]
    if not marks or ends != [False, True] * (len(marks) // 2):
        raise Refusal("It is cut short, or not an STL file: each 'solid' must have an 'endsolid'.")
    for start, end in zip(marks[::2], marks[1::2], strict=True):
        rows = re.findall(rb"vertex([^\r\n]*)", lower[start.end() : end.start()])
        corners.append(numbers(b" ".join(rows), float))
        if len(corners[-1]) != 9 * lower.count(b"endfacet", start.end(), end.start()):
            raise Refusal("A facet does not have three vertices of three numbers. Export it again.")
        names.append(text[start.start(1) : start.end(1)])
    points = np.concatenate(corners).reshape(-1, 3) + 0.0  # which makes -0 equal to 0
    _, first, same = np.unique(points.view("V24").ravel(), return_index=True, return_inverse=True)
    triangles = np.argsort(np.argsort(first))[same].reshape(-1, 3)
    mesh = build(points[np.sort(first)], Layout.of_blocks([(POLYGON, triangles)]), poly=True)
    return chosen_cells(mesh, _named_runs(names, [len(x) // 9 for x in corners]), choice)


def load_stl(path: Path, choice: Choice) -> DataSet:
    with path.open("rb") as file:
        head = file.read(512)
    triangles, size = int.from_bytes(head[80:84], "little"), path.stat().st_size
    if b"\0" not in head and size != 84 + 50 * triangles:
        return _text_stl(path.read_bytes(), choice)
    if size < 84 + 50 * triangles:  # VTK would stop there without a word
        raise Refusal(
            f"It is cut short, or not an STL file: the {triangles:,} triangles that it declares "
            f"do not fit in its {size:,} bytes. Export it again."
        )
    check_size(0, size // 50)
    return run_reader(vtk("vtkIOGeometry").vtkSTLReader(), path, "an STL file")


def _obj_vectors(text: bytes, key: bytes) -> ndarray:
    rows = re.findall(rb"^%b[ \t]+(.*)" % key, text, re.M)
    return np.loadtxt(rows, usecols=(0, 1, 2), ndmin=2) if rows else np.empty((0, 3))


def load_obj(path: Path, choice: Choice) -> DataSet:
    """VTK's reader splits each vertex among its faces, so this reads the lines itself."""
    text = path.read_text(encoding="utf-8-sig", errors="replace").encode()
    declared = re.search(rb"^# Faces: (\d+)", text[:1024], re.M)
    text = re.sub(rb"\\\n|#.*|^[ \t]+", b"", text, flags=re.M)
    points, normals = _obj_vectors(text, b"v"), _obj_vectors(text, b"vn")
    if not len(points):
        raise Refusal("It has no 'v' lines, so it is empty or not an OBJ file.")
    if b"\nsurf" in text:
        raise Refusal("It has free-form 'surf' patches. Export it as polygons.")
    faces = re.findall(rb"^f[ \t](.*)", text, re.M)
    if faces:
        # OBJ counts from one, so a zero can mark the end of each face.
        listed = numbers(re.sub(rb"/\S*", b"", b" 0 ".join([*faces, b""])), int)
        counts = np.diff(np.flatnonzero(listed == 0), prepend=-1) - 1
        if len(counts) != len(faces) or counts.min() < 3:
            raise Refusal("A face has under three corners, or the number 0. Export it again.")
        nodes = listed[listed != 0]
        if nodes.min() < 0:  # counted back from the latest vertex
            is_vertex = np.array(re.findall(rb"^([vf])[ \t]", text, re.M)) == b"v"
            nodes += (nodes < 0) * np.repeat(is_vertex.cumsum()[~is_vertex] + 1, counts)
        layout = Layout(nodes - 1, np.cumsum(np.r_[0, counts]), np.full(len(counts), POLYGON))
    else:
        layout = Layout.of_points(len(points))
    # Nothing marks the end of an OBJ file, but a cut leaves a broken line and too few faces.
    lacking = not faces or len(np.unique(layout.nodes)) < len(points)
    if not text.endswith(b"\n") and (lacking or (declared and len(faces) < int(declared[1]))):
        raise Refusal(
            "It ends in the middle of a line and lacks faces, so it seems cut short. Export it "
            "again or, if it is complete, end it with a line break."
        )
    paired = len(normals) == len(points) and not re.search(rb"\s(\d+)/\d*/(?!\1\b)", text)
    mesh = build(points, layout, {"Normals": normals} if paired else {}, poly=True)
    _, *named = re.split(rb"\n[go][ \t](.*)", b"\n" + text)
    sizes = [run.count(b"\nf ") + run.count(b"\nf\t") for run in named[1::2]]
    parts = _named_runs([b"", *named[::2]], [len(faces) - sum(sizes), *sizes])
    return chosen_cells(mesh, parts, choice)
