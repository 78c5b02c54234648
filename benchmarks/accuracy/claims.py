"""Test the EqGINO paper's claims on one data set, and print a figure and a verdict for each.

python -m benchmarks.accuracy.claims flow
"""

from statistics import fmean

import torch

from ._entrants import Entrant
from ._results import Result, Results, markdown
from .compare import make_parser, open_results

MARGIN = 1.05  # errors closer than this ratio count as equal
SHARING = {
    "free weights": "none",
    "cube orbits": "Oh",
    "exact shells": None,
    "rounded shells": "rounded",
}
SIZES = {"G=4, K=40": "eqgino:groups=4:size=40", "G=2, K=32": "eqgino:groups=2:size=32"}


def claims(results: Results) -> list[list[str]]:
    """Rows of claim, figures and verdict, on the task's first target."""
    target = results.task.targets[0]

    def run(spec: str, rotation: str = "none", augment: bool = False) -> Result:
        return results.get(Entrant.parse(spec, results.task), "any" if augment else None, rotation)

    def error(spec: str, rotation: str = "none", augment: bool = False) -> float:
        return fmean(run(spec, rotation, augment).errors(target))

    def row(claim: str, figures: dict[str, float], holds: bool, form: str = "{:.3f}") -> list[str]:
        listed = "; ".join(f"{name} {form.format(value)}" for name, value in figures.items())
        return [claim, listed, "confirmed" if holds else "not observed here"]

    def sized(specs: dict[str, str]) -> dict[str, float]:
        return {
            f"{name} ({run(s).count('parameters')} parameters)": error(s)
            for name, s in specs.items()
        }

    others = {"GINO": "gino", "Transolver": "transolver"}
    growth = {name: error(spec, "cube") / error(spec) for name, spec in others.items()}
    own_growth = error("eqgino", "cube") / error("eqgino")
    augmented = {name: error(spec, "any", augment=True) for name, spec in others.items()}
    on_cube = {name: error(spec, "cube", augment=True) for name, spec in others.items()}
    plain, everywhere = error("eqgino", "cube"), error("eqgino", "any", augment=True)
    local = error("egnn", "any")
    sharing = sized({name: f"eqgino:orbits={x}" if x else "eqgino" for name, x in SHARING.items()})
    free, *shared = sharing.values()
    sizes = sized(SIZES)
    large, small = sizes.values()
    return [
        row(
            "Models without symmetry get 3 to 20 times worse under the cube's rotations",
            growth,
            all(3 <= ratio <= 20 for ratio in growth.values()),
            "x{:.2f}",
        ),
        row("EqGINO does not move", {"EqGINO": own_growth}, abs(own_growth - 1) < 1e-3, "x{:.4f}"),
        row(
            "Equivariance beats augmentation, on the cube's rotations",
            {"EqGINO, never rotated": plain} | on_cube,
            MARGIN * plain < min(on_cube.values()),
        ),
        row(
            "It still wins when all are trained and tested on any rotation",
            {"EqGINO": everywhere} | augmented,
            MARGIN * everywhere < min(augmented.values()),
        ),
        row(
            "A local equivariant network falls behind a global one, on any rotation",
            {"EGNN": local, "EqGINO": everywhere},
            MARGIN * everywhere < local,
        ),
        row("Sharing weights over orbits costs no accuracy", sharing, max(shared) < MARGIN * free),
        row("G=4 at K=40 is as good as G=2 at K=32", sizes, large < MARGIN * small),
    ]


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    try:
        results = open_results(parser.parse_args(arguments))
        print(markdown(["Claim", "Relative L2, or its growth", "Verdict"], claims(results)))
    except ValueError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    main()
