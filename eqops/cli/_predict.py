"""``eqops predict``."""

from pathlib import Path
from typing import Annotated

from . import _arguments as a
from ._arguments import flag, option


def predict(
    run: a.Run,
    files: a.Files,
    out: Annotated[Path, option("FOLDER", "Where to write STEM.vtp or STEM.vtu.")],
    summary: Annotated[
        Path | None, option("CSV", "Write a row for each case: familiar or not, forces and peaks.")
    ] = None,
    query: Annotated[
        Path | None, option("FILE", "Also predict at the points of this grid, slice or mesh.")
    ] = None,
    sensitivity: Annotated[
        str | None,
        option("drag|lift|NAME", "Add its derivative, or its smooth peak's, along the normal."),
    ] = None,
    model: a.Model = None,
    direction: a.Directions = None,
    condition: a.Conditions = None,
    table: a.Table = None,
    patch: a.Patch = None,
    time: a.Time = None,
    scale: a.Scale = None,
    units: a.Units = None,
    fluid: a.Fluid = None,
    pressure: a.Pressure = None,
    shear: a.Shear = None,
    speed: a.Speed = None,
    density: a.Density = None,
    area: a.Area = None,
    reference_pressure: a.ReferencePressure = None,
    device: a.Device = "cpu",
    overwrite: Annotated[bool, flag("--overwrite", "Replace earlier predictions.")] = False,
) -> None:
    """Add a run's predictions and their bounds to meshes, for ParaView, and print forces."""
    keywords = a.case_keywords(locals())
    from ..training import load

    keywords |= {"summary": summary, "query": query, "sensitivity": sensitivity}
    load(run, device, model=model).write(files, out, overwrite=overwrite, **keywords)
