from dataclasses import replace

import numpy as np
import pytest
import torch

from eqops.data import Sample, read, write
from eqops.groups import random_rotation
from eqops.training import evaluate, relative_l2, train
from tests.training.bodies import TINY, UNSEEN, body
from tests.training.own_model import OWN

pytestmark = pytest.mark.filterwarnings("ignore::eqops.training.OutOfRangeWarning")


def test_queries_on_the_shape_are_interpolated_and_others_refused(calibrated):
    case = UNSEEN[0]
    whole = calibrated(case)
    torch.testing.assert_close(calibrated(case, query=case.pos[::7])["p"], whole["p"][::7])
    between = calibrated(case, query=case.pos[case.faces].mean(1))["p"]
    assert relative_l2(between, whole["p"][case.faces].mean(1)) < 0.1
    with pytest.raises(ValueError, match=r"off the shape.*--volume-target"):
        calibrated(case, query=3 * case.pos)


def sphere_in_a_stream(radius, seed):
    """Potential flow, with a far field that reaches thirty radii."""
    torch.manual_seed(seed)
    wall = torch.nn.functional.normalize(body(seed, 300).pos / torch.tensor([2, 1, 0.7]))
    unit = torch.nn.functional.normalize(torch.randn(1500, 3, dtype=torch.float64))
    r = 30 ** torch.rand(1500, 1, dtype=torch.float64) ** 3
    flow = unit.new_tensor([1, 0, 0])
    u = flow + (flow - 3 * unit * unit[:, :1]) / (2 * r**3)
    p = 1 - 2.25 * (1 - wall[:, 0] ** 2)
    surface = Sample.from_triangles(radius * wall, body(seed, 300).faces, fields={"p": p})
    return surface, Sample(radius * r * unit, torch.ones(1500), fields={"U": u})


def test_a_surface_and_the_volume_around_it_train_in_one_run(tmp_path):
    surfaces, volumes = zip(*(sphere_in_a_stream(1 + n / 10, n) for n in range(3)), strict=True)
    settings = OWN | {"model": "steerable", "options": TINY["steerable"], "steps": 120}
    run = train(surfaces, tmp_path / "run", volumes=volumes, volume_targets="U", **settings)
    surface, volume = sphere_in_a_stream(1.15, 9)
    predicted, flow = run(surface, query=volume.pos)["U"], torch.tensor([1.0, 0, 0])
    assert relative_l2(predicted - flow, volume.fields["U"] - flow) < 0.4
    errors = evaluate(run, surface, volumes=volume).overall
    assert errors["p"]["relative_l2"] < 0.3 and errors["U (volume)"]["relative_l2"] < 0.15

    matrix = random_rotation()
    moved = replace(surface, pos=surface.pos @ matrix.T)
    rotated = run(moved, query=volume.pos @ matrix.T, directions={"flow": matrix[:, 0]})["U"]
    assert relative_l2(rotated, predicted @ matrix.T) < 1e-4
    write(volume, tmp_path / "slice.vtp")
    passes = []
    run.model.register_forward_hook(lambda *_: passes.append(1))
    own, path = run.write(surface, tmp_path / "out", query=tmp_path / "slice.vtp")
    assert len(passes) == 1 and relative_l2(read(own).fields["p_pred"], run(surface)["p"]) < 1e-5
    torch.testing.assert_close(read(path).fields["U_pred"], predicted)


BODIES = [body(n, 300) for n in range(4)]


def with_debris(sample):
    """An unused point that holds NaN, and a far speck that holds zeros."""
    n, far = len(sample.pos), [[-40, 0, 0], [-40, 1e-4, 0], [-40, 0, 1e-4], [0, 0, 0]]
    return Sample.from_triangles(
        np.vstack([sample.pos, far]),
        np.vstack([sample.faces, [n, n + 1, n + 2]]),
        fields={"p": np.r_[sample.fields["p"], 0, 0, 0, np.nan]},
        name=sample.name,
    )


@pytest.mark.parametrize("model", [{}, {"model": "steerable", "options": {"width": 8, "depth": 1}}])
def test_specks_and_points_without_weight_change_nothing(fit, model):
    clean, dirty = fit(**model), fit(map(with_debris, BODIES), **model)
    predicted = dirty(with_debris(BODIES[0]))["p"]
    torch.testing.assert_close(predicted[:-4], clean(BODIES[0])["p"], rtol=1e-5, atol=0)
    assert predicted.isfinite().all()
    expected = evaluate(clean, BODIES[0]).overall["p"]
    assert evaluate(dirty, with_debris(BODIES[0])).overall["p"] == pytest.approx(expected, rel=1e-3)
