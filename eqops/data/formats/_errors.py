"""One exception for every file that cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

CUT_SHORT = "It holds less than it declares, so it is cut short or damaged. Export it again."


class ReadError(ValueError):
    """A file is missing, empty, damaged or not what it should be. The message names it."""


class Refusal(ValueError):
    """A parser's reason to refuse a file, in words for its user. `reading` adds the path."""


@contextmanager
def reading(path: Path, worded: type[Exception] = ValueError) -> Iterator[None]:
    """Require a file with content, and raise a `ReadError` for whatever goes wrong.

    An error of the class ``worded`` is meant for the user. Any other is taken for damage.
    """
    try:
        if not path.is_file() and not path.is_dir():
            raise Refusal("There is no such file.")
        if path.is_file() and path.stat().st_size < 200 and path.suffix != ".foam":
            if not (content := path.read_bytes()):
                raise Refusal("It is empty. Export or copy it again.")
            if content.startswith(b"version https://git-lfs"):
                raise Refusal("It is only a Git LFS pointer to the file. Run git lfs pull.")
        yield
    except (ReadError, ImportError, Warning):
        raise
    except worded as error:
        raise ReadError(f"{path}: {error}") from error
    except MemoryError as error:
        raise ReadError(f"{path}: It does not fit in memory. Extract a part of it.") from error
    except OSError as error:
        raise ReadError(f"{path}: It cannot be read ({error}).") from error
    except Exception as error:
        raise ReadError(
            f"{path}: It is cut short, damaged, or not a {path.suffix or 'known kind of'} file "
            f"({type(error).__name__}: {str(error).strip()[:200]!a}). Export it again."
        ) from error


parsing = partial(reading, worded=Refusal)
"""`reading` for a parser, in which a plain `ValueError` is a library's complaint."""
