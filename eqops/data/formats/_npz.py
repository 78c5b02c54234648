"""A whole sample in one NumPy archive."""

import json
import math
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy import ndarray
from numpy.lib import format as npy

from .._sample import Cells, Sample, as_array, as_tensor, check_nodes
from ._errors import Refusal, parsing
from ._limits import check_fits, check_size
from ._notes import KEY, notes_of, parse_notes

_GROUPS = ("fields", "cell_fields", "conditions", "directions")
_GEOMETRY = ("pos", "weights", "normals", "faces")
_COORDINATES = ("pos", "points")


def write_npz(sample: Sample, path: Path) -> None:
    arrays = {key: getattr(sample, key) for key in _GEOMETRY if getattr(sample, key) is not None}
    if sample.faces is None and not sample.is_given("weights"):
        del arrays["weights"]  # or the estimate would come back as the user's own
    for group in _GROUPS:
        arrays |= {f"{group}/{name}": value for name, value in getattr(sample, group).items()}
    if sample.cells is not None:
        arrays |= {f"cells/{name}": value for name, value in sample.cells._asdict().items()}
    if notes := notes_of(sample):
        arrays[KEY] = json.dumps(notes)
    arrays = {key: as_array(value) for key, value in arrays.items() if value is not None}
    with path.open("wb") as file:
        np.savez(file, **arrays)


def read_npy(file: IO[bytes], size: int, name: str = "") -> ndarray | None:
    """The array in a .npy file of ``size`` bytes, or None if it holds pickled objects."""
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        return None
    check_size(shape[0] if shape and name in _COORDINATES else 0)
    check_fits(math.prod(shape), size)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _arrays(path: Path) -> dict[str, ndarray]:
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise Refusal("It is not a NumPy archive. Write it with numpy.savez.")
    arrays = {}
    with parsing(path), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            if name == member.filename:
                continue
            with archive.open(member) as content:
                values = read_npy(content, member.file_size, name)
            if values is not None:
                arrays[name] = values
            elif name in (*_COORDINATES, *_GEOMETRY, "triangles", "tetrahedra"):
                raise Refusal(
                    f"Its array {name!r} holds pickled objects, which are never loaded. Save it as "
                    "an array of numbers."
                )
    return arrays


def _cells(stored: dict[str, ndarray], points: int) -> Cells:
    nodes, offsets, types, sizes = (stored[key] for key in Cells._fields[:4])
    check_nodes(nodes, points)
    counts = np.diff(offsets)
    if (
        not len(counts) == len(types) == len(sizes)
        or counts.sum() != len(nodes)
        or (counts < 0).any()
    ):
        raise Refusal("Its list of cells is damaged. Write it again.")
    parts: dict[str, Any] = {key: as_tensor(values) for key, values in stored.items()}
    parts.update(types=parts["types"].byte(), dimension=int(parts["dimension"]))
    return Cells(**parts)


def read_npz(path: Path) -> Sample:
    """Read what `write_npz` wrote, or a user's archive of ``pos`` and plainly named arrays."""
    arrays = _arrays(path)
    key = next((key for key in _COORDINATES if key in arrays), None)
    if key is None:
        raise Refusal(
            f"It has no array 'pos' of (N, 3) coordinates. The arrays present are: {list(arrays)}."
        )
    pos: Any = arrays.pop(key)
    parts: dict[str, Any] = {key: arrays.pop(key) for key in _GEOMETRY if key in arrays}
    meshes: dict[str, ndarray] = {
        key: arrays.pop(key) for key in ("tetrahedra", "triangles") if key in arrays
    }
    notes = parse_notes(str(arrays.pop(KEY, "{}")))
    groups: dict[str, Any] = {group: {} for group in (*_GROUPS, "cells")}
    for key, values in arrays.items():
        group, _, name = key.partition("/")
        if group in groups and name:
            groups[group][name] = values
        elif values.dtype.kind == "c":
            raise Refusal(f"Its array {key!r} is complex. Save the real and imaginary parts apart.")
        elif values.dtype.kind not in "fiub":
            continue
        elif values.size == 1:
            groups["conditions"][key] = values.item()
        elif values.shape == (3,):
            groups["directions"][key] = values
        elif values.shape[1:] == (3, 3):
            groups["fields"][key] = values.reshape(-1, 9)
            notes.setdefault("types", {})[key] = "tensor"
        else:
            groups["fields"][key] = values
    if cells := groups.pop("cells"):
        parts["cells"] = _cells(cells, len(pos))
    if "faces" in parts and "weights" not in parts:
        meshes["faces"] = parts.pop("faces")
    if not meshes:
        return Sample(pos, **parts, **groups, **notes, name=path.stem)
    key, simplices = next(iter(meshes.items()))
    build = Sample.from_tetrahedra if key == "tetrahedra" else Sample.from_triangles
    sample = build(pos, simplices, **groups, **notes, name=path.stem)
    return replace(sample, **parts) if parts else sample
