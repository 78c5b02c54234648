"""Properties of every parser. ``EQOPS_FUZZ=5000`` tries that many damaged files of each kind."""

import os
import re
import warnings
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose

from eqops import data
from tests.data.formats.writers import WRITERS, Bar

FUZZ = int(os.environ.get("EQOPS_FUZZ", 40))
WORDS = [b"0", b"-1", b"999999", b"40000000", b"2147483647", b"9" * 19, b"1e400", b"nan", b"", b"x"]


@pytest.mark.parametrize("name", WRITERS)
def test_any_spelling_gives_the_same_solid_and_values(tmp_path, name):
    for seed in range(max(4, FUZZ // 50)):
        bar = Bar.of(seed)
        content = WRITERS[name](bar)
        windows = seed % 2 and "binary" not in name
        (tmp_path / name).write_bytes(content.replace(b"\n", b"\r\n") if windows else content)
        sample = data.read(tmp_path / name)
        assert_allclose(sample.pos.amax(0) - sample.pos.amin(0), bar.size)
        if sample.faces is not None:
            assert_allclose(data.force(sample, -sample.pos[:, 2])[2], bar.size.prod())
        if name.endswith(("msh", "frd", "txt", "csv")):
            assert_allclose(sample.field("X"), sample.pos)


def damaged(content, rng):
    place, lines = rng.integers(len(content)), content.splitlines(keepends=True)
    numbers = list(re.finditer(rb"[\d.]+", content))
    number, row = numbers[rng.integers(len(numbers))], rng.integers(len(lines))
    return [
        content[:place],
        content[:place] + rng.bytes(1) + content[place + 1 :],
        content[:place] + b"\xff\xff\xff\x7f" + content[place + 4 :],
        content[:place] + content[rng.integers(len(content)) :],
        content[: number.start()] + WORDS[rng.integers(len(WORDS))] + content[number.end() :],
        b"".join(lines[:row] + lines[row + 1 :]),
        b"".join(lines[: row + 1] + lines[row:]),
    ][rng.integers(7)]


@pytest.mark.parametrize("name", [*WRITERS, "sample.npz"])
def test_any_damage_gives_a_sample_or_a_read_error(tmp_path, name, capfd):
    path, rng = tmp_path / name, np.random.default_rng(0)
    if name in WRITERS:
        whole = WRITERS[name](Bar.of(0))
    else:
        data.write(data.Sample.from_tetrahedra(np.eye(4, 3), [[0, 1, 2, 3]]), path)
        whole = path.read_bytes()
    for _ in range(FUZZ):
        path.write_bytes(damaged(whole, rng))
        with suppress(data.ReadError), warnings.catch_warnings(action="ignore"):
            assert data.read(path).weights.isfinite().all()
    assert capfd.readouterr() == ("", "")
