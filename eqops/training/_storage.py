"""The files of a saved run. Each is replaced whole or not at all, and none holds a pickle."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from ..data import replacing

FORMAT = 1
DESCRIPTION = "run.json"
WEIGHTS = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"
METRICS = "metrics.csv"
CURVE = "loss.png"
RUN_FILES = (WEIGHTS, CHECKPOINT, METRICS, CURVE, DESCRIPTION)


def is_finished(folder: Path) -> bool:
    return (folder / WEIGHTS).exists() and not (folder / CHECKPOINT).exists()


def check_free(folder: Path, overwrite: bool) -> None:
    if folder.is_file():
        raise FileExistsError(f"{folder} is a file, but a run is a folder. Choose another --out.")
    taken = [name for name in RUN_FILES if (folder / name).exists()]
    if taken and not overwrite:
        raise FileExistsError(
            f"{folder} already holds {', '.join(taken)}. Choose another --out, continue the run "
            "with --resume, or replace it with --overwrite."
        )


def start_run(folder: Path, description: Mapping[str, Any], overwrite: bool) -> None:
    check_free(folder, overwrite)
    for name in RUN_FILES:
        (folder / name).unlink(missing_ok=True)
    text = json.dumps({"format": FORMAT, **description}, indent=2) + "\n"
    write_bytes(folder / DESCRIPTION, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    try:
        with replacing(path, overwrite=True) as partial:
            partial.write_bytes(content)
    except OSError as error:  # a full disk names no file
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    copies = {name: x.detach().to("cpu", copy=True).contiguous() for name, x in tensors.items()}
    metadata = {"format": str(FORMAT), "notes": json.dumps(notes)}
    write_bytes(path, safetensors.torch.save(copies, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return tensors, json.loads((file.metadata() or {}).get("notes", "{}"))
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged ({error}). Copy the run again.") from error


def write_metrics(path: Path, rows: Sequence[Mapping[str, float]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for row in rows for key in row}))
    writer.writeheader()
    writer.writerows(rows)
    write_bytes(path, text.getvalue().encode())


def read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    if not path.is_file():
        raise FileNotFoundError(
            f"{folder} is not a run: it has no {DESCRIPTION}. Pass the --out folder of eqops train."
        )
    try:
        description = json.loads(path.read_bytes())
        version = int(description["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged ({error!r}). Copy the run again.") from error
    if version > FORMAT:
        raise ValueError(
            f"{folder} was saved in format {version} by eqops {description.get('eqops')}, but this "
            f"release reads formats up to {FORMAT}. Upgrade eqops."
        )
    return description
