"""EqFNO's nonlinear step, computed on a cache's worth of cells at a time."""

from typing import Any

import torch
from torch import Tensor, nn

from .._compute.eager import is_plain_eager
from ..nn import Conditioning, Sequential
from ..nn._copies import check_features
from ._cell_block import CellBlock, Layout

_BLOCK_VALUES = 2**19  # of the input


class Cellwise(Sequential):
    """A Norm, perhaps a Conditioning, a Quadratic, and perhaps a Gate and a Linear.

    Each irrep of the features stands in one place. The layers themselves do the work on a GPU,
    under a compiler or ``torch.func``, and for second derivatives.
    """

    def __init__(self, *layers: Any) -> None:
        super().__init__(*layers)
        self._start = 1 + isinstance(layers[1], Conditioning)
        quadratic = layers[self._start]
        self._names = list(dict(nn.Sequential(*layers[self._start :]).named_parameters()))
        self._layout = Layout(quadratic, gated=len(layers) > self._start + 1)

    def forward(self, x: Tensor, conditions: Tensor | None = None) -> Tensor:  # type: ignore[override]
        conditioned = self._start > 1
        if conditioned and conditions is None:
            raise TypeError("The model was built with conditions. Pass conditions=.")
        if not (x.is_cpu and is_plain_eager(x)):
            return super().forward(x, conditions=conditions)
        check_features(x, self.irreps_in)
        layers: list[Any] = list(self.layers)
        norm, rest = layers[0], nn.Sequential(*layers[self._start :])
        weights = {name: weight.to(x.dtype) for name, weight in rest.named_parameters()}
        if list(weights) != self._names:  # pruned or parametrised
            return super().forward(x, conditions=conditions)
        gain, shift = norm.gain[norm.copy].to(x.dtype)[:, None, None], None
        if conditioned:  # an affine map for each field, which two probes reveal
            probes = torch.stack([torch.zeros_like(gain), gain]).view(1, 2, -1)
            images = layers[1](probes.expand(len(x), -1, -1), conditions).permute(1, 2, 0)
            shift, gain = images[0, ..., None], (images[1] - images[0])[..., None]
        rows = x.movedim(-1, 0).reshape(x.shape[-1], gain.shape[1], -1).contiguous()
        y = _Fused.apply(self, rest, rows, gain, shift, *weights.values())
        return y.view(-1, *x.shape[:-1]).movedim(0, -1)


class _Fused(torch.autograd.Function):
    """The step on ``(channels, fields, cells)``. It saves its input, and the last block."""

    @staticmethod
    def forward(ctx: Any, step: Cellwise, rest: nn.Module, x: Tensor, *others: Any) -> Tensor:
        ctx.save_for_backward(x, *others)
        ctx.step, ctx.rest, ctx.block = step, rest, None
        y = torch.empty_like(x)
        for given, out in _blocks(x, y):
            ctx.block = _filled(ctx, ctx.block, given, *others)
            out.copy_(ctx.block.output())
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        (x, *others), block, ctx.block = ctx.saved_tensors, ctx.block, None
        if torch.is_grad_enabled() or not is_plain_eager(grad):
            return None, None, *_by_layers(ctx, grad, x, *others)
        result = torch.empty_like(x)
        zeros: list[Any] = [each if each is None else torch.zeros_like(each) for each in others]
        gain, shift, *sums = zeros
        for i, (given, back, out) in enumerate(reversed(_blocks(x, grad, result))):
            block = _filled(ctx, block, given, *others) if i or block is None else block
            block.backward(back, out, gain, shift, dict(zip(ctx.step._names, sums, strict=True)))
        return None, None, result, gain, shift, *sums


def _filled(
    ctx: Any,
    block: CellBlock | None,
    x: Tensor,
    gain: Tensor,
    shift: Tensor | None,
    *weights: Tensor,
) -> CellBlock:
    """A block with the values for ``x``. One of the same shape is used again."""
    if block is None or block.unit.shape != x.shape:
        named = dict(zip(ctx.step._names, weights, strict=True))
        block = CellBlock(ctx.step._layout, x, gain, shift, named)
    block.fill(x, ctx.step[0].eps)
    return block


def _by_layers(ctx: Any, grad: Tensor, *inputs: Any) -> list[Tensor | None]:
    """The gradients by autograd, which can differentiate and batch them."""
    needed, again = ctx.needs_input_grad[2:], torch.is_grad_enabled()
    with torch.enable_grad():
        # Aliases, or a weight that also made x would get that part of its gradient twice.
        inputs = tuple(each if each is None else each.view_as(each) for each in inputs)
        x, gain, shift, *weights = inputs
        y = x * (x.square().mean(0) + ctx.step[0].eps).rsqrt() * gain
        y = (y if shift is None else y + shift).movedim(0, -1)
        named = dict(zip(ctx.step._names, weights, strict=True))
        y = torch.func.functional_call(ctx.rest, named, y).movedim(-1, 0)
    wanted = [each for each, need in zip(inputs, needed, strict=True) if need]
    grads = iter(torch.autograd.grad(y, wanted, grad, create_graph=again, allow_unused=True))
    return [next(grads) if need else None for need in needed]


def _blocks(*fields: Tensor) -> list[tuple[Tensor, ...]]:
    count = max(1, -(-fields[0].numel() // _BLOCK_VALUES))
    return list(zip(*(x.chunk(count, 2) for x in fields), strict=True))
