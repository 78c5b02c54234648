"""The graphs of several shapes as that of one batch, with no new search."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import torch
from torch import Tensor

from .._compute.sparse import Pairs
from ._lattice_graph import LatticeGraph
from ._neighbourhoods import Piece


def join_graphs(graphs: Sequence[LatticeGraph]) -> LatticeGraph:
    """One graph for the concatenated points. All must have one lattice and radius."""
    pieces = [next(iter(graph.whole().pieces)) for graph in graphs]
    pairs = [piece.pairs for piece in pieces]
    rows, columns = ([x.shape[axis] for x in pairs] for axis in (0, 1))
    entries, shapes = [len(x.rows) for x in pairs], [len(graph.slots) for graph in graphs]

    def starts(lists: list[Tensor]) -> Tensor:
        return _shifted([lists[0], *(x[1:] for x in lists[1:])], entries)

    joined = Pairs(
        _shifted([x.rows for x in pairs], rows),
        _shifted([x.columns for x in pairs], columns),
        starts([x.row_starts for x in pairs]),
        starts([x.column_starts for x in pairs]),
        _shifted([x.by_column for x in pairs], entries),
        _shifted([x.reordered_rows for x in pairs], rows),
    )
    nodes = _shifted([graph.nodes for graph in graphs], [graph.slots.numel() for graph in graphs])
    places = torch.arange(len(nodes) + sum(shapes), dtype=torch.int32, device=nodes.device)
    slots = places[len(nodes) :, None].repeat(1, graphs[0].slots.shape[1])
    slots.view(-1).scatter_(0, nodes, places[: len(nodes)])
    names = ["pos", "node_radii", "point_radii"] + ["weights"] * (graphs[0].weights is not None)
    rest = {name: torch.cat([getattr(graph, name) for graph in graphs]) for name in names}
    piece = Piece(joined, torch.cat([piece.distances for piece in pieces]))
    return replace(graphs[0], pieces=(piece,), nodes=nodes, slots=slots, **rest)  # type: ignore[arg-type]


def _shifted(indices: list[Tensor], counts: list[int]) -> Tensor:
    """Concatenate, adding to each tensor the counts of those before it."""
    return torch.cat([x + n for x, n in zip(indices, accumulate(counts, initial=0), strict=False)])
