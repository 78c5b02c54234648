"""One exception for every file that cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class ReadError(ValueError):
    """A file is missing, empty, damaged or not what it should be. The message names it."""


class Refusal(ValueError):
    """A parser's reason to refuse a file, in words for its user. `reading` adds the path."""


def _damaged(error: Exception, path: Path) -> str:
    return (
        f"It is cut short, damaged, or not a {path.suffix or 'known kind of'} file "
        f"({type(error).__name__}: {str(error).strip()[:200]!a}). Export it again."
    )


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Take any `ValueError` but a refusal for a library's complaint about malformed input."""
    try:
        yield
    except (Refusal, ReadError):
        raise
    except ValueError as error:
        raise Refusal(_damaged(error, path)) from error


@contextmanager
def reading(path: Path, *, folder: bool = False) -> Iterator[None]:
    """Require a file with content, and turn whatever goes wrong into a `ReadError`."""
    try:
        if not folder and not path.is_file():
            raise Refusal("It is a folder." if path.is_dir() else "There is no such file.")
        if not folder and not path.stat().st_size and path.suffix != ".foam":
            raise Refusal("It is empty. Export or copy it again.")
        yield
    except (ReadError, ImportError, Warning):
        raise
    except ValueError as error:
        raise ReadError(f"{path}: {error}") from error
    except MemoryError as error:
        raise ReadError(
            f"{path}: It does not fit in memory. Extract the part that you need."
        ) from error
    except OSError as error:
        raise ReadError(f"{path}: It cannot be read ({error}).") from error
    except Exception as error:
        raise ReadError(f"{path}: {_damaged(error, path)}") from error
