"""Telling when a case lies outside what a run was trained on."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

from ..data import Sample
from ._schema import Schema, point_values, unit_direction

Ranges = Mapping[str, list[float]]

# For each kind of measure: how far past the training range it may lie, and the usual cause.
_ALLOWED = {
    "size": (lambda low, high: (low / 1.5, high * 1.5), "Check its unit of length."),
    "condition": (
        lambda low, high: (low - (slack := 0.1 * (high - low) + 1e-6 * abs(high)), high + slack),
        "Check its unit.",
    ),
    "magnitude": (lambda low, high: (low / 3, high * 3), "Check its unit."),
    "share": (lambda low, high: (low - 0.25, high + 0.25), "Surfaces and volumes do not mix."),
    "spread": (lambda low, high: (low - 0.15, high + 0.15), "Check that direction."),
    "skewness": (lambda low, high: (low - 0.3, high + 0.3), "Check the sign of that direction."),
    "cosine": (lambda low, high: (low - 0.1, high + 0.1), "Check those directions."),
    "tilt": (
        lambda low, high: (low - 5, high + 5),
        "EqGINO is exact only for quarter turns: align the case with the axes.",
    ),
}


class OutOfRangeWarning(UserWarning):
    """A case differs from all training cases in size, conditions, inputs or direction."""


def measure(sample: Sample, schema: Schema, *, tilt: bool) -> dict[str, float]:
    """Numbers that place a case. Only ``tilt``, from the nearest axis, changes as it turns."""
    share = sample.weights / sample.weights.sum()
    offsets = sample.pos - share @ sample.pos
    size = (share @ offsets.square().sum(1)).sqrt()
    found = {"size (root mean square radius)": size.item()}
    found |= {f"condition {f.name}": sample.conditions[f.name] for f in schema.conditions}
    for field in schema.inputs:
        magnitude = point_values(sample, field.name).square().mean().sqrt()
        found[f"magnitude of {field.name}"] = magnitude.item()
    if sample.normals is not None:
        found["share of points on the boundary"] = sample.normals.any(1).double().mean().item()
    axes = {field.name: unit_direction(sample, field.name) for field in schema.directions}
    for name, axis in axes.items():
        along = offsets @ axis / size
        spread = (share @ along.square()).sqrt()
        found[f"spread along {name} (as a share of the size)"] = spread.item()
        found[f"skewness along {name}"] = (share @ along**3 / spread.clamp(min=0.05) ** 3).item()
        if tilt:
            angle = axis.abs().max().clamp(max=1).acos().rad2deg()
            found[f"tilt of {name} from the axes (degrees)"] = angle.item()
    for a, b in combinations(axes, 2):
        found[f"cosine between {a} and {b}"] = (axes[a] @ axes[b]).item()
    return found


def span(measures: Iterable[Mapping[str, float]], earlier: Ranges) -> Ranges:
    """The least and the greatest of each measure, together with ``earlier`` ranges."""
    ranges = dict(earlier)
    for found in measures:
        for label, value in found.items():
            low, high = ranges.get(label, (value, value))
            ranges[label] = [min(low, value), max(high, value)]
    return ranges


def departures(found: Mapping[str, float], ranges: Ranges) -> Iterator[str]:
    for label, (low, high) in ranges.items():
        widen, remedy = _ALLOWED[label.split()[0]]
        least, most = widen(low, high)
        if label in found and not least <= found[label] <= most:
            yield (
                f"the {label} is {found[label]:.4g}, outside the training range "
                f"{low:.4g} to {high:.4g}. {remedy}"
            )
