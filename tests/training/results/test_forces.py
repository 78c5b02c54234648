from dataclasses import replace

import pytest

from eqops.data import drag_coefficient
from eqops.training import Forces, train
from eqops.training.results._case_forces import CaseForces
from tests.training.bodies import body, solved
from tests.training.own_model import OWN

pytestmark = pytest.mark.filterwarnings("ignore::eqops.training.OutOfRangeWarning")


def test_reference_values_come_from_each_case(calibrated):
    case = calibrated.complete(solved(0, rho=1.2, Aref=2.0))
    expected = drag_coefficient(case, case.fields["p"], flow=(1, 0, 0), density=1.2, area=2)

    def drag(forces, sample, surrogate=calibrated):
        return CaseForces(forces, surrogate, sample).coefficient("drag", case.fields)

    assert drag(Forces("p"), case) == pytest.approx(expected)
    in_kmh = replace(case, conditions=case.conditions | {"speed": 3.6}, units={"speed": "km/h"})
    assert drag(Forces("p"), in_kmh) == pytest.approx(expected)
    assert drag(Forces("p", speed="Aref"), case) == pytest.approx(expected / 4)
    kinematic = replace(calibrated, facts=replace(calibrated.facts, units={"p": "m^2 s^-2"}))
    assert drag(Forces("p"), case, kinematic) == pytest.approx(1.2 * expected)


def test_no_speed_is_assumed_where_a_condition_could_be_one(tmp_path):
    run = train([solved(n, Re=n) for n in range(2)], tmp_path / "run", conditions="Re", **OWN)
    case, forces = replace(body(0, 300), conditions={"Re": 1}), Forces("p")
    with pytest.raises(ValueError, match=r"may depend on Re. Pass --speed"):
        run.write(case, tmp_path, forces=forces)


@pytest.mark.filterwarnings("ignore:.*differs between cases")
def test_what_the_model_was_not_told_must_stay_as_in_training(tmp_path):
    def case(n, **conditions):
        return replace(solved(n), conditions={"speed": 30.0, "nu": 1e-5} | conditions)

    run = train(map(case, range(3)), tmp_path / "run", **OWN)
    bare = run.complete(replace(case(0), conditions={}))
    assert CaseForces(Forces("p"), run, bare).reference["speed"] == 30
    assert run(case(0)).familiarity.familiar
    assert "nu is 1, outside" in run(case(0, nu=1)).familiarity.unusual[0]
    with pytest.raises(ValueError, match="do not depend on speed"):
        run.write(case(0, speed=60), tmp_path, forces=Forces("p"))
