"""Predictions as files: meshes for ParaView, and a summary for a spreadsheet."""

import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from ... import data
from ...data import Sample
from .._storage import check_replaceable, write_bytes
from ..cases._cases import Problems, Sources
from ..encoding._queries import query_sample
from ..surrogate._prediction import Inference, Prediction
from ..surrogate._surrogate import Surrogate
from ._case_forces import CaseForces
from ._forces import Forces
from ._summary import is_summary, peaks, summary_row, summary_table

log = logging.getLogger("eqops")


def write_predictions(
    surrogate: Surrogate,
    sources: Sources,
    out: Path,
    overwrite: bool,
    report: Callable[[Sample, dict[str, Tensor]], None] | None,
    forces: Forces,
    summary: Path | None,
    sensitivity: str | None,
    *,
    directions: Mapping[str, Any] | None = None,
    conditions: Mapping[str, float] | None = None,
    query: Any = None,
    **reading: Any,
) -> list[Path]:
    cases, problems, rows = surrogate.find(sources, **reading), Problems(), []
    loads = forces.for_run(surrogate, guess=bool(summary or sensitivity))
    objective = _objective(surrogate, sensitivity, loads) if sensitivity else None
    query_file = query if isinstance(query, str | os.PathLike) else None
    points = query_sample(query)
    named = [query_file, cases[0].config.table, *(case.path for case in cases)]
    meshes = _Meshes(surrogate, out, overwrite, {Path(path).resolve() for path in named if path})
    if out.is_file():
        raise FileExistsError(f"{out} is a file, but --out must be a folder. Choose another.")
    if summary:
        if summary.suffix.lower() != ".csv":
            raise ValueError(f"The summary is {summary}, but its name must end in .csv.")
        check_replaceable(summary, is_summary, overwrite, meshes.inputs)

    for case in cases:
        rows.append({"case": case.name, "familiar": "error"})
        with problems.of(case):
            sample = surrogate.read(case, directions, conditions)
            inference = Inference(surrogate, sample, case.convert(points).pos if points else None)
            prediction = inference.at_own_points()
            prediction.familiarity = verdict = surrogate.check_range(sample)
            if verdict and (bare := ", ".join(x for x in prediction if x not in prediction.bounds)):
                log.info("Too few cases were held out to calibrate a bound for %s.", bare)
            on_points = _arrays(prediction, sample)
            on_cells = {
                f"{name}_pred": sample.to_cells(on_points[f"{name}_pred"])
                for name in prediction
                if name in sample.cell_fields and sample.cells is not None
            }
            if objective:
                on_points[f"{sensitivity}_sensitivity"] = data.shape_sensitivity(sample, objective)
            meshes.save(case.path or sample, case.name, on_points, on_cells, **case.selection)
            if points:  # a file is copied, since a sample lacks the faces of polyhedra
                arrays = _arrays(inference.at_query(), points)
                meshes.save(query_file or points, f"{case.name}_query", arrays, {})
            if verdict and verdict.familiar:
                log.info("  %s is familiar, and nearest to %s", case.name, verdict.nearest)
            on_wall = loads and CaseForces(loads, surrogate, sample)
            found, reasons = on_wall.quantities(prediction) if on_wall else ({}, [])
            lines = on_wall.report(found) if on_wall else []
            own = peaks(surrogate, sample, prediction)
            for line in lines + [f"{name} {own[name]:.5g}" for name in surrogate.schema.numbers]:
                log.info("  %s", line, extra={"repeat": True})
            rows[-1] = summary_row(case, verdict, found | own)
            if report:
                report(sample, prediction)
            if forces.is_asked and reasons and not found.keys() & {"drag", "lift"}:
                raise ValueError(" ".join(reasons))
            for reason in reasons:
                log.warning("  Left out for %s: %s", case.name, reason)
    if summary and any(row["familiar"] != "error" for row in rows):
        write_bytes(summary, summary_table(rows))
        log.info("Wrote %s.", summary)
    problems.check()
    return list(meshes.paths.values())


class _Meshes:
    """Writes meshes with predictions on them, each under a name of its own."""

    def __init__(self, surrogate: Surrogate, out: Path, overwrite: bool, inputs: set[Path]) -> None:
        self.out, self.overwrite, self.inputs = out, overwrite, inputs
        self.paths: dict[str, Path] = {}
        units = surrogate.facts.units
        self.types = {f"{f.name}_pred": f.type for f in surrogate.schema.outputs}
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
            check_replaceable(self.out / (stem + suffix), data.written_by_eqops, inputs=self.inputs)
        for key, known in {"types": self.types, "units": self.units}.items():
            keywords[key] = {name: known[name] for name in on_points if name in known}
        path = self.paths[stem.casefold()] = data.add_arrays(
            mesh, self.out / stem, on_points, on_cells, overwrite=self.overwrite, **keywords
        )
        log.info("Wrote %s with %s.", path, ", ".join(on_points))


def _arrays(prediction: Prediction, sample: Sample) -> dict[str, Tensor]:
    arrays = {f"{name}_pred": values for name, values in prediction.items()}
    arrays |= {f"{name}_bound": values for name, values in prediction.bounds.items()}
    return {name: x if x.ndim else x.expand(len(sample.pos)) for name, x in arrays.items()}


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
        return CaseForces(forces, surrogate, sample).coefficient(name, fields)

    return objective
