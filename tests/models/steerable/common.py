import torch
from torch.testing import assert_close

from eqops.groups import transform_features
from eqops.models import SteerableGINO

TINY = {"resolution": 3.0, "width": 12, "depth": 2, "channels": 2, "near": 2}
EXACT = {"rtol": 0, "atol": 1e-10}


def tiny(irreps_in="0e + 1o", irreps_out="0e + 1o", **options):
    options = {"directions": 2, "normals": True, "conditions": 1} | TINY | options
    return SteerableGINO.build(irreps_in, irreps_out, **options).double()


def case(count=40, features=4, directions=2):
    def draw(*shape):
        return torch.randn(*shape, dtype=torch.float64)

    return {
        "pos": draw(count, 3) * torch.tensor([2, 1, 0.5]),
        "features": draw(count, features),
        "conditions": draw(1, 1),
        "directions": draw(1, directions, 3),
        "weights": draw(count).abs(),
        "normals": torch.nn.functional.normalize(draw(count, 3)),
    }


def prepared(model, inputs):
    given = {name: x for name, x in inputs.items() if name not in ("features", "conditions")}
    return model.prepare(**given)


def assert_equivariant(model, inputs):
    """Under one reflection and translation, which is quicker than the tester."""
    g = torch.linalg.qr(torch.randn(3, 3).double())[0]
    g, y = -g * g.det(), model(**inputs)
    moved = inputs | {name: inputs[name] @ g.T + 7 for name in {"pos", "query"} & {*inputs}}
    moved |= {name: inputs[name] @ g.T for name in {"directions", "normals"} & {*inputs}}
    if "features" in inputs:
        moved["features"] = transform_features(inputs["features"], model.irreps_in, g)
    assert y.std(0).min() > 1e-5
    assert_close(model(**moved), transform_features(y, model.irreps_out, g), **EXACT)
