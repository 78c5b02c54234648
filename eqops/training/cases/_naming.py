"""What a case is called, and which row of a table is its own. Both follow from its path."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ... import data
from ...data import Sample

# Folders that solvers and exporters make inside every case.
_WITHIN_A_CASE = re.compile(r"vtk|boundary|postprocessing|surfaces|output|results?", re.I)


def unique_names(items: Sequence[Path | Sample]) -> list[str]:
    """Each item's own name or, where two share one, the first longer spelling that is unique."""
    options = [_spellings(item, number) for number, item in enumerate(items, 1)]
    counts = Counter(name for names in options for name in {name.casefold() for name in names})
    chosen = [next((n for n in names if counts[n.casefold()] == 1), "") for names in options]
    if "" in chosen:
        raise ValueError(
            f"{items[chosen.index('')]} has the name of another case, whatever part of its path is "
            "added. Letter case does not count. Rename one."
        )
    return chosen


def row_of(item: Path | str, table: Any) -> str:
    """The row that names the case by its path, its name or a folder that it lies in."""
    if isinstance(item, str):
        exact, own, folders = [], [item], []
    else:
        stem, folder, by_extension, whole = _spellings(item, 0)[:4]
        parts = Path(os.path.abspath(item)).parts
        tails = [parts[i:] for i in range(len(parts) - 1)]
        tails += [(*tail[:-1], stem) for tail in tails]
        exact = [slash.join(tail) for tail in tails for slash in "/\\"]
        exact += [whole, folder, by_extension]
        own, folders = [parts[-1], stem], list(parts[1:-1])
    if row := table.find(*exact):
        return row
    found = list(dict.fromkeys(filter(None, [table.find(*own), *map(table.find, folders)])))
    if len(found) > 1:
        raise ValueError(
            f"The table's rows {' and '.join(map(repr, found))} both fit this case, by its name or "
            f"by a folder. Name its row by the path, as in {'/'.join(parts[-2:])}."
        )
    if not found:
        raise ValueError(
            f"The table has no row {own[-1]!r}. Its rows are {', '.join(list(table)[:5])}"
            f"{' and more' * (len(table) > 5)}. Add one for this case."
        )
    return found[0]


def _spellings(item: Path | Sample, number: int) -> list[str]:
    if isinstance(item, Sample):
        name = re.sub(r"[/\\]", "_", item.name) or "case"
        return [name, f"{name}_{number}"]
    path, stem = Path(os.path.abspath(item)), data.case_name(item)
    folder = next(p.name for p in path.parents if not _WITHIN_A_CASE.fullmatch(p.name))
    start = Path.cwd() if path.is_relative_to(Path.cwd()) else path.anchor
    whole, extension = "_".join([*path.relative_to(start).parts[:-1], stem]), path.suffix[1:]
    return [stem, f"{folder}_{stem}", f"{stem}_{extension}", whole, f"{whole}_{extension}"]
