"""Small cases with simple answers, and models small enough to train in a second."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import ConvexHull

from eqops.data import Sample, write

TINY = {
    "eqgino": {"size": 6, "width": 16, "radius": 0.6, "depth": 1},
    "steerable": {"width": 16, "depth": 1, "channels": 2},
}
SETTINGS = {
    "targets": ["p", "u"],
    "directions": {"flow": [1, 0, 0]},
    "model": "eqgino",
    "options": TINY["eqgino"],
    "steps": 2,
}


def body(number, points=500):
    """An ellipsoid whose pressure rises with the radius, and whose velocity is tangent to it."""
    rng = np.random.default_rng(number)
    height, angle = np.linspace(-1, 1, points + 2)[1:-1], 2.4 * np.arange(points) + number
    ring = np.sqrt(1 - height**2)
    unit = np.stack([height, ring * np.cos(angle), ring * np.sin(angle)], 1)
    pos = unit * rng.uniform(0.95, 1.05, 3) * [2, 1, 0.7]
    fields = {"p": 1000 + 50 * (pos**2).sum(1), "u": 30 * ([1, 0, 0] - unit * unit[:, :1])}
    return Sample.from_triangles(
        pos, ConvexHull(unit).simplices, fields=fields, name=f"body{number}"
    )


def save(folder, samples, suffix=".npz"):
    for sample in samples:
        write(sample, folder / f"{sample.name}{suffix}")
    return folder


def same_weights(a, b):
    a, b = a.network.weights(), b.network.weights()
    return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)


def solved(n, **conditions):
    """A pressure that grows with the speed, and a number that grows with the body."""
    b, speed = body(n, 300), 1 + (n * 0.618) % 1
    noise = 0.1 * torch.randn(300, generator=torch.Generator().manual_seed(n))
    p = speed**2 * (b.pos.square().sum(1) / 4 - b.normals[:, 0] + noise)
    numbers = {"speed": speed, "bulk": b.pos.square().sum(1).mean().item() * speed}
    return replace(b, fields={"p": p}, conditions=numbers | conditions)


UNSEEN = [solved(n) for n in range(100, 130)]
