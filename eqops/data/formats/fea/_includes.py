"""Solver input with the files that it includes put in place."""

from collections.abc import Callable, Iterator
from pathlib import Path

from .._errors import Refusal

_DEEPEST, _MOST_REPEATS = 20, 100
Statements = Callable[[str], Iterator[tuple[int, int, str]]]
"""Finds the start and end of each statement that includes a file, and that file's name."""


def _locate(name: str, *folders: Path) -> Path:
    name = name.strip().replace("\\", "/")
    # A deck that was moved often still has its old, absolute paths.
    for path in [*(folder / name for folder in folders), folders[0] / Path(name).name]:
        if path.is_file():
            return path
    raise Refusal(f"It includes {name!r}, which is missing. Put that file beside it.")


def expanded(path: Path, statements: Statements) -> tuple[str, list[Path]]:
    """The whole text, with a line break at each end, and the included files."""
    uses: dict[Path, int] = {}

    def expand(file: Path, depth: int) -> Iterator[str]:
        uses[file.resolve()] = count = uses.get(file.resolve(), 0) + 1
        if depth > _DEEPEST or count > _MOST_REPEATS:
            raise Refusal(f"It includes {file.name!r} again and again. Remove the loop.")
        text, place = f"\n{file.read_text('utf-8-sig', 'replace')}\n", 0
        if "\0" in text[:4096]:
            raise Refusal(f"{file.name} holds zero bytes, so it is not text. Save it as UTF-8.")
        for start, end, name in statements(text):
            yield text[place:start]
            yield from expand(_locate(name, path.parent, file.parent), depth + 1)
            place = end
        yield text[place:]

    return "".join(expand(path, 0)), list(uses)[1:]
