"""Multiplying modes, sorted by orbit, by the weights of their orbits."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

Buckets = list[tuple[int, int]]  # the number of orbits in each, and their padded size


def mix(
    inputs: list[Tensor], weights: list[Tensor], tables: list[Tensor], buckets: Buckets
) -> Tensor:
    """Sum the paths into one block of the output.

    Each path has an input ``(rows, batch, copies)`` whose rows run over orbits, then groups; a
    weight ``(functions, groups, copies in, copies out)``; and a table that gives each orbit the
    number of its weight, or the values of the functions.
    """
    z = _cat(inputs, 2)
    if _suits_bags(z, weights[0], tables[0]):
        return _mix_by_bags(z, _cat(weights, 2), tables[0], buckets)
    w = _cat([_at_orbits(*pair) for pair in zip(weights, tables, strict=True)], 2)
    slots = [orbits * size for orbits, size in buckets]
    pieces = z.split([n * (z.shape[0] // sum(slots)) for n in slots])
    product = _depthwise if z.shape[2] > w.shape[2] or w.shape[1:] == (1, 1, 1) else _grouped
    return _cat(list(map(product, pieces, w.split([orbits for orbits, _ in buckets]))), 0)


def _at_orbits(weight: Tensor, table: Tensor) -> Tensor:
    if table.is_floating_point():
        return (table @ weight.flatten(1)).unflatten(1, weight.shape[1:])
    return weight.index_select(0, table)


def _grouped(z: Tensor, w: Tensor) -> Tensor:
    w = w.flatten(0, 1)
    return torch.bmm(z.view(w.shape[0], -1, z.shape[2]), w).view(*z.shape[:2], -1)


def _depthwise(z: Tensor, w: Tensor) -> Tensor:
    """Groups of one channel lie along the columns of ``z``, as (path, group)."""
    w = w.permute(0, 3, 2, 1).contiguous()
    return (z.view(w.shape[0], -1, *w.shape[2:]) * w).sum(2).view(*z.shape[:2], -1)


def _suits_bags(z: Tensor, weight: Tensor, table: Tensor) -> bool:
    return (
        not (torch.compiler.is_compiling() or torch.is_grad_enabled() or table.is_floating_point())
        and z.is_cpu
        and z.dtype == torch.float32
        and z.numel() < 2**31
        and weight.shape[3] >= 32
    )


def _mix_by_bags(z: Tensor, weight: Tensor, table: Tensor, buckets: Buckets) -> Tensor:
    """Each output row as a weighted sum of rows of the weights, which are read where they lie.

    On a CPU this takes half the time of the batched products, but it has no fast backward pass.
    """
    _, groups, inputs, outputs = weight.shape
    orbits, sizes = torch.tensor(buckets).T
    sizes = sizes.repeat_interleave(orbits * groups)
    first = ((table[:, None] * groups + torch.arange(groups)) * inputs).flatten().int()
    first = first.repeat_interleave(sizes * (z.shape[0] * z.shape[1] // sizes.sum()))
    rows = first[:, None] + torch.arange(inputs, dtype=torch.int32)
    y = embedding_bag(
        rows, weight.detach().reshape(-1, outputs), mode="sum", per_sample_weights=z.flatten(0, 1)
    )
    return y.view(*z.shape[:2], outputs)


def _cat(tensors: list[Tensor], dim: int) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors, dim)
