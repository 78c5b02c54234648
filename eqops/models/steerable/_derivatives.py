"""A guard against second derivatives of a field that has only one."""

from typing import Any

import torch
from torch import Tensor


def once_differentiable(query: Tensor) -> Tensor:
    """``query``, but any second derivative by it raises, in either mode of differentiation.

    A first derivative can still be differentiated by other tensors, such as weights.
    """
    return _Query.apply(query, _Orders())


class _Orders:
    def __init__(self) -> None:
        self.forward = 0
        self.of_gradient = False

    def check(self, order: int) -> None:
        if order + self.forward + self.of_gradient > 1:
            self.of_gradient = False
            raise RuntimeError(
                "A second derivative by the queries was asked of a SteerableGINO whose first "
                "derivative jumps, so it would be wrong. Build the model with smooth=True."
            )


class _Query(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, orders: _Orders) -> Tensor:
        return x.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.orders = inputs[1]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        ctx.orders.check(1)
        return _Gradient.apply(grad, ctx.orders), None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: None) -> Tensor:
        ctx.orders.check(1)
        ctx.orders.forward += 1
        return tangent.clone()


class _Gradient(_Query):
    """Notes that the gradient by the queries is itself being differentiated."""

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        ctx.orders.of_gradient = True
        return grad, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: None) -> Tensor:
        return tangent.clone()
