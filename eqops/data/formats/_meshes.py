"""From a VTK data set with cells of any type to a sample, and back."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import ndarray
from torch import Tensor

from .._sample import Sample, as_array, as_points, check_layout, from_mesh
from ..mesh import _geometry as kinds
from ..mesh._geometry import Block, Cells, Face, Layout, Mesh
from ._components import order_of
from ._notes import notes_of
from ._numbers import groups
from .vtk._data_sets import (
    GHOSTS,
    DataSet,
    annotate,
    build,
    get_arrays,
    get_notes,
    named_arrays,
    set_arrays,
    text_of,
    to_numpy,
    vtk,
)

_DUPLICATE_REFINED_OR_HIDDEN = 1 | 8 | 32


def _unpacked(cells: Any, points: int, types: ndarray | int = 0) -> Layout:
    arrays = cells.GetConnectivityArray(), cells.GetOffsetsArray()
    nodes, offsets = (to_numpy(array).astype(np.int64, copy=False) for array in arrays)
    types = np.full(len(offsets[1:]), types, np.uint8) if isinstance(types, int) else types
    return check_layout(Layout(nodes, offsets, types), points)


def _layout(mesh: DataSet) -> Layout:
    count = mesh.GetNumberOfPoints()
    if mesh.IsA("vtkUnstructuredGrid"):
        # The method that returns every cell's type was renamed in VTK 9.6.
        renamed = vtk("vtkCommonCore").vtkVersion.GetVTKMinorVersion() >= 6
        types = to_numpy(mesh.GetCellTypes() if renamed else mesh.GetCellTypesArray())
        return _unpacked(mesh.GetCells(), count, types)
    arrays = mesh.GetVerts(), mesh.GetLines(), mesh.GetPolys(), mesh.GetStrips()
    codes = kinds.POLY_VERTEX, kinds.POLY_LINE, kinds.POLYGON, kinds.STRIP
    nodes, offsets, types = zip(*map(_unpacked, arrays, [count] * 4, codes), strict=True)
    starts = np.concatenate([[0], *map(np.diff, offsets)]).cumsum()
    return Layout(np.concatenate(nodes), starts, np.concatenate(types))


def _groups(keys: ndarray, nodes: ndarray, offsets: ndarray) -> Iterator[tuple[ndarray, ndarray]]:
    """For each key, its rows and their nodes. Rows with one key must be equally long."""
    if (keys == keys[0]).all():
        yield np.arange(len(keys)), nodes.reshape(len(keys), -1)
        return
    for rows in groups(keys):
        yield rows, nodes[offsets[rows, None] + np.arange(offsets[rows[0] + 1] - offsets[rows[0]])]


def _ids(ids: Any) -> list[int]:
    return [ids.GetId(i) for i in range(ids.GetNumberOfIds())]


def _tiles(face: Any) -> Face:
    """Polygons that tile a two-dimensional VTK cell. Up to second order they keep its symmetry."""
    ids, k = _ids(face.GetPointIds()), face.GetNumberOfEdges()
    if face.GetCellType() == kinds.PIXEL:
        return [[ids[0], ids[1], ids[3], ids[2]]]
    if face.IsLinear() and face.GetCellType() != kinds.STRIP:
        return [ids]
    if not face.IsLinear() and len(ids) in (2 * k, 2 * k + 1):
        middles, centre = ids[k : 2 * k], ids[2 * k :]
        corners = [[middles[i - 1], ids[i], middles[i], *centre] for i in range(k)]
        return corners if centre else [*corners, middles]
    triangles = vtk("vtkCommonCore").vtkIdList()
    face.TriangulateIds(0, triangles)
    return np.reshape(_ids(triangles), (-1, 3)).tolist()


def _shape(mesh: DataSet, index: int, code: int, count: int) -> tuple[int, list[Face]]:
    """The dimension and faces of one cell, which stand for all those of its type and size."""
    if code <= kinds.POLY_LINE or count < 3:
        return 0, []
    if code in (kinds.TRIANGLE, kinds.POLYGON):
        return 2, [[range(count)]]
    if code == kinds.POLYHEDRON:
        return 3, []
    blank = vtk("vtkCommonDataModel").vtkGenericCell.InstantiateCell(code)
    fixed = blank is not None and code < kinds.CONVEX_POINTS and blank.GetNumberOfPoints()
    if blank is None or code == kinds.CONVEX_POINTS or fixed not in (0, count):
        raise ValueError(
            f"Cell {index} has VTK type {code} and {count} points, which eqops cannot measure. "
            "Convert the mesh to ordinary cells, for example with ParaView's Tetrahedralize."
        )
    cell = mesh.GetCell(index)
    for i in range(count):
        cell.GetPointIds().SetId(i, i)
    if cell.GetCellDimension() == 3:
        return 3, [_tiles(cell.GetFace(i)) for i in range(cell.GetNumberOfFaces())]
    return (2, [_tiles(cell)]) if cell.GetCellDimension() == 2 else (0, [])


def _polyhedron_faces(mesh: DataSet, layout: Layout) -> list[Block]:
    if kinds.POLYHEDRON not in layout.types:
        return []
    nodes, offsets, _ = _unpacked(mesh.GetPolyhedronFaces(), mesh.GetNumberOfPoints())
    faces, starts, _ = _unpacked(mesh.GetPolyhedronFaceLocations(), len(offsets) - 1)
    owner = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    blocks = []
    for rows, corners in _groups(np.diff(offsets), nodes, offsets):
        used = np.isin(faces, rows) & (layout.types[owner] == kinds.POLYHEDRON)
        corners = corners[np.searchsorted(rows, faces[used])]
        if used.any():
            blocks.append(Block(owner[used], corners, [[range(corners.shape[1])]]))
    return blocks


def _blocks(mesh: DataSet, layout: Layout) -> Mesh:
    """The cells of the highest dimension, by shape."""
    blocks: dict[int, list[Block]] = {}
    for cells, nodes in _groups(np.diff(layout.offsets) * 256 + layout.types, *layout[:2]):
        dimension, faces = _shape(mesh, cells[0], int(layout.types[cells[0]]), nodes.shape[1])
        blocks.setdefault(dimension, []).extend([Block(cells, nodes, faces)] if faces else [])
    return Mesh(layout, blocks[max(blocks)], max(blocks), _polyhedron_faces(mesh, layout))


def _without_ghosts(layout: Layout, marks: ndarray | None) -> Layout:
    """Copies of another process's cells, and hidden ones, keep their place but have no size."""
    if marks is None:
        return layout
    ghost = marks.astype(np.int64) & _DUPLICATE_REFINED_OR_HIDDEN > 0
    return layout._replace(types=np.where(ghost, kinds.POLY_VERTEX, layout.types).astype(np.uint8))


