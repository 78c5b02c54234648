"""The area of the shadow of a set of triangles."""

import torch
from torch import Tensor

_SCAN_LINES = 4096
_OBLIQUE = (0.5347, 0.6931, 0.4835), (-0.7853, 0.1372, 0.6037)


def _outline(flat: Tensor, faces: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The edges across which the number of triangles over a spot changes, and by how much."""
    a, b, c = flat.detach()[faces].unbind(1)
    u, v = b - a, c - a
    turn = (u[:, :1] * v[:, 1:] - u[:, 1:] * v[:, :1]).sign().long()
    after = faces.roll(-1, 1)
    keys = torch.minimum(faces, after) * len(flat) + torch.maximum(faces, after)
    keys, edge = keys.unique(return_inverse=True)
    change = torch.zeros_like(keys)
    change.index_add_(0, edge.flatten(), (turn * (after - faces).sign()).flatten())
    keys = keys[change != 0]
    return flat[keys // len(flat)], flat[keys % len(flat)], change[change != 0]


def shadow_area(pos: Tensor, faces: Tensor, ahead: Tensor) -> Tensor:
    """The area that the triangles cover, seen along the unit vector ``ahead``."""
    crosses = torch.linalg.cross(ahead.new_tensor(_OBLIQUE), ahead[None])
    right = max(crosses, key=torch.norm)
    right = right / right.norm()
    flat = pos @ torch.stack([right, torch.linalg.cross(ahead, right)], 1)
    start, end, change = _outline(flat, faces)
    if not len(change):
        return flat.sum() * 0
    low, high = torch.cat([start, end])[:, 1].aminmax()
    step = (high - low) / _SCAN_LINES
    y0, y1 = ((point[:, 1] - low) / step - 0.5 for point in (start, end))
    first, counts = torch.minimum(y0, y1).ceil(), (y1.ceil() - y0.ceil()).abs().long()
    edge = torch.repeat_interleave(counts)
    line = (first.long() - counts.cumsum(0) + counts)[edge] + torch.arange(len(edge)).to(edge)
    x = torch.lerp(start[edge, 0], end[edge, 0], (line - y0[edge]) / (y1 - y0)[edge])
    order = x.argsort()
    order = order[line[order].argsort(stable=True)]
    layers = (change * (y0 - y1).sign().long())[edge][order].cumsum(0)
    return (x[order].diff() * (layers[:-1] > 0)).sum() * step
