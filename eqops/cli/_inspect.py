"""``eqops inspect``."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from torch import Tensor

    from ..data import Sample

_TYPES = {
    1: "0e (scalar)",
    3: "1o (vector)",
    6: "state :vtk, :voigt or :6x0e",
    9: "state :tensor or :9x0e",
}
_BOOKKEEPING = re.compile(
    r"normals?|material.*|tcoords|texture.*|vtk.*|(\w*_|patch|group)?ids?", re.I
)
_SUGGESTED_TARGETS = 3


def inspect(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILES...", help="Files, or folders of them.")
    ],
) -> None:
    """Show what eqops finds in a file, and a command that would train on it."""
    from .. import data

    problems, shown = [], None
    for path in data.find_files(files):
        try:
            sample = data.read(path)
        except data.ReadError as error:
            problems.append(str(error))
            continue
        typer.echo("\n".join([str(path), *_geometry(sample), *_arrays(sample), ""]))
        shown = shown or sample
    if shown is not None:
        typer.echo(_suggestion(shown, files))
    if problems:
        raise ValueError("\n".join(problems))


def _numbers(values: "Tensor", between: str) -> str:
    return between.join(f"{value:.4g}" for value in values.tolist())


def _geometry(sample: "Sample") -> Iterator[str]:
    from ..data import open_edges

    unused = int((sample.weights == 0).sum())
    yield f"  points   {len(sample.pos):,}" + (f" ({unused:,} weigh zero)" if unused else "")
    solid = sample.cells is not None and sample.cells.dimension == 3
    total = sample.weights.sum().item()
    if sample.faces is None:
        yield "  cells    no faces: a point cloud, with no forces"
    else:
        count = len(sample.faces if sample.cells is None else sample.cells.sizes)
        if solid:
            yield f"  cells    {count:,}, a volume of {total:.4g}"
        else:
            loose = open_edges(sample)
            state = f"an open surface ({loose:,} free edges)" if loose else "a closed surface"
            yield f"  cells    {count:,}, {state} of area {total:.4g}"
    low, high = sample.pos.aminmax(dim=0)
    yield f"  size     {_numbers(high - low, ' x ')}, from ({_numbers(low, ', ')})"


def _width(values: "Tensor") -> int:
    return values.shape[1:].numel()


def _arrays(sample: "Sample") -> Iterator[str]:
    rows = [("array", "on", "components", "type", "range")]
    for place, arrays in {"points": sample.fields, "cells": sample.cell_fields}.items():
        for name, values in arrays.items():
            finite, width = values[values.isfinite()].double(), _width(values)
            span = [f"{finite.min():.4g} to {finite.max():.4g}"] if len(finite) else []
            if bad := values.numel() - len(finite):
                span.append(f"{bad:,} NaN or infinite")
            kind = _TYPES.get(width, f"state :{width}x0e")
            rows.append((name, place, str(width), kind, ", ".join(span)))
    for name, value in sample.conditions.items():
        rows.append((name, "case", "1", "condition", f"{value:.4g}"))
    for name, vector in sample.directions.items():
        rows.append((name, "case", "3", "direction", _numbers(vector, ", ")))
    if len(rows) == 1:
        yield "  arrays   none"
        return
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _suggestion(sample: "Sample", files: list[Path]) -> str:
    arrays = sample.fields | sample.cell_fields
    results = [
        name
        for name, values in arrays.items()
        if values.is_floating_point()
        and values.isfinite().all()
        and (values != values[:1]).any()
        and _width(values) in _TYPES
        and not _BOOKKEEPING.fullmatch(name)
    ]
    if not results:
        return "There are no results here to train on. A trained run can still predict on it."
    # The first array of each width: usually a pressure, then a velocity or a shear.
    firsts = {_width(arrays[name]): name for name in reversed(results)}
    words = ["eqops", "train", *map(str, files)]
    for width, name in sorted(firsts.items())[:_SUGGESTED_TARGETS]:
        words += ["--target", name + {6: ":vtk", 9: ":tensor"}.get(width, "")]
    for direction in [f"{name}=@{name}" for name in sample.directions] or ["flow=1,0,0"]:
        words += ["--direction", direction]
    return (
        "To train, choose the targets and give the directions of your flow or load:\n"
        f"  {shlex.join([*words, '--out', 'run'])}"
    )
