from dataclasses import replace

import pytest
import torch

from eqops.data import Sample
from eqops.groups import random_rotation
from eqops.training import evaluate
from tests.training.bodies import body

BODIES = [body(n, 300) for n in range(4)]


def disguised(sample, rotation):
    """The same case renumbered, moved, rotated and rounded."""
    order = torch.randperm(len(sample.pos))
    return Sample.from_triangles(
        (sample.pos[order] @ rotation.T + 3).float(),
        order.argsort()[sample.faces],
        fields={"p": sample.fields["p"][order]},
        directions={"flow": rotation[:, 0]},
        name=f"{sample.name} again",
    )


@pytest.mark.parametrize("seed", range(3))
def test_copies_stay_on_one_side_and_out_of_the_mean(fit, seed):
    originals = [replace(b, directions={"flow": [1.0, 0, 0]}) for b in BODIES]
    copies = [disguised(b, random_rotation()) for b in BODIES]
    run = fit(originals + copies, directions=["flow"], validation=1, seed=seed)
    held, again = run.cases["validation"]
    assert again == f"{held} again"
    result = evaluate(run, [disguised(b, random_rotation()) for b in BODIES])
    (counted,) = result.counted
    assert counted.name == again and result.overall == counted.errors != result.mean_of_all
