"""Draw points.png: python docs/images/points.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import torch

from eqops.bases import PolynomialBasis, PublishedFrame, SmoothFrame, pose
from eqops.graph import SteerableKernel
from eqops.groups import rotation_about

X, Y, Z = torch.eye(3)


def plane(count):
    ticks = torch.linspace(-1, 1, count)
    return torch.cartesian_prod(ticks, ticks, torch.zeros(1))


def arrows(panel, pos, vectors, title, scale):
    panel.quiver(*pos.T[:2], *vectors.T[:2], pivot="mid", scale=scale, color="C0", width=0.007)
    panel.set_title(title, fontsize=10)


def kernel(panel):
    layer = SteerableKernel("1o", "1o", basis=PolynomialBasis(1, cutoff=1.5))
    layer.weights[0].fill_(0.25)
    layer.weights[1].fill_(2.5)
    arrows(
        panel,
        plane(13),
        layer(plane(13)) @ X,
        "A kernel from 1o to 1o,\napplied to a vector along x",
        4.5,
    )


def frames(left, right):
    offsets = 0.15 * plane(12) + Z
    for panel, frame in ((left, PublishedFrame()), (right, SmoothFrame())):
        title = f"{type(frame).__name__}: $e_2$ where\nthe two fields align"
        arrows(panel, plane(12), frame(Z, offsets)[:, 1], title, 14)


def poses(panel):
    square = plane(7)[plane(7).abs().amax(1) == 1].double() / 3
    for angle, place in ((0.0, (-0.55, 0.55)), (0.5, (0.55, 0.4)), (2.0, (-0.15, -0.55))):
        pos = square @ rotation_about(Z, angle).T + torch.tensor([*place, 0])
        found = pose(pos)
        panel.plot(*pos.T[:2], ".", color="0.5")
        panel.plot(*pos[0, :2], "o", color="k")
        for axis, colour in zip(found.axes[0, :2], ("C3", "C0"), strict=True):
            panel.arrow(*found.centre[0, :2], *axis[:2] / 4, color=colour, width=0.015)
    panel.set_title("The pose of a square:\nits first point breaks the tie", fontsize=10)


if __name__ == "__main__":
    figure, panels = plt.subplots(1, 4, figsize=(10, 2.9), layout="constrained")
    with torch.no_grad():
        kernel(panels[0])
    frames(*panels[1:3])
    poses(panels[3])
    for panel in panels:
        panel.set(aspect="equal", xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), xticks=[], yticks=[])
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=100, bbox_inches="tight")
