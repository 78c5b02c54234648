from dataclasses import replace

import pytest
import torch

from eqops.data import rescaled
from eqops.training import evaluate, train
from tests.training.bodies import body
from tests.training.own_model import OWN

BODIES = [body(n, 300) for n in range(4)]


def test_another_unit_of_length_is_refused_or_converted(fit, tmp_path):
    mixed = [BODIES[0], rescaled(BODIES[1], 1000), *BODIES[2:]]
    with pytest.raises(ValueError, match=r"unit of length.*--scale 'body1=0\.001'"):
        fit(mixed)
    run, converted = fit(), fit(mixed, scale={"body1": 0.001})
    torch.testing.assert_close(converted(BODIES[0]), run(BODIES[0]))
    with pytest.raises(ValueError, match=r"--scale 0\.03937"):
        run(rescaled(BODIES[0], 25.4))
    torch.testing.assert_close(run(mixed[1], scale=0.001), run(BODIES[1]))
    with pytest.raises(ValueError, match="unit of length"):
        train(mixed[1], tmp_path / "tuned", init=tmp_path / "run1", model=OWN["model"])
    assert fit(mixed, scale=1).ranges.size[1] > 1000


@pytest.mark.parametrize(
    ("unit", "other", "factor", "shift"), [("Pa", "kPa", 1e-3, 0), ("K", "°C", 1, -273.15)]
)
def test_stated_units_that_differ_are_refused_or_converted(fit, unit, other, factor, shift):
    cases = [replace(b, units={"p": unit}) for b in BODIES]
    odd = replace(
        BODIES[0], fields={"p": factor * BODIES[0].fields["p"] + shift}, units={"p": other}
    )
    with pytest.raises(ValueError, match="--unit"):
        fit([odd, *cases[1:]])
    run = fit(cases)
    torch.testing.assert_close(fit([odd, *cases[1:]], units={"p": unit})(odd), run(cases[0]))
    with pytest.raises(ValueError, match=f"--unit 'p={unit}'"):
        evaluate(run, odd)


def test_two_spellings_of_one_unit_pass(fit):
    units = ["Pa", "N/m2", "kg m^-1 s^-2", "Pa"]
    cases = [replace(b, units={"p": unit}) for b, unit in zip(BODIES, units, strict=True)]
    assert fit(cases).facts.units == {"p": "Pa"}
