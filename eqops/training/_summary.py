"""A table with a row for each case, safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ._cases import Case
from ._quantities import Quantity
from ._surrogate import Prediction

# What a spreadsheet would run as a formula, or change into another number or a date.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]?"
_NOT_KEPT_AS_TEXT = re.compile(
    r"\s*[-=+@\t\r].*|true|false|(?![1-9]\d{0,10}$|0$)[\d.,:/ %-]+(e[-+]?\d+)?"
    rf"|{_MONTH}[ /-]?\d+|\d+[ /-]?{_MONTH}",
    re.S | re.I,
)


def summary_row(
    case: Case, prediction: Prediction, found: Mapping[str, Quantity]
) -> dict[str, Any]:
    verdict = prediction.familiarity
    row: dict[str, Any] = {
        "case": case.name,
        "familiar": verdict.familiar if verdict else "unknown",
    }
    for name, (value, margin, place) in found.items():
        row[name] = value
        if margin is not None:
            row |= {f"{name}_low": value - margin, f"{name}_high": value + margin}
        # A place is in the file's own coordinates.
        row |= {f"{name}_{a}": x / (case.scale or 1) for a, x in zip("xyz", place, strict=False)}
    if verdict:
        row |= {"nearest": verdict.nearest, "unusual": "; ".join(verdict.unusual)}
    return row


def summary_table(rows: Sequence[Mapping[str, Any]]) -> bytes:
    columns = list({key: None for row in sorted(rows, key=len, reverse=True) for key in row})
    text = io.StringIO()
    lines = [columns, *([row.get(key, "") for key in columns] for row in rows)]
    csv.writer(text).writerows([_cell(value) for value in line] for line in lines)
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def _cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _NOT_KEPT_AS_TEXT.fullmatch(value) else value


def is_summary(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(14) == "case,familiar,"
