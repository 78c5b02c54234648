"""Named groups, their axes, permutations, and rotations that leave the grid."""

import pytest
import torch
from torch import nn

from eqops.testing import (
    Features,
    FiniteGroup,
    Grid,
    Indices,
    Points,
    Scalars,
    assert_equivariant,
    check_equivariance,
)
from tests.testing.zoo.base import verdicts

VECTOR = Features("1o")
POS = torch.randn(8, 3, generator=torch.Generator().manual_seed(0))


def test_named_groups_about_an_axis():
    def sixfold(v):
        return torch.complex(v[:, 1], v[:, 2]).pow(6).real + v[:, 0]

    groups = "D6 about x", "C3 about x", "mirror across z", "C6", "C4 about x", "SO2 about x"
    found = verdicts(sixfold, torch.randn(9, 3), *groups, inputs="1o", output="0e")
    assert found == ["passed"] * 3 + ["failed"] * 3


def test_shifts_and_translations_along_one_axis():
    walls = {"inputs": Grid("0e"), "output": Grid("0e")}
    field, groups = torch.randn(1, 4, 6, 1), ("shifts along x", "shifts along y")
    assert verdicts(lambda f: f.cumsum(2), field, *groups, **walls) == ["passed", "failed"]
    groups = "translations along x + SE2", "translations along z"
    ground = {"inputs": Points(), "output": "0e"}
    assert verdicts(lambda p: p[:, 2], torch.randn(9, 3), *groups, **ground) == ["passed", "failed"]


@pytest.mark.parametrize(("edges", "passes"), [(Indices(), True), (None, False)])
def test_permutations_relabel_indices(edges, passes):
    def degree_weighted(pos, edges, labels):
        return pos.index_add(0, edges[0], pos[edges[1]]) * labels[:, None]

    args = torch.randn(7, 3), torch.randint(7, (2, 15)), torch.arange(7)
    specs = {"inputs": (Points(), edges, Scalars()), "output": VECTOR, "group": "permutations"}
    assert check_equivariance(degree_weighted, args, **specs).passed == passes


def test_permutations_keep_a_batch_sorted():
    def fn(pos, batch):
        assert torch.equal(batch, batch.sort().values)
        return pos

    args = {"pos": torch.randn(8, 3), "batch": torch.arange(8) // 4}
    assert_equivariant(fn, args, inputs={"pos": Points()}, output=Points(), group="permutations")


def test_indices_that_were_not_relabelled_are_pointed_out():
    args = torch.randn(7, 3), torch.randint(7, (20,))
    specs = {"inputs": (Points(),), "output": "1o", "group": "permutations"}
    assert "Indices()" in str(check_equivariance(lambda p, i: p[i], args, **specs))


def test_generators_close_into_the_icosahedral_group():
    golden = (1 + 5**0.5) / 2
    fivefold = [[1, -golden, 1 / golden], [golden, 1 / golden, -1], [1 / golden, 1, golden]]
    generators = [torch.tensor(fivefold, dtype=torch.float64) / 2, torch.eye(3).roll(1, 0)]
    assert len(FiniteGroup(generators).matrices) == 60


@pytest.mark.parametrize(
    ("generator", "message"),
    [([[1, 1], [0, 1]], "not an orthogonal"), ([[0.6, -0.8], [0.8, 0.6]], "probably infinite")],
)
def test_bad_generators(generator, message):
    with pytest.raises(ValueError, match=message):
        FiniteGroup([generator])


@pytest.mark.parametrize(
    ("fn", "rough", "verdict"),
    [
        (nn.AvgPool3d(3, 1, 1), False, "approximate"),
        (nn.AvgPool3d(3, 1, 1), True, "inconclusive"),
        (lambda f: sum(f.roll(s, d) for d in (2, 3, 4) for s in (-5, 5)), False, "failed"),
    ],
)
def test_resampled_grids_never_pass(fn, rough, verdict):
    cells = torch.cartesian_prod(*[torch.linspace(-1, 1, 20)] * 3).view(1, 1, 20, 20, 20, 3)
    field = (-20 * (cells - torch.tensor([0.1, 0, 0])).square().sum(-1)).exp()
    specs = {"inputs": Grid("0e", 1), "output": Grid("0e", 1), "group": "SO3"}
    report = check_equivariance(
        fn, torch.randn_like(field) if rough else field, **specs, resample=True
    )
    assert (report.verdict, report.passed, report.holds) == (verdict, False, "Oh")
    assert report.blocks[0].resampling > 1e-3 and "resampling" in str(report)


def test_the_default_group_says_that_it_does_not_translate():
    specs = {"inputs": Points(), "output": "0e", "samples": 2}
    assert "no translations" in str(check_equivariance(torch.norm, POS, **specs))
    assert not check_equivariance(torch.norm, POS, **specs, group="O3").notes
    vectors = check_equivariance(torch.norm, POS, **specs | {"inputs": "1o"}, group="E3")
    assert vectors.notes == ["No input is Points(), so nothing was translated."]


@pytest.mark.parametrize(
    ("inputs", "group"), [(Scalars(), "O3"), ("3x0e", "O"), ("1o", "O3 + shifts")]
)
def test_nothing_passes_unless_an_input_moves(inputs, group):
    report = check_equivariance(torch.norm, POS, inputs=inputs, output="0e", group=group)
    assert report.verdict == "inconclusive" and "changes any input" in str(report.notes)


def test_an_input_that_the_group_fixes_is_replaced_by_a_nearby_one():
    specs = {"inputs": "1o", "output": "1o", "group": "C4"}
    up = torch.tensor([[0.0, 0, 1]])
    assert check_equivariance(torch.tanh, up, **specs).passed
    assert check_equivariance(torch.relu, up, **specs).verdict == "failed"


def test_indices_beyond_the_points_are_refused():
    args, inputs = (torch.randn(7, 3), torch.tensor([0, 7])), (Points(), Indices())
    with pytest.raises(ValueError, match="index 7, but there are 7 points"):
        verdicts(lambda p, i: p, args, "permutations", inputs=inputs, output="1o")
