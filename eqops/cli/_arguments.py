"""Arguments that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Names = list[str] | None
Run = Annotated[Path, typer.Argument(metavar="RUN", help="The folder that eqops train wrote.")]
Files = Annotated[list[Path], typer.Argument(metavar="FILES...", help="Files, or folders of them.")]
Model = Annotated[
    str | None, option("MODULE:FACTORY", "The factory of the run's model, if it is your own.")
]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where the model runs.")]

Directions = Annotated[
    Names,
    option(
        "NAME=X,Y,Z",
        "A direction in the files' coordinates, or NAME=@ARRAY to read one per case. Repeatable.",
        "--direction",
    ),
]
Conditions = Annotated[
    Names, option("NAME=VALUE", "A condition's value for all the cases. Repeatable.", "--condition")
]
Table = Annotated[
    Path | None, option("CSV", "Conditions and directions, a row for each case by its name.")
]
Patch = Annotated[
    Names, option("NAME", "Read this wall or part; wildcards work. Repeatable.", "--patch")
]
Time = Annotated[float | None, option("T", "The time step to read (the latest).")]
Scale = Annotated[
    Names,
    option(
        "[CASE=]FACTOR",
        "Multiply the coordinates: 0.001 converts mm to m. Repeatable, and CASE takes wildcards.",
        "--scale",
    ),
]
Units = Annotated[
    Names, option("NAME=UNIT", "Convert from the unit that a file states. Repeatable.", "--unit")
]
Fluid = Annotated[str | None, option("outside|inside", "Which side of the wall the fluid is on.")]
Volumes = Annotated[
    list[Path] | None,
    option("PATH", "Files of the volumes around the cases. Repeatable.", "--volume"),
]

Pressure = Annotated[str | None, option("NAME", "Take the force from this target.")]
Shear = Annotated[
    str | None,
    option(
        "[-]NAME",
        "Add this target as the traction on the wall. An exported OpenFOAM shear needs the minus.",
    ),
]
Speed = Annotated[str | None, option("U|NAME", "For drag and lift (the condition speed, else 1).")]
Density = Annotated[str | None, option("RHO|NAME", "For drag and lift (the condition, else 1).")]
Area = Annotated[str | None, option("A|NAME", "For drag and lift (the condition, else frontal).")]
ReferencePressure = Annotated[float | None, option("P", "The pressure behind an open surface.")]


def case_keywords(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The options of predict and evaluate that concern the cases and their forces, as keywords."""
    from ..training import Forces, parse_assignments

    reference = [
        f"{key}={arguments[key]}" for key in ("speed", "density", "area") if arguments[key]
    ]
    return {
        "directions": parse_assignments(arguments["direction"] or []),
        "conditions": parse_assignments(arguments["condition"] or []),
        **{key: arguments[key] for key in ("table", "patch", "time", "scale", "units", "fluid")},
        "forces": Forces(
            **{key: arguments[key] for key in ("pressure", "shear", "reference_pressure")},
            **parse_assignments(reference),
        ),
    }
