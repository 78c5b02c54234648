"""A Gmsh file's mesh, with its physical groups as parts and its results matched by label."""

from pathlib import Path

import numpy as np
from numpy import ndarray

from ...mesh._geometry import Layout
from .._choice import Choice
from .._errors import Refusal
from .._limits import check_size
from .._numbers import Labels, groups
from ..vtk._data_sets import DataSet, annotate, build, chosen_cells, set_arrays
from ._sections import TYPES, Elements, File, Result, parse


def _distinct(blocks: list[Elements]) -> ndarray:
    """For each element, the first with its nodes. Version 2 repeats it for each physical group."""
    first = np.arange(sum(len(block.labels) for block in blocks))
    starts = np.cumsum([0, *(len(block.labels) for block in blocks)])
    for kind in {block.kind for block in blocks}:
        same = [i for i, block in enumerate(blocks) if block.kind == kind]
        if np.ptp(np.concatenate([blocks[i].physical for i in same])):
            rows = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in same])
            nodes = np.concatenate([blocks[i].nodes for i in same])
            keys = np.ascontiguousarray(nodes).view(f"V{nodes[0].nbytes}").ravel()
            _, index, inverse = np.unique(keys, return_index=True, return_inverse=True)
            first[rows] = rows[index[inverse]]
    return first


def _parts(file: File, cells: ndarray) -> dict[str, ndarray]:
    parts: dict[str, list[ndarray]] = {}
    start = 0
    for block in file.elements:
        dimension = TYPES[block.kind][0]
        for rows in groups(block.physical):
            tags = file.physicals.get((dimension, block.entity[0]), [block.physical[rows[0]]])
            for tag in filter(None, tags):
                name = file.names.get((dimension, tag), str(tag))
                parts.setdefault(name, []).append(cells[start + rows])
        start += len(block.labels)
    return {name: np.concatenate(members) for name, members in parts.items()}


def _at_time(results: list[Result], choice: Choice) -> list[Result]:
    """The results of one time, with those that have only one."""
    steps: dict[str, set[tuple[float, int]]] = {}
    for result in results:
        steps.setdefault(result.name, set()).add((result.time, result.step))
    changing = [sorted(stamps) for stamps in steps.values() if len(stamps) > 1]
    if any(len(dict(stamps)) < len(stamps) for stamps in changing):  # then steps serve as times
        results = [result._replace(time=result.step) for result in results]
    time = choice.time_among(r.time for r in results if len(steps[r.name]) > 1 or not changing)
    return [result for result in results if result.time == time or len(steps[result.name]) == 1]


def _attach(
    mesh: DataSet, file: File, results: list[Result], nodes: Labels, cells: ndarray
) -> None:
    """Values go by label. A node or element without one gets NaN."""
    elements = Labels(np.concatenate([block.labels for block in file.elements]), "element")
    for name, title in dict.fromkeys((result.name, result.title) for result in results):
        same = [result for result in results if (result.name, result.title) == (name, title)]
        count = mesh.GetNumberOfCells() if title == "ElementData" else mesh.GetNumberOfPoints()
        check_size(0, count * same[0].width // 32)
        total, uses = np.zeros((count, same[0].width)), np.zeros((count, 1))
        for labels, values in (run for result in same for run in result.rows(file.order)):
            owner = nodes if title == "NodeData" else elements
            rows = owner.rows(labels[:, 0], f"The result {name!r}")
            if title == "ElementNodeData":  # averaged at shared nodes, as post-processors do
                rows = nodes.rows(_nodes_of(file.elements, rows, values.shape[1] // total.shape[1]))
            rows = cells[rows] if title == "ElementData" else rows.ravel()
            np.add.at(total, rows, values.reshape(len(rows), total.shape[1]))
            np.add.at(uses, rows, 1)
        mean = total / np.where(uses > 0, uses, np.nan)
        data = mesh.GetCellData() if title == "ElementData" else mesh.GetPointData()
        set_arrays(data, {name: mean})
    annotate(mesh, types={result.name: "tensor" for result in results if result.width == 9})


def _nodes_of(blocks: list[Elements], rows: ndarray, width: int) -> ndarray:
    starts = np.cumsum([0, *(len(block.labels) for block in blocks)])
    owners, nodes = np.searchsorted(starts, rows, "right") - 1, np.empty((len(rows), width), int)
    for same in groups(owners):
        block = blocks[owners[same[0]]]
        if block.nodes.shape[1] != width:
            raise Refusal("Its $ElementNodeData is not at the elements' nodes. Save $NodeData.")
        nodes[same] = block.nodes[rows[same] - starts[owners[same[0]]]]
    return nodes


def _in_vtk_order(block: Elements, keep: ndarray) -> ndarray:
    nodes, order = block.nodes if keep.all() else block.nodes[keep], TYPES[block.kind][2]
    return nodes if order == sorted(order) else nodes[:, order]


def load_gmsh(path: Path, choice: Choice) -> DataSet:
    file, results = parse(path)
    labels, points = (np.concatenate(parts) for parts in zip(*file.nodes, strict=True))
    nodes, sizes = Labels(labels[:, 0], "node"), [len(block.labels) for block in file.elements]
    first = _distinct(file.elements) if file.version < 4 else np.arange(sum(sizes))
    kept = first == np.arange(len(first))
    blocks = [
        (TYPES[block.kind][1], nodes.rows(_in_vtk_order(block, keep)))
        for block, keep in zip(file.elements, np.split(kept, np.cumsum(sizes)[:-1]), strict=True)
    ]
    physical = np.concatenate([block.physical for block in file.elements])[kept]
    entity = np.concatenate([block.entity for block in file.elements])[kept]
    tags = {"gmsh:physical": physical, "gmsh:geometrical": entity}
    mesh, cells = build(points, Layout.of_blocks(blocks), on_cells=tags), (kept.cumsum() - 1)[first]
    if results:
        _attach(mesh, file, _at_time(results, choice), nodes, cells)
    return chosen_cells(mesh, _parts(file, cells), choice)
