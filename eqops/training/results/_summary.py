"""The numbers that sum up each case, and a table of them that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...data import Sample
from ..cases._cases import Case
from ..surrogate._surrogate import Surrogate
from ..trust import Familiarity
from ..trust._intervals import amplitude

# What a spreadsheet would run as a formula, or change into another number or a date.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]?"
_NOT_KEPT_AS_TEXT = re.compile(
    r"\s*[-=+@\t\r].*|true|false|(?![1-9]\d{0,10}$|0$)[\d.,:/ %-]+(e[-+]?\d+)?"
    rf"|{_MONTH}[ /-]?\d+|\d+[ /-]?{_MONTH}",
    re.S | re.I,
)


class Quantity(NamedTuple):
    value: float
    margin: float | None = None  # the half width of the interval that holds nine truths in ten
    place: Sequence[float] = ()

    def __format__(self, spec: str) -> str:
        return " +/- ".join(format(x, spec) for x in (self.value, self.margin) if x is not None)


@torch.no_grad()
def peaks(run: Surrogate, sample: Sample, fields: Mapping[str, Tensor]) -> dict[str, Quantity]:
    """Each target that is a number, and each field's greatest value with its place."""
    found, counted = {}, sample.weights > 0
    for field in run.schema.targets:
        name, values = field.name, fields[field.name]
        if name in run.schema.numbers:
            found[name] = Quantity(values.flatten()[0].item(), run.margin({f"number/{name}": 1}))
        else:
            value, row = field.magnitude(values[counted]).max(0)
            margin = run.margin({f"peak/{name}": amplitude(field, values[counted]).item()})
            found[f"{name}_max"] = Quantity(value.item(), margin, sample.pos[counted][row].tolist())
    return found


def summary_row(case: Case, verdict: Familiarity | None, found: Mapping[str, Quantity]) -> dict:
    row: dict = {"case": case.name, "familiar": verdict.familiar if verdict else "unknown"}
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
