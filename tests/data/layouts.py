"""Tiny data sets in the layouts of the public ones."""

import numpy as np
import pandas
import pyvista as pv

from tests.data.meshes import block_of, torus

BOLTS = np.array([[-20.0, -20, -20], [20, -20, -20], [20, 20, -20], [-10, 20, -20]])
CLEVIS = np.array([0.0, 0, 30])


def ring():
    return pv.PolyData.from_regular_faces(*torus()[:2])


def shapenetcar(folder):
    for name in ("001", "002", "003"):
        (folder / "data" / name).mkdir(parents=True)
        ring().save(folder / "data" / name / "tri_mesh.ply")
        pressure = np.insert(ring().points[:, 0], 16, np.full(96, 99.0))
        np.save(folder / "data" / name / "press.npy", pressure)
    (folder / "train.txt").write_text("001,002\n")
    (folder / "test.txt").write_text("003")


def ahmed(folder):
    for number, split in enumerate(["train", "train", "validation", "test"]):
        mesh, speed = ring(), 43 if split == "test" else 40
        x = mesh.points[:, 0]
        mesh.point_data.update({"p": x, "wallShearStress": mesh.points, "k": x**2})
        mesh.point_data.update({"omega": np.exp(x), "nut": np.maximum(x, 0)})
        for name in (split, f"{split}_info"):
            (folder / name).mkdir(exist_ok=True)
        mesh.save(folder / split / f"case{number}.vtp")
        (folder / f"{split}_info/case{number}_info.txt").write_text(
            "Length : 1044\nWidth : 389\nHeight : 288\nGroundClearance : 50\nSlantAngle : 25\n"
            f"FilletRadius : 100\nVelocity : {speed}\nRe (based on length) : 3e6\n"
        )


def deepjeb(folder):
    cube = block_of(pv.CellType.QUADRATIC_TETRA)
    points = np.r_[20 * (cube.points - 1), BOLTS[:2], [CLEVIS], BOLTS[2:]]
    table = {"nodeID": np.arange(len(points)) + 1}
    table |= {f"coord_{axis}(mm)": x for axis, x in zip("xyz", points.T, strict=True)}
    for size, load in enumerate(["ver", "hor", "dia", "tor"], 1):
        table |= {f"{load}_{a}_disp(mm)": size * x for a, x in zip("xyz", points.T, strict=True)}
        table[f"{load}_stress(MPa)"] = size * points[:, 0]
    for name in ("VolumeMesh", "Field"):
        (folder / name).mkdir()
    for name in ("1_1", "1_2", "2_1"):
        pv.UnstructuredGrid(cube.cells, cube.celltypes, points).save(
            folder / f"VolumeMesh/{name}.vtk"
        )
        pandas.DataFrame(table).to_csv(folder / f"Field/{name}.csv", index=False)
