"""Check the solvers of the generated problems against theory and by refinement.

python -m benchmarks.accuracy.solvers [--picture docs/images/problems.png]
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import KDTree
from scipy.special import elliprd

from eqops.data import elastic_brackets, potential_flow
from eqops.data.problems._bodies import random_body, sphere_mesh
from eqops.data.problems._brackets import random_bracket
from eqops.data.problems._elasticity import POISSON, SHEAR, YOUNG, solve_elasticity
from eqops.data.problems._panels import surface_velocity
from eqops.data.problems._problems import BODY_POINTS, HARD_PANELS, SIMPLE_PANELS

from ._results import markdown

FLOW = np.array([6.0, 2.0, 3.0]) / 7
FORCE = 1000 * np.array([6.0, 2.0, -3.0]) / 7


def ellipsoid_errors(panels: int) -> dict[str, float]:
    """On an ellipsoid, the exact velocity is the tangential part of one constant vector."""
    axes = np.array([1.0, 0.55, 0.4])
    unit, _ = sphere_mesh(BODY_POINTS)
    depolarisation = np.array(
        [axes.prod() / 3 * elliprd(*np.roll(axes**2, 2 - i)) for i in range(3)]
    )
    constant = FLOW / (1 - depolarisation)
    normals = unit / axes / np.linalg.norm(unit / axes, axis=1, keepdims=True)
    exact = constant - normals * (normals @ constant)[:, None]
    return _flow_errors(surface_velocity(lambda u: u * axes, FLOW, unit, panels), exact)


def body_errors(seed: int, hard: bool, panels: int, finer: int) -> dict[str, float]:
    body, (unit, _) = random_body(np.random.default_rng(seed), hard), sphere_mesh(BODY_POINTS)
    return _flow_errors(*(surface_velocity(body, FLOW, unit, n) for n in (panels, finer)))


def cantilever_errors(cells: int) -> dict[str, float]:
    """A bar of 200 x 20 x 10 mm under an oblique end load, against Timoshenko's beam."""
    length, width, height = 200.0, 20.0, 10.0
    x = np.linspace(0, length, 2 * cells + 1)
    y, z = np.outer([width, height], np.linspace(-0.5, 0.5, 5))
    grid = np.stack(np.meshgrid(x, y, z, indexing="ij"), -1)
    pos = grid.reshape(-1, 3)
    bricks = sliding_window_view(np.arange(len(pos)).reshape(grid.shape[:3]), (3, 3, 3))
    root, middle, tip = (np.isclose(pos[:, 0], at) for at in (0, length / 2, length))
    displacement, stress = solve_elasticity(
        pos, bricks[::2, ::2, ::2].reshape(-1, 3, 3, 3), root, tip, FORCE
    )
    area = width * height
    inertia = area * np.array([width, height]) ** 2 / 12
    shear_area = area * 10 * (1 + POISSON) / (12 + 11 * POISSON)
    sideways = length**3 / (3 * YOUNG * inertia) + length / (SHEAR * shear_area)
    deflection = FORCE * np.array([length / (YOUNG * area), *sideways])
    axial = FORCE[0] / area - length / 2 * pos[middle, 1:] @ (FORCE[1:] / inertia)
    return {
        "tip displacement": _relative(displacement[tip].mean(0), deflection),
        "axial stress at mid-span": _relative(stress[middle, 0, 0], axial),
    }


def bracket_errors(seed: int) -> dict[str, float]:
    """Against a mesh with eight times the elements, at the points that a sample keeps."""
    bracket = random_bracket(np.random.default_rng(seed))
    coarse, fine = bracket.mesh(), bracket.mesh(refinement=2)
    kept = np.unique(coarse.tetrahedra())
    twins = KDTree(fine.pos).query(coarse.pos[kept])[1]
    (u, s), (fine_u, fine_s) = (solve_elasticity(*mesh, FORCE) for mesh in (coarse, fine))
    free = ~coarse.clamped[kept]
    return {
        "displacement": _relative(u[kept], fine_u[twins]),
        "stress": _relative(s[kept], fine_s[twins]),
        "stress off the wall": _relative(s[kept][free], fine_s[twins][free]),
    }


def _flow_errors(velocity: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    pressures = (1 - (v**2).sum(1) for v in (velocity, truth))
    return {"velocity": _relative(velocity, truth), "pressure": _relative(*pressures)}


def _relative(values: np.ndarray, truth: np.ndarray) -> float:
    return float(np.linalg.norm(values - truth) / np.linalg.norm(truth))


def draw(path: Path) -> None:
    from matplotlib.figure import Figure
    from mpl_toolkits.mplot3d.art3d import Poly3DCollection

    bodies = potential_flow(1) + potential_flow(3, hard=True)
    shown = [(s, "pressure") for s in bodies] + [(s, "von_mises") for s in elastic_brackets(4)]
    figure = Figure((9, 4.4), layout="constrained")
    for number, (sample, field) in enumerate(shown, 1):
        pos, faces = sample.pos.numpy(), sample.faces.numpy()
        colours = sample.fields[field].numpy()[faces].mean(1)
        axes = figure.add_subplot(2, 4, number, projection="3d", title=sample.name)
        axes.add_collection(Poly3DCollection(pos[faces], array=colours, antialiased=False))
        axes.set(**{f"{name}lim": (x.min(), x.max()) for name, x in zip("xyz", pos.T, strict=True)})
        axes.set_box_aspect(np.ptp(pos, axis=0), zoom=1.15)
        axes.view_init(25, -130)
        axes.set_axis_off()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, help="draw some cases instead")
    if path := parser.parse_args().picture:
        return draw(path)
    checks = {
        f"Ellipsoid, {n} x {n} panels, against the exact flow": [ellipsoid_errors(n)]
        for n in (20, SIMPLE_PANELS, HARD_PANELS)
    }
    for name, hard, n in [("simple", False, SIMPLE_PANELS), ("hard", True, HARD_PANELS)]:
        label = f"Three {name} bodies, {n} x {n} panels, against {2 * n} x {2 * n}"
        checks[label] = [body_errors(seed, hard, n, 2 * n) for seed in range(3)]
    checks["Cantilever, 20 x 2 x 2 bricks, against beam theory"] = [cantilever_errors(20)]
    checks["Two brackets, against eight times the bricks"] = [bracket_errors(s) for s in range(2)]
    rows = [
        [label, ", ".join(f"{key} {max(case[key] for case in cases):.2%}" for key in cases[0])]
        for label, cases in checks.items()
    ]
    print(markdown(["Check", "Largest relative L2 difference"], rows))


if __name__ == "__main__":
    main()
