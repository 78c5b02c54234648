"""Files that appear whole or not at all."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_REMNANT = re.compile(r"\.eqops-[0-9a-f]{16}\.partial")


@contextmanager
def replacing(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """A temporary file that takes the place of ``path`` once it is complete."""
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists already. Choose another name, or ask to overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".eqops-{secrets.token_hex(8)}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def clear_remnants(folder: str | os.PathLike[str]) -> None:
    """Delete the temporary files that a killed process left in :func:`replacing`, and no others."""
    for path in Path(folder).glob(".*.partial"):
        if _REMNANT.fullmatch(path.name):
            path.unlink(missing_ok=True)
