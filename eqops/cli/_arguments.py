"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Run = Annotated[Path, typer.Argument(metavar="RUN", help="The folder that eqops train wrote.")]
Files = Annotated[list[Path], typer.Argument(metavar="FILES...", help="Files, or folders of them.")]
Directions = Annotated[
    list[str] | None,
    option(
        "NAME=X,Y,Z",
        "A direction in the files' coordinates, or NAME=@ARRAY to read one per case. Repeatable.",
        "--direction",
    ),
]
Conditions = Annotated[
    list[str] | None,
    option("NAME=VALUE", "A condition's value for all the cases. Repeatable.", "--condition"),
]
Table = Annotated[
    Path | None, option("CSV", "Conditions and directions, a row for each case by its file's stem.")
]
Device = Annotated[str, typer.Option(metavar="cpu|cuda", help="Where the model runs.")]


def given(directions: list[str] | None, conditions: list[str] | None) -> dict[str, Any]:
    from ..training import parse_assignments

    return {
        "directions": parse_assignments(directions or []),
        "conditions": parse_assignments(conditions or []),
    }
