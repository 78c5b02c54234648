import pytest
import torch
from torch.testing import assert_close

from eqops.data import Sample
from eqops.graph import ElasticPrior
from eqops.groups import random_orthogonal, transform_features
from eqops.models import FACTORIES, SteerableGINO

FACES = [[0, 1, 3], [0, 3, 2], [4, 7, 5], [4, 6, 7], [0, 5, 1], [0, 4, 5]]
FACES += [[2, 3, 7], [2, 7, 6], [0, 2, 6], [0, 6, 4], [1, 7, 3], [1, 5, 7]]
X, Y, Z = torch.eye(3).double()


def beam(direction=Z):
    pos = torch.cartesian_prod(*torch.tensor([[0.0, 8], [0, 1.5], [0, 1]]).double())
    ends = torch.stack([pos[:, 0] == 0, pos[:, 0] == 8], 1).double()
    given = {"directions": direction, "weights": torch.ones(8), "faces": torch.tensor(FACES)}
    return {"pos": pos, "features": ends, **given}


def prior(irreps="2x0e", cells=300, **options):
    return ElasticPrior(irreps, fixed=0, loaded=1, cells=cells, **options).double()


def test_a_cantilever_follows_beam_theory():
    bent, pulled = (prior(cells=2500)(**beam(direction)) for direction in (Z, X))
    assert bent[4:, 2].mean().item() == pytest.approx(4 * 8**3 / 1.5, rel=0.1)
    assert pulled[4:, 0].mean().item() == pytest.approx(8 / 1.5, rel=0.1)
    assert pulled[4:, -1].mean().item() == pytest.approx(1 / 1.5, rel=0.25)  # von Mises, at corners


def test_equivariant_whichever_way_the_faces_are_wound():
    layer, inputs, g = prior(), beam(Z + 0.3 * Y), -random_orthogonal()
    moved = inputs | {"pos": inputs["pos"] @ g.T + 5, "directions": g @ inputs["directions"]}
    expected = transform_features(layer(**inputs), layer.irreps_out, g)
    for faces in (inputs["faces"], inputs["faces"].flip(1)):
        assert_close(layer(**moved | {"faces": faces}), expected, rtol=1e-6, atol=1e-5)


def test_the_shape_gradient_matches_differences():
    layer, inputs, step = prior(), beam(Z + 0.3 * Y), torch.randn(8, 3).double()
    pos = inputs.pop("pos") + 0.05 * torch.randn(8, 3)

    def measure(points):
        y = layer(points, **inputs)
        return y[:, :3].norm() + 30 * y[:, 3:].norm()

    (slope,) = torch.autograd.grad(measure(pos.requires_grad_()), pos)
    expected = (measure(pos + 1e-6 * step) - measure(pos - 1e-6 * step)) / 2e-6
    assert_close((slope * step).sum(), expected, rtol=1e-4, atol=0)


def test_nodal_forces_enter_linearly_and_markers_may_be_scaled():
    inputs, layer = beam(), prior("0e + 1o", directions=0)
    del inputs["directions"]
    fixed, loaded = inputs.pop("features").split(1, 1)
    one, three = (
        layer(features=torch.cat([k * fixed - 1, k * loaded * Z], 1), **inputs) for k in (1, 3)
    )
    assert_close(three, 3 * one)
    assert one[4:, 2].mean().item() == pytest.approx(4 * 4 * 8**3 / 1.5, rel=0.3)


def test_a_batch_equals_the_loop():
    layer, first, second = prior(), beam(), beam(X)
    joined = {
        name: torch.cat([first[name], second[name]]) for name in ("pos", "features", "weights")
    }
    joined |= {
        "faces": torch.cat([first["faces"], first["faces"] + 8]),
        "batch": torch.arange(16) // 8,
    }
    expected = torch.cat([layer(**first), layer(**second)])
    assert_close(layer(**joined, directions=torch.stack([Z, X])), expected)


def test_normals_can_stand_in_for_faces():
    from eqops.data import refine

    inputs = beam()
    fields = {"ends": inputs["features"]}
    fine = refine(Sample.from_triangles(inputs["pos"], FACES, fields=fields), 0.1)
    given = {"directions": Z, "weights": fine.weights, "normals": fine.normals}
    y = prior(cells=1500)(fine.pos, fine.fields["ends"], **given)
    assert y[4:8, 2].mean().item() == pytest.approx(4 * 8**3 / 1.5, rel=0.25)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"faces": None}, "faces= or normals="),
        ({"faces": torch.tensor(FACES[:6])}, "encloses no solid"),
        ({"faces": torch.tensor(FACES) + 1}, "from 0 to 7"),
        ({"features": torch.zeros(8, 2)}, "marks none"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        prior()(**beam() | change)


def test_a_load_on_a_loose_piece_is_refused():
    inputs = beam()
    inputs["pos"] = torch.cat([inputs["pos"], inputs["pos"] + 6 * Y])
    inputs["faces"] = torch.cat([inputs["faces"], inputs["faces"] + 8])
    inputs["features"] = torch.block_diag(*inputs["features"].split(1, 1))
    with pytest.raises(ValueError, match="unconnected"):
        prior()(**inputs | {"weights": torch.ones(16)})


def test_a_model_refuses_features_that_its_prior_did_not_see():
    options = {"directions": 1, "resolution": 3, "width": 8, "depth": 1, "prior": prior()}
    model, inputs = SteerableGINO.build("2x0e", "1o + 0e + 2e", **options).double(), beam()
    geometry = model.prepare(**inputs)
    assert_close(model(geometry, inputs["features"]), model(**inputs))
    with pytest.raises(ValueError, match="other features"):
        model(geometry, inputs["features"].flip(1))


def test_the_prior_is_chosen_by_the_names_of_the_inputs():
    from types import SimpleNamespace

    from e3nn.o3 import Irreps

    cloud = SimpleNamespace(**beam())
    cloud.normals = torch.nn.functional.normalize(cloud.pos - cloud.pos.mean(0))

    def chosen(names, **given):
        inputs = dict.fromkeys(names, Irreps("0e"))
        return FACTORIES["steerable"].options_for([cloud], inputs, {"load": Irreps("1o")}, given)

    assert chosen(["loaded", "fixed"])["columns"] == [1, 0]
    assert chosen(["a", "b"])["prior"] == "none"
    assert chosen(["a", "b"], fixed="a", loaded="b", cells=300)["prior"] == "elastic"
    with pytest.raises(ValueError, match="inputs are: a, b"):
        chosen(["a", "b"], prior="elastic")
