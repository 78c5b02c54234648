"""``eqops train``."""

from pathlib import Path
from typing import Annotated

import typer

from . import _arguments as a
from ._arguments import Names, flag, option


def train(
    out: Annotated[Path, option("RUN", "The folder to save the run in.")],
    data: Annotated[
        list[Path] | None, typer.Argument(metavar="FILES...", help="Files, or folders of them.")
    ] = None,
    target: Annotated[
        Names,
        option(
            "NAME[:TYPE]",
            "An array or a table's column to predict. One component is a scalar and three a "
            "vector, unless TYPE is irreps (1e, 3x0e), vtk, voigt, abaqus or openfoam (six "
            "components) or tensor (nine). Repeatable.",
        ),
    ] = None,
    input: Annotated[
        Names, option("NAME[:TYPE]", "An array that the model sees. Repeatable.")
    ] = None,
    direction: a.Directions = None,
    condition: Annotated[
        Names, option("NAME", "A number per case, from --table or field data. Repeatable.")
    ] = None,
    table: a.Table = None,
    patch: a.Patch = None,
    time: a.Time = None,
    volume_target: Annotated[
        Names, option("NAME[:TYPE]", "An array to predict around the shape. Repeatable.")
    ] = None,
    volumes: a.Volumes = None,
    scale: a.Scale = None,
    units: a.Units = None,
    fluid: a.Fluid = None,
    chiral: Annotated[bool | None, flag("--chiral", "Let reflected cases differ.")] = None,
    model: Annotated[
        str | None, option("NAME", "steerable (the default), eqgino, or package.module:factory.")
    ] = None,
    options: Annotated[
        Names, option("NAME=VALUE", "A keyword of the model's factory. Repeatable.", "--option")
    ] = None,
    preset: Annotated[str | None, option("NAME", "Settings for a data set of the paper.")] = None,
    config: Annotated[Path | None, option("FILE", "Settings in TOML, JSON or YAML.")] = None,
    init: Annotated[Path | None, option("RUN", "Fine-tune this run.")] = None,
    steps: Annotated[int | None, option("N", "Steps (50 epochs, within 1,500 to 30,000).")] = None,
    epochs: Annotated[
        int | None, option("N", "Passes over the cases, in place of --steps.")
    ] = None,
    batch: Annotated[
        int | None, option("N", "Cases in a step, on each device (1; up to 8 on a GPU).")
    ] = None,
    points: Annotated[
        int | None, option("N", "Points drawn from a large case (50,000); 0 for all.")
    ] = None,
    rotate: Annotated[
        str | None, option("cube|any|axis|any-axis", "Rotate each case at random.")
    ] = None,
    learning_rate: Annotated[float | None, option("RATE", "The peak learning rate.")] = None,
    validation: Annotated[
        float | None, option("SHARE|N", "Cases to hold out (a tenth, from ten cases up).")
    ] = None,
    validation_data: Annotated[
        list[Path] | None, option("PATH", "Hold out these files instead. Repeatable.")
    ] = None,
    seed: Annotated[
        int | None, option("N", "Fixes the weights, the split and the order (0).")
    ] = None,
    device: Annotated[str | None, option("auto|cpu|cuda", "Where to train (auto).")] = None,
    devices: Annotated[int | None, option("N", "Processes on each machine (1).")] = None,
    nodes: Annotated[int | None, option("N", "Machines (1).")] = None,
    precision: Annotated[str | None, option("32|bf16-mixed", "Arithmetic (32).")] = None,
    resume: Annotated[bool, flag("--resume", "Continue the run in --out.")] = False,
    overwrite: Annotated[
        bool, flag("--overwrite", "Replace the run in --out, once this one has finished.")
    ] = False,
) -> None:
    """Train a surrogate on simulation results.

    \b
    eqops train meshes --target p --target shear --direction flow=1,0,0 --out run
    """
    settings = {name: value for name, value in locals().items() if value not in (None, [])}
    from .. import training

    training.train(**settings)
