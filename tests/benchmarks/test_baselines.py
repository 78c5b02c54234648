import pytest
import torch
from neuralop.layers.neighbor_search import native_neighbor_search
from neuralop.layers.segment_csr import segment_csr
from torch.nn.functional import normalize

from benchmarks.baselines.egnn import EGNN
from benchmarks.baselines.gino import GINO, _reduce_segments
from benchmarks.baselines.transolver import PhysicsAttention, Transolver
from eqops.groups import random_rotation, transform_features

OUT = "0e + 1o + 2e"
SMALL = {
    EGNN: {"width": 8, "layers": 2, "neighbours": 4},
    GINO: {"size": 5, "modes": 4, "width": 4, "encoder": [8], "decoder": [8], "frequencies": 2},
    Transolver: {"width": 8, "layers": 2, "heads": 2, "slices": 4},
}


def small(kind, **options):
    return kind("0e", OUT, conditions=1, directions=1, **SMALL[kind] | options)


def case(count=30):
    return {
        "pos": torch.randn(count, 3, dtype=torch.float64),
        "features": torch.randn(count, 1),
        "conditions": torch.randn(1, 1),
        "directions": normalize(torch.randn(1, 1, 3), dim=-1),
        "normals": normalize(torch.randn(count, 3)),
    }


def change(a, b):
    return ((a - b).norm() / (b - b.mean(0)).norm()).item()


@pytest.mark.parametrize("kind", SMALL)
def test_a_batch_equals_the_loop(kind):
    model, cases = small(kind), [case(20), case(30)]
    joined = {key: torch.cat([c[key] for c in cases]) for key in cases[0]}
    output = model(**joined, batch=(torch.arange(50) >= 20).long())
    torch.testing.assert_close(output, torch.cat([model(**c) for c in cases]))


@pytest.mark.parametrize("kind", SMALL)
def test_every_input_is_used(kind):
    model, first, second = small(kind), case(), case()
    for key in first:
        assert not model(**first | {key: second[key]}).equal(model(**first)), key


@pytest.mark.parametrize("kind", SMALL)
def test_only_egnn_is_equivariant(kind):
    model, given, matrix = small(kind), case(), -random_rotation()
    turned = {key: given[key].double() @ matrix.T for key in ("pos", "directions", "normals")}
    error = change(model(**given | turned), transform_features(model(**given), OUT, matrix))
    assert error < 1e-4 if kind is EGNN else error > 0.1


def test_egnn_refuses_types_that_it_cannot_turn():
    with pytest.raises(ValueError, match="cannot map 1x1o"):
        EGNN("1o", "0e")


def test_transolver_without_coordinates_ignores_them():
    model, given = small(Transolver, coordinates=False), case()
    assert model(**given | {"pos": case()["pos"]}).equal(model(**given))


def test_physics_attention_follows_its_formula():
    layer, x = PhysicsAttention(width=6, heads=2, slices=4), torch.randn(9, 6)
    heads = []
    for keys, values in zip(layer.keys(x).chunk(2, 1), layer.values(x).chunk(2, 1), strict=True):
        shares = (layer.to_slices(keys) / 0.5).softmax(1)
        q, k, v = layer.qkv(shares.T @ values / shares.sum(0)[:, None]).chunk(3, 1)
        heads.append(shares @ (q @ k.T / 3**0.5).softmax(1) @ v)
    torch.testing.assert_close(layer(x), layer.out(torch.cat(heads, 1)), atol=1e-4, rtol=0)


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_gino_shortcuts_equal_neuraloperators_own_code(reduction):
    model = small(GINO)
    (shape,) = model.prepare(case()["pos"]).shapes
    theirs = native_neighbor_search(shape.pos, model.nodes, model.radius)
    values = torch.randn(1, 30, 2)

    def reduced(reduce, found):
        splits = found["neighbors_row_splits"][None]
        return reduce(values[:, found["neighbors_index"]], splits, reduction, use_scatter=False)

    torch.testing.assert_close(
        reduced(_reduce_segments, shape.to_nodes), reduced(segment_csr, theirs)
    )
