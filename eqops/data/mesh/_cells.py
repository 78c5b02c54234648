"""A sample's cells, and the rules by which its weights and normals follow its points."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ._geometry import TETRA, TRIANGLE, Block, Face, Layout, Mesh, indices, measure

SIMPLICES: dict[int, tuple[str, int, Sequence[Face]]] = {
    2: ("triangles", TRIANGLE, [[[0, 1, 2]]]),
    3: ("tetrahedra", TETRA, [[[0, 1, 3]], [[1, 2, 3]], [[2, 0, 3]], [[0, 2, 1]]]),
}


class Cells(NamedTuple):
    """The cells of a mesh. Cell ``i`` has the points ``nodes[offsets[i]:offsets[i + 1]]``.

    ``types`` are VTK's codes. ``sizes`` are areas if ``dimension`` is 2 and volumes if it is 3, and
    zero for cells of a lower dimension.
    """

    nodes: Tensor
    offsets: Tensor
    types: Tensor
    sizes: Tensor
    dimension: int


def on_device(cells: Cells, device: torch.device) -> Cells:
    return Cells._make([*(x.to(device) for x in cells[:4]), cells.dimension])


def estimated(pos: Tensor) -> dict[str, Any]:
    from eqops.bases import estimate_weights

    return {"weights": estimate_weights(pos)}


def measured(mesh: Mesh, count: int, pos: Tensor) -> dict[str, Any]:
    if len(pos) != count:
        raise ValueError(
            f"pos has {len(pos)} points, but the sample's mesh has {count}. Build a new sample, "
            "with Sample.from_triangles for example."
        )
    parts = measure(pos, mesh)._asdict()
    nodes, offsets = (indices(x, pos) for x in mesh.layout[:2])
    types = torch.from_numpy(mesh.layout.types.astype(np.uint8)).to(pos.device)
    return parts | {"cells": Cells(nodes, offsets, types, parts["cell_sizes"], mesh.dimension)}


def remeasured(before: Tensor, stored: dict[str, Any], pos: Tensor) -> dict[str, Any]:
    """Stored parts follow the points if they were those of the stored cells."""

    def agreeing(mesh: Mesh) -> list[str]:
        found = measured(mesh, len(before), before)
        tolerances = {"weights": 1e-6 * found["weights"].mean(), "normals": 1e-6, "faces": 0}
        return ["cells"] + [
            name
            for name in tolerances.keys() & stored.keys()
            if stored[name].shape == found[name].shape
            and (stored[name] - found[name]).abs().max() <= tolerances[name]
        ]

    mesh = _mesh_of(before, stored["cells"])
    names = agreeing(mesh)
    if len(names) < len(stored) and len(more := agreeing(mesh._replace(wound=True))) > len(names):
        mesh, names = mesh._replace(wound=True), more
    found = measured(mesh, len(before), pos)
    return {name: found[name] if name in names else stored[name].to(pos.device) for name in stored}


def _mesh_of(pos: Tensor, cells: Cells) -> Mesh:
    if (cells.offsets.diff() == cells.dimension + 1).all():
        return simplex_mesh(
            cells.nodes.numpy(force=True).reshape(len(cells.sizes), -1), cells.dimension
        )
    # Only VTK knows the faces of other cells.
    from .._sample import Sample
    from ..formats._meshes import mesh_to_sample, sample_to_mesh

    bare = Sample(pos, torch.ones_like(pos[:, 0]), cells=cells)
    rule: Any = mesh_to_sample(sample_to_mesh(bare), "")._derived["cells"].rule
    return rule.args[0]


def simplex_mesh(nodes: ndarray, dimension: int) -> Mesh:
    _, code, faces = SIMPLICES[dimension]
    block = Block(np.arange(len(nodes)), nodes, faces)
    return Mesh(Layout.of_blocks([(code, nodes)]), [block], dimension)
