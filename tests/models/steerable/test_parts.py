import pytest
import torch
from torch.testing import assert_close

from eqops.graph import FlowPrior, LatticeBlock, PosedLattice, RadiusConv, ShapeDescriptor, Sites
from eqops.models import SteerableGINO
from eqops.nn import MLP, Conditioning, Embedding, Linear, Quadratic, Sequential
from eqops.spectral import GaussianBlur, SteerableSpectralConv

from .common import EXACT, assert_equivariant, case, prepared, tiny

STATE, FEATURES = "12x0e + 3x1o", "0e + 1o"


def swapped(**new):
    model = tiny(depth=1)
    parts = {name: getattr(model, name) for name in ("descriptor", "embedding", "blocks", "head")}
    parts |= {name: make(model) for name, make in new.items()}
    return SteerableGINO(FEATURES, **parts, resolution=3.0, conditions=1).double()


def conv(irreps_in, irreps_out):
    return RadiusConv(irreps_in, irreps_out, radius=1.5)


SWAPS = {
    "descriptor on points": {"descriptor": lambda m: conv(FEATURES, m.descriptor.irreps_out)},
    "pointwise descriptor": {"descriptor": lambda m: Linear(FEATURES, m.descriptor.irreps_out)},
    "embedding of the features": {"embedding": lambda m: conv(FEATURES, STATE)},
    "embedding of everything": {"embedding": lambda m: Linear(m.irreps_described, STATE)},
    "blocks on points": {
        "blocks": lambda m: [conv(STATE, "0e + 2e"), conv("0e + 2e", STATE), *m.blocks]
    },
    "pointwise blocks": {
        "blocks": lambda m: [Quadratic(STATE, STATE), *m.blocks, Conditioning(STATE, 1)]
    },
    "other widths": {"blocks": lambda m: [*m.blocks, LatticeBlock(STATE, [1.0, 2.0], near=1)]},
    "no blocks": {"blocks": lambda m: []},
    "head on points": {"head": lambda m: conv(STATE, FEATURES)},
    "pointwise head": {"head": lambda m: Linear(STATE, "1o")},
}


@pytest.mark.parametrize("name", SWAPS)
def test_any_part_can_be_replaced(name):
    model, inputs = swapped(**SWAPS[name]), case(20)
    if not model.uses_normals:
        del inputs["normals"]
    y = model(**inputs)
    assert_equivariant(model, inputs)
    assert_close(model(**inputs, query=inputs["pos"][:5]), y[:5], **EXACT)
    twice = model.join([prepared(model, inputs)] * 2)
    rest = inputs["features"].repeat(2, 1), inputs["conditions"].repeat(2, 1)
    assert_close(model(twice, rest[0], conditions=rest[1]), y.repeat(2, 1), **EXACT)
    y.square().sum().backward()
    assert all(
        any(p.grad.any() for p in getattr(model, part).parameters())
        for part in SWAPS[name]
        if name != "no blocks"
    )


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"blocks": lambda m: [MLP([21, 21])]}, "Block 0 .MLP. expects '21x0e'"),
        ({"blocks": lambda m: [torch.nn.Tanh()]}, "does not say"),
        ({"blocks": lambda m: [SteerableSpectralConv(STATE, STATE, 3)]}, "on points"),
        ({"blocks": lambda m: [GaussianBlur(STATE, [1.0])]}, "on points"),
        ({"head": lambda m: Linear("3x1o + 12x0e", "0e")}, "The head"),
        ({"embedding": lambda m: Linear("4x0e", "0e")}, "The embedding"),
        ({"descriptor": lambda m: ShapeDescriptor("1o", [1.0], normals=False)}, "description"),
        ({"prior": lambda m: Linear(FEATURES, "0e")}, "learned weights"),
    ],
)
def test_a_part_that_cannot_fit_is_refused_at_construction(new, message):
    with pytest.raises(ValueError, match=message):
        swapped(**new)


def test_the_standard_parts_work_in_a_chain():
    inputs = case(30)
    descriptor = ShapeDescriptor("2x1o", [1.0, 2.0], normals=True, resolution=3)
    block = LatticeBlock(descriptor.irreps_out, [1.0, 2.0], vectors=1, near=2, resolution=3)
    chain = Sequential(descriptor, block, Linear(block.irreps_out, FEATURES)).double()
    del inputs["features"], inputs["conditions"]
    assert_equivariant(chain, inputs)
    with pytest.raises(ValueError, match="cannot be in a Sequential"):
        Sequential(Embedding("0e", STATE, description="1o", anchors=1))


def test_a_block_gives_the_same_on_its_own_lattice():
    model, inputs = swapped(), case(30)
    own = swapped(blocks=lambda m: [Sequential(model.blocks[0])])
    for name in ("embedding", "head"):
        getattr(own, name).load_state_dict(getattr(model, name).state_dict())
    expected = model(**inputs)
    model.blocks[0].resolution = 3.0
    assert_close(own(**inputs), expected, **EXACT)


def test_a_flow_prior_is_corrected():
    model = tiny(irreps_out="0e + 1o + 2e", prior=FlowPrior(2, resolution=3), prior_scale=[1.0] * 4)
    assert_equivariant(model, case())


def test_parts_can_share_a_lattice_by_hand():
    pos, mass = torch.randn(50, 3), torch.full((50, 1), 1 / 50)
    posed = PosedLattice(pos, mass[:, 0], resolution=4)
    offsets = posed.offsets(pos).float()
    sites = Sites(posed.stencil(offsets), offsets, pos[:, :0], mass)
    descriptor = ShapeDescriptor("", [1.0, 3.0], normals=False, resolution=4)
    survey = descriptor.survey(posed, [sites], pos[:0], mass.sum())
    block = LatticeBlock(descriptor.irreps_out, [1.0, 3.0], vectors=1, resolution=4)
    shared = block(descriptor(survey, sites), sites, survey.density).flat()
    alone = block(pos, descriptor(pos, weights=mass[:, 0]), weights=mass[:, 0])
    assert_close(shared, alone, rtol=0, atol=1e-4)
