"""Shape gradients through briefly trained runs, against central differences in float64.

    python -m benchmarks.shape_gradients DATA [MODEL ...]

DATA has the folders ahmedml, shapenetcar-full, simjeb and shapes.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyvista
import torch
from torch import Tensor

from eqops import data, groups
from eqops.data import Sample
from eqops.training import OutOfRangeWarning, Surrogate, train

STEPS = 1e-6, 1e-7  # an error that falls with the step is that of the difference
OPTIONS: dict[str, dict[str, Any]] = {
    "steerable": {"width": 16, "depth": 2},
    "eqgino": {"size": 8, "width": 8, "radius": 0.4},
}
Objective = Callable[[Sample], Tensor]


def errors(objective: Objective, shape: Sample) -> list[float]:
    """For each step, the largest relative error over a stretch, a smooth warp and noise."""
    torch.manual_seed(0)
    offsets = shape.pos - shape.pos.mean(0)
    radius = offsets.square().sum(1).mean().sqrt()
    warp = radius * (offsets / radius @ torch.randn(3, 3).double() + 1).sin()
    pos = shape.pos.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(objective(replace(shape, pos=pos)), pos)
    moves = offsets * torch.eye(3)[0], warp, 0.03 * radius * torch.randn_like(warp)

    def error(move: Tensor) -> float:
        up, down = (objective(replace(shape, pos=shape.pos + x)) for x in (move, -move))
        return abs((gradient * move).sum() * 2 / (up - down) - 1).item()

    return [max(error(step * move) for move in moves) for step in STEPS]


def problems(folder: Path, model: str) -> Iterator[tuple[str, Objective, Sample]]:
    def trained(cases: Any, **settings: Any) -> Surrogate:
        with tempfile.TemporaryDirectory() as out:
            run = train(cases, out, model=model, options=OPTIONS[model], steps=10, **settings)
        return run.to(torch.float64)

    def drag(run: Surrogate, name: str, flow: tuple[int, int, int]) -> Objective:
        return lambda shape: data.drag_coefficient(shape, run(shape)[name], flow=flow)

    *bodies, body = sorted(folder.glob("ahmedml/*.vtp"))
    run = trained(bodies[:2], targets="pMean", directions={"flow": (1, 0, 0), "up": (0, 0, 1)})
    meshes = {
        "Box of 12 triangles": pyvista.Box((0, 1, 0, 0.4, 0, 0.3)).triangulate(),
        "Cube": pyvista.Box((0, 0.6) * 3, level=5).triangulate(),
        "Sphere": pyvista.Sphere(theta_resolution=14, phi_resolution=10),
    }
    shapes = {name: Sample.from_triangles(m.points, m.regular_faces) for name, m in meshes.items()}
    shapes["AhmedML body"] = data.read(body)
    shapes["DrivAer body"] = data.read(folder / "shapes/drivaerml_run1_body.stl")
    shapes["CAD part"] = data.rescaled(data.read(folder / "shapes/idler_riser.STL"), 0.3)
    for name, shape in shapes.items():
        yield f"{name}, drag", drag(run, "pMean", (1, 0, 0)), shape

    cars = data.load_dataset("shapenetcar", folder / "shapenetcar-full")["test"]
    run = trained([cars[0], cars[1]], targets="pressure", directions=["flow", "up"])
    yield "ShapeNet car, drag", drag(run, "pressure", (0, 0, 1)), cars[2]

    brackets = sorted(folder.glob("simjeb/train/*.npz"))
    loads = {"inputs": ["fixed", "loaded"], "directions": {"load": (0, 0, 1)}}
    solid = trained(brackets[:2], targets="ver_stress:vtk", **loads)

    def peak(shape: Sample) -> Tensor:
        stress = groups.six_to_tensor(solid(shape)["ver_stress"], "vtk")
        return data.smooth_peak(shape, groups.von_mises(stress))

    yield "SimJEB bracket, peak stress", peak, data.read(brackets[2])


if __name__ == "__main__":
    warnings.simplefilter("ignore", OutOfRangeWarning)
    for model in sys.argv[2:] or OPTIONS:
        for label, objective, shape in problems(Path(sys.argv[1]), model):
            print(model, label, *(f"{x:.0e}" for x in errors(objective, shape)), flush=True)
