"""One exception for every file that cannot be read."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class ReadError(ValueError):
    """A file is missing, empty, damaged or not what it should be. The message names it."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Require a file with content, and turn whatever a parser raises into a `ReadError`."""
    try:
        if not path.is_file():
            raise ValueError("It is a folder." if path.is_dir() else "There is no such file.")
        if not path.stat().st_size:
            raise ValueError("It is empty. Export or copy it again.")
        yield
    except (ReadError, ImportError):
        raise
    except Exception as error:
        # eqops' own messages are sentences; those of parsers need a word of context.
        reason = str(error).strip()
        if isinstance(error, OSError | MemoryError):
            reason = f"It cannot be read ({reason or 'out of memory'})."
        elif not _is_ours(error):
            reason = (
                f"It is cut short, damaged, or not a {path.suffix} file "
                f"({type(error).__name__}: {reason[:200]!a}). Export it again."
            )
        raise ReadError(f"{path}: {reason}") from error


def _is_ours(error: Exception) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    in_eqops = frame.f_globals["__name__"].startswith("eqops.")
    return in_eqops and type(error) is ValueError and str(error).endswith(".")
