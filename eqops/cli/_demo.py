"""``eqops demo``."""

from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from ._arguments import option

_UNSEEN = 8


def demo(
    out: Annotated[Path | None, option("FOLDER", "Where to write (a new eqops-demo).")] = None,
    model: Annotated[
        str, typer.Option(metavar="steerable|eqgino", help="The model.")
    ] = "steerable",
    bodies: Annotated[int, typer.Option(metavar="N", min=1, help="Bodies to train on.")] = 128,
    steps: Annotated[int, typer.Option(metavar="N", min=1, help="Training steps.")] = 1000,
) -> None:
    """Learn the flow around random bodies, from data made on the spot."""
    from .. import data, training

    numbered = (Path(f"eqops-demo-{n}" if n > 1 else "eqops-demo") for n in count(1))
    out = out or next(folder for folder in numbered if not folder.exists())
    if out.exists() and any(out.iterdir()):
        raise FileExistsError(f"{out} is not empty. Choose another --out.")

    print(f"Solving potential flow around {_UNSEEN + bodies} random bodies.", flush=True)
    cases = data.potential_flow(_UNSEEN + bodies, cache=False)
    unseen = cases[:_UNSEEN]
    surrogate = training.train(
        cases[_UNSEEN:],
        out / "run",
        targets=["pressure", "velocity"],
        directions=["flow"],
        model=model,
        steps=steps,
        validation=0,
    )

    print(f"\nRelative L2 error on {_UNSEEN} unseen bodies")
    print(f"{'':18}{'pressure':>10}{'velocity':>10}")
    for label, rotate in [("as given", None), ("randomly rotated", "any")]:
        errors = training.evaluate(surrogate, unseen, rotate=rotate).overall.values()
        print(f"{label:18}" + "".join(f"{error['relative_l2']:10.4f}" for error in errors))

    print()
    body, picture = unseen[0], out / "pressure.png"
    surrogate.write(body, out)
    truth, prediction = body.fields["pressure"], surrogate(body)["pressure"]
    data.plot_comparison(body, truth, prediction, picture, title="Pressure on an unseen body")
    print(f"Wrote {picture}.")
