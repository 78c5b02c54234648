"""Errors of one case, and the training losses made from them."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from e3nn.o3 import Irreps
from torch import Tensor
from torch.linalg import vector_norm

from .encoding._scaling import scalar_columns

_FLOOR = (
    0.01  # scaled targets are of order one, so this only guards against a case that is all zero
)


def relative_l2(prediction: Tensor, truth: Tensor, *, floor: float = 0.0) -> Tensor:
    r"""The error :math:`\|\hat y - y\| / \|y\|` over all points and components.

    Rotations and reflections do not change it. The root mean square of ``truth`` counts as at least
    ``floor``.

    Examples
    --------
    >>> relative_l2(torch.tensor([[3.0, 5.0]]), torch.tensor([[3.0, 4.0]]))
    tensor(0.2000)
    """
    size = vector_norm(truth).clamp(min=floor * truth.numel() ** 0.5)
    return vector_norm(_difference(prediction, truth)) / size


def centred_relative_l2(prediction: Tensor, truth: Tensor, irreps: Irreps) -> Tensor:
    """The error over the truth's variation, which an offset such as 101,325 Pa does not lower.

    Both are ``(N, irreps.dim)``, scaled. Each scalar is measured from its mean over the case, and
    a single number against its spread over the training cases.
    """
    if len(truth) == 1:
        return mean_absolute_error(prediction, truth)
    mean = truth.mean(0) * truth.new_tensor(scalar_columns(irreps))
    return relative_l2(prediction - mean, truth - mean, floor=_FLOOR)


def componentwise_relative_l2(prediction: Tensor, truth: Tensor) -> Tensor:
    """The relative L2 error of each component, averaged, as the EqGINO authors' code reports it.

    For vectors and tensors it changes when the case is rotated.

    Examples
    --------
    >>> componentwise_relative_l2(torch.tensor([[3.0, 5.0]]), torch.tensor([[3.0, 4.0]]))
    tensor(0.1250)
    """
    return (vector_norm(_difference(prediction, truth), dim=0) / vector_norm(truth, dim=0)).mean()


def mean_absolute_error(prediction: Tensor, truth: Tensor) -> Tensor:
    """The mean absolute error over all points and components.

    Examples
    --------
    >>> mean_absolute_error(torch.tensor([[3.0, 5.0]]), torch.tensor([[3.0, 4.0]]))
    tensor(0.5000)
    """
    return _difference(prediction, truth).abs().mean()


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "relative-l2": partial(relative_l2, floor=_FLOOR),
    "mae": mean_absolute_error,
}


def target_loss(output: Tensor, targets: Sequence[Tensor], loss: str = "relative-l2") -> Tensor:
    """The mean of ``loss`` over the scaled ``targets``, whose columns ``output`` holds in order.

    Examples
    --------
    >>> target_loss(torch.zeros(5, 4), [torch.ones(5, 1), torch.full((5, 3), 9.0)])
    tensor(1.)
    """
    parts = output.to(targets[0].dtype).split([target.shape[1] for target in targets], 1)
    return torch.stack([one_loss(*pair, loss) for pair in zip(parts, targets, strict=True)]).mean()


def one_loss(output: Tensor, target: Tensor, loss: str) -> Tensor:
    """A single number may well be near zero, so its error is never taken relative to it."""
    return LOSSES["mae" if len(target) == 1 else loss](output, target)


def _difference(prediction: Tensor, truth: Tensor) -> Tensor:
    if prediction.shape != truth.shape:
        raise ValueError(
            f"The prediction has shape {tuple(prediction.shape)} and the truth "
            f"{tuple(truth.shape)}. Reshape them to be equal: broadcasting would hide the error."
        )
    return prediction - truth
