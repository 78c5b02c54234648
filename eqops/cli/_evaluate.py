"""``eqops evaluate``."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ._arguments import Conditions, Device, Directions, Files, Run, Table, flag, given, option


def evaluate(
    run: Run,
    files: Files,
    rotate: Annotated[
        str | None,
        option("cube|any", "Turn each case by the cube's 24 rotations, or by 8 random ones."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Fixes the random rotations.")] = 0,
    direction: Directions = None,
    condition: Conditions = None,
    table: Table = None,
    pictures: Annotated[
        Path | None, option("FOLDER", "Draw truth, prediction and error for each case.")
    ] = None,
    device: Device = "cpu",
    as_json: Annotated[bool, flag("--json", "Print JSON.")] = False,
) -> None:
    """Measure a run's errors on cases with known results."""
    from .. import training

    result = training.evaluate(
        training.load(run, device),
        files,
        rotate=rotate,
        seed=seed,
        table=table,
        pictures=pictures,
        **given(direction, condition),
    )
    print(json.dumps(result.to_json(), indent=2) if as_json else result)
