"""STL and OBJ files, with their own points in their own order."""

import re
from pathlib import Path

import numpy as np
from numpy import ndarray

from ..mesh._geometry import POLYGON, Layout
from ._vtk import DataSet, build, run_reader, set_arrays, vtk


def load_stl(path: Path) -> DataSet:
    with path.open("rb") as file:
        head = file.read(512)
    triangles, size = int.from_bytes(head[80:84], "little"), path.stat().st_size
    # VTK stops without a word where a binary file ends early.
    if b"\0" in head and size < 84 + 50 * triangles:
        raise ValueError(
            f"It is cut short, or not an STL file: the {triangles:,} triangles that it declares "
            f"do not fit in its {size:,} bytes. Export it again."
        )
    return run_reader(vtk("vtkIOGeometry").vtkSTLReader(), path, "an STL file")


def _obj_vectors(text: bytes, key: bytes) -> ndarray:
    rows = re.findall(rb"^%b[ \t]+(.*)" % key, text, re.M)
    return np.loadtxt(rows, usecols=(0, 1, 2), ndmin=2) if rows else np.empty((0, 3))


def load_obj(path: Path) -> DataSet:
    """VTK's reader splits each vertex among its faces, so this reads the lines itself."""
    text = path.read_text(encoding="utf-8-sig", errors="replace").encode()
    declared = re.search(rb"^# Faces: (\d+)", text[:1024], re.M)
    text = re.sub(rb"\\\n|#.*|^[ \t]+", b"", text, flags=re.M)
    points, normals = _obj_vectors(text, b"v"), _obj_vectors(text, b"vn")
    if not len(points):
        raise ValueError("It has no 'v' lines, so it is empty or not an OBJ file.")
    faces = re.findall(rb"^f[ \t](.*)", text, re.M)
    if faces:
        # OBJ counts from one, so a zero can mark the end of each face.
        numbers = np.array(re.sub(rb"/\S*", b"", b" 0 ".join([*faces, b""])).split(), np.int64)
        counts = np.diff(np.flatnonzero(numbers == 0), prepend=-1) - 1
        if len(counts) != len(faces) or counts.min() < 3:
            raise ValueError("A face has under three corners, or the number 0. Export it again.")
        nodes = numbers[numbers != 0]
        if nodes.min() < 0:  # counted back from the latest vertex
            is_vertex = np.array(re.findall(rb"^([vf])[ \t]", text, re.M)) == b"v"
            nodes += (nodes < 0) * np.repeat(is_vertex.cumsum()[~is_vertex] + 1, counts)
        layout = Layout(nodes - 1, np.cumsum(np.r_[0, counts]), np.full(len(counts), POLYGON))
    else:
        layout = Layout.of_points(len(points))
    # Nothing marks the end of an OBJ file, but a cut leaves a broken line and too few faces.
    lacking = not faces or len(np.unique(layout.nodes)) < len(points)
    if not text.endswith(b"\n") and (lacking or (declared and len(faces) < int(declared[1]))):
        raise ValueError(
            "It ends in the middle of a line and lacks faces, so it seems cut short. Export it "
            "again or, if it is complete, end it with a line break."
        )
    mesh = build(points, layout, "Polys" if faces else "Verts")
    if len(normals) == len(points) and not re.search(rb"\s(\d+)/\d*/(?!\1\b)", text):
        set_arrays(mesh.GetPointData(), {"Normals": normals})
    return mesh
