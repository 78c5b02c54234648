import math

import pytest

from eqops.spectral._plan import make_plan


@pytest.fixture(params=["by mode", "by orbit"])
def route(request, monkeypatch):
    """Each way to multiply a spectrum, whatever its size."""
    limit = math.inf if request.param == "by mode" else 0
    monkeypatch.setattr("eqops.spectral._by_mode._MOST_PRODUCTS", limit)
    make_plan.cache_clear()
    yield
    make_plan.cache_clear()
