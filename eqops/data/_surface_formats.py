"""STL, PLY and OBJ files, with their own points in their own order."""

import re
from pathlib import Path

import numpy as np
from numpy import ndarray

from ._geometry import POLY_VERTEX, POLYGON, Layout
from ._vtk import DataSet, build, run_reader, set_arrays, set_points, vtk

_PLY_TYPES = {"char": "i1", "uchar": "u1", "int": "i4", "uint": "u4", "float": "f4"}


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


def _ply_vertices(path: Path) -> ndarray:
    with path.open("rb") as file:
        header = re.match(rb"ply\s.*?end_header[ \r]*\n", file.read(2**16), re.S)
        text = header[0].decode("latin-1") if header else ""
        first = re.search(r"^element +(\w+) +(\d+)(.*?)^(?:element|end_header)", text, re.S | re.M)
        if first is None or first[1] != "vertex":
            raise ValueError(
                "It has no PLY header with vertices first, so it is cut short or not a PLY file."
            )
        order = ">" if "binary_big_endian" in text else "<"
        columns = re.findall(r"^property +(\w+) +(\S+)", first[3], re.M)
        row = [(name, np.dtype(_PLY_TYPES.get(t, t)).newbyteorder(order)) for t, name in columns]
        count = int(first[2])
        if count > path.stat().st_size:
            raise ValueError(f"It is too short for its {count:,} vertices. Export it again.")
        file.seek(len(text))
        if re.search(r"^format +ascii", text, re.M):
            return np.loadtxt(file, row, max_rows=count, ndmin=1)
        return np.fromfile(file, row, count)


def load_ply(path: Path) -> DataSet:
    """VTK reads the faces. It would round the coordinates and drop the vertices' other values."""
    vertices = _ply_vertices(path)
    reader = vtk("vtkIOPLY").vtkPLYReader()
    reader.SetDuplicatePointsForFaceTexture(False)
    mesh = run_reader(reader, path, "a PLY file")
    if mesh.GetNumberOfPoints() != len(vertices):
        raise ValueError("It is cut short among its vertices. Export it again.")
    set_points(mesh, np.stack([vertices[axis] for axis in "xyz"], 1).astype(float))
    known = {"x", "y", "z", "nx", "ny", "nz", "red", "green", "blue", "alpha", "u", "v"}
    others = [name for name in vertices.dtype.names or () if name not in known]
    set_arrays(mesh.GetPointData(), {name: vertices[name] for name in others})
    return mesh


def _obj_vectors(text: bytes, key: bytes) -> ndarray:
    rows = re.findall(rb"^%b[ \t]+(.*)" % key, text, re.M)
    return np.loadtxt(rows, usecols=(0, 1, 2), ndmin=2) if rows else np.empty((0, 3))


def load_obj(path: Path) -> DataSet:
    """VTK's reader splits each vertex among its faces, so this reads the lines itself."""
    text = path.read_text(encoding="utf-8-sig", errors="replace").encode()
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
        layout = Layout.of_blocks([(POLY_VERTEX, np.arange(len(points))[:, None])])
    mesh = build(points, layout, "Polys" if faces else "Verts")
    if len(normals) == len(points) and not re.search(rb"\s(\d+)/\d*/(?!\1\b)", text):
        set_arrays(mesh.GetPointData(), {"Normals": normals})
    return mesh
