"""Read about a million cells in each format, beside the library that would otherwise parse it.

    python -m benchmarks.reading [--cells N] [FORMAT ...]

Times are CPU seconds on one thread, child processes included. "Parsing" is all of `read` but
measuring the mesh, which is timed apart. Memory is what `read` adds at its peak (Linux only).
"""

import argparse
import ctypes
import gc
import re
import resource
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import meshio
import numpy as np
import pyvista
import torch
from vtkmodules.vtkIOExodus import vtkExodusIIWriter
from vtkmodules.vtkIOHDF import vtkHDFWriter

from eqops import data
from eqops.data.formats._choice import Choice
from eqops.data.formats._loaders import load
from eqops.data.formats._meshes import mesh_to_sample


def tetrahedra(cells: int) -> pyvista.UnstructuredGrid:
    side = round((cells / 5) ** (1 / 3)) + 1
    mesh = pyvista.ImageData(dimensions=(side,) * 3, spacing=(0.37,) * 3).to_tetrahedra()
    mesh.clear_data()
    mesh["p"] = np.sin(mesh.points[:, 0]).astype(float)
    return mesh


def with_vtk(writer: Callable) -> Callable[[Path, int], None]:
    def write(path: Path, cells: int) -> None:
        instance = writer()
        instance.SetFileName(str(path))
        instance.SetInputData(tetrahedra(cells))
        instance.Write()

    return write


def gmsh(path: Path, cells: int, binary: bool) -> None:
    mesh = tetrahedra(cells)
    solid = meshio.Mesh(mesh.points.astype(float), [("tetra", mesh.cells.reshape(-1, 5)[:, 1:])])
    meshio.gmsh.write(path, solid, binary=binary)


def cards(path: Path, cells: int, *parts: str) -> None:
    """A head, the format of a node, a middle, the format of an element, and a tail."""
    mesh = tetrahedra(cells)
    tables = mesh.points, mesh.cells.reshape(-1, 5)[:, 1:] + 1
    with path.open("w") as file:
        for title, row, table in zip(parts[:4:2], parts[1::2], tables, strict=True):
            file.write(title.format(len(table)))
            file.writelines(row % (i, *values) for i, values in enumerate(table.tolist(), 1))
        file.write(parts[4])


def openfoam(path: Path, cells: int) -> None:
    """A binary case of hexahedra."""
    n = round(cells ** (1 / 3))
    points = np.arange((n + 1) ** 3).reshape((n + 1,) * 3)
    owners = np.pad(np.arange(n**3).reshape(n, n, n), 1, constant_values=-1)
    rows = []
    for axes in [(0, 1, 2), (1, 2, 0), (2, 0, 1)]:
        p, o = points.transpose(axes), owners.transpose(axes)[:, 1:-1, 1:-1]
        ring = [p[:, :-1, :-1], p[:, 1:, :-1], p[:, 1:, 1:], p[:, :-1, 1:]]
        rows.append(np.stack([o[:-1], o[1:], *ring], -1).reshape(-1, 6))
    table = np.concatenate(rows).astype(np.int32)
    table[table[:, 0] < 0] = table[table[:, 0] < 0][:, [1, 0, 5, 4, 3, 2]]
    table = table[np.lexsort((table[:, 1], table[:, 0], table[:, 1] < 0))]
    inner = int((table[:, 1] >= 0).sum())

    def listed(values: np.ndarray) -> bytes:
        return b"\n%d\n(%b)\n" % (len(values), values.tobytes())

    starts = 4 * np.arange(len(table) + 1, dtype=np.int32)
    wall = b"1(walls{type wall;nFaces %d;startFace %d;})" % (len(table) - inner, inner)
    field = b"dimensions [0 2 -2 0 0 0 0];internalField nonuniform List<scalar>%b;boundaryField{%b}"
    files = {
        "points": ("vectorField", listed(np.argwhere(points >= 0).astype(float))),
        "faces": ("faceCompactList", listed(starts) + listed(table[:, 2:].ravel())),
        "owner": ("labelList", listed(table[:, 0])),
        "neighbour": ("labelList", listed(table[:inner, 1])),
        "boundary": ("polyBoundaryMesh", wall),
        "p": ("volScalarField", field % (listed(np.ones(n**3)), b"walls{type zeroGradient;}")),
    }
    for name, (kind, body) in files.items():
        file = path.parent / ("1" if name == "p" else "constant/polyMesh") / name
        file.parent.mkdir(parents=True, exist_ok=True)
        head = f"FoamFile{{version 2.0;format binary;class {kind};object {name};}}\n"
        file.write_bytes(head.encode() + body)
    path.touch()


