"""Measure what a run flags as unfamiliar, how well its bounds cover, and what both cost.

DATA holds shapenetcar-full/, simjeb/ and solvers/calculix/. Runs are trained with default settings
into RUNS/cars and RUNS/brackets, unless they are there.
"""

import argparse
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pyvista as pv
import torch
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr

import eqops
from eqops import data
from eqops.data import Sample
from eqops.training import OutOfRangeWarning, Surrogate, train

Variants = Iterator[tuple[str, Sample]]
CARS = {"targets": "pressure", "directions": {"flow": (0, 0, 1), "up": (0, 1, 0)}}
MARKERS = {"inputs": ["fixed", "loaded"]}
BRACKETS = MARKERS | {
    "targets": ["ver_displacement", "ver_stress:vtk"],
    "directions": {"load": (0, 0, 1)},
}
PLATES = {"targets": "ERROR", "check_symmetry": False}  # the decks give the inputs


class Pointwise(torch.nn.Module):
    """The cheapest equivariant model, for where only familiarity is measured."""

    def __init__(self, irreps_in, irreps_out, **_) -> None:
        super().__init__()
        self.linear = eqops.nn.Linear(irreps_in, irreps_out)

    def forward(self, pos, features, **_) -> torch.Tensor:
        return self.linear(features)


def mesh(sample: Sample) -> pv.PolyData:
    return pv.PolyData.from_regular_faces(sample.pos.numpy(), sample.faces.numpy())


def surface(shape: pv.PolyData) -> Sample:
    shape = shape.triangulate().clean()
    return Sample.from_triangles(shape.points, shape.regular_faces)


def rotation(axis: str, degrees: float) -> torch.Tensor:
    return torch.from_numpy(Rotation.from_euler(axis, degrees, degrees=True).as_matrix())


def car_variants(car: Sample) -> Variants:
    yield "as it is", car
    shape = mesh(car)
    yield "remeshed with half the faces", surface(shape.decimate(0.5))
    poses = {"backwards": ("y", 180), "upside down": ("z", 180), "on its side": ("z", 90)}
    for name, pose in (poses | {f"yawed by {a}°": ("y", a) for a in (5, 30)}).items():
        yield name, Sample.from_triangles(car.pos @ rotation(*pose).T, car.faces)
    yield "halved lengthwise", surface(shape.clip("x", origin=shape.center))
    yield "front half", surface(shape.clip("z", origin=shape.center))


def other_shapes(car: Sample) -> Variants:
    """Simple bodies, stretched to the bounding box of a car."""
    along = {"direction": (0, 0, 1)}
    shapes = [pv.Sphere(), pv.Box(), pv.Cylinder(**along), pv.Capsule(**along), pv.Cone(**along)]
    for shape in (*shapes, pv.ParametricTorus(), pv.ParametricSuperEllipsoid(n1=0.4, n2=0.4)):
        shape.points = shape.points / np.ptp(shape.points, axis=0) * np.ptp(car.pos.numpy(), axis=0)
        yield "another shape of its size", surface(shape)


def load_variants(case: Sample, axes: str) -> Variants:
    yield "as it is", case
    load = case.directions["load"]
    yield "load reversed", replace(case, directions={"load": -load})
    nominal = load.round()
    for axis in axes:
        for degrees in (-11, 11):
            tilted = rotation(axis, degrees) @ nominal
            yield f"load at 11° about {axis}", replace(case, directions={"load": tilted})


def hole_variants(plate: Sample) -> Variants:
    """The plate with its mesh morphed, so that its round hole takes another outline."""
    xy = plate.pos[:, :2].numpy()
    low, high = xy.min(0), xy.max(0)
    inner = ((xy > low + 1e-3) & (xy < high - 1e-3)).all(1)
    rim = xy[inner & (plate.normals[:, :2].norm(dim=1) > 0.9).numpy()]
    *centre, _ = np.linalg.lstsq(np.c_[2 * rim, np.ones(len(rim))], (rim**2).sum(1))[0]
    radius = np.linalg.norm(rim - centre, axis=1).mean()
    distance = np.linalg.norm(xy - centre, axis=1)
    x, y = abs(xy - centre).T / distance + 1e-12
    room = min(*(centre - low), *(high - centre)) - radius
    fade = np.clip(1 - (distance - radius) / room, 0, 1) * radius / distance

    def slot(along: np.ndarray, across: np.ndarray) -> np.ndarray:
        return np.where(across > along, 0.5 / across, along)

    outlines = {
        "slot across the load": slot(y, x),
        "slot along the load": slot(x, y),
        "elliptic hole, 4 to 3": 1 / np.hypot(x / 0.75, y),
        "square hole": 0.8 / np.maximum(x, y),
    }
    for name, outline in outlines.items():
        pos = plate.pos.clone()
        pos[:, :2] += torch.from_numpy((xy - centre) * (fade * (outline - 1))[:, None])
        yield name, replace(plate, pos=pos)


