"""The files of a saved run. Each is replaced whole or not at all, and none holds a pickle."""

import hashlib
import json
import zlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from ..data import replacing

FORMAT = 2
DESCRIPTION = "run.json"
WEIGHTS = "model.safetensors"
TRUST = "trust.safetensors"
CHECKPOINT = "checkpoint.safetensors"
METRICS = "metrics.csv"
CURVE = "loss.png"
RUN_FILES = (WEIGHTS, TRUST, CHECKPOINT, METRICS, CURVE, DESCRIPTION)

Tensors = tuple[dict[str, Tensor], dict[str, Any]]  # with their notes


class Run:
    """A folder and its description, to which each file of tensors is tied."""

    def __init__(self, folder: Path, description: Mapping[str, Any]) -> None:
        self.folder, self.description = folder, json.loads(json.dumps(description))
        canonical = json.dumps(self.description, sort_keys=True)
        self.digest = hashlib.sha256(canonical.encode()).hexdigest()

    @classmethod
    def open(cls, folder: Path) -> "Run":
        path = folder / DESCRIPTION
        if not path.is_file():
            raise FileNotFoundError(
                f"{folder} is not a run: it has no {DESCRIPTION}. Pass the --out folder of eqops "
                "train."
            )
        try:
            description = json.loads(path.read_bytes())
            version = int(description["format"])
            if version <= FORMAT:
                dict(description["model"]), dict(description["settings"]), description["eqops"]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged ({error!r}). Copy the run again.") from error
        if version > FORMAT:
            raise ValueError(
                f"{folder} was saved in format {version} by eqops {description.get('eqops')}, but "
                f"this release reads formats up to {FORMAT}. Upgrade eqops."
            )
        return cls(folder, description)

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    @property
    def is_finished(self) -> bool:
        if not self.has(WEIGHTS):
            return False
        notes = json.loads(metadata(self.folder / WEIGHTS).get("notes", "{}"))
        return notes.get("finished", not self.has(CHECKPOINT))  # format 1 has no such note

    def save_description(self) -> None:
        text = json.dumps(self.description, indent=2) + "\n"
        write_bytes(self.folder / DESCRIPTION, text.encode())

    def save(self, name: str, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
        copies = {key: x.detach().to("cpu", copy=True).contiguous() for key, x in tensors.items()}
        text = json.dumps(notes)
        header = {"format": str(FORMAT), "notes": text, "run": self.digest}
        header["checksum"] = _checksum(copies, text)
        write_bytes(self.folder / name, safetensors.torch.save(copies, header))

    def read(self, name: str) -> Tensors:
        path = self.folder / name
        tensors, notes = read_tensors(path)
        untied = self.digest if self.description["format"] == 1 else None
        if metadata(path).get("run", untied) != self.digest:
            raise ValueError(
                f"{path} was not saved with this {DESCRIPTION}: one of them was edited or comes "
                "from another run. Restore both from one copy of the run."
            )
        return tensors, notes


def upgraded(description: Mapping[str, Any]) -> dict[str, Any]:
    """A run's description as this release would write it."""
    new = dict(description)
    if new["format"] == 1:
        new["model"] = {"normals": new["model"]["options"].get("normals", False)} | new["model"]
        new["facts"] = {"lengths": [field["name"] for field in new["schema"]["directions"]]}
        if new["settings"]["layout"] == "deepjeb":
            new["settings"] = new["settings"] | {"layout": "deepjeb-volume"}
    return new


def metadata(path: Path) -> dict[str, str]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged ({error}). Copy the run again.") from error


def read_tensors(path: Path) -> Tensors:
    header = metadata(path)
    tensors, text = safetensors.torch.load(path.read_bytes()), header.get("notes", "{}")
    if "checksum" in header and header["checksum"] != _checksum(tensors, text):
        raise ValueError(f"{path} is damaged: its checksum is wrong. Copy the run again.")
    return tensors, json.loads(text)


def write_bytes(path: Path, content: bytes) -> None:
    try:
        with replacing(path, overwrite=True) as partial:
            partial.write_bytes(content)
    except OSError as error:  # a full disk names no file
        raise OSError(error.errno, error.strerror, str(path)) from error


def check_replaceable(
    path: Path,
    is_ours: Callable[[Path], bool],
    overwrite: bool = True,
    inputs: Collection[Path] = (),
) -> None:
    """Refuse to replace a file unasked and, in any case, an input or someone else's file."""
    if not path.exists():
        return
    if path.resolve() in inputs or not is_ours(path):
        what = "an input" if path.resolve() in inputs else "not a result that eqops wrote"
        raise FileExistsError(f"{path} is {what}, so it is never replaced. Write elsewhere.")
    if not overwrite:
        raise FileExistsError(f"{path} exists already. Choose another name, or pass --overwrite.")


def _checksum(tensors: Mapping[str, Tensor], notes: str) -> str:
    checksum = zlib.crc32(notes.encode())
    for key, x in sorted(tensors.items()):
        checksum = zlib.crc32(f"{key}{tuple(x.shape)}{x.dtype}".encode(), checksum)
        if x.numel():
            checksum = zlib.crc32(x.flatten().view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"
