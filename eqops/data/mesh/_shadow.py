"""The area of the shadow of a set of triangles."""

import torch
from torch import Tensor

from ._polygons import add_up, at_corners, ratio

_MOST_LINES, _FEWEST_LINES, _MOST_CROSSINGS = 4096, 256, 237_000
_OBLIQUE = (0.5347, 0.6931, 0.4835), (-0.7853, 0.1372, 0.6037)
_EDGE_ON = 0.0137
_SOFT = 4.37e-5  # of the shadow's height
_WINDOW = 23.7  # in those widths
_TIED = 1.37e-6  # in scan lines


def shadow_area(pos: Tensor, faces: Tensor, ahead: Tensor) -> Tensor:
    """The area that the triangles cover, seen along the unit vector ``ahead``."""
    right = max(torch.linalg.cross(ahead.new_tensor(_OBLIQUE), ahead[None]), key=torch.norm)
    right = right / right.norm()
    axes = torch.stack([right, torch.linalg.cross(ahead, right), ahead], 1)
    view = (pos - pos[faces[0, 0]]) @ axes
    edges, change = _outline(view.detach(), faces)
    if not change.any():
        return view.sum() * 0
    ends = view[edges, :2]
    height = ends[..., 1].max() - ends[..., 1].min()
    lines, per_line = _MOST_LINES, (ends[..., 1].diff(dim=0).abs().sum() / height).item()
    while lines > _FEWEST_LINES and lines * per_line > _MOST_CROSSINGS:
        lines //= 2
    # The lines follow the mean and the spread, which unlike the extremes have no kinks.
    spread, middle = torch.std_mean(view[:, 1].take(faces))
    step = spread * (4 * (height / lines / spread).detach().log2()).floor().div(4).exp2()
    (x0, x1), (y0, y1) = ends[..., 0] / step, (ends[..., 1] - middle) / step - 0.437
    first, counts = torch.minimum(y0, y1).ceil(), (y1.ceil() - y0.ceil()).abs().long()
    edge = torch.repeat_interleave(counts)
    line = (first.long() - counts.cumsum(0) + counts).take(edge) + torch.arange(len(edge)).to(edge)
    along = (line - y0.take(edge)) / (y1 - y0).take(edge)
    # The edges that leave a point upward share one vote, and so do those that leave it downward.
    fans, span = 2 * edges + torch.stack([y1 > y0, y1 <= y0]), (y1 - y0).abs().expand(2, -1)
    v0, v1 = ratio(span, add_up(fans, span, 2 * len(pos))[fans])
    x, votes = (a.take(edge).lerp(b.take(edge), along) for a, b in [(x0, x1), (v0, v1)])
    change = (change * (y0 - y1).sign().long()).take(edge)
    return _covered(x, line, change, votes, _SOFT * lines) * step**2


def _outline(view: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    """The ``(2, E)`` edges that may bound the shadow, and how the layers change across each."""
    a, b, c = at_corners(view, faces).unbind(1)
    normals = torch.linalg.cross(b - a, c - a)
    edge_on = normals[:, 2].abs() <= _EDGE_ON * normals.norm(dim=1)
    after = faces.roll(-1, 1)
    keys = torch.minimum(faces, after) * len(view) + torch.maximum(faces, after)
    keys, edge = keys.unique(return_inverse=True)
    change = add_up(edge, normals[:, 2:].sign().long() * (after - faces).sign(), len(keys))
    kept = (change != 0).index_fill_(0, edge[edge_on].flatten(), True)
    return torch.stack([keys[kept] // len(view), keys[kept] % len(view)]), change[kept]


def _covered(x: Tensor, line: Tensor, change: Tensor, votes: Tensor, soft: float) -> Tensor:
    """The length under at least one layer, given where edges cross the scan lines.

    On a wall along the view, many edges tie for the outermost, which then has no derivative. So an
    end is a soft maximum: the same where they tie or one leads, and smooth between. ``votes`` weigh
    the crossings, so that it does not jump where a scan line passes a point.
    """
    plain = x.detach()
    place = plain + line * (plain.max() - plain.min() + 4 * _WINDOW * soft)
    real = change.nonzero()[:, 0]
    real = real[place[real].argsort()]
    last = place[real].diff(append=place.new_full((1,), torch.inf)) > _TIED
    side = -(change[real].cumsum(0)[last] > 0).long().diff(prepend=change.new_zeros(1))
    end, side = real[last][side != 0], side[side != 0]
    if not len(end):
        return x.sum() * 0
    nearest = torch.searchsorted((place[end[1:]] + place[end[:-1]]) / 2, place)
    outward = side.take(nearest) * (x - plain[end].take(nearest))
    close = (place - place[end].take(nearest)).abs() < _WINDOW * soft
    shares = (outward.where(close, 0) / soft).exp() * (votes * close)
    shift = add_up(nearest, shares * outward, len(end)) / add_up(nearest, shares, len(end))
    return (side * plain[end] + shift).sum()