def vtk_openfoam(path: Path) -> object:
    reader = pyvista.OpenFOAMReader(path)
    reader.cell_to_point_creation = False
    return reader.read()


def vtk_exodus(path: Path) -> object:
    from vtkmodules.vtkIOIOSS import vtkIOSSReader

    reader = vtkIOSSReader()
    reader.SetFileName(str(path))
    return reader.Update()


_INP = "*NODE\n", "%d,%.6f,%.6f,%.6f\n", "*ELEMENT,TYPE=C3D4\n", "%d,%d,%d,%d,%d\n", ""
_BDF = "BEGIN BULK\n", f"GRID    %8d{'':8}{'%8.3f' * 3}\n", "", f"CTETRA  %8d{1:8}{'%8d' * 4}\n"
_FRD = "    2C{:30}" + f"{1:38}\n", f" -1%10d{'%12.5E' * 3}\n", " -3\n    3C{:30}" + f"{1:38}\n"
_FRD_ELEMENT = f" -1%10d    3    0    1\n -2{'%10d' * 4}\n"
FORMATS: dict[str, tuple[Callable[[Path, int], object], Callable[[Path], object] | None]] = {
    "xml.vtu": (lambda path, n: tetrahedra(n).save(path), pyvista.read),
    "legacy.vtk": (lambda path, n: tetrahedra(n).save(path), pyvista.read),
    "hdf.vtkhdf": (with_vtk(vtkHDFWriter), pyvista.read),
    "exodus.exo": (with_vtk(vtkExodusIIWriter), vtk_exodus),
    "binary.foam": (openfoam, vtk_openfoam),
    "text.msh": (lambda path, n: gmsh(path, n, False), meshio.gmsh.read),
    "binary.msh": (lambda path, n: gmsh(path, n, True), meshio.gmsh.read),
    "deck.inp": (lambda path, n: cards(path, n, *_INP), meshio.read),
    "bulk.bdf": (lambda path, n: cards(path, n, *_BDF, "ENDDATA\n"), meshio.read),
    "text.frd": (lambda path, n: cards(path, n, *_FRD, _FRD_ELEMENT, " -3\n 9999\n"), None),
}


def _cpu() -> float:
    return sum(
        sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )


def seconds(call: Callable, *arguments: object) -> float:
    """The least of three calls, or one if it is long."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 2:
        start = _cpu()
        call(*arguments)
        times.append(_cpu() - start)
    return min(times)


def added_memory(path: Path) -> float:
    def status(key: str) -> int:
        return int(re.search(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    data.read(path)
    return (status("VmHWM") - before) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS))
    parser.add_argument("--cells", type=int, default=1_000_000)
    args = parser.parse_args()
    torch.set_num_threads(1)
    print("| File | Library | Parsing | Ratio | Geometry | GB at a quarter | GB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in args.formats:
        write, library = FORMATS[name]
        with TemporaryDirectory() as small, TemporaryDirectory() as large:
            write(quarter := Path(small, name), args.cells // 4)
            write(path := Path(large, name), args.cells)
            memory = [added_memory(quarter), added_memory(path)]
            ours = seconds(load, path, Choice())
            peer = seconds(library, path) if library else np.nan
            geometry = seconds(mesh_to_sample, load(path, Choice()), "")
        figures = [peer, ours, ours / peer, geometry, *memory]
        print("|", " | ".join([name, *(f"{x:.2f}" for x in figures)]), "|", flush=True)


if __name__ == "__main__":
    main()