def _values(mesh: DataSet) -> dict[str, Any]:
    """The arguments of `Sample` that are not geometry, with the notes on arrays that are there."""
    datas = mesh.GetPointData(), mesh.GetCellData()
    fields, cell_fields = ({k: x for k, x in get_arrays(d).items() if k != GHOSTS} for d in datas)
    per_case = {key: x.ravel() for key, x in get_arrays(mesh.GetFieldData()).items()}
    notes, present = get_notes(mesh), {"pos", *fields, *cell_fields, *per_case}
    orders = {
        name: order_of([text_of(array.GetComponentName(i)) for i in range(width)])
        for data in datas
        for name, array in named_arrays(data).items()
        if (width := array.GetNumberOfComponents()) in (6, 9)
    }
    notes["types"] = orders | notes.get("types", {})
    for key in ("units", "types"):
        notes[key] = {name: x for name, x in notes.get(key, {}).items() if x and name in present}
    notes["loads"] = {k: x for k, x in notes.get("loads", {}).items() if x.lstrip("-") in present}
    conditions = {key: x.item() for key, x in per_case.items() if len(x) == 1}
    return notes | {
        "fields": fields,
        "cell_fields": cell_fields,
        "conditions": notes.get("conditions", {}) | conditions,
        "directions": {key: x for key, x in per_case.items() if len(x) == 3},
    }


def mesh_to_sample(mesh: DataSet, name: str) -> Sample:
    """Measure the cells of the highest dimension. With only points and lines, it is a cloud."""
    if not mesh.GetNumberOfPoints():
        raise ValueError("It holds no points, so it is empty or cut short. Export it again.")
    pos = as_points(to_numpy(mesh.GetPoints().GetData()))
    rest: dict[str, Any] = _values(mesh) | {"name": name}
    wound = bool(rest.pop("wound", False))
    if not mesh.GetNumberOfCells():
        return Sample(pos, **rest)
    layout = _without_ghosts(_layout(mesh), get_arrays(mesh.GetCellData()).get(GHOSTS))
    if (cells := _blocks(mesh, layout)).dimension:
        return from_mesh(pos, cells._replace(wound=wound), **rest)
    return Sample(pos, cells=layout.cells(pos.new_zeros(len(layout.types)), 0), **rest)


def mesh_of_cells(pos: Tensor, cells: Cells) -> Mesh:
    """The faces of a sample's cells. Only VTK knows those of cells that are not simplices."""
    layout = Layout(*map(as_array, cells[:3]))
    if (cells.offsets.diff() == cells.dimension + 1).all():
        return Mesh.of_simplices(layout.nodes.reshape(len(layout.types), -1))
    return _blocks(_built(pos, layout, poly=False), layout)


def sample_to_mesh(sample: Sample, poly: bool | None = None) -> DataSet:
    """A sample as poly data or as an unstructured grid; by default, whichever suits its cells."""
    if sample.cells is not None:
        layout = Layout(*map(as_array, sample.cells[:3]))
    elif sample.faces is not None:
        layout = Layout.of_blocks([(kinds.TRIANGLE, as_array(sample.faces))])
    else:
        layout = Layout.of_points(len(sample.pos))
    mesh = _built(sample.pos, layout, poly)
    per_case = {name: np.array([value]) for name, value in sample.conditions.items()}
    per_case |= {name: as_array(vector)[None] for name, vector in sample.directions.items()}
    set_arrays(mesh.GetFieldData(), per_case)
    namesakes = {name: x for name, x in sample.conditions.items() if name in sample.directions}
    return annotate(mesh, **notes_of(sample), conditions=namesakes)


def _built(pos: Tensor, layout: Layout, poly: bool | None) -> DataSet:
    if kinds.POLYHEDRON in layout.types:
        raise ValueError(
            "A sample does not hold the faces of polyhedra. Write .npz, or add arrays to the "
            "original file with eqops.data.add_arrays."
        )
    polygons = np.isin(layout.types, (kinds.TRIANGLE, kinds.POLYGON)).all()
    fits = bool(polygons or (layout.types <= kinds.POLY_VERTEX).all())
    if poly and not fits:
        raise ValueError("A .vtp file holds only polygons or points. Write this sample as .vtu.")
    return build(as_array(pos), layout, poly=fits and poly is not False)
