"""A small network that learns the size of a model's error, and its calibration."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor

COVERAGE = 0.9
FOLDS = 5
_WIDTH, _STEPS, _BATCH, _RATE, _DECAY = 32, 300, 512, 0.02, 0.5


def learn(x: Tensor, errors: Tensor, fold: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
    """The weights for :func:`predict`, from features and log errors with a row for each point.

    Networks that each miss one ``fold`` of the cases calibrate one that sees them all. An error is
    NaN where its target is not defined.
    """
    limits = {"low": x.amin(0)[:, None], "high": x.amax(0)[:, None]}
    mean, scale = x.mean(0), x.std(0)
    scale = scale.where(scale > 1e-4, torch.inf)
    x, constant = (x - mean) / scale, errors.nanquantile(COVERAGE, 0)
    errors = errors - constant
    seen = [(fold != missed).nonzero()[:, 0] for missed in range(FOLDS + 1)]
    layers = _train(x, errors, seen, generator)

    unseen = torch.empty_like(errors)
    for k in range(FOLDS):
        unseen[fold == k] = _forward([(w[[k]], b[[k]]) for w, b in layers], x[None, fold == k])[0]
    power, shift = torch.tensor(list(map(_calibrate, unseen.T, errors.T))).T.to(x)

    weights, biases = [w[-1].T for w, _ in layers], [b[-1].T for _, b in layers]
    weights[0] = weights[0] / scale
    biases[0] = biases[0] - weights[0] @ mean[:, None]
    weights[-1] = weights[-1] * power[:, None]
    biases[-1] = biases[-1] * power[:, None] + (constant + shift)[:, None]
    named = {f"weight{i}": w for i, w in enumerate(weights)}
    named |= {f"bias{i}": b for i, b in enumerate(biases)}
    return {name: value.clone().contiguous() for name, value in (named | limits).items()}


def predict(tensors: Mapping[str, Tensor], x: Tensor) -> Tensor:
    """Map ``(features, N)`` to ``(targets, N)`` bounds. No feature is extrapolated."""
    x = x.clamp(tensors["low"], tensors["high"])
    for i in range(3):
        x = torch.addmm(tensors[f"bias{i}"], tensors[f"weight{i}"], x.relu_() if i else x)
    return x.exp_()


def _forward(layers: list[tuple[Tensor, Tensor]], x: Tensor) -> Tensor:
    for i, (weight, bias) in enumerate(layers):
        x = torch.baddbmm(bias, x.relu() if i else x, weight)
    return x


def _train(
    x: Tensor, errors: Tensor, seen: list[Tensor], generator: torch.Generator
) -> list[tuple[Tensor, Tensor]]:
    """Minimise the pinball loss, with one network for each set of rows, all in one batch."""
    draws = [rows[torch.randint(len(rows), (_STEPS, _BATCH), generator=generator)] for rows in seen]
    layers = []
    for a, b in pairwise([x.shape[1], _WIDTH, _WIDTH, errors.shape[1]]):
        weight = torch.randn(a, b, generator=generator, dtype=x.dtype) / a**0.5
        layers.append((weight.repeat(len(seen), 1, 1), x.new_zeros(len(seen), 1, b)))
    layers[-1][0].zero_()
    parameters = [p.requires_grad_() for layer in layers for p in layer]
    optimizer = torch.optim.AdamW(parameters, _RATE, weight_decay=_DECAY, fused=True)
    with torch.enable_grad():
        for step, batch in enumerate(torch.stack(draws, 1)):
            optimizer.param_groups[0]["lr"] = _RATE * min((step + 1) / 10, 1 - step / _STEPS)
            miss = (errors[batch] - _forward(layers, x[batch])).nan_to_num()
            optimizer.zero_grad()
            torch.maximum(COVERAGE * miss, (COVERAGE - 1) * miss).mean().backward()
            optimizer.step()
    return [(weight.detach(), bias.detach()) for weight, bias in layers]


def _calibrate(guesses: Tensor, errors: Tensor) -> tuple[float, float]:
    """The power and the log factor that give guessed quantiles the right coverage.

    With heavy tails, a bound that covers the hardest points as often as the easiest is wider on
    average than a constant one. A power under 1 narrows it. Take the greatest that keeps five
    sixths of the possible saving, or saves a quarter.
    """
    defined = errors.isfinite()
    powers = torch.linspace(0, 1, 11, dtype=errors.dtype)
    scaled, errors = powers[:, None] * guesses[defined], errors[defined]
    shifts = (errors - scaled).kthvalue(max(round(COVERAGE * len(errors)), 1), 1).values
    widths = (scaled + shifts[:, None] - shifts[0]).exp().mean(1)
    best = int((widths <= max(0.75, (1 + 5 * widths.min().item()) / 6) + 1e-6).nonzero().max())
    return powers[best].item(), shifts[best].item()
