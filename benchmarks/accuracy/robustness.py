"""How far a saved run's prediction moves when a triangle mesh is rotated or meshed finer.

python -m benchmarks.accuracy.robustness RUN MESH

Rotated copies are written to files and predicted by ``eqops predict``, as a user would.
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
from tests.data.meshes import subdivided

from ._results import markdown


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

    for label, matrix in [("Rotated", random_rotation()), ("Reflected", -random_rotation())]:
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
        mesh = subdivided(sample.pos.numpy(), sample.faces.numpy(), chosen)
        finer = surrogate(Sample.from_triangles(*mesh), directions=sample.directions)
        rows[f"{label} subdivided"] = {name: y[: len(sample.pos)] for name, y in finer.items()}

    cells = [
        [label, *(f"{relative_l2(fields[name], y):.1e}" for name, y in expected.items())]
        for label, fields in rows.items()
    ]
    print(markdown(["Mesh", *expected], cells))


if __name__ == "__main__":
    main()
