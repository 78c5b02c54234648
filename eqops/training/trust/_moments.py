"""Moments of a surface's positions and normals, up to the fourth order."""

from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

# Every moment is a mean product of two of 19 terms: 1, x, n, and the distinct parts of xx and nn.
_PAIR = np.array([[0, 3, 5], [3, 1, 4], [5, 4, 2]])
_ONE, _X, _N, _XX, _NN = np.array(0), np.arange(1, 4), np.arange(4, 7), 7 + _PAIR, 13 + _PAIR
_FACTORS = [(_ONE, _N), (_X, _X), (_X, _N), (_ONE, _NN), (_XX, _X), (_XX, _N), (_X, _NN), (_NN, _N)]
_FACTORS += [(_XX, _XX), (_XX, _NN), (_NN, _NN)]
_PLACES = [np.add.outer(19 * a, b) for a, b in _FACTORS]
_PIECE = 4096  # keeps the terms in the processor's cache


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
    def of(
        cls, pos: ndarray, normals: ndarray | None, oriented: ndarray | None, shares: ndarray
    ) -> Self:
        """From ``(3, M)`` vectors. Odd powers of the normal count only where it is ``oriented``."""
        means = np.zeros((19, 19))
        for start in range(0, len(shares), _PIECE):
            rows = slice(start, start + _PIECE)
            root = np.sqrt(shares[rows])
            terms = np.zeros((19, len(root)), pos.dtype)
            terms[0] = root
            for vectors, first, second in ((pos, 1, 7), (normals, 4, 13)):
                if vectors is not None:
                    v = vectors[:, rows]
                    weighted = np.multiply(v, root, out=terms[first : first + 3])
                    np.multiply(weighted, v, out=terms[second : second + 3])
                    np.multiply(weighted[:2], v[1:], out=terms[second + 3 : second + 5])
                    np.multiply(weighted[0], v[2], out=terms[second + 5])
            if oriented is not None:
                terms[4:7] *= oriented[rows]
            means += terms @ terms.T
        return cls(*map(means.take, _PLACES))
