"""Who may write in a run's folder, and how a new run takes the place of an old one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .. import data
from ._storage import (
    CHECKPOINT,
    DESCRIPTION,
    METRICS,
    RUN_FILES,
    TRUST,
    WEIGHTS,
    Run,
    metadata,
    write_bytes,
)

_LOCK = ".eqops-lock"
_REPLACEMENT = ".eqops-new"  # a run grows here until it can replace the one around it


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder for this process. If nothing gets written, no trace is left."""
    import filelock

    if folder.is_file():
        raise FileExistsError(f"{folder} is a file, but a run is a folder. Choose another --out.")
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise FileExistsError(
            f"Another process is training in {folder}. Wait for it, stop it, or choose another "
            "--out."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for path in missing:
                path.rmdir()


def latest(folder: Path) -> Path:
    """Where the run that was started last lies."""
    new = folder / _REPLACEMENT
    return new if (new / DESCRIPTION).exists() else folder


def usable(folder: Path) -> Path:
    """Where the run that predicts lies: the old one, until its replacement has finished."""
    new = latest(folder)
    return new if new != folder and Run.open(new).is_finished else folder


def place_for_new(folder: Path) -> Path:
    """Where a new run is trained. Weights that are there already stay until it has finished."""
    return folder / _REPLACEMENT if (folder / WEIGHTS).exists() else folder


def check_free(folder: Path, overwrite: bool, inputs: Iterable[str]) -> None:
    """Refuse to replace a run unasked, and any file that is no part of a run at all."""
    taken = [folder / name for name in RUN_FILES if (folder / name).exists()]
    read = {Path(path).resolve() for path in inputs}
    if foreign := [path for path in taken if path.resolve() in read or not _is_ours(path)]:
        raise FileExistsError(
            f"The run would replace {foreign[0]}, which eqops cannot tell to be its own. Choose "
            "another --out, or move that file."
        )
    if taken and not overwrite:
        raise FileExistsError(
            f"{folder} already holds {', '.join(path.name for path in taken)}. Choose another "
            "--out, continue the run with --resume, or replace it with --overwrite."
        )


def tidy(place: Path, everything: bool) -> None:
    """Remove what a killed process left half written or, with ``everything``, the run itself."""
    # The description goes first, so that no part passes for a run.
    for name in reversed(RUN_FILES) if everything else ():
        (place / name).unlink(missing_ok=True)
    if place.is_dir():
        data.clear_remnants(place)


def settle(folder: Path) -> None:
    """Move a finished replacement into place. If this is cut short, it can be done again."""
    if (new := usable(folder)) != folder:
        for name in RUN_FILES:
            if (new / name).exists():
                write_bytes(folder / name, (new / name).read_bytes())
            else:
                (folder / name).unlink(missing_ok=True)
        tidy(new, everything=True)
        with suppress(OSError):
            new.rmdir()


def _is_ours(path: Path) -> bool:
    try:
        Run.open(path.parent)
    except (ValueError, OSError):
        return False
    if path.name == METRICS:
        return path.read_bytes().startswith((b"step,loss,", b"\r\n"))
    if path.name in (WEIGHTS, TRUST, CHECKPOINT):
        with suppress(ValueError):  # a damaged one is of no use to anyone
            return "notes" in metadata(path)
    return True
