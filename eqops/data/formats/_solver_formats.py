"""Gmsh and Nastran files, through meshio.

Its readers are called directly, because ``meshio.read`` exits the process on a bad file.
"""

import io
import re
from contextlib import redirect_stderr
from pathlib import Path

from eqops._extras import require

from ._errors import Refusal
from ._vtk import DataSet


def load_gmsh(path: Path) -> DataSet:
    content = path.read_bytes().strip()
    if b"$MeshFormat" not in content[:4096]:
        raise Refusal("It has no $MeshFormat line, so it is not a Gmsh file. Export it as .vtu.")
    if not re.search(rb"\$End\w+$", content[-64:]) or b"$EndElements" not in content:
        raise Refusal("It ends inside a section or before its elements. Export it again.")
    with redirect_stderr(io.StringIO()):  # remarks about tags that eqops does not use
        mesh = require("meshio", "train").gmsh.read(path)
    mesh.cell_sets, mesh.field_data = {}, {}
    return require("pyvista", "train").from_meshio(mesh)


def load_nastran(path: Path) -> DataSet:
    text = path.read_text(encoding="latin-1").upper().expandtabs()
    _, begins, bulk = text.rpartition("BEGIN BULK")
    if not re.search(r"^GRID", bulk, re.M) or (begins and "ENDDATA" not in bulk):
        raise Refusal(
            "It lacks GRID cards or the closing ENDDATA, so it is cut short or not Nastran bulk "
            "data. Export it again, as one file."
        )
    if re.search(r"^INCLUDE", bulk, re.M):
        raise Refusal("It has an INCLUDE card, which is not followed. Export it as one file.")
    for card, count in [("CTRIA3", 5), ("CQUAD4", 6)]:  # meshio takes angles and offsets for nodes
        fields = rf"^({card}(?:(?: *,[^,\n]*){{{count}}}|  [^,\n]{{{8 * count}}})).*"
        bulk = re.sub(fields, r"\1", bulk, flags=re.M)
    cards = io.StringIO(f"BEGIN BULK\n{bulk}\nENDDATA\n")
    mesh = require("meshio", "train").nastran.read(cards)
    if any(mesh.point_data.pop("nastran:ref", ())):
        raise Refusal(
            "Some GRID cards use a local coordinate system. Export it in global coordinates."
        )
    return require("pyvista", "train").from_meshio(mesh)
