"""Draw docs/images/spectral.png: ``python docs/images/spectral.py``."""

from pathlib import Path

import matplotlib.pyplot as plt
import torch

from eqops.spectral import GaussianProfile, SteerableSpectralConv, orbit_partition


def draw_orbits(axis, kind):
    partition = orbit_partition(15, kind)
    plane = torch.fft.fftshift(partition.index[:, :, 1])
    colours = torch.rand(partition.count)[plane]
    axis.imshow(colours, cmap="turbo", extent=(-7.5, 7.5, -7.5, 7.5))
    axis.set_title(f'"{kind}": {partition.count} weights')


def draw_kernel(axis, l):
    conv = SteerableSpectralConv("1o", "1o + 1e", radial=GaussianProfile([0.13]), padding=0.65)
    for path, weight in zip(conv.paths, conv.weights, strict=True):
        weight.fill_(path.l == l)
    impulse = torch.zeros(1, 15, 15, 15, 3)
    impulse[0, 7, 7, 7, 2 if l == 1 else 0] = 1
    response = conv(impulse)[0, :, :, 7].unflatten(-1, (2, 3)).sum(-2)
    response = response / response.norm(dim=-1).max()
    axis.quiver(response[..., 0].T, response[..., 1].T, pivot="mid", scale=11, width=0.008)
    axis.set_title(["1o → 1o, l = 0", "1o → 1e, l = 1", "1o → 1o, l = 2"][l])


@torch.no_grad()
def main():
    torch.manual_seed(0)
    figure, axes = plt.subplots(2, 3, figsize=(7.5, 5.4), layout="constrained")
    for column, kind in enumerate(["rounded", "shells", "O"]):
        draw_orbits(axes[0, column], kind)
        draw_kernel(axes[1, column], column)
    for axis in axes.flat:
        axis.set(xticks=[], yticks=[], aspect="equal")
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=90)


if __name__ == "__main__":
    main()
