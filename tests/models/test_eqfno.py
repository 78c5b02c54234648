import copy
import pickle

import pytest
import torch

from eqops.models import EqFNO
from eqops.nn import Sequential
from eqops.spectral import Curl, Resample
from tests.spectral.oracle import cube_errors

SMALL = {"hidden": "2x0e + 1o + 1e", "modes": 2, "depth": 2}


@pytest.mark.parametrize(
    ("irreps_in", "irreps_out", "shape"),
    [("1o", "1o", (4, 4, 4)), ("0e", "1e + 2e", (5, 5, 5)), ("1e + 0o", "0e", (4, 3, 5))],
)
def test_equivariant_under_the_cubes_symmetries(irreps_in, irreps_out, shape):
    model = EqFNO.build(irreps_in, irreps_out, **SMALL).double()
    x = torch.randn(1, *shape, model.irreps_in.dim, dtype=torch.float64)
    assert (model(x).std((0, 1, 2, 3)) > 1e-6).all()
    assert cube_errors(model, x).max() < 1e-12


def test_learns_advection_and_keeps_it_on_a_finer_grid():
    def example(size):
        u = Resample("1o", size)(torch.randn(2, 3, 3, 3, 3))
        return u, torch.linalg.cross(u, Curl(spacing=2 * torch.pi / size)(u))

    model = EqFNO.build("1o", "1o", hidden="2x1o + 2x1e", modes=2, depth=1, gate=False)
    optimiser = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99))
    for step in range(120):
        optimiser.param_groups[0]["lr"] = 0.08 * (1 - step / 120)
        u, target = example(5)
        optimiser.zero_grad()
        (model(u) - target).norm().backward()
        optimiser.step()
    u, target = example(8)
    assert (model(u) - target).norm() < 0.2 * target.norm()


def test_between_walls_a_zero_field_tells_the_walls_from_the_middle():
    model = EqFNO.build("1o", "0e", modes=2, depth=1, boundary="wall", ndim=2)
    y = model(torch.zeros(1, 8, 8, 2))
    assert y.is_contiguous() and (y[0, 0, 4] - y[0, 4, 4]).abs() > 1e-3


def test_conditions_act_on_their_own_field():
    model = EqFNO.build("1o", "1o", conditions=2, **SMALL)
    x, c = torch.randn(2, 4, 4, 4, 3), torch.randn(2, 2)
    y = model(x, conditions=c)
    torch.testing.assert_close(y[1:], model(x[1:], conditions=c[1:]))
    assert not torch.allclose(y, model(x, conditions=c.flip(0)))
    with pytest.raises(TypeError, match="conditions"):
        model(x)
    with pytest.raises(TypeError, match="conditions"):
        EqFNO.build("1o", "1o", **SMALL)(x, conditions=c)


def test_copies_autocast_export_and_derivatives():
    model, fresh = (EqFNO.build("1o", "1o", hidden="0e + 1o", modes=1.2, depth=1) for _ in "ab")
    x = torch.randn(1, 4, 3, 3, 3)
    y = model(x)
    fresh.load_state_dict(model.state_dict())
    exported = torch.export.export(model, (x,)).module()
    for other in (fresh, exported, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(other(x), y)
    with torch.autocast("cpu", torch.bfloat16):
        assert (model(x) - y).norm() < 0.05 * y.norm()
    for start in (x.double(), torch.zeros_like(x).double()):
        assert torch.autograd.gradgradcheck(model.double(), start.requires_grad_(), fast_mode=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"gate": False, "hidden": "2x0e + 1o + 2e"},
        {"conditions": 1, "ndim": 2},
        {"hidden": "1o"},
        {"hidden": "1o", "gate": False},
    ],
)
def test_cellwise_step_equals_its_layers_in_turn(options, monkeypatch):
    monkeypatch.setattr("eqops.models._cellwise._BLOCK_VALUES", 64)  # blocks of two sizes
    step = EqFNO.build("1o", "1o", depth=1, **options)[1].pointwise.double()
    given = {"conditions": torch.randn(2, 1).double()} if "conditions" in options else {}
    x = torch.randn(2, 11, step.irreps_in.dim).double().requires_grad_()
    weights = {name: torch.randn_like(w).requires_grad_() for name, w in step.named_parameters()}
    results, leaves = [], [x, *weights.values()]
    keep = {"retain_graph": True, "materialize_grads": True}
    for module in (step, Sequential(*step.layers)):
        once = torch.func.functional_call(module, weights, x, given)
        loss = torch.func.functional_call(module, weights, once, given).sin().sum()
        grads = [torch.autograd.grad(loss, leaves, **keep) for _ in range(2)]
        grads.append(torch.autograd.grad(loss, leaves, create_graph=True, **keep))
        results.append([once, grads, torch.autograd.grad(grads[-1][0].norm(), leaves, **keep)])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: EqFNO.build("0e", "0o", hidden="0e + 1o", depth=1), "No path .* 0o"),
        (lambda: EqFNO.build("0e", "1e", hidden="4x0e"), "No path .* 1e"),
        (lambda: EqFNO.build("0e", "0e", depth=0), "depth=0"),
        (lambda: EqFNO.build("0e", "0e")(torch.ones(1, 8, 8, 8, 1)), "modes=8 needs 15"),
        (lambda: EqFNO.build("0e", "0e")(torch.full((1, 2, 2, 2, 1), torch.nan)), "NaN"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
