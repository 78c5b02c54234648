import io
import multiprocessing
import sys
import zipfile

import numpy as np
import pytest

from eqops import data
from eqops.data.formats._limits import mapped

PLANE = (
    '<DataArray type="Float32" NumberOfComponents="3" format="ascii">0 0 0 1 0 0 0 1 0</DataArray>'
)
LEGACY = (
    "# vtk DataFile Version 3.0\nt\nASCII\nDATASET POLYDATA\nPOINTS 3 float\n0 0 0 1 0 0 0 1 0\n"
)
BIG = 2_000_000_000


def poly(polygons=1, offset=3, more="", root=""):
    return (
        f'<VTKFile type="PolyData" version="0.1" {root}><PolyData><Piece NumberOfPoints="3" '
        f'NumberOfPolys="{polygons}">{more}<Points>{PLANE}</Points><Polys><DataArray type="Int64" '
        'Name="connectivity" format="ascii">0 1 2</DataArray><DataArray type="Int64" '
        f'Name="offsets" format="ascii">{offset}</DataArray></Polys></Piece></PolyData></VTKFile>'
    )


def image(side):
    extent = f'Extent="0 {side} 0 {side} 0 {side}"'
    grid = f"<ImageData Whole{extent}><Piece {extent}/></ImageData>"
    return f'<VTKFile type="ImageData">{grid}</VTKFile>'


WIDE = f'<DataArray type="Float64" Name="p" NumberOfComponents="{BIG}" format="ascii">1</DataArray>'
HUGE = {
    "polygons.vtp": poly(BIG),
    "compressed.vtp": poly(200_000_000, root='compressor="vtkZLibDataCompressor"'),
    "offsets.vtp": poly(offset=BIG),
    "components.vtp": poly(more=f"<PointData>{WIDE}</PointData>"),
    "extent.vti": image(2000),
    "no_arrays.vti": image(350),
    "pieces.pvtp": '<VTKFile><PPolyData><Piece Source="polygons.vtp"/></PPolyData></VTKFile>',
    "itself.vtm": '<VTKFile><DataSet file="itself.vtm"/><DataSet file="itself.vtm"/></VTKFile>',
    "polygons.vtk": f"{LEGACY}POLYGONS {BIG} {BIG}\n3 0 1 2\n",
    "same_line.vtk": f"{LEGACY[:-1]} POLYGONS\n{BIG} {BIG}\n3 0 1 2\n",
    "field.vtk": f"{LEGACY}FIELD f 1\np 50000 50000 double\n1\n",
    "scalars.vtk": f"{LEGACY}POINT_DATA 3\nSCALARS p double {BIG}\nLOOKUP_TABLE default\n1\n",
    "grid.vtk": LEGACY.partition("POLYDATA")[0] + "STRUCTURED_POINTS\nDIMENSIONS 900 900 900",
    "faces.ply": f"ply\nformat ascii 1.0\nelement face {BIG}\nend_header\n",
    "triangles.stl": "\0" * 80 + "\x7f" * 4,
    "nodes.msh": f"$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n{BIG}\n$EndNodes\n",
    "nodes.frd": f"    2C{BIG:30}{1:38}\n -3\n 9999\n",
    "itself.inp": "*INCLUDE, INPUT=itself.inp\n" * 2,
    "zone.tec": "VARIABLES = x y p\nZONE I=200000, J=20000, F=POINT\n0 0 1\n",
}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
def test_huge_headers_are_refused_within_4_gb(tmp_path, capfd):
    for name, text in HUGE.items():
        (tmp_path / name).write_text(text)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (BIG,)}
    )
    with zipfile.ZipFile(tmp_path / "array.npz", "w") as archive:
        archive.writestr("p.npy", header.getvalue())

    def refuse_all():
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (mapped() + 4 * 10**9,) * 2)
        for path in tmp_path.iterdir():
            with pytest.raises(data.ReadError):
                data.read(path)

    child = multiprocessing.get_context("fork").Process(target=refuse_all)
    child.start()
    child.join()
    assert (child.exitcode, capfd.readouterr().err) == (0, "")
