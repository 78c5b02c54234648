"""One DeepJEB bracket under one load."""

import json
import math
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._sample import Sample, as_tensor, dimension_of
from ..formats._components import join_components
from ..formats._errors import Refusal, parsing, reading
from ..formats._files import read
from ..formats.tables._text import numeric_columns, read_table
from ..mesh._diagnostics import check_alignment

# The loads in the solver's decks, in kN or, for the torque, in kN m. The files do not hold them.
LOADS = {
    "ver": (0.0, 0.0, 35.58577),
    "hor": (-37.8099, 0.0, 0.0),
    "dia": (-28.276218, 0.0, 31.403902),
    "tor": (0.0, 0.0, 0.5649242),
}


def _bolts_and_clevis(reference: Tensor) -> tuple[Tensor, Tensor]:
    """Of the five reference nodes, the four bolts are those that lie nearest to one plane."""
    if len(reference) != 5:
        raise ValueError(
            f"It has {len(reference)} reference nodes after its mesh nodes, but five are needed to "
            "place the four bolts and the load."
        )
    fours = torch.stack([reference[torch.arange(5) != left_out] for left_out in range(5)])
    clevis = torch.linalg.svdvals(fours - fours.mean(1, keepdim=True))[:, -1].argmin()
    return fours[clevis], reference[clevis]


@lru_cache(maxsize=1)  # a bracket's four loads are usually read one after another
def _bracket(
    mesh: Path, table: Path, volume: bool, versions: tuple[int, ...]
) -> tuple[Sample, Tensor, Tensor]:
    whole: Any = read(mesh)
    count = int(whole.weights.nonzero().max()) + 1
    with reading(mesh):
        if dimension_of(whole) < 3:
            raise ValueError("It has no volume cells, but a DeepJEB mesh has tetrahedra.")
        bolts, clevis = _bolts_and_clevis(whole.pos[count:])
    pos = whole.pos[:count]
    with reading(table):
        columns = join_components(numeric_columns(read_table(table))).arrays
        wanted = ["coord", *(f"{load}_{name}" for load in LOADS for name in ("disp", "stress"))]
        if missing := [name for name in wanted if name not in columns]:
            raise ValueError(
                f"It has no columns for {', '.join(missing)}. Expected are coord_x(mm) and so on, "
                "and for each load ver_x_disp(mm) and so on, and ver_stress(MPa)."
            )
        rows = len(columns["coord"])
        if not count <= rows <= len(whole.pos):
            raise ValueError(f"It has {rows} rows for the {count} mesh nodes of {mesh.name}.")
        gap = np.linalg.norm(columns["coord"][:count] - pos.numpy(), axis=1)
        if not gap.max() < 1e-3 * pos.std(0).norm():
            raise ValueError(
                f"Its rows do not line up with the nodes of {mesh.name}: row {gap.argmax() + 1} is "
                f"{gap.max():.3g} from its node. Check that both files are of one bracket."
            )
    fields = {name: as_tensor(columns[name][:count]) for name in wanted[1:]}
    if not volume:
        nodes, faces = whole.faces.unique(return_inverse=True)
        fields = {k: x[nodes].abs() if "stress" in k else x[nodes] for k, x in fields.items()}
        return Sample.from_triangles(pos[nodes], faces, fields=fields), bolts, clevis
    cells = whole.cells if whole.cells.nodes.max() < count else None
    weights, normals = whole.weights[:count], whole.normals[:count]
    return Sample(pos, weights, normals, fields, faces=whole.faces, cells=cells), bolts, clevis


def brackets_to_test(path: Path) -> set[str]:
    """The names in the distributed split: a list, or one under a key such as ``test``."""
    with parsing(path):
        listed = json.loads(path.read_text("utf-8-sig"))
        if isinstance(listed, dict):
            found = [x for k, x in listed.items() if "test" in k.lower() and isinstance(x, list)]
            listed = found[0] if len(found) == 1 else None
        if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
            raise Refusal('It must list the test brackets, as ["1_2", ...] or {"test": [...]}.')
    return {Path(name).stem for name in listed}


def read_bracket(mesh: Path, table: Path, load: str, volume: bool) -> Sample:
    """The surface with the unsigned stress or, as in runs of format 1, the whole ``volume``."""
    versions = tuple(path.stat().st_mtime_ns for path in (mesh, table))
    bracket, bolts, clevis = _bracket(mesh, table, volume, versions)
    size = math.hypot(*LOADS[load])
    direction = bracket.pos.new_tensor(LOADS[load]) / size
    if volume:  # those runs had rounded loads
        direction, size = direction.round(decimals=4), round(size, 2 if size > 1 else 3)
    from_load = bracket.pos - clevis
    fields = {
        "deflection": bracket.fields[f"{load}_disp"],
        "von_mises": bracket.fields[f"{load}_stress"],
        "support_distance": torch.cdist(bracket.pos, bolts).amin(1),
        "load_distance": from_load.norm(dim=1),
        "load_alignment": torch.nn.functional.normalize(from_load, dim=1) @ direction,
    }
    sample = replace(
        bracket, fields=fields, conditions={"load_size": size}, directions={"load": direction}
    )
    with reading(table):
        check_alignment(sample, "deflection")
    return sample
