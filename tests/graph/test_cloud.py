import pytest
import torch

from eqops.bases import estimate_weights
from eqops.graph import check_cloud


class Model(torch.nn.Linear):
    def __init__(self, **declared):
        super().__init__(1, 1)
        vars(self).update(declared)


POS = 1e6 + torch.tensor([[0.0, 0, 0], [0, 1, 0], [4, 0, 0], [0, 3, 0]], dtype=torch.float64)
BATCH = torch.tensor([0, 1, 0, 1])


def test_brings_every_argument_into_one_form():
    cloud = check_cloud(
        Model(irreps_in="0e", conditions=1, directions="1o"),
        POS,
        POS[:, :1],
        conditions=torch.tensor([5, 6]),
        directions=[[2, 0, 0], [0, 0, -3]],
        weights=torch.tensor([3, 1, 1, 1]),
        batch=BATCH,
    )
    assert cloud.offsets.tolist() == [[-1, 0, 0], [0, -1, 0], [3, 0, 0], [0, 1, 0]]
    assert cloud.directions.tolist() == [[[1, 0, 0]], [[0, 0, -1]]]
    assert cloud.at_points(cloud.conditions).tolist() == [[5], [6], [5], [6]]
    results = cloud.offsets, cloud.directions, cloud.features, cloud.conditions
    assert {x.dtype for x in results} == {torch.float32}


def test_the_model_says_what_stands_in_for_missing_weights():
    pos = torch.randn(40, 3).double()
    assert check_cloud(Model(), pos).weights.tolist() == [1] * 40
    estimated = check_cloud(Model(default_weights="estimated"), pos).weights
    assert torch.equal(estimated, estimate_weights(pos))


@pytest.mark.parametrize(
    "declared, given, message",
    [
        ({"uses_normals": False}, {"normals": 0 * POS}, "does not use them"),
        ({"uses_normals": True}, {}, "normals is missing"),
        ({}, {"normals": POS}, "unit vectors"),
        ({"directions": 2}, {"directions": torch.ones(2, 3), "batch": BATCH}, "gives 1"),
        ({"directions": 0}, {"directions": torch.ones(3)}, "takes 0"),
        ({"conditions": 0}, {"conditions": torch.ones(1)}, "takes 0"),
        ({"irreps_in": "0e"}, {}, "features is missing"),
        ({}, {"features": torch.ones(4, 2, 1)}, "vmap"),
        ({}, {"weights": torch.tensor([1.0, 0, 0, 0])}, "collapsed"),
        ({}, {"batch": 2 * BATCH}, "Shape 1 has no points"),
        ({"default_weights": "areas"}, {}, "unknown"),
    ],
)
def test_refuses_what_the_model_would_ignore_or_misread(declared, given, message):
    with pytest.raises(ValueError, match=message):
        check_cloud(Model(**declared), POS, **given)
