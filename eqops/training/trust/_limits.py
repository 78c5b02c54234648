"""Three limits on what is familiar, each calibrated by leaving out one training case at a time.

Values come as ``(cases, measures)`` in units of each measure's tolerance.
"""

import math

import numpy as np
from numpy import ndarray

_FALSE_ALARMS = 0.015  # for each limit; a case must pass about five
_RIDGE = 0.25


class Ranges:
    """Each measure's training range with a margin, less any wide gaps in it.

    The margin is a share of the range. With ``conditions``, it is narrow and there are no gaps, as
    a model interpolates a condition well and extrapolates it badly. A ``relative`` measure is also
    limited by ratio, so that a range of several decades does not reach down to zero.
    """

    def __init__(self, values: ndarray, relative: ndarray, conditions: bool) -> None:
        if conditions:
            margin = min(max(2.5 / len(values), 0.02), 0.2)
        else:
            values = _distinct(values)
            margin = _margin(values)
        ordered = np.sort(values, 0)
        low, high = ordered[0], ordered[-1]
        reach = 1 + margin * (high - low + 1)
        self.low, self.high = low - reach, high + reach
        wide = relative & (low > 0) & (high > 2 * low)
        by_ratio = 0.9 * low[wide] * (low[wide] / high[wide]) ** (2 * margin)
        self.low[wide] = np.maximum(self.low[wide], by_ratio)
        rows, self.gapped = np.nonzero((np.diff(ordered, axis=0) > 2 * reach) & (not conditions))
        self.gaps = ordered[rows, self.gapped], ordered[rows + 1, self.gapped]
        self.reach = reach

    def excess(self, x: ndarray) -> ndarray:
        """How far each measure lies beyond its limit, in margins. Positive is unfamiliar."""
        beyond = np.maximum(self.low - x, x - self.high) / self.reach
        inside = x[self.gapped]
        depth = np.minimum(inside - self.gaps[0], self.gaps[1] - inside)
        np.maximum.at(beyond, self.gapped, depth / self.reach[self.gapped] - 1)
        return beyond


class Ellipsoid:
    """A ridge Mahalanobis distance, which sees an unusual combination of usual values."""

    def __init__(self, values: ndarray) -> None:
        values = _distinct(values)
        count, self.mean = len(values), values.mean(0)
        offsets = values - self.mean
        ridge = _RIDGE + np.square(0.01 * np.ptp(values, axis=0))
        self.precision = np.linalg.inv(offsets.T @ offsets / count + np.diag(ridge))
        squares = ((offsets @ self.precision) * offsets).sum(1)
        # The Sherman-Morrison formula takes each case out of the mean and the covariance.
        kept = max(count - 1, 1)
        left_out = squares * (count / kept) ** 2 / np.maximum(1 - squares / kept, 1e-12)
        self.limit = max(_threshold(left_out) ** 0.5 * (1 + 3 / count), 4.0)
        if count < 5:
            self.limit = math.inf

    def parts(self, x: ndarray) -> ndarray:
        """Each measure's part of the squared distance."""
        offset = x - self.mean
        return offset * (self.precision @ offset)


class Sense:
    """Fisher's discriminant between the training cases and the same with a direction reversed.

    It takes measures that change sign with the direction, and scores 1 for the mean case.
    """

    def __init__(self, values: ndarray) -> None:
        values = _distinct(values)
        count, mean = len(values), values.mean(0)
        offsets = values - mean
        weights = np.linalg.solve(offsets.T @ offsets / count + 0.05 * np.eye(len(mean)), mean)
        separation = weights @ mean
        self.weights = weights / (separation or 1)
        scores = values @ self.weights
        self.low, self.high = scores.min(), scores.max()
        # Few cases lie on one side of some plane by chance, and so does a symmetric shape's noise.
        decisive = separation > 6.25 + 10 * len(mean) / count and (scores < 0).mean() < 0.02
        # Where the sides lie far apart, a case near the middle is unfamiliar too.
        least = 1 - 3.2 * (1 + len(mean) / count) / separation**0.5 if decisive else 0
        self.limit = min(max(least, 0), 0.25) if decisive else -math.inf

    def score(self, x: ndarray) -> float:
        return float(self.weights @ x)


def _distinct(values: ndarray) -> ndarray:
    """One of each case. A shape that recurs under many loads would be its own nearest neighbour."""
    rounded = np.ascontiguousarray(np.round(values * 20) + 0.0)
    first = {row.tobytes(): number for number, row in enumerate(rounded)}
    return values[list(first.values())]


def _threshold(scores: ndarray) -> float:
    """The conformal quantile, or the greatest score where there are too few for it."""
    place = math.ceil((len(scores) + 1) * (1 - _FALSE_ALARMS))
    return np.sort(scores)[min(place, len(scores)) - 1]


def _margin(values: ndarray) -> float:
    """How far a case's most isolated measure may lie from the others, as a share of its range."""
    order = values.argsort(0)
    ordered = np.take_along_axis(values, order, 0)
    gaps = np.diff(ordered, axis=0, prepend=-np.inf, append=np.inf)
    others = np.tile(ordered[-1] - ordered[0], (len(values), 1))
    if len(values) > 1:
        others[[0, -1]] -= gaps[[1, -2]]
    isolation = np.empty_like(values)
    np.put_along_axis(isolation, order, (np.minimum(gaps[:-1], gaps[1:]) - 1) / (others + 1), 0)
    # Very few cases give a wild estimate, and a model that has seen so few deserves little trust.
    return min(max(_threshold(isolation.max(1)), 2 / len(values) ** 0.75), 1.0)
