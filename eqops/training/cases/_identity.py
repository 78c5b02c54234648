"""Telling whether two cases or arrays are the same: bit for bit, or as far as a model can see."""

import zlib
from collections.abc import Iterable
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from ...data import Sample
from ..encoding._schema import Schema, irreps_of
from ..encoding._values import condition_value, point_values, unit_direction

_ALIKE = 1e-4  # files in single precision, or with four digits, differ by less


def _checksum(*tensors: Tensor) -> str:
    total = 0
    for x in tensors:
        total = zlib.crc32(x.contiguous().numpy(force=True).data, total)
    return f"{total:08x}"


def fingerprint(sample: Sample, schema: Schema) -> str:
    """Checksums of the values that a run takes from a case, and of its mesh.

    Format 1 stored only the first.
    """
    values = [point_values(sample, f.name) for f in (*schema.targets, *schema.inputs)]
    values += [condition_value(sample, f.name) for f in schema.conditions]
    values += [sample.directions[f.name] for f in schema.directions]
    surface = sample.normals if sample.faces is None else sample.faces
    mesh = [sample.weights.float(), *([] if surface is None else [surface])]
    return f"{_checksum(sample.pos, *values)}-{_checksum(*mesh)}"


@torch.no_grad()
def signature(sample: Sample, schema: Schema) -> Tensor:
    """Numbers that a case shares with its copies: rotated, moved, renumbered or saved again."""
    # Some exporters give each cell its own points, so each place counts once.
    rows = (sample.weights > 0).nonzero()[:, 0]
    places = (sample.pos[rows] * sample.pos.new_tensor([1, 2**0.5, 3**0.5])).sum(1)
    counted = rows[np.unique(places.numpy(force=True), return_index=True)[1]]
    x = sample.pos[counted] - sample.pos[counted].mean(0)
    size = _rms(x)
    x = x / size
    squares, axes = x.square().sum(1), [unit_direction(sample, f.name) for f in schema.directions]
    probes = torch.stack([squares, squares.sqrt(), *(x @ axis for axis in axes)])
    parts = [x.new_tensor(len(x)), size.log(), torch.linalg.eigvalsh(x.T @ x / len(x))]
    parts += [probes.square() @ probes.T / len(x), *(a @ b for a, b in combinations(axes, 2))]
    for field in schema.conditions:
        parts += _digits(condition_value(sample, field.name))
    for field in schema.inputs:
        values = irreps_of(sample, field)[counted]
        if field.irreps.lmax:  # as a scalar: along the offset for a vector, else by its norm
            values = (values * x).sum(1) if field.irreps.dim == 3 else values.norm(dim=1)
        values = values.reshape(len(x), -1)
        scale, spread = _rms(values).clamp(min=1e-300), values - values.mean(0)
        varying = spread / _rms(spread).clamp(min=1e-6 * scale)
        parts += [scale.log(), values.mean(0) / scale, probes @ varying / len(x)]
    return torch.cat([part.flatten() for part in parts]).cpu()


def is_among(signature: Tensor, others: Tensor) -> bool:
    return bool(((others - signature).abs().amax(1) <= _ALIKE).any())


def copy_groups(signatures: Iterable[Tensor]) -> list[int]:
    """For each case, the number of the first case that it is a copy of."""
    rows = torch.stack(list(signatures)).numpy()
    key = rows @ np.linspace(1, 2, rows.shape[1]) / (2 * rows.shape[1])  # copies are near in it
    order = key.argsort()
    groups = np.full(len(rows), -1)
    for i in range(len(rows)):
        if groups[i] < 0:
            low, high = key.searchsorted([key[i] - 2 * _ALIKE, key[i] + 2 * _ALIKE], sorter=order)
            near = order[low:high]
            near = near[(np.abs(rows[near] - rows[i]).max(1) <= _ALIKE) & (groups[near] < 0)]
            groups[near] = i
    return groups.tolist()


def is_rescaled_copy(x: Tensor, y: Tensor) -> bool:
    """Whether two ``(N, C)`` arrays are equal, up to one factor and an offset for each column."""
    if torch.equal(x, y):
        return True
    if (x == x[0]).all() or (y == y[0]).all():
        return False
    x, y = (z - z.mean(0) for z in (x, y))
    return bool(((x * y).sum() / x.square().sum() * x - y).norm() < 3 * _ALIKE * y.norm())


def _rms(x: Tensor) -> Tensor:
    return x.square().sum(1).mean().sqrt()


def _digits(x: Tensor) -> list[Tensor]:
    return [x.sign(), x.abs().clamp(min=1e-300).log()]
