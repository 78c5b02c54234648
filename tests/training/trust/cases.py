"""Small shapes with a front, a back and holes."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import torch

from eqops.data import Sample
from eqops.training import Field
from eqops.training.trust import Reference, describe

FLOW_AND_UP = {"flow": [1.0, 0, 0], "up": [0, 0, 1.0]}


def schema(directions=(), inputs=(), conditions=()):
    """All that ``describe`` may ask of a schema. Each field is ``NAME:TYPE``."""
    groups = {"directions": directions, "inputs": inputs, "conditions": conditions}
    return SimpleNamespace(
        **{name: [Field(*spec.split(":")) for spec in specs] for name, specs in groups.items()}
    )


def judge_by(samples, schema, **options):
    reference = Reference.fit({s.name: describe(s, schema, **options) for s in samples})
    return lambda sample: reference.judge(describe(sample, schema, **options))


def along(sample, **directions):
    return replace(sample, directions=sample.directions | directions)


def grid(pos, **rest):
    """A surface from ``(rows, columns, 3)`` points that wrap round in both indices."""
    a = np.arange(pos[..., 0].size).reshape(pos.shape[:2])
    b, c, d = np.roll(a, -1, 0), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 1)
    faces = np.concatenate([np.stack(t, -1).reshape(-1, 3) for t in ((a, b, c), (a, c, d))])
    return Sample.from_triangles(pos.reshape(-1, 3), faces, **rest)


def car(number, points=600):
    """A body that is blunt in front, and flat below."""
    from scipy.spatial import ConvexHull

    rng = np.random.default_rng(number)
    x, angle = np.linspace(-1, 1, points + 2)[1:-1], 2.39996 * np.arange(points)
    unit = np.stack([x, np.sqrt(1 - x**2) * np.cos(angle), np.sqrt(1 - x**2) * np.sin(angle)], 1)
    pos = unit * rng.uniform(0.85, 1.15, 3) * [2.2, 1, 0.7]
    pos[:, 2] *= np.where(unit[:, 2] > 0, 1 - rng.uniform(0.3, 0.6) * x, 0.3)
    faces = ConvexHull(unit).simplices
    return Sample.from_triangles(pos, faces, directions=FLOW_AND_UP, name=f"car{number}")


def torus():
    u, v = np.meshgrid(*[np.linspace(0, 2 * np.pi, n, endpoint=False) for n in (40, 16)])
    ring = 1 + 0.4 * np.cos(v)
    pos = np.stack([1.4 * ring * np.cos(u), 0.8 * ring * np.sin(u), 0.5 * np.sin(v)], -1)
    return grid(pos, directions=FLOW_AND_UP, name="torus")


def plate(number, stretch=1.0, power=2, sides=8):
    """A plate with a superelliptic hole, fixed at one end and pulled at the other."""
    rng = np.random.default_rng(number)
    x, y, z, radius, shift = rng.uniform([46, 18, 3, 5, -20], [60, 24, 4.5, 11, 0])
    t = np.linspace(-1, 1, sides, endpoint=False)
    square = np.concatenate([(1 + 1j * t) * 1j**k for k in range(4)])
    hole = square / (abs(square.real) ** power + abs(square.imag) ** power) ** (1 / power)
    inner = shift + radius * (hole.real / stretch + 1j * hole.imag)
    outer = x * square.real + 1j * y * square.imag
    rings = [(inner, z), (outer, z), (outer, -z), (inner, -z)]
    pos = np.stack([np.stack([r.real, r.imag, 0 * r.real + h], 1) for r, h in rings])
    ends = torch.tensor(pos[..., 0].ravel())
    return grid(
        pos,
        fields={"fixed": (ends == -x).double(), "loaded": (ends == x).double()},
        directions={"load": [1, rng.uniform(-0.075, 0.075), 0]},
        conditions={"force": rng.uniform(6e3, 14e3)},
        name=f"plate{number}",
    )
