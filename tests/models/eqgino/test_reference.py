"""EqGINO computes what the authors' release computes."""

import json
from pathlib import Path

import pytest
import torch
from safetensors import safe_open

from benchmarks.baselines import plain_eqgino
from eqops.models import EqGINO


def recording(name):
    with safe_open(Path(__file__).parent / "recorded" / f"{name}.safetensors", "pt") as file:
        names, settings = file.keys(), json.loads(file.metadata()["settings"])
        data = {key: file.get_tensor(key) for key in names}
    state = {key[6:]: value for key, value in data.items() if key.startswith("state.")}
    return state, settings, data


def predict(model, data):
    inputs = {"conditions": data["conditions"][None], "directions": data.get("direction")}
    return model(data["pos"], data["features"], **inputs)


def error(out, expected):
    """The largest error, against the variation in space: a constant is easy to match."""
    return ((out - expected).abs().max() / (expected - expected.mean(0)).std()).item()


@pytest.mark.parametrize("tabulate", [True, False])
@pytest.mark.parametrize("name", ["scalar", "vector_unscaled"])
def test_matches_the_recorded_output(name, tabulate):
    state, settings, data = recording(name)
    model = EqGINO.from_reference(state, **settings, tabulate=tabulate)
    assert error(predict(model, data), data["output"]) < 1e-4


def test_the_comparison_notices_a_missing_imaginary_part():
    state, settings, data = recording("scalar")
    state["fno_blocks.convs.2.radial_weight"].imag.zero_()
    assert error(predict(EqGINO.from_reference(state, **settings), data), data["output"]) > 1e-2


def test_loads_a_lightning_checkpoint():
    state, settings, data = recording("scalar")
    aliases = {
        key.replace(".channel_mlp.", ".integral_transform.channel_mlp."): value
        for key, value in state.items()
        if key.startswith("gno_")
    }
    unused = {"fno_blocks.convs.0.bias": torch.ones(8, 1, 1, 1)}
    stored = {f"operator.{key}": value for key, value in (state | aliases | unused).items()}
    stored |= {"decoder.0.weight": torch.ones(8, 8), "_metadata": {"radius": 0.45}}
    for checkpoint in [stored, {"state_dict": stored, "epoch": 99}]:
        model = EqGINO.from_reference(checkpoint, **settings)
        assert error(predict(model, data), data["output"]) < 1e-4


@pytest.mark.parametrize("size, groups", [(6, 2), (7, 4)])
def test_real_transforms_equal_the_full_complex_fft_with_gradients(size, groups):
    state = plain_eqgino.random_state(2, 1, 3, width=8, size=size, groups=groups)
    for key, value in state.items():
        if value.dtype != torch.long:
            state[key] = value.to(torch.promote_types(value.dtype, torch.float64)).requires_grad_()
    pos, features = torch.randn(40, 3).double(), torch.randn(40, 2).double().requires_grad_()
    c, d = torch.ones(1).double(), torch.randn(3).double()
    model = EqGINO.from_reference(state, radius=0.5)
    out = model(pos, features, conditions=c, directions=d)
    expected = plain_eqgino.forward(state, pos, features, c, radius=0.5, direction=d)
    assert error(out, expected) < 1e-10

    ours = features, model.encoder.kernel.mlp.layers[0].weight
    theirs = features, state["gno_in.channel_mlp.fcs.0.weight"]
    grads = [torch.autograd.grad(y.square().sum(), x) for y, x in [(out, ours), (expected, theirs)]]
    torch.testing.assert_close(*grads)


@pytest.mark.parametrize(
    "key, value, message",
    [
        ("fno_blocks.convs.0.radius_indices", None, "has no 'fno_blocks.convs.0.radius_indices'"),
        ("fno_blocks.convs.1.radius_indices", torch.zeros(8, 8, 8), "does not number"),
        ("lifting.fcs.1.bias", None, "incomplete"),
        ("lifting.fcs.1.bias", torch.ones(3), "has no place"),
        ("fno_blocks.norm.0.weight", torch.ones(8), "has no place"),
    ],
)
def test_refuses_other_weights(key, value, message):
    state, settings, _ = recording("scalar")
    state = {k: v for k, v in (state | {key: value}).items() if v is not None}
    with pytest.raises(ValueError, match=message):
        EqGINO.from_reference(state, **settings)
