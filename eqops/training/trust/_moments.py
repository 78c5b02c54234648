"""Moments of a surface's positions and normals, up to the fourth order."""

from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

_PAIRS = [(0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (0, 2)]
_PAIR_OF = np.array([[0, 3, 5], [3, 1, 4], [5, 4, 2]])


class Moments(NamedTuple):
    """Means of tensor products of the position ``x`` and the unit normal ``n``."""

    n: ndarray
    xx: ndarray
    xn: ndarray
    nn: ndarray
    xxx: ndarray
    xxn: ndarray
    xnn: ndarray
    nnn: ndarray
    xxxx: ndarray
    xxnn: ndarray
    nnnn: ndarray

    @classmethod
    def of(cls, pos: ndarray, normals: ndarray, oriented: ndarray, shares: ndarray) -> Self:
        """From ``(3, M)`` vectors. Odd powers of the normal count only where it is ``oriented``."""
        terms = np.empty((19, len(shares)))
        terms[0] = np.sqrt(shares)
        np.multiply(pos, terms[0], out=terms[1:4])
        np.multiply(normals, terms[0], out=terms[4:7])
        for row, (i, j) in enumerate(_PAIRS):
            np.multiply(terms[1 + i], pos[j], out=terms[7 + row])
            np.multiply(terms[4 + i], normals[j], out=terms[13 + row])
        terms[4:7] *= oriented
        means = terms @ terms.T
        x, n, xx, nn = np.arange(1, 4), np.arange(4, 7), 7 + _PAIR_OF, 13 + _PAIR_OF
        pairs = [(0, n), (x, x), (x, n), (0, nn), (xx, x), (xx, n), (x, nn), (nn, n)]
        return cls(*(means[a][..., b] for a, b in [*pairs, (xx, xx), (xx, nn), (nn, nn)]))
