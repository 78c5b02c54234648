"""Predictions as files: meshes for ParaView, and a summary for a spreadsheet."""

import csv
import io
import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .. import data
from ..data import Sample
from ._cases import Case, Problems, Sources
from ._forces import Forces
from ._quantities import Quantity, loads, peaks
from ._storage import write_bytes
from ._surrogate import Prediction, Surrogate, query_points

log = logging.getLogger("eqops")

# What a spreadsheet would run as a formula, or change into another number or a date.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]?"
_NOT_KEPT_AS_TEXT = re.compile(
    r"\s*[-=+@\t\r].*|true|false|(?![1-9]\d{0,10}$|0$)[\d.,:/ %-]+(e[-+]?\d+)?"
    rf"|{_MONTH}[ /-]?\d+|\d+[ /-]?{_MONTH}",
    re.S | re.I,
)


def write_predictions(
    surrogate: Surrogate,
    sources: Sources,
    out: Path,
    overwrite: bool,
    report: Callable[[Sample, dict[str, Tensor]], None] | None,
    forces: Forces | None,
    summary: str | os.PathLike[str] | None,
    sensitivity: str | None,
    *,
    directions: Mapping[str, Any] | None = None,
    conditions: Mapping[str, float] | None = None,
    query: Any = None,
    **reading: Any,
) -> list[Path]:
    cases, problems, paths, rows = surrogate.find(sources, **reading), Problems(), [], []
    is_asked = bool(forces and forces.is_asked)
    forces = (forces or Forces()).for_run(surrogate, guess=bool(summary or sensitivity))
    objective = _objective(surrogate, sensitivity, forces) if sensitivity else None
    inputs = {case.path.resolve() for case in cases if case.path}
    if isinstance(query, str | os.PathLike):
        inputs.add(Path(query).resolve())
    elif query is not None and not isinstance(query, Sample):
        query = Sample(query, torch.ones(len(query)))
    if summary:
        if Path(summary).suffix.lower() != ".csv":
            raise ValueError(f"The summary is {summary}, but its name must end in .csv.")
        table = cases[0].config.table
        read = inputs | {Path(table).resolve()} if table else inputs
        check_replaceable(Path(summary), overwrite, read, _is_summary)

    stems: set[str] = set()

    def save(mesh: Any, case: Case, stem: str, *arrays: Mapping[str, Tensor]) -> None:
        if stem.casefold() in stems:
            raise ValueError(f"Another case's result is called {stem} too. Rename one.")
        for suffix in (".vtp", ".vtu"):
            if overwrite:  # without it, only the one that is written matters
                check_replaceable(out / (stem + suffix), True, inputs, data.written_by_eqops)
        stems.add(stem.casefold())
        chosen = case.selection if mesh is case.path else {}
        paths.append(data.add_arrays(mesh, out / stem, *arrays, overwrite=overwrite, **chosen))
        log.info("Wrote %s with %s.", paths[-1], ", ".join(arrays[0]))

    for case in cases:
        rows.append({"case": case.name, "familiar": "error"})
        with problems.of(case):
            sample = surrogate.read(case, directions, conditions)
            prediction = surrogate.forward(sample)
            prediction.familiarity = verdict = surrogate.check_range(sample)
            if verdict and (
                missing := ", ".join(x for x in prediction if x not in prediction.bounds)
            ):
                log.info("Too few cases were held out to calibrate a bound for %s.", missing)
            on_points = _arrays(prediction, len(sample.pos))
            on_cells = {
                f"{name}_pred": sample.to_cells(on_points[f"{name}_pred"])
                for name in prediction
                if name in sample.cell_fields and sample.cells is not None
            }
            if objective:
                on_points[f"{sensitivity}_sensitivity"] = data.shape_sensitivity(sample, objective)
            save(case.path or sample, case, case.name, on_points, on_cells)
            if query is not None:
                points = query_points(query, case)
                arrays = _arrays(surrogate.forward(sample, points), len(points))
                save(query, case, f"{case.name}_query", arrays)
            found, reasons = loads(surrogate, sample, prediction, forces) if forces else ({}, [])
            if verdict and verdict.familiar:
                log.info("  %s is familiar, and nearest to %s", case.name, verdict.nearest)
            for line in _force_lines(surrogate, sample, forces, found) if forces else ():
                log.info("  %s", line, extra={"repeat": True})
            rows[-1] = _row(case, prediction, found | peaks(surrogate, sample, prediction))
            if report:
                report(sample, prediction)
            if is_asked and reasons and not found.keys() & {"drag", "lift"}:
                raise ValueError(" ".join(reasons))
            for reason in reasons:
                log.warning("  Left out for %s: %s", case.name, reason)
    if summary and any(row["familiar"] != "error" for row in rows):
        write_bytes(Path(summary), _table(rows))
        log.info("Wrote %s.", summary)
    problems.check()
    return paths


