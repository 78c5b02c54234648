import pytest

from eqops import data


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.inp", **choice):
        (tmp_path / name).write_text(text)
        return data.read(tmp_path / name, **choice)

    return read
