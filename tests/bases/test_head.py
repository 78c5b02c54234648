import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from eqops.bases import LocalFrameHead, PublishedFrame, SmoothFrame
from eqops.groups import irreps_to_tensor, transform_features
from eqops.testing import Features, Vectors, check_equivariance, strategies
from tests.nn.contract import assert_contract, assert_exact, assert_traces

X, Y, Z = torch.eye(3, dtype=torch.float64)
PARITIES = st.sampled_from(["1o", "1e"])


@pytest.mark.parametrize("frame", [SmoothFrame, PublishedFrame])
@given(strategies.irreps(lmax=3), PARITIES, PARITIES, strategies.orthogonal())
def test_heads_commute_with_o3(frame, irreps, first, second, matrix):
    head = LocalFrameHead(irreps, frame=frame(f"{first} + {second}")).double()
    args = [torch.randn(5, dim).double() for dim in (head.irreps_in.dim, 3, 3)]
    kinds = head.irreps_in, first, second
    moved = [transform_features(x, kind, matrix) for x, kind in zip(args, kinds, strict=True)]
    assert (head(*moved) - transform_features(head(*args), irreps, matrix)).abs().max() < 1e-12


def test_plain_scalars_are_equivariant_to_reflections_only_without_pseudoscalars():
    def case(**keywords):
        head = LocalFrameHead("1o + 1e + 2e", **keywords).double()
        args = tuple(torch.randn(5, dim).double() for dim in (head.irreps_in.dim, 3, 3))
        inputs = Features(f"{head.irreps_in.dim}x0e"), Vectors(), Vectors()
        return {"fn": head, "args": args, "inputs": inputs, "output": Features(head.irreps_out)}

    assert_exact(**case(pseudoscalars=False), group="O3")
    assert_exact(**case(), group="SO3")
    assert not check_equivariance(**case(), group="O3", samples=2).passed
    with pytest.raises(ValueError, match="No path leads from scalars to the output 0o"):
        LocalFrameHead("0o", pseudoscalars=False)


def test_coefficients_are_components_in_the_frame():
    head = LocalFrameHead("1o + 0e + 2e", frame=PublishedFrame()).double()
    c = torch.randn(9).double()
    y, axes = head(c, 3 * Y, Y + 2 * Z), torch.stack([Y, X, -Z])
    torch.testing.assert_close(y[:3], c[:3] @ axes)
    torch.testing.assert_close(irreps_to_tensor(y[3:]), axes.T @ irreps_to_tensor(c[3:]) @ axes)


def test_only_the_default_head_is_continuous_where_the_fields_align():
    def jump(frame):
        head = LocalFrameHead("1o + 2e", frame=frame).double()
        sides = torch.stack([X + 1e-6 * Y, X - 1e-6 * Y])
        return head(torch.ones(2, 8).double(), X, sides).diff(dim=0).norm()

    assert jump(None) < 1e-4
    assert jump(PublishedFrame()) > 1


def test_contract_also_where_the_frame_degenerates():
    first, second = torch.stack([X, X, 0 * X, X + Y]), torch.stack([X, 0 * X, Y, Z])
    assert_contract(
        lambda: LocalFrameHead("0e + 1o + 2e"), torch.randn(4, 9).double(), first, second
    )
    args = torch.randn(3, 4, 3).double()
    assert_contract(lambda: LocalFrameHead("1o", frame=PublishedFrame()), *args)
    assert_traces(LocalFrameHead("1o + 0e", pseudoscalars=False), *args.float())

    second = second.float().requires_grad_()
    (slope,) = torch.autograd.grad(
        PublishedFrame()(first.float(), second).sum(), second, create_graph=True
    )
    assert torch.autograd.grad(slope.sum(), second)[0].isfinite().all()