def check_replaceable(
    path: Path, overwrite: bool, inputs: set[Path], is_ours: Callable[[Path], bool]
) -> None:
    """Refuse to replace a file unasked and, in any case, an input or someone else's file."""
    if not path.exists():
        return
    if path.resolve() in inputs or not is_ours(path):
        what = "an input" if path.resolve() in inputs else "not a result that eqops wrote"
        raise FileExistsError(f"{path} is {what}, so it is never replaced. Write elsewhere.")
    if not overwrite:
        raise FileExistsError(f"{path} exists already. Choose another name, or pass --overwrite.")


def _arrays(prediction: Prediction, count: int) -> dict[str, Tensor]:
    arrays = {f"{name}_pred": values for name, values in prediction.items()}
    arrays |= {f"{name}_bound": values for name, values in prediction.bounds.items()}
    return {name: x if x.ndim else x.expand(count) for name, x in arrays.items()}


def _objective(
    surrogate: Surrogate, name: str, forces: Forces | None
) -> Callable[[Sample], Tensor]:
    targets = {field.name: field for field in surrogate.schema.targets}
    if name not in targets and (name not in ("drag", "lift") or not forces):
        raise ValueError(
            f"--sensitivity is {name!r}, but must be a target ({', '.join(targets)}), or drag or "
            "lift with --pressure or --shear."
        )

    def objective(sample: Sample) -> Tensor:
        fields = surrogate.forward(sample)
        if name in surrogate.schema.numbers:
            return fields[name]
        if name in targets or not forces:
            return data.smooth_peak(sample, targets[name].magnitude(fields[name]))
        return forces.coefficient(name, surrogate, sample, fields)

    return objective


def _force_lines(
    surrogate: Surrogate, sample: Sample, forces: Forces, found: Mapping[str, Quantity]
) -> list[str]:
    lines = []
    if "force_x" in found:
        lines.append("force " + ", ".join(f"{found[f'force_{axis}'].value:.5g}" for axis in "xyz"))
    labels = {"drag": "drag coefficient", "lift": "lift"}
    if parts := [
        f"{label} {found[kind].value:.4f}" + (f" +/- {margin:.4f}" if margin is not None else "")
        for kind, label in labels.items()
        if kind in found
        for margin in [found[kind].margin]
    ]:
        reference = forces.reference(surrogate, sample)
        values = ", ".join(f"{name} {value:.5g}" for name, value in reference.items())
        source = " and ".join(filter(None, [forces.pressure, forces.shear]))
        lines.append(f"{', '.join(parts)} ({values}; from {source})")
    elif "flow" not in sample.directions:
        lines.append("Drag needs a direction called flow, and lift also one called up.")
    return lines


def _row(case: Case, prediction: Prediction, found: Mapping[str, Quantity]) -> dict[str, Any]:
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


def _table(rows: Sequence[Mapping[str, Any]]) -> bytes:
    columns = list({key: None for row in sorted(rows, key=len, reverse=True) for key in row})
    text = io.StringIO()
    lines = [columns, *([row.get(key, "") for key in columns] for row in rows)]
    csv.writer(text).writerows([_cell(value) for value in line] for line in lines)
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def _cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _NOT_KEPT_AS_TEXT.fullmatch(value) else value


def _is_summary(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(14) == "case,familiar,"
