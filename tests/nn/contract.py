"""What every module promises, whatever it computes."""

import copy
import pickle

import torch
from torch.autograd import gradcheck, gradgradcheck

from eqops.testing import check_equivariance


def assert_exact(fn, args, **specs):
    """Equivariant to 1e-12 of the output's size."""
    report = check_equivariance(fn, args, samples=2, **specs)
    assert report.passed, report
    assert report.error < 1e-12, report


def assert_contract(make, *args):
    """``make()`` builds a module, and ``args`` are a few float64 rows to call it on."""
    module, singles = make(), [x.float() for x in args]
    expected = module(*singles)
    assert expected.dtype == torch.float32
    assert expected.abs().max() > 0

    restored = make()
    restored.load_state_dict(module.state_dict())
    assert set(module.state_dict()) == set(dict(module.named_parameters()))
    for twin in (copy.deepcopy(module), pickle.loads(pickle.dumps(module)), restored):
        assert torch.equal(twin(*singles), expected)

    leaves = [x.clone().requires_grad_() for x in singles]
    with torch.autocast("cpu", torch.bfloat16):
        rough = module(*leaves)
    assert (rough - expected).norm() < 0.05 * expected.norm()
    everything = [*leaves, *module.parameters()]
    assert all(g.isfinite().all() for g in torch.autograd.grad(rough.sum(), everything))

    module.double()
    torch.testing.assert_close(module(*args).float(), expected, atol=1e-4, rtol=1e-4)
    leaves = [x.clone().requires_grad_() for x in args]
    assert gradcheck(module, leaves, fast_mode=True)
    assert gradgradcheck(module, leaves, fast_mode=True)


def assert_traces(module, *args):
    """The whole call is captured as one graph, and gives the same values."""
    compiled = torch.compile(module, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(*args), module(*args))
