"""The faces of a zone in a Fluent case. VTK gives their values, but on the cells behind them."""

import re

import numpy as np

from ...mesh._geometry import POLYGON, Layout
from .._errors import Refusal

_MIXED, _POLYGONAL, _LINE = 0, 5, 3


def zone_faces(content: bytes, name: str) -> Layout:
    named = re.search(rb"\((?:39|45) *\((\d+) +\S+ +%b[ )]" % re.escape(name).encode(), content)
    head = named and re.search(
        rb"\(([23]0)?13 *\(%x +(\w+) +(\w+) +\w+ +(\d)\)\s*\(" % int(named[1]), content
    )
    if not head:
        raise Refusal(f"It has no faces for the zone {name!r}. Export it as EnSight or CGNS.")
    count, kind = int(head[3], 16) - int(head[2], 16) + 1, int(head[4])
    end = content.index(b"End of Binary Section" if head[1] else b")", head.end())
    if head[1]:
        values = np.frombuffer(content, "<i4", (end - head.end()) // 4, head.end()).tolist()
    else:
        values = [int(word, 16) for word in content[head.end() : end].split()]
    nodes: list[int] = []
    offsets, place = [0], 0
    for _ in range(count):  # each is perhaps a count, then its nodes, then the cells on each side
        counted = kind in (_MIXED, _POLYGONAL)
        corners, place = values[place] if counted else kind, place + counted
        nodes += values[place : place + corners]
        offsets.append(len(nodes))
        place += corners + 2
    types = np.where(np.diff(offsets) > 2, POLYGON, _LINE)
    return Layout(np.array(nodes) - 1, np.array(offsets), types)
