import pytest
import torch

from eqops.groups import random_rotation
from eqops.training import (
    Muon,
    componentwise_relative_l2,
    relative_l2,
    set_learning_rate,
    target_loss,
)
from eqops.training._rotations import rotations


def test_only_the_whole_vector_error_is_invariant():
    truth = torch.randn(200, 3, dtype=torch.float64) * torch.tensor([10, 1, 0.1])
    guess, matrix = truth + 0.1 * torch.randn_like(truth), random_rotation()
    turned = guess @ matrix.T, truth @ matrix.T
    torch.testing.assert_close(relative_l2(*turned), relative_l2(guess, truth))
    assert componentwise_relative_l2(*turned) < 0.5 * componentwise_relative_l2(guess, truth)


def test_errors_do_not_broadcast():
    with pytest.raises(ValueError, match="shape"):
        relative_l2(torch.ones(5, 1), torch.ones(5))


def test_the_loss_survives_a_case_that_is_all_zero():
    assert target_loss(torch.ones(5, 3), [torch.zeros(5, 3)]).isfinite()


def test_hidden_matrices_move_as_in_torch_muon_and_the_rest_as_in_adamw():
    ours, theirs = torch.nn.Linear(20, 48), torch.nn.Linear(20, 48)
    theirs.load_state_dict(ours.state_dict())
    start = ours.weight.detach().clone()
    settings = {"lr": 0.01, "weight_decay": 0.01}
    optimizers = [
        Muon(ours.parameters(), lr=0.01),
        torch.optim.Muon([theirs.weight], adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW([theirs.bias], betas=(0.9, 0.99), **settings),
    ]
    for _ in range(3):
        for a, b in zip(ours.parameters(), theirs.parameters(), strict=True):
            a.grad = 1e-3 * torch.randn_like(a)
            b.grad = a.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours.bias, theirs.bias)
    assert relative_l2(ours.weight - start, theirs.weight - start) < 0.03  # torch uses bfloat16


def test_the_rate_warms_up_and_decays_to_zero():
    optimizer, rates = Muon(torch.nn.Linear(2, 2).parameters(), lr=2.0), []
    for progress in (0.015, 0.03, 0.515, 1.0):
        set_learning_rate(optimizer, progress)
        rates.append(optimizer.param_groups[0]["lr"])
    assert rates == pytest.approx([1, 2, 1, 0])


@pytest.mark.parametrize(("kind", "count"), [("axis", 10), ("any-axis", 8)])
def test_the_authors_rotations_each_keep_a_coordinate_axis(kind, count):
    matrices = rotations(kind, torch.Generator().manual_seed(0))
    assert len(matrices.round(decimals=6).unique(dim=0)) == count
    torch.testing.assert_close(matrices.det(), torch.ones(count, dtype=torch.float64))
    assert (matrices.diagonal(0, 1, 2).amax(1) > 1 - 1e-12).all()
