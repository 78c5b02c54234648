from dataclasses import replace
from unittest.mock import patch

import pytest
import torch

import eqops
from eqops.training import Config, relative_l2, train
from eqops.training.cases._split import new_split
from eqops.training.fitting._dataset import Draws, TrainingData
from tests.training.bodies import SETTINGS, TINY, body, same_weights, save

BODIES = [body(n) for n in range(4)]


def survey(config, samples):
    data = TrainingData(config, samples)
    data.split = new_split(data.records, (), (), config)
    return data, data.types.scaled([record.moments for record in data.records.values()])


@pytest.mark.parametrize(
    ("cases", "asked", "held"), [(9, None, 0), (10, None, 1), (5, 2, 2), (8, 0.25, 2)]
)
def test_validation_split(cases, asked, held):
    split = survey(Config(targets=["p"], validation=asked), [body(n, 12) for n in range(cases)])[
        0
    ].split
    assert (len(split["train"]), len(split["validation"])) == (cases - held, held)


def test_streaming_gives_the_same_weights_as_caching(tmp_path):
    files, more = save(tmp_path / "data", BODIES), SETTINGS | {"steps": 6}
    cached = train(files, tmp_path / "a", **more)
    assert same_weights(cached, train(files, tmp_path / "b", cache_gb=0, **more))
    assert not same_weights(cached, train(files, tmp_path / "c", seed=1, **more))


def test_each_case_is_read_and_refined_once(tmp_path):
    files = save(tmp_path / "data", [body(n, 30) for n in range(2)])
    with (
        patch.object(eqops.data, "read", wraps=eqops.data.read) as read,
        patch.object(eqops.data, "refine", wraps=eqops.data.refine) as refine,
    ):
        train(
            files,
            tmp_path / "run",
            validation=1,
            **SETTINGS | {"model": "steerable", "options": TINY["steerable"]},
        )
    spacings = [call.args[1] for call in refine.call_args_list]
    # The factory is shown the training case before the model, and so its spacing, exists.
    assert read.call_count == 2 and spacings.count(min(spacings)) == 2 and len(spacings) <= 3


def test_draws_subsample_and_rotate_points_with_their_values():
    config = Config(targets=["pos"], directions={"flow": (1, 0, 0)}, points=200, rotate="any")
    sample = body(0, 2000)
    data, schema = survey(config, [replace(sample, fields={"pos": sample.pos})])
    ((example, index, _),), ((other, *_),) = Draws(data, schema)[0], Draws(data, schema)[1]
    assert index is None and len(example.pos) == 200
    assert not torch.allclose(example.directions, other.directions)
    assert relative_l2(schema.decode(example.targets[0])["pos"], example.pos) < 1e-6
    assert example.weights.sum().item() == pytest.approx(sample.weights.sum().item(), rel=0.15)
    along = example.pos @ example.directions[0, 0]
    assert (along[:, None] - sample.pos[:, 0]).abs().amin(1).max() < 1e-12


@pytest.mark.parametrize("points", [0, 10])
def test_points_added_on_large_faces_carry_no_targets(points):
    sample = body(0, 30)
    data, schema = survey(Config(targets=["p"], points=points), [sample])
    ((example, *_),) = Draws(data, schema)[0]
    (known,) = schema.decode(example.targets[0]).values()
    assert len(known) == (points or 30) < len(example.pos) / 10
    nearest = torch.cdist(example.pos[: len(known)], sample.pos).argmin(1)
    torch.testing.assert_close(known, sample.fields["p"][nearest])
