"""One small solid with results, in each format that eqops parses itself, spelled at random.

Labels are shuffled and have gaps, so a reader that goes by position gets the values wrong.
"""

import struct
from dataclasses import dataclass

import numpy as np

CORNERS = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]] * 2) + np.repeat(
    [[0, 0, 0], [0, 0, 1]], 4, 0
)
SIDES = [[0, 3, 2, 1], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]]


@dataclass
class Bar:
    """A row of boxes along x, of which some are cut into two wedges."""

    rng: np.random.Generator
    points: np.ndarray
    cells: list
    labels: np.ndarray
    numbers: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, seed):
        rng = np.random.default_rng(seed)
        count, sides = rng.integers(2, 5), rng.integers(1, 9, 3) / 4
        corners = np.concatenate([np.add(CORNERS, [i, 0, 0]) for i in range(count)])
        points, nodes = np.unique(corners, axis=0, return_inverse=True)
        order = rng.permutation(len(points))
        cells = []
        for box in np.argsort(order)[nodes.reshape(-1, 8)]:
            cells += (
                [box] if rng.random() < 0.5 else [box[[0, 1, 2, 4, 5, 6]], box[[0, 2, 3, 4, 6, 7]]]
            )
        labels, numbers = (rng.permutation(3 * n)[:n] + 1 for n in (len(points), len(cells)))
        return cls(rng, points[order] * sides - 1, cells, labels, numbers, sides * [count, 1, 1])

    def nodes(self):
        return zip(self.labels.tolist(), self.points.tolist(), strict=True)

    def elements(self):
        return [
            (int(n), self.labels[c].tolist()) for n, c in zip(self.numbers, self.cells, strict=True)
        ]

    def values(self):
        """Labels with the coordinates as their values, in another order."""
        order = self.rng.permutation(len(self.points))
        return zip(self.labels[order].tolist(), self.points[order].tolist(), strict=True)


def gmsh(bar, version, binary):
    def row(codes, *values):
        return (
            struct.pack("<" + codes, *values)
            if binary
            else " ".join(map(str, values)).encode() + b"\n"
        )

    count, kinds = len(bar.points), {8: 5, 6: 6}
    if version == 2.2:
        nodes = b"%d\n" % count + b"".join(row("i3d", n, *x) for n, x in bar.nodes())
        elements = b"%d\n" % len(bar.cells)
        for n, cell in bar.elements():
            head = (kinds[len(cell)], 1, 2, n) if binary else (n, kinds[len(cell)], 2)
            elements += row(f"{6 + len(cell)}i", *head, 7, 1, *cell)
    else:
        nodes = row("4Q", 1, count, 1, 3 * count) + row("3iQ", 3, 1, 0, count)
        nodes += b"".join(
            [row("Q", n) for n in bar.labels] + [row("3d", *x) for _, x in bar.nodes()]
        )
        elements = row("4Q", len(bar.cells), len(bar.cells), 1, 99)
        for n, cell in bar.elements():
            elements += row("3iQ", 3, 1, kinds[len(cell)], 1) + row(f"{1 + len(cell)}Q", n, *cell)
    sections = {
        b"MeshFormat": b"%.1f %d 8\n" % (version, binary) + b"\1\0\0\0" * binary,
        b"Nodes": nodes,
        b"Elements": elements,
        b"NodeData": b'1\n"X"\n1\n0.5\n3\n0\n3\n%d\n' % count
        + b"".join(row("i3d", n, *x) for n, x in bar.values()),
    }
    return b"".join(b"$%b\n%b\n$End%b\n" % (key, body, key) for key, body in sections.items())


