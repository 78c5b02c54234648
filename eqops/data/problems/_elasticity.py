"""Linear elasticity on quadratic bricks, by scikit-fem."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import scipy

from eqops._extras import require

YOUNG, POISSON = 200e3, 0.3  # steel, in MPa
SHEAR = YOUNG / (2 * (1 + POISSON))
LAME = 2 * SHEAR * POISSON / (1 - 2 * POISSON)


def solve_elasticity(
    pos: np.ndarray,
    bricks: np.ndarray,
    clamped: np.ndarray,
    loaded: np.ndarray,
    force: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``(N, 3)`` displacement and ``(N, 3, 3)`` stress of a steel part at its nodes.

    ``bricks`` holds the ``(E, 3, 3, 3)`` node numbers of 27-node elements, which follow curved
    walls and do not lock in bending. ``clamped`` and ``loaded`` are masks of nodes. Each face whose
    nodes are all loaded takes an equal share of ``force``.
    """
    skfem = require("skfem", "train")
    element = skfem.ElementHex2()
    nodes = bricks[:, *np.rint(2 * element.doflocs.T).astype(int)].T
    mesh = skfem.MeshHex2(pos.T.copy(), nodes.copy())
    basis = skfem.Basis(mesh, element, intorder=4)
    node_of = np.empty(basis.N, dtype=int)  # scikit-fem has its own numbering
    node_of[basis.element_dofs] = nodes

    load = np.outer(_load_shares(bricks, loaded)[node_of], force)
    free = np.flatnonzero(~clamped[node_of])
    unknowns = (free[:, None] + basis.N * np.arange(3)).ravel()
    stiffness = _stiffness(skfem, basis)[unknowns][:, unknowns]
    displacement = np.zeros_like(load)
    options = {"SymmetricMode": True, "DiagPivotThresh": 0.0, "ColPerm": "MMD_AT_PLUS_A"}
    factors = scipy.sparse.linalg.splu(stiffness.T, options=options)
    displacement[free] = factors.solve(load[free].ravel()).reshape(-1, 3)

    nodal = skfem.Basis(mesh, element, quadrature=(element.doflocs.T, np.ones(27)))
    slopes = np.stack([nodal.interpolate(component).grad for component in displacement.T])
    gradient = np.zeros((len(pos), 3, 3))
    np.add.at(gradient, nodes, slopes.transpose(3, 2, 0, 1))
    gradient /= np.bincount(nodes.ravel())[:, None, None]  # the mean over a node's elements
    dilation = np.trace(gradient, axis1=1, axis2=2)[:, None, None]
    stress = SHEAR * (gradient + gradient.swapaxes(1, 2)) + LAME * dilation * np.eye(3)
    return displacement[node_of.argsort()], stress


def _load_shares(bricks: np.ndarray, loaded: np.ndarray) -> np.ndarray:
    """Each node's part of an even traction, which for quadratic faces is Simpson's rule."""
    faces = np.concatenate([bricks.take(end, axis) for axis in (1, 2, 3) for end in (0, 2)])
    shares = np.zeros(len(loaded))
    np.add.at(shares, faces[loaded[faces].all((1, 2))], np.outer([1, 4, 1], [1, 4, 1]))
    return shares / shares.sum()


def _stiffness(skfem: Any, basis: Any) -> Any:
    """Assemble from six scalar forms, which is several times quicker than one vector form."""
    d = {}  # d[i, j] integrates the test function's slope along i times the trial's along j
    for i, j in combinations_with_replacement(range(3), 2):
        form = skfem.BilinearForm(lambda u, v, _, i=i, j=j: v.grad[i] * u.grad[j])
        d[i, j] = form.assemble(basis)
        d[j, i] = d[i, j].T.tocsr()
    blocks = [[LAME * d[i, j] + SHEAR * d[j, i] for j in range(3)] for i in range(3)]
    for i in range(3):
        blocks[i][i] += SHEAR * (d[0, 0] + d[1, 1] + d[2, 2])
    return scipy.sparse.bmat(blocks, format="csr")
