"""A whole sample in one NumPy archive."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from .._sample import Sample, as_array, as_tensor, check_layout
from ..mesh._geometry import Layout
from ._errors import Refusal, parsing
from ._limits import check_memory, check_size
from ._notes import KEY, notes_of, parse_notes

_GROUPS = ("fields", "cell_fields", "conditions", "directions")
_GEOMETRY = ("pos", "weights", "normals", "faces")
_COORDINATES = ("pos", "points", "vertices")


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
    arrays = {key: as_array(value) for key, value in arrays.items()}
    with path.open("wb") as file:
        np.savez(file, **arrays)


def _arrays(path: Path) -> dict[str, ndarray]:
    """All arrays but those of pickled objects."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise Refusal("It is not a NumPy archive. Write it with numpy.savez.")
    arrays = {}
    with parsing(path), zipfile.ZipFile(path) as archive:
        check_memory(sum(member.file_size for member in archive.infolist()), "arrays")
        for member in (m for m in archive.infolist() if m.filename.endswith(".npy")):
            name = member.filename.removesuffix(".npy")
            check_size((member.file_size - 128) // 24 * (name in _COORDINATES))
            try:
                arrays[name] = np.lib.format.read_array(archive.open(member), allow_pickle=False)
            except ValueError as error:
                if not str(error).startswith("Object arrays"):
                    raise
                if name in (*_COORDINATES, *_GEOMETRY, "triangles", "tetrahedra"):
                    raise Refusal(f"Its array {name!r} is pickled. Save it as numbers.") from None
    return arrays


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
    meshes: Any = {key: arrays.pop(key) for key in ("tetrahedra", "triangles") if key in arrays}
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
        layout = check_layout(Layout(*(cells[key] for key in Layout._fields)), len(pos))
        sizes = as_tensor(cells["sizes"].reshape(layout.types.shape))
        parts["cells"] = layout.cells(sizes, int(cells["dimension"]))
    if "faces" in parts and "weights" not in parts:
        meshes["faces"] = parts.pop("faces")
    if not meshes:
        return Sample(pos, **parts, **groups, **notes, name=path.stem)
    key, simplices = next(iter(meshes.items()))
    build = Sample.from_tetrahedra if key == "tetrahedra" else Sample.from_triangles
    sample = build(pos, simplices, **groups, **notes, name=path.stem)
    return replace(sample, **parts) if parts else sample