def nastran(bar):
    def card(name, *fields):
        fields = [f"{x * 100:.0f}.-2" if isinstance(x, float) else str(x) for x in fields]
        large, free = bar.rng.random(2) < 0.5
        count, lines = 4 if large else 8, []
        for start in range(0, len(fields), count):
            head = (
                ("*" if large else "+" * bar.rng.integers(2)) if start else name + "*" * int(large)
            )
            words = fields[start : start + count]
            fixed = head.ljust(8) + "".join(word.rjust(64 // count) for word in words)
            lines.append(",".join([head, *words]) if free else fixed)
        return "\n".join(lines) + bar.rng.choice(["\n", " $ note, 1\n"])

    cards = [card("GRID", n, "", *(x or "" for x in xyz)) for n, xyz in bar.nodes()]
    cards += [card("CHEXA" if len(c) == 8 else "CPENTA", n, 1, *c) for n, c in bar.elements()]
    return f"SOL 101\nCEND\nBEGIN BULK\n{''.join(bar.rng.permutation(cards))}ENDDATA\n".encode()


def abaqus(bar):
    def line(*fields):
        words = [f"{x:.6E}".replace("E", "D") if isinstance(x, float) else str(x) for x in fields]
        return bar.rng.choice([",", " , "]).join(words) + bar.rng.choice(
            ["\n", ",\n", "\n** note\n"]
        )

    text = "*Heading\n*node, nset=all\n" + "".join(
        line(n, *(x or "" for x in xyz)) for n, xyz in bar.nodes()
    )
    for n, cell in bar.elements():
        cut = bar.rng.integers(4, 10)
        text += f"*Element, elset=bar,\n type=C3D{len(cell)}\n{line(n, *cell[:cut])}"
        text += line(*cell[cut:]) if cell[cut:] else ""
    ends = [bar.labels[bar.points[:, 0] == x] for x in (-1, bar.size[0] - 1)]
    text += f"*NSET,NSET=Root\n{line(*ends[0])}*NSET,NSET=Tip\n{line(*ends[1])}"
    return f"{text}*BOUNDARY\nroot,1,3\n*STEP\n*STATIC\n*CLOAD\nTIP,2,-2.5\n*END STEP\n".encode()


def frd(bar, binary):
    def block(key, count, form, rows, head=b"", time=b""):
        title = b"%-12b%12b%12d%22b%5d%10b%2d\n" % (key, time, count, b"0", 1, b"", form)
        return title + head + b"".join(rows) + (b"" if binary else b" -3\n")

    def row(label, values, code):
        text = b" -1%10d" % label + b"".join(b"%12.5E" % x for x in values) + b"\n"
        return struct.pack(f"<i{len(values)}{code}", label, *values) if binary else text

    def element(number, nodes):
        head = number, {8: 1, 6: 2}[len(nodes)], 0, 1
        text = b" -1%10d%5d%5d%5d\n -2" % head + b"".join(b"%10d" % n for n in nodes) + b"\n"
        return struct.pack(f"<{4 + len(nodes)}i", *head, *nodes) if binary else text

    count, form = len(bar.points), 1 + binary
    content = b"    1C\n" + block(
        b"    2C", count, 1 + 2 * binary, (row(*n, "d") for n in bar.nodes())
    )
    content += block(b"    3C", len(bar.cells), form, (element(*e) for e in bar.elements()))
    for name, parts in {b"X": b"D1 D2 D3", b"STRESS": b"SXX SYY SZZ SXY SYZ SZX"}.items():
        head = b" -4  %-8b%5d    1\n" % (name, len(parts.split()) + 1)
        head += b"".join(b" -5  %-8b    1    2    1    0\n" % part for part in parts.split())
        head += b" -5  ALL         1    2    0    0    1ALL\n"
        rows = (row(n, x * (len(parts.split()) // 3), "f") for n, x in bar.values())
        content += b"    1PSTEP 1 1 1\n" + block(b"  100CL  101", count, form, rows, head, b"1.0")
    return content + b" 9999\n"


def _box(bar):
    return (CORNERS * bar.size - 1).tolist()


def obj(bar):
    text = "".join("v {} {} {}\n".format(*xyz) for xyz in _box(bar))
    return (text + "".join("g side\nf {} {} {} {}\n".format(*np.add(s, 1)) for s in SIDES)).encode()


def ply(bar, binary):
    head = f"ply\nformat {'binary_big_endian' if binary else 'ascii'} 1.0\nelement vertex 8\n"
    head += "".join(f"property double {axis}\n" for axis in "xyz")
    head += "element face 6\nproperty list uchar int vertex_indices\nend_header\n"
    rows = [(">3d", xyz) for xyz in _box(bar)] + [(">B4i", [4, *side]) for side in SIDES]
    text = [" ".join(map(str, row)).encode() + b"\n" for _, row in rows]
    return head.encode() + b"".join([struct.pack(c, *row) for c, row in rows] if binary else text)


def stl(bar):
    text = ""
    for i, side in enumerate(SIDES):
        text += f"solid side{i}\n"
        for triangle in (side[:3], [side[0], *side[2:]]):
            corners = "".join("vertex {} {} {}\n".format(*_box(bar)[n]) for n in triangle)
            text += f"facet normal 0 0 0\nouter loop\n{corners}endloop\nendfacet\n"
        text += f"endsolid side{i}\n"
    return text.encode()


def comsol(bar):
    text = "% Model: a.mph\n% Coordinates\n" + "".join("{} {} {}\n".format(*x) for x in bar.points)
    for cell in bar.cells:
        kind, order = (
            ("prisms", cell) if len(cell) == 6 else ("hexahedra", cell[[0, 1, 3, 2, 4, 5, 7, 6]])
        )
        text += f"% Elements ({kind})\n{' '.join(map(str, order + 1))}\n"
    for axis, values in zip("xyz", bar.points.T, strict=True):
        text += f"% Data (X_{axis} (m))\n" + "".join(f"{x}\n" for x in values)
    return text.encode()


def table(bar):
    rows = "".join(";".join(map(str, xyz * 2)) + "\n" for _, xyz in bar.nodes())
    return f"Title\nx [m];y [m];z [m];X_x;X_y;X_z\n{rows.replace('.', ',')}".encode()


WRITERS = {
    "text2.msh": lambda bar: gmsh(bar, 2.2, False),
    "binary2.msh": lambda bar: gmsh(bar, 2.2, True),
    "text4.msh": lambda bar: gmsh(bar, 4.1, False),
    "binary4.msh": lambda bar: gmsh(bar, 4.1, True),
    "cards.bdf": nastran,
    "deck.inp": abaqus,
    "text.frd": lambda bar: frd(bar, False),
    "binary.frd": lambda bar: frd(bar, True),
    "sections.txt": comsol,
    "points.csv": table,
    "box.obj": obj,
    "text.ply": lambda bar: ply(bar, False),
    "binary.ply": lambda bar: ply(bar, True),
    "box.stl": stl,
}
