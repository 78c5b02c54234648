"""``eqops predict``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ._arguments import Conditions, Device, Directions, Files, Run, Table, flag, given, option


def predict(
    run: Run,
    files: Files,
    out: Annotated[Path, option("FOLDER", "Where to write STEM.vtp or STEM.vtu.")],
    direction: Directions = None,
    condition: Conditions = None,
    table: Table = None,
    pressure: Annotated[str | None, option("NAME", "Print the force from this target.")] = None,
    shear: Annotated[
        str | None,
        option(
            "[-]NAME",
            "Add this target as the traction on the body. OpenFOAM's wall shear needs the minus.",
        ),
    ] = None,
    speed: Annotated[float, typer.Option(metavar="U", help="For drag and lift.")] = 1.0,
    density: Annotated[
        float, typer.Option(metavar="RHO", help="Leave at 1 if the fields are divided by it.")
    ] = 1.0,
    area: Annotated[float | None, option("A", "The reference area (the frontal area).")] = None,
    device: Device = "cpu",
    overwrite: Annotated[bool, flag("--overwrite", "Replace files in --out.")] = False,
) -> None:
    """Add a run's predictions to meshes, for ParaView, and print forces."""
    from ..training import load

    surrogate, report = load(run, device), None
    if pressure or shear:
        targets = [field.name for field in surrogate.schema.targets]
        for name in filter(None, [pressure, shear and shear.removeprefix("-")]):
            if name not in targets:
                raise ValueError(f"This run predicts {', '.join(targets)}, but not {name}.")
        reference = {"speed": speed, "density": density, "area": area}
        report = partial(_print_forces, pressure=pressure, shear=shear, reference=reference)
    values = given(direction, condition)
    surrogate.write(files, out, table=table, overwrite=overwrite, report=report, **values)


def _print_forces(
    sample: Any, fields: Any, pressure: str | None, shear: str | None, reference: dict[str, Any]
) -> None:
    from .. import data

    signed = fields | {f"-{name}": -values for name, values in fields.items()}
    loads = sample, signed.get(pressure), signed.get(shear)
    print("  force", ", ".join(f"{x:.5g}" for x in data.force(*loads).tolist()))
    flow, up = sample.directions.get("flow"), sample.directions.get("up")
    if flow is None:
        print("  Drag needs a direction called flow, and lift also one called up.")
        return
    if reference["area"] is None:
        reference = reference | {"area": data.frontal_area(sample, flow).item()}
    text = f"  drag coefficient {data.drag_coefficient(*loads, flow=flow, **reference):.4f}"
    if up is not None:
        text += f", lift {data.lift_coefficient(*loads, flow=flow, up=up, **reference):.4f}"
    print(text, f"({', '.join(f'{name} {value:.5g}' for name, value in reference.items())})")
