"""The result of an evaluation, as numbers and as a table."""

import json
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

Errors = dict[str, dict[str, float]]  # by target, then by metric

_TITLES = {
    "relative_l2": "relative L2",
    "guess_relative_l2": "trivial guess",
    "centred_relative_l2": "centred",
    "componentwise_relative_l2": "per component",
    "mean_absolute_error": "mean absolute",
    "coverage": "within bound",
    "rotation_spread": "spread",
    "relative_error": "relative",
    "rank_correlation": "rank corr.",
}


@dataclass(frozen=True)
class CaseErrors:
    """One case's errors. ``seen`` is ``"train"`` or ``"validation"`` if the run used it so.

    ``quantities`` holds the predicted and the true value of each force, peak and number.
    """

    name: str
    seen: str | None
    errors: Errors
    familiar: bool | None = None
    quantities: dict[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    """Errors in physical units for each case and target. Printing it gives a table.

    Under rotations each error is their mean, and ``rotation_spread`` is the greatest
    ``relative_l2`` less the least.
    """

    cases: list[CaseErrors]
    rotate: str | None

    @property
    def counted(self) -> list[CaseErrors]:
        """The cases that the run was not trained on or, if there are none, all."""
        return [case for case in self.cases if case.seen != "train"] or self.cases

    @property
    def overall(self) -> Errors:
        """The mean over the :attr:`counted` cases."""
        return _mean(self.counted)

    @property
    def mean_of_all(self) -> Errors:
        """The mean over every case, as benchmarks with a fixed test split report it."""
        return _mean(self.cases)

    @property
    def worst(self) -> dict[str, str]:
        """For each target, the case with the greatest relative L2 error."""
        return {
            target: max(self.cases, key=lambda case: case.errors[target]["relative_l2"]).name
            for target in self.overall
        }

    @property
    def pairs(self) -> dict[str, list[tuple[float, float]]]:
        """For each quantity, its predicted and true value in the counted cases that have it."""
        names = dict.fromkeys(name for case in self.counted for name in case.quantities)
        return {n: [c.quantities[n] for c in self.counted if n in c.quantities] for n in names}

    @property
    def quantities(self) -> Errors:
        """The errors of forces, peaks and numbers, and Spearman's correlation with the truth."""
        return {name: _agreement(pairs) for name, pairs in self.pairs.items()}

    def to_json(self) -> dict[str, Any]:
        """Plain values. An error relative to a truth of zero is None."""
        keys = ("overall", "mean_of_all", "worst", "quantities")
        text = json.dumps({key: getattr(self, key) for key in keys} | asdict(self))
        return json.loads(text, parse_constant=lambda _: None)

    def __str__(self) -> str:
        rows = {}
        for case in self.cases:
            marks = ", ".join(filter(None, [case.seen, "unfamiliar" * (case.familiar is False)]))
            rows[case.name + (marks and f" ({marks})")] = case.errors
        rows["mean of all"] = self.mean_of_all
        if len(self.counted) < len(self.cases):
            rows[f"mean of the {len(self.counted)} not trained on"] = self.overall
        tables = [
            _table(target, {name: errors[target] for name, errors in rows.items()})
            + f"\nworst case: {worst}"
            for target, worst in self.worst.items()
        ]
        return "\n\n".join([*tables, _table("quantity", self.quantities)])


def _mean(cases: Sequence[CaseErrors]) -> Errors:
    return {
        target: {m: fmean(case.errors[target][m] for case in cases) for m in metrics}
        for target, metrics in cases[0].errors.items()
    }


def _agreement(pairs: Sequence[tuple[float, float]]) -> dict[str, float]:
    from scipy.stats import spearmanr

    error, size = fmean(abs(a - b) for a, b in pairs), fmean(abs(b) for _, b in pairs)
    with warnings.catch_warnings(action="ignore"):  # constants have no ranks
        rank = float(spearmanr(*zip(*pairs, strict=True))[0]) if len(pairs) > 2 else math.nan
    return {
        "mean_absolute_error": error,
        "relative_error": error / size if size else math.nan,
        "rank_correlation": rank,
    }


def _table(title: str, rows: Mapping[str, Mapping[str, float]]) -> str:
    keys = [key for key in _TITLES if key in next(iter(rows.values()))]
    width = max(map(len, [title, *rows]))
    lines = [f"{title:{width}}" + "".join(f"{_TITLES[key]:>15}" for key in keys)]
    lines += [f"{n:{width}}" + "".join(f"{row[k]:15.4g}" for k in keys) for n, row in rows.items()]
    return "\n".join(lines)
