"""Learn three known operators on a 12^3 grid, and test them on 21^3.

Run ``python -m benchmarks.known_operators``.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from eqops.spectral import (
    Curl,
    InverseLaplacian,
    IsotropicSpectralConv,
    LerayProjection,
    SteerableSpectralConv,
)

MODES, POISSON = 6, 0.3


def kelvin(force: Tensor) -> Tensor:
    """The displacement of a periodic elastic solid of unit shear modulus under a body force."""
    transverse = LerayProjection()(force)
    compliance = (1 - 2 * POISSON) / (2 - 2 * POISSON)
    return -InverseLaplacian("1o")(transverse + compliance * (force - transverse))


OPERATORS = {
    "Curl": (Curl(), "1e"),
    "Leray projection": (LerayProjection(), "1o"),
    "Kelvin response": (kelvin, "1o"),
}


def random_fields(count: int, size: int) -> Tensor:
    """Vector fields with equal power in every mode below ``MODES``."""
    squares = torch.fft.fftfreq(size, 1 / size).round() ** 2
    kept = squares[:, None, None] + squares[:, None] + squares < MODES**2
    spectrum = torch.fft.fftn(torch.randn(count, size, size, size, 3), dim=(1, 2, 3))
    return torch.fft.ifftn(spectrum * kept[..., None], dim=(1, 2, 3)).real


def learned_error(layer: torch.nn.Module, operator: Callable[[Tensor], Tensor]) -> float:
    """Fit the layer to two coarse fields by L-BFGS, and return its relative error on fine ones."""
    x = random_fields(2, 12)
    y = operator(x)
    scale = y.std() / x.std()
    optimiser = torch.optim.LBFGS(
        layer.parameters(), max_iter=200, history_size=30, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = (layer(x) - y / scale).square().sum()
        value.backward()
        return value.detach()

    optimiser.step(loss)
    x = random_fields(2, 21)
    with torch.no_grad():
        return ((scale * layer(x) - operator(x)).norm() / operator(x).norm()).item()


def main() -> None:
    torch.manual_seed(0)
    print("| Operator | Steerable | Isotropic, on three scalars |\n|---|--:|--:|")
    for name, (operator, irreps) in OPERATORS.items():
        steerable = learned_error(SteerableSpectralConv("1o", irreps, MODES), operator)
        scalar = learned_error(IsotropicSpectralConv("3x0e", "3x0e", MODES), operator)
        print(f"| {name} | {steerable:.1e} | {scalar:.2f} |")


if __name__ == "__main__":
    main()
