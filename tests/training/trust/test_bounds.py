import json

import pytest
import torch
from e3nn import o3
from e3nn.o3 import Irreps
from safetensors.torch import load, save

from eqops.groups import transform_features
from eqops.training import Example
from eqops.training.trust import Bounds

TARGETS, INPUTS = [Irreps("0e"), Irreps("1o + 2e")], Irreps("0e + 1e + 0o")
OUTPUTS = TARGETS[0] + TARGETS[1]


def case(number, points=400):
    """An ellipsoid. The first error grows downstream, and the second with the case's level."""
    torch.manual_seed(number)
    normals = torch.nn.functional.normalize(torch.randn(points, 3, dtype=torch.float64))
    level = 3 ** (2 * torch.rand(()) - 1)
    output = torch.randn(points, 9) * torch.tensor([1] + 8 * [level])
    scales = [0.1 * (1.5 * normals[:, :1]).exp().float(), 0.1 * level]
    truths = [
        x + s * torch.randn_like(x) for x, s in zip(output.split([1, 8], 1), scales, strict=True)
    ]
    example = Example(
        pos=normals * torch.tensor([2, 1, 0.7]),
        features=torch.randn(points, 5),
        conditions=None,
        directions=torch.tensor([[[1.0, 0, 0], [0, 0.6, 0.8]]]).double(),
        weights=torch.ones(points).double(),
        normals=normals,
        targets=tuple(truths),
    )
    return example, output


def fit(cases):
    return Bounds.fit(cases, TARGETS, INPUTS, [False, True], seed=0)


def errors(example, output):
    parts = (output - torch.cat(example.targets, 1)).split([1, 8], 1)
    return torch.stack([part.norm(dim=1) for part in parts], 1)


@pytest.fixture(scope="module")
def bounds():
    return fit([case(i) for i in range(20)])


def test_covers_nine_in_ten_and_is_narrower_than_a_constant(bounds):
    cases = [case(i) for i in range(20, 60)]
    found, wrong = torch.cat([bounds(*c) for c in cases]), torch.cat([errors(*c) for c in cases])
    for bound, error in zip(found.T, wrong.T, strict=True):
        coverage = (error <= bound).float().mean()
        assert 0.86 < coverage < 0.94
        assert bound.mean() < 0.95 * error.quantile(coverage)


def test_is_wider_at_worse_points_and_in_worse_cases(bounds):
    cases = [case(i) for i in range(20, 40)]
    x, bound = cases[0][0].pos[:, 0], bounds(*cases[0])[:, 0]
    assert bound[x > 1].mean() > 3 * bound[x < -1].mean()
    means = torch.tensor([[bounds(*c)[:, 1].mean(), errors(*c)[:, 1].mean()] for c in cases])
    assert means.T.corrcoef()[0, 1] > 0.95


@pytest.mark.parametrize("sign", [1, -1])
def test_invariant_when_case_and_directions_move_together(bounds, sign):
    example, output = case(99)
    matrix = sign * o3.rand_matrix(dtype=torch.float64)
    moved = example._replace(
        pos=example.pos @ matrix.T + 1e4,
        normals=example.normals @ matrix.T,
        features=transform_features(example.features, INPUTS, matrix.float()),
    )
    rotated = transform_features(output, OUTPUTS, matrix.float())
    directions = example.directions @ matrix.T * torch.tensor([[1], [sign]])
    expected = bounds(example, output)
    found = bounds(moved._replace(directions=directions), rotated)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=0)
    assert not torch.allclose(bounds(moved, rotated), expected, rtol=0.1)


def test_is_stored_without_pickles(bounds):
    tensors, notes = bounds.state()
    stored = Bounds.from_state(load(save(tensors)), json.loads(json.dumps(notes)))
    example, output = case(99, points=9000)
    assert torch.equal(stored(example._replace(targets=()), output), bounds(example, output))
    assert stored(example, output[:50]).shape == (50, 2)


def test_ignores_points_that_do_not_count_and_leaves_the_random_state_alone():
    def spoilt(number, wrong):
        example, output = case(number)
        example.weights[:200] = 0
        example.targets[0][:200] = wrong
        example.targets[1][200:300] = torch.nan
        return example._replace(normals=None), output

    clean, dirty = ([spoilt(i, wrong) for i in range(5)] for wrong in (0, 1e6))
    state = torch.get_rng_state()
    with torch.inference_mode():
        first = fit(clean)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(first(*clean[0]), fit(dirty)(*clean[0]))
    assert first(*clean[0]).isfinite().all()