def count(run: Surrogate, variants: Variants, flags: dict[str, list[bool]]) -> None:
    for name, sample in variants:
        flags[name].append(not run.check_range(run.complete(sample)).familiar)


def print_flags(title: str, flags: dict[str, list[bool]]) -> None:
    for name, found in flags.items():
        print(f"| {title} | {name} | {sum(found)} of {len(found)} |", flush=True)


def print_bounds(run: Surrogate, cases: list[Sample]) -> None:
    """The constant bound is the best one: it is chosen on the test errors, for equal coverage."""
    predictions = [run(case) for case in cases]
    for field in run.schema.targets:
        name = field.name
        errors = [
            field.to_irreps(p[name] - case.field(name)).norm(dim=1)
            for p, case in zip(predictions, cases, strict=True)
        ]
        bounds = [p.bounds[name] for p in predictions]
        error, bound = torch.cat(errors).numpy(), torch.cat(bounds).numpy()
        covered, widest = error <= bound, bound >= np.quantile(bound, 0.9)
        constant = np.quantile(error, covered.mean())
        ranks = spearmanr([x.mean() for x in errors], [x.mean() for x in bounds])[0]
        print(
            f"| {name} | covers {covered.mean():.1%} | width {bound.mean() / constant:.2f} of a "
            f"constant | widest tenth: covers {covered[widest].mean():.0%}, the constant "
            f"{(error <= constant)[widest].mean():.0%} | rank correlation: points "
            f"{spearmanr(error, bound)[0]:.2f}, cases {ranks:.2f} |",
            flush=True,
        )


def print_cost(run: Surrogate, case: Sample, repeats: int) -> None:
    """The processor time of a prediction, and how much of it goes on trust."""
    seconds: dict[str, float] = defaultdict(float)

    def timed(name: str, function: Callable) -> Callable:
        def call(*args):
            start = time.process_time()
            result = function(*args)
            seconds[name] += (time.process_time() - start) / repeats
            return result

        return call

    with (
        mock.patch.object(run, "check_range", timed("familiarity", run.check_range)),
        mock.patch.object(run.experience, "bound", timed("bounds", run.experience.bound)),
    ):
        for _ in range(repeats):
            timed("whole", run)(case)
    rest = 2 * seconds["whole"] - sum(seconds.values())
    parts = " | ".join(f"{name} +{seconds[name] / rest:.1%}" for name in ("familiarity", "bounds"))
    print(f"| {len(case.pos):,} points | {rest:.3f} s | {parts} |", flush=True)


def trained(cases: list[Sample], folder: Path, settings: dict) -> Surrogate:
    return eqops.load(folder) if folder.exists() else train(cases, folder, **settings)


def cars(folder: Path, runs: Path) -> None:
    splits = data.load_dataset("shapenetcar", folder / "shapenetcar-full")
    run, tests = trained(splits["train"], runs / "cars", CARS), list(splits["test"])
    flags = defaultdict(list)
    for car in tests:
        count(run, car_variants(car), flags)
    for car in tests[:5]:
        count(run, other_shapes(car), flags)
    print_flags("Cars", flags)
    print_bounds(run, tests)


def brackets(folder: Path, runs: Path) -> None:
    run = trained(data.find_files([folder / "simjeb/train"]), runs / "brackets", BRACKETS)
    tests = [run.complete(data.read(f)) for f in data.find_files([folder / "simjeb/test"])]
    flags = defaultdict(list)
    for bracket in tests:
        count(run, load_variants(bracket, "xy"), flags)
    print_flags("Brackets", flags)
    print_bounds(run, tests)


def plates(folder: Path, runs: Path) -> None:
    """Each plate is left out in turn. Familiarity does not depend on the model."""
    cases = [data.read(path) for path in sorted(folder.glob("solvers/calculix/*.frd"))]
    flags = defaultdict(list)
    for plate in cases:
        with tempfile.TemporaryDirectory() as place:
            others = [case for case in cases if case is not plate]
            run = train(others, Path(place, "run"), model=Pointwise, steps=1, **PLATES)
        count(run, load_variants(plate, "yz"), flags)
        count(run, hole_variants(plate), flags)
    print_flags("Plates", flags)


def cost(folder: Path, runs: Path) -> None:
    splits = data.load_dataset("shapenetcar", folder / "shapenetcar-full")
    run, car = trained(splits["train"], runs / "cars", CARS), splits["test"][0]
    run(car)
    for splittings, repeats in ((0, 20), (2, 2), (4, 1)):
        print_cost(run, surface(mesh(car).subdivide(splittings)), repeats)


def main() -> None:
    parts = {part.__name__: part for part in (cars, brackets, plates, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    warnings.simplefilter("ignore", OutOfRangeWarning)
    for name in args.only:
        parts[name](args.data, args.runs)


if __name__ == "__main__":
    main()
