import pytest
import torch

from eqops.graph import RadiusConv
from eqops.models import rollout
from eqops.nn import Linear, Sequential
from eqops.spectral import Curl


def test_rollout_repeats_the_step():
    model, x = Linear("1o", "1o"), torch.randn(2, 4, 4, 4, 3)
    torch.testing.assert_close(rollout(model, x, 2)[:, 1], model(model(x)))
    grown = rollout(lambda x, rate: rate * x, torch.ones(1), 3, residual=True, rate=2)
    assert grown.tolist() == [[3, 9, 27]]


def test_rollout_steps_models_on_points():
    conv, pos, x = RadiusConv("1o", "1o", radius=0.9), torch.rand(20, 3), torch.randn(20, 3)
    weights = torch.rand(20)
    for step in (conv, Sequential(Linear("1o", "1o"), conv)):
        expected = step(pos, step(pos, x, weights=weights), weights=weights)
        torch.testing.assert_close(rollout(step, x, 2, pos=pos, weights=weights)[:, 1], expected)
    for step in (lambda x, pos: x - pos, lambda pos, x: x - pos, lambda x, **k: x - k["pos"]):
        torch.testing.assert_close(rollout(step, x, 2, pos=pos)[:, 1], x - 2 * pos)
    with pytest.raises(ValueError, match="query"):
        rollout(conv, x, 2, pos=pos, query=pos.flip(0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rollout(Curl(), torch.ones(1, 2, 2, 2, 3), 2), "1x1o to 1x1e"),
        (lambda: rollout(lambda x: x[:, :1], torch.ones(1, 2), 2), "keep the shape"),
        (lambda: rollout(torch.neg, torch.ones(1), 0), "steps=0"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
