"""Reading meshes into samples, beside pyvista doing the nearest job."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyvista

from eqops import data

from .harness import Case

_FOLDER = TemporaryDirectory()


@cache
def surface(side: int) -> Path:
    """A closed surface of about ``side`` squared points, with a scalar and a vector on them."""
    mesh = pyvista.Sphere(theta_resolution=side, phi_resolution=side + 2)
    mesh.clear_data()
    mesh["p"], mesh["shear"] = np.sin(9 * mesh.points[:, 0]), np.cos(9 * mesh.points)
    mesh.save(path := Path(_FOLDER.name, f"surface{side}.vtp"), compression="lz4")
    return path


@cache
def volume(side: int) -> Path:
    mesh = pyvista.ImageData(dimensions=(side,) * 3).to_tetrahedra()
    mesh.save(path := Path(_FOLDER.name, f"volume{side}.vtu"), compression="lz4")
    return path


def pyvista_surface(path: Path) -> object:
    mesh = pyvista.read(path).compute_cell_sizes(length=False, volume=False)
    return mesh.compute_normals(cell_normals=False, auto_orient_normals=True)


def pyvista_volume(path: Path) -> object:
    mesh = pyvista.read(path).compute_cell_sizes(length=False, area=False)
    return mesh.extract_surface(algorithm=None).compute_normals(cell_normals=False)


def _reading(reader: Callable[[Path], object], make: Callable[[int], Path], side: int):
    return lambda device: partial(reader, make(side))


def _drag(device):
    body = data.read(surface(316))
    return partial(
        data.drag_coefficient, body, body.field("p"), body.field("shear"), flow=(1, 0, 0)
    )


def _prepared(device):
    path = surface(60)
    return lambda: data.refine(data.without_specks(data.read(path)))


def _picture(device):
    body = data.read(surface(316))
    pressure = body.field("p")
    return partial(data.plot_comparison, body, pressure, pressure / 2, Path(_FOLDER.name, "p.png"))


def cases() -> Iterator[Case]:
    for side, size in [(100, "10,000"), (316, "100,000"), (1000, "1,000,000")]:
        ours, peer = (_reading(reader, surface, side) for reader in (data.read, pyvista_surface))
        name = "Read a surface, with weights and normals"
        yield Case(name, f"{size} points", ours, peer, "pyvista: read, sizes, normals")
    parse = _reading(pyvista.read, surface, 1000)
    yield Case(name, f"{size} points", ours, parse, "pyvista.read alone")
    for side, size in [(22, "46,000"), (60, "1,000,000")]:
        ours, peer = (_reading(reader, volume, side) for reader in (data.read, pyvista_volume))
        name = "Read a volume, with weights and normals"
        yield Case(name, f"{size} tetrahedra", ours, peer, "pyvista: read, sizes, normals")
    yield Case("Read, drop specks and refine", "3,600 points", _prepared)
    yield Case("Drag coefficient, with frontal area", "100,000 points", _drag)
    yield Case("Picture of truth, prediction and error", "100,000 points", _picture)
