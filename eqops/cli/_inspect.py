"""``eqops inspect``."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ._arguments import option

if TYPE_CHECKING:
    from torch import Tensor

    from ..data import Contents, Sample

_TYPES = {1: "0e (scalar)", 3: "1o (vector)"}
_BOOKKEEPING = re.compile(
    r"normals?|material.*|tcoords|texture.*|vtk.*|(\w*_|patch|group)?ids?|gmsh:.*|error"
    r"|nodal_force|prescribed_displacement|fixed_axes",
    re.I,
)
_SUGGESTED_TARGETS = 3


def inspect(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILES...", help="Files, or folders of them.")
    ],
    patch: Annotated[
        list[str] | None, option("NAME", "A named part to read, such as a wall. Repeatable.")
    ] = None,
    time: Annotated[float | None, option("T", "The time to read. By default, the latest.")] = None,
) -> None:
    """Show what eqops finds in a file, and a command that would train on it."""
    from .. import data
    from ..data.formats._choice import Choice
    from ..data.formats._files import read_chosen

    problems, shown, patch_to_suggest = [], None, patch or []
    for path in data.find_files(files):
        try:
            sample = read_chosen(path, choice := Choice(patch, time))
        except data.ReadError as error:
            problems.append(str(error))
            continue
        lines = [*_geometry(sample), *_choices(choice.contents), *_arrays(sample)]
        typer.echo("\n".join([str(path), *lines, *_legend(sample), ""]))
        if shown is None:
            shown = sample
            if not patch and sample.loads and "wall" in choice.contents.parts:  # OpenFOAM's group
                patch_to_suggest = ["wall"]
    if shown is not None:
        chosen = [word for name in patch_to_suggest for word in ("--patch", name)]
        chosen += [] if time is None else ["--time", f"{time:.10g}"]
        typer.echo(_suggestion(shown, [*map(str, files), *chosen]))
    if problems:
        raise ValueError("\n".join(problems))


def _numbers(values: "Tensor", between: str) -> str:
    return between.join(f"{value:.4g}" for value in values.tolist())


def _geometry(sample: "Sample") -> Iterator[str]:
    from ..data import open_edges

    unused = int((sample.weights == 0).sum())
    yield f"  points   {len(sample.pos):,}" + (f" ({unused:,} weigh zero)" if unused else "")
    total = sample.weights.sum().item()
    if sample.faces is None:
        yield "  cells    no faces: a point cloud, with no forces"
    else:
        count = len(sample.faces if sample.cells is None else sample.cells.sizes)
        if sample.cells is not None and sample.cells.dimension == 3:
            yield f"  cells    {count:,}, a volume of {total:.4g}"
        else:
            loose = open_edges(sample)
            state = f"an open surface ({loose:,} free edges)" if loose else "a closed surface"
            yield f"  cells    {count:,}, {state} of area {total:.4g}"
    low, high = sample.pos.aminmax(dim=0)
    unit = f" {sample.units['pos']}" if "pos" in sample.units else ""
    yield f"  size     {_numbers(high - low, ' x ')}{unit}, from ({_numbers(low, ', ')})"
    if sample.fluid and sample.loads:
        yield f"  fluid    {sample.fluid}"


def _choices(contents: "Contents") -> Iterator[str]:
    from ..data.formats._choice import listing

    if contents.parts:
        yield f"  parts    {listing(contents.parts, 200)} (choose with --patch)"
    if contents.times:
        yield f"  times    {listing(contents.times)} (choose with --time)"


def _orders(width: int) -> dict[str, list[str]]:
    from ..data.formats._components import COMPONENTS

    return {order: names for order, names in COMPONENTS.items() if len(names) == width}


def _type(sample: "Sample", name: str, width: int) -> str:
    if name in sample.types or width in _TYPES:
        return sample.types.get(name) or _TYPES[width]
    orders = ", ".join(f":{order}" for order in _orders(width))
    return f"state {orders}{' or ' * bool(orders)}:{width}x0e"


def _legend(sample: "Sample") -> Iterator[str]:
    """What each order means, for the tensors whose file does not state one."""
    arrays = sample.fields | sample.cell_fields
    widths = sorted({_width(x) for name, x in arrays.items() if name not in sample.types})
    if orders := [item for width in widths for item in _orders(width).items()]:
        yield "\n  The file does not state the order of a tensor's components. Add it to the name:"
        yield from (f"    :{order:9} {' '.join(names)}" for order, names in orders)


def _width(values: "Tensor") -> int:
    return values.shape[1:].numel()


def _arrays(sample: "Sample") -> Iterator[str]:
    rows: list[tuple[str, ...]] = [("array", "on", "components", "type", "range")]
    for place, arrays in {"points": sample.fields, "cells": sample.cell_fields}.items():
        for name, values in arrays.items():
            finite, width = values[values.isfinite()].double(), _width(values)
            span = [f"{finite.min():.4g} to {finite.max():.4g}"] if len(finite) else []
            if bad := values.numel() - len(finite):
                span.append(f"{bad:,} NaN or infinite")
            rows.append((name, place, str(width), _type(sample, name, width), ", ".join(span)))
    for name, value in sample.conditions.items():
        rows.append((name, "case", "1", "condition", f"{value:.4g}"))
    for name, vector in sample.directions.items():
        rows.append((name, "case", "3", "direction", _numbers(vector, ", ")))
    if len(rows) == 1:
        yield "  arrays   none"
        return
    if sample.units.keys() - {"pos"}:
        rows = [(*row, sample.units.get(row[0], "") if i else "unit") for i, row in enumerate(rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _suggestion(sample: "Sample", arguments: list[str]) -> str:
    arrays = sample.fields | sample.cell_fields
    results = [
        name
        for name, values in arrays.items()
        if values.is_floating_point()
        and values.isfinite().all()
        and (values != values[:1]).any()
        and _width(values) in (*_TYPES, 6, 9)
        and not _BOOKKEEPING.fullmatch(name)
    ]
    if not results:
        return "There are no results here to train on. A trained run can still predict on it."
    # The first array of each width: usually a pressure, then a velocity or a shear.
    firsts = {_width(arrays[name]): name for name in reversed(results)}
    loads = [name.lstrip("-") for name in sample.loads.values()]
    if "--patch" in arguments:
        firsts |= {_width(arrays[name]): name for name in loads}
    words = ["eqops", "train", *arguments]
    for width, name in sorted(firsts.items())[:_SUGGESTED_TARGETS]:
        order = "" if width in _TYPES else f":{sample.types.get(name, 'ORDER')}"
        words += ["--target", name + order]
    for direction in [f"{name}=@{name}" for name in sample.directions] or ["flow=1,0,0"]:
        words += ["--direction", direction]
    return (
        "To train, choose the targets and give the directions of your flow or load:\n"
        f"  {shlex.join([*words, '--out', 'run'])}"
    )
