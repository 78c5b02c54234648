"""Predictions as files: meshes for ParaView, and a summary for a spreadsheet."""

import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .. import data
from ..data import Sample
from ._cases import Problems, Sources
from ._forces import Forces
from ._quantities import Quantity, loads, peaks
from ._storage import write_bytes
from ._summary import is_summary, summary_row, summary_table
from ._surrogate import Prediction, Surrogate, query_points

log = logging.getLogger("eqops")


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
    cases, problems, rows = surrogate.find(sources, **reading), Problems(), []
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
        check_replaceable(Path(summary), overwrite, read, is_summary)

    meshes = _Meshes(surrogate, out, overwrite, inputs)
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
            meshes.save(case.path or sample, case.name, on_points, on_cells, **case.selection)
            if query is not None:
                points = query_points(query, case)
                arrays = _arrays(surrogate.forward(sample, points), len(points))
                meshes.save(query, f"{case.name}_query", arrays, {})
            found, reasons = loads(surrogate, sample, prediction, forces) if forces else ({}, [])
            if verdict and verdict.familiar:
                log.info("  %s is familiar, and nearest to %s", case.name, verdict.nearest)
            for line in _force_lines(surrogate, sample, forces, found) if forces else ():
                log.info("  %s", line, extra={"repeat": True})
            rows[-1] = summary_row(case, prediction, found | peaks(surrogate, sample, prediction))
            if report:
                report(sample, prediction)
            if is_asked and reasons and not found.keys() & {"drag", "lift"}:
                raise ValueError(" ".join(reasons))
            for reason in reasons:
                log.warning("  Left out for %s: %s", case.name, reason)
    if summary and any(row["familiar"] != "error" for row in rows):
        write_bytes(Path(summary), summary_table(rows))
        log.info("Wrote %s.", summary)
    problems.check()
    return list(meshes.paths.values())


class _Meshes:
    """Writes meshes with predictions on them, each under a name of its own."""

    def __init__(self, surrogate: Surrogate, out: Path, overwrite: bool, inputs: set[Path]) -> None:
        self.out, self.overwrite, self.inputs = out, overwrite, inputs
        self.paths: dict[str, Path] = {}
        schema, units = surrogate.schema, surrogate.facts.units
        self.types = {f"{f.name}_pred": f.type for f in (*schema.targets, *schema.volume_targets)}
        self.units = {f"{name}_{end}": units[name] for name in units for end in ("pred", "bound")}

    def save(
        self,
        mesh: Any,
        stem: str,
        on_points: Mapping[str, Tensor],
        on_cells: Mapping[str, Tensor],
        **keywords: Any,
    ) -> None:
        if stem.casefold() in self.paths:
            raise ValueError(f"Another case's result is called {stem} too. Rename one.")
        for suffix in (".vtp", ".vtu") if self.overwrite else ():
            check_replaceable(self.out / (stem + suffix), True, self.inputs, data.written_by_eqops)
        for key, known in {"types": self.types, "units": self.units}.items():
            keywords[key] = {name: known[name] for name in on_points if name in known}
        path = self.paths[stem.casefold()] = data.add_arrays(
            mesh, self.out / stem, on_points, on_cells, overwrite=self.overwrite, **keywords
        )
        log.info("Wrote %s with %s.", path, ", ".join(on_points))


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
