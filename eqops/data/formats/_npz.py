"""A whole sample in one NumPy archive."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._sample import Cells, Sample, as_array, as_tensor, check_nodes

_GROUPS = ("fields", "cell_fields", "conditions", "directions")
_GEOMETRY = ("pos", "weights", "normals", "faces")


def write_npz(sample: Sample, path: Path) -> None:
    arrays = {key: getattr(sample, key) for key in _GEOMETRY if getattr(sample, key) is not None}
    for group in _GROUPS:
        arrays |= {f"{group}/{name}": value for name, value in getattr(sample, group).items()}
    if sample.cells is not None:
        arrays |= {f"cells/{name}": value for name, value in sample.cells._asdict().items()}
    arrays = {key: as_array(value) for key, value in arrays.items()}
    with path.open("wb") as file:
        np.savez(file, **arrays)


def read_npz(path: Path) -> Sample:
    """Read what `write_npz` wrote, or a user's archive of ``pos`` and plainly named arrays."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise ValueError("It is not a NumPy archive. Write it with numpy.savez.")
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    key = next((key for key in ("pos", "points") if key in arrays), None)
    if key is None:
        raise ValueError(
            f"It has no array 'pos' of (N, 3) coordinates. The arrays present are: {list(arrays)}."
        )
    pos = arrays.pop(key)
    parts: dict[str, Any] = {key: arrays.pop(key) for key in _GEOMETRY if key in arrays}
    meshes = {key: arrays.pop(key) for key in ("tetrahedra", "triangles") if key in arrays}
    groups: dict[str, dict[str, Any]] = {group: {} for group in (*_GROUPS, "cells")}
    for key, values in arrays.items():
        group, _, name = key.partition("/")
        if group in groups and name:
            groups[group][name] = values
        elif values.dtype.kind not in "fiub":
            continue
        elif values.size == 1:
            groups["conditions"][key] = values.item()
        elif values.shape == (3,):
            groups["directions"][key] = values
        else:
            groups["fields"][key] = values
    if cells := groups.pop("cells"):
        check_nodes(cells["nodes"], len(pos))
        nodes, offsets, types, sizes = (as_tensor(cells[key]) for key in Cells._fields[:4])
        parts["cells"] = Cells(nodes, offsets, types.byte(), sizes, int(cells["dimension"]))
    if "faces" in parts and "weights" not in parts:
        meshes["faces"] = parts.pop("faces")
    if not meshes:
        return Sample(pos, **parts, **groups, name=path.stem)  # type: ignore[arg-type]
    key, simplices = next(iter(meshes.items()))
    build = Sample.from_tetrahedra if key == "tetrahedra" else Sample.from_triangles
    return replace(build(pos, simplices, **groups, name=path.stem), **parts)
