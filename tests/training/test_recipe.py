import pytest
import torch

from eqops.training import (
    Muon,
    relative_l2,
    set_learning_rate,
)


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
