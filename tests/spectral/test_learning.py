import pytest

from benchmarks.known_operators import MODES, OPERATORS, learned_error
from eqops.spectral import IsotropicSpectralConv, SteerableSpectralConv


@pytest.mark.parametrize("name", OPERATORS)
def test_operator_learned_on_a_coarse_grid_holds_on_a_fine_one(name):
    operator, irreps = OPERATORS[name]
    assert learned_error(SteerableSpectralConv("1o", irreps, MODES), operator) < 1e-2


def test_isotropic_layer_cannot_learn_a_projection():
    operator, _ = OPERATORS["Leray projection"]
    assert learned_error(IsotropicSpectralConv("1o", "1o", MODES), operator) > 0.5
