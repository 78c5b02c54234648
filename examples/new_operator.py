"""A new operator, from a velocity field to a divergence-free force, and a check of its symmetry."""

import torch

from eqops.nn import Gate, Linear, Quadratic, Sequential
from eqops.spectral import LerayProjection, SteerableSpectralConv
from eqops.testing import Grid, assert_equivariant

torch.manual_seed(0)
gate = Gate("4x0e + 4x1o")
operator = Sequential(
    SteerableSpectralConv("1o", "4x1o + 4x1e + 2x2e", modes=4),  # velocity, vorticity, strain
    Quadratic("4x1o + 4x1e + 2x2e", gate.irreps_in),  # their dot and cross products
    gate,
    Linear(gate.irreps_out, "1o"),
    LerayProjection(),
).double()

velocity = torch.randn(1, 8, 8, 8, 3, dtype=torch.float64)
report = assert_equivariant(
    operator, (velocity,), inputs=(Grid("1o"),), output=Grid("1o"), group="Oh+shifts"
)
print(report)
