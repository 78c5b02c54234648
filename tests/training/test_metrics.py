import pytest
import torch

from eqops.groups import random_rotation
from eqops.training import (
    componentwise_relative_l2,
    relative_l2,
    target_loss,
)


def test_only_the_whole_vector_error_is_invariant():
    truth = torch.randn(200, 3, dtype=torch.float64) * torch.tensor([10, 1, 0.1])
    guess, matrix = truth + 0.1 * torch.randn_like(truth), random_rotation()
    rotated = guess @ matrix.T, truth @ matrix.T
    torch.testing.assert_close(relative_l2(*rotated), relative_l2(guess, truth))
    assert componentwise_relative_l2(*rotated) < 0.5 * componentwise_relative_l2(guess, truth)


def test_errors_do_not_broadcast():
    with pytest.raises(ValueError, match="shape"):
        relative_l2(torch.ones(5, 1), torch.ones(5))


def test_the_loss_survives_a_case_that_is_all_zero():
    assert target_loss(torch.ones(5, 3), [torch.zeros(5, 3)]).isfinite()
