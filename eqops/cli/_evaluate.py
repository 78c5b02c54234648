"""``eqops evaluate``."""

import json
from pathlib import Path
from typing import Annotated

import typer

from . import _arguments as a
from ._arguments import flag, option


def evaluate(
    run: a.Run,
    files: a.Files,
    rotate: Annotated[
        str | None,
        option(
            "cube|any|axis|any-axis",
            "Rotate each case by the cube's 24 rotations or by 8 random ones; or about one axis.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Fixes the random rotations.")] = 0,
    pictures: Annotated[
        Path | None, option("FOLDER", "Draw each case's truth and prediction, and a parity plot.")
    ] = None,
    volumes: a.Volumes = None,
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
    as_json: Annotated[bool, flag("--json", "Print JSON.")] = False,
) -> None:
    """Measure a run's errors on cases with known results."""
    keywords = a.case_keywords(locals())
    from .. import training

    keywords |= {"rotate": rotate, "seed": seed, "pictures": pictures, "volumes": volumes or ()}
    result = training.evaluate(training.load(run, device, model=model), files, **keywords)
    print(json.dumps(result.to_json(), indent=2) if as_json else result)
