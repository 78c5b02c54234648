"""The public data sets of the EqGINO paper, and AhmedML, in the layouts they are distributed in."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from eqops._extras import require

from .._sample import Sample, as_tensor
from ..formats._errors import ReadError, parsing, reading
from ..formats._files import read
from ..formats._finding import natural_order
from ..mesh._diagnostics import check_alignment
from ._deepjeb import LOADS, brackets_to_test, read_bracket

Splits = dict[str, dict[str, Callable[[], Sample]]]

AHMED_CONDITIONS = {
    "length": "Length",
    "width": "Width",
    "height": "Height",
    "clearance": "GroundClearance",
    "slant": "SlantAngle",
    "fillet": "FilletRadius",
    "speed": "Velocity",
    "reynolds": "Re (based on length)",
}
_WIND_TUNNEL: dict[str, Any] = {"flow": (1, 0, 0), "up": (0, 0, 1)}
_CAR_DIRECTIONS: dict[str, Any] = {"flow": (0, 0, 1), "up": (0, 1, 0)}
_CAR_EXTRA_PRESSURES = slice(16, 112)
_LOG_OFFSET = 1e-8  # the authors'
_DEEPJEB_SPLIT = "Metadata/test_split_random.json"
_log = logging.getLogger("eqops")


@dataclass(frozen=True)
class Split(Sequence[Sample]):
    """Cases that are read from disk each time they are asked for."""

    names: list[str]
    readers: list[Callable[[], Sample]]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Split(self.names[index], self.readers[index])
        return replace(self.readers[index](), name=self.names[index])

    def __repr__(self) -> str:
        return f"Split({len(self)} cases)"


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise FileNotFoundError(path)
    return path


def _matching(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern), key=natural_order)


def _read_car(mesh: Path, pressures: Path) -> Sample:
    sample = read(mesh)
    with parsing(pressures):
        values = np.load(pressures, mmap_mode="r", allow_pickle=False).ravel()
    with reading(pressures):
        count = len(sample.pos)
        if len(values) == count + 96:
            values = np.delete(values, _CAR_EXTRA_PRESSURES)
        if len(values) != count:
            raise ValueError(
                f"It has {len(values)} pressures for the {count} vertices of {mesh.name}, but must "
                f"have {count} or {count + 96}."
            )
        sample = replace(sample, fields={"pressure": as_tensor(values)}, directions=_CAR_DIRECTIONS)
        check_alignment(sample, "pressure")
    return sample


def _shapenetcar(folder: Path) -> Splits:
    if not (folder / "train.txt").exists() and (folder / "data/train.txt").exists():
        folder /= "data"
    cars = folder / "data/data" if (folder / "data/data").is_dir() else folder / "data"
    splits: Splits = {}
    for split in ("train", "test"):
        names = re.findall(r"[^,\s]+", _existing(folder / f"{split}.txt").read_text("utf-8-sig"))
        files = {name: [cars / name / "tri_mesh.ply", cars / name / "press.npy"] for name in names}
        splits[split] = {name: partial(_read_car, *map(_existing, files[name])) for name in names}
    return splits


def _in_wind_tunnel(mesh: Path, pressure: str, shear: str) -> Sample:
    sample = read(mesh)
    with reading(mesh):
        fields = sample.fields | {name: sample.field(name) for name in (pressure, shear)}
        sample = replace(sample, fields=fields, directions=_WIND_TUNNEL)
        check_alignment(sample, pressure)
    return sample


def _read_ahmed(mesh: Path, info: Path) -> Sample:
    with reading(info):
        stated = require("yaml", "train").safe_load(info.read_text("utf-8-sig"))
        if missing := [key for key in AHMED_CONDITIONS.values() if key not in stated]:
            raise ValueError(f"It has no line for {', '.join(missing)}.")
        conditions = {name: float(stated[key]) for name, key in AHMED_CONDITIONS.items()}
    sample = _in_wind_tunnel(mesh, "p", "wallShearStress")
    names = sorted({"omega", "nut"} & {*sample.fields, *sample.cell_fields})
    logs = {f"log_{name}": (sample.field(name).clamp(min=0) + _LOG_OFFSET).log() for name in names}
    return replace(sample, fields=sample.fields | logs, conditions=conditions)


def _ahmed(folder: Path) -> Splits:
    return {
        split: {
            mesh.stem: partial(
                _read_ahmed, mesh, _existing(folder / f"{split}_info" / f"{mesh.stem}_info.txt")
            )
            for mesh in _matching(folder, f"{split}/case*.vtp")
        }
        for split in ("train", "validation", "test")
    }


def _deepjeb(folder: Path, volume: bool = False) -> Splits:
    """Whole brackets are held out, so none is seen under another load."""
    meshes = _matching(folder, "VolumeMesh/*.vtk")
    held_out = {1: "validation", 2: "test"}  # of every ten
    split_of = {}
    if not volume and (folder / _DEEPJEB_SPLIT).exists():
        tested = brackets_to_test(folder / _DEEPJEB_SPLIT)
        split_of = {mesh: "test" for mesh in meshes if mesh.stem in tested}
        if meshes and not split_of:
            raise ReadError(f"{folder / _DEEPJEB_SPLIT}: It names no bracket in VolumeMesh.")
        del held_out[2]
    elif meshes and not volume:
        _log.info(f"There is no {_DEEPJEB_SPLIT}, so every tenth bracket is held out for testing.")
    others = [mesh for mesh in meshes if mesh not in split_of]
    split_of |= {mesh: held_out.get(i % 10, "train") for i, mesh in enumerate(others)}
    splits: Splits = {"train": {}, "validation": {}, "test": {}}
    for mesh in meshes:
        table = _existing(folder / "Field" / f"{mesh.stem}.csv")
        splits[split_of[mesh]] |= {
            f"{mesh.stem}_{load}": partial(read_bracket, mesh, table, load, volume)
            for load in LOADS
        }
    return splits


def _ahmedml(folder: Path) -> Splits:
    meshes = _matching(folder, "run_*/boundary_*.vtp") or _matching(folder, "*.vtp")
    fields = "pMean", "wallShearStressMean"
    return {"train": {mesh.stem: partial(_in_wind_tunnel, mesh, *fields) for mesh in meshes}}


_LAYOUTS: dict[str, tuple[Callable[[Path], Splits], str]] = {
    "shapenetcar": (_shapenetcar, "train.txt test.txt data/ID/tri_mesh.ply data/ID/press.npy"),
    "ahmed": (
        _ahmed,
        "train/caseN.vtp train_info/caseN_info.txt validation/caseN.vtp "
        "validation_info/caseN_info.txt test/caseN.vtp test_info/caseN_info.txt",
    ),
    "deepjeb": (_deepjeb, f"VolumeMesh/ID.vtk Field/ID.csv {_DEEPJEB_SPLIT}"),
    "deepjeb-volume": (partial(_deepjeb, volume=True), "VolumeMesh/ID.vtk Field/ID.csv"),
    "ahmedml": (_ahmedml, "run_N/boundary_N.vtp"),
}


def load_dataset(layout: str, folder: str | os.PathLike[str]) -> dict[str, Split]:
    """Open a public data set: ``shapenetcar``, ``ahmed``, ``deepjeb`` or ``ahmedml``.

    ``deepjeb`` has surface nodes, as in the paper; ``deepjeb-volume`` has all nodes and the signed
    stress, and holds out its own test brackets.

    Returns those of the splits ``train``, ``validation`` and ``test`` that have cases. The layout
    is checked now. A case is read, and its fields checked against its points, when it is indexed.

    Raises
    ------
    ReadError
        If the folder has another layout. The message shows the expected one.
    """
    if layout.lower() not in _LAYOUTS:
        raise ValueError(f"There is no layout {layout!r}. The layouts are {', '.join(_LAYOUTS)}.")
    find, expected = _LAYOUTS[layout.lower()]
    try:
        splits = {name: cases for name, cases in find(Path(folder)).items() if cases}
    except FileNotFoundError as error:
        problem = f"{error} is missing"
    else:
        if "train" in splits:
            return {name: Split([*cases], [*cases.values()]) for name, cases in splits.items()}
        problem = "it has no training cases"
    listing = "".join(f"\n  {entry}" for entry in expected.split())
    raise ReadError(f"{folder} is not laid out like {layout}: {problem}. Expected:{listing}")
