"""How far a saved run's prediction moves when a triangle mesh is turned or meshed finer.

python -m benchmarks.accuracy.robustness RUN MESH

Turned copies are written to files and predicted by ``eqops predict``, as a user would.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyvista
import torch

import eqops
from eqops.data import Sample, read
from eqops.groups import random_rotation
from eqops.training import relative_l2

from ._results import markdown


def subdivided(sample: Sample, chosen: np.ndarray) -> Sample:
    """Cut the chosen triangles in four. The old points keep their rows."""
    pos, faces = sample.pos.numpy(), sample.faces.numpy()
    sides = np.sort(np.stack([faces[chosen], np.roll(faces[chosen], -1, 1)], 2), 2)
    edges, number = np.unique(sides.reshape(-1, 2), axis=0, return_inverse=True)
    nodes = np.concatenate([faces[chosen], len(pos) + number.reshape(-1, 3)], 1)
    quarters = nodes[:, [0, 3, 5, 3, 1, 4, 5, 4, 2, 3, 4, 5]].reshape(-1, 3)
    points = np.concatenate([pos, pos[edges].mean(1)])
    return Sample.from_triangles(points, np.concatenate([faces[~chosen], quarters]))


def through_command(run: Path, sample: Sample, matrix: torch.Tensor, shift: float) -> Sample:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "moved.vtp")
        points = (sample.pos @ matrix.T + shift).numpy()
        pyvista.PolyData.from_regular_faces(points, sample.faces.numpy()).save(path)
        flags = [
            f"--direction={name}={','.join(map(str, (matrix @ vector).tolist()))}"
            for name, vector in sample.directions.items()
        ]
        command = [sys.executable, "-m", "eqops", "predict", run, path, "--out", f"{folder}/out"]
        subprocess.run([*command, *flags], check=True, capture_output=True)
        return read(f"{folder}/out/moved.vtp")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("mesh", type=Path)
    args = parser.parse_args()
    torch.manual_seed(0)
    surrogate = eqops.load(args.run)
    sample = surrogate.complete(read(args.mesh))
    expected, rows = surrogate(sample), {}

    for label, matrix in [("Rotated", random_rotation()), ("Mirrored", -random_rotation())]:
        fields = through_command(args.run, sample, matrix, shift=100).fields
        moved = Sample(
            sample.pos,
            sample.weights,
            fields={n: fields[f"{n}_pred"] for n in expected},
            directions=sample.directions,
        )
        rows[f"{label} and shifted"] = surrogate.schema.transform(moved, matrix.T).fields
    along = sample.pos[sample.faces, 0].mean(1).numpy()
    for label, chosen in [("All", along < np.inf), ("Half", along < np.median(along))]:
        finer = surrogate(subdivided(sample, chosen), directions=sample.directions)
        rows[f"{label} subdivided"] = {name: y[: len(sample.pos)] for name, y in finer.items()}

    cells = [
        [label, *(f"{relative_l2(fields[name], y):.1e}" for name, y in expected.items())]
        for label, fields in rows.items()
    ]
    print(markdown(["Mesh", *expected], cells))


if __name__ == "__main__":
    main()
