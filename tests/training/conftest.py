import itertools

import pytest

from eqops.training import train
from tests.training.bodies import body, solved
from tests.training.own_model import OWN


@pytest.fixture(scope="session")
def calibrated(tmp_path_factory):
    """A run with bounds and intervals."""
    more = {"targets": ["p", "bulk"], "conditions": ["speed"], "validation": 19}
    more |= {"steps": 400, "learning_rate": 0.02}
    return train(map(solved, range(50)), tmp_path_factory.mktemp("run"), **OWN | more)


@pytest.fixture
def fit(tmp_path):
    """Train the smallest model for two steps, in a new folder each time."""
    folders = (tmp_path / f"run{n}" for n in itertools.count())
    bodies = [body(n, 300) for n in range(4)]
    return lambda data=bodies, **more: train(data, next(folders), **OWN | more)
