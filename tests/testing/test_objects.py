"""Plain objects, foreign arrays and defaults: no spec is dropped, and nothing passes unmoved."""

import json
from functools import cached_property

import numpy as np
import pytest
import torch

from eqops.testing import Adapter, Points, Scalars, Vectors, check_equivariance


class Holder:
    def __init__(self, **arrays):
        vars(self).update(arrays)


class Slotted:
    __slots__ = ("pos",)

    def __init__(self, pos):
        self.pos = pos


class Molecule:
    """Its property reads a dict, its setter writes in place, and it caches a result."""

    def __init__(self, pos):
        self.arrays = {"numbers": np.arange(len(pos)), "positions": np.asarray(pos).copy()}
        self._cell = np.zeros((3, 3))

    @property
    def pos(self):
        return self.arrays["positions"]

    @pos.setter
    def pos(self, values):
        self.arrays["positions"][:] = values

    @cached_property
    def centred(self):
        return self.pos - self.pos.mean(0)


class WithUnit:
    def __init__(self, values, unit):
        self._values, self.unit = np.asarray(values).copy(), unit

    def __array__(self, dtype=None, copy=None):
        return np.array(self._values, dtype=dtype)


class OnlyDLPack:
    def __init__(self, tensor):
        self._tensor = torch.as_tensor(tensor)

    def __dlpack__(self, **options):
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._tensor.__dlpack_device__()


def _cached(pos):
    molecule = Molecule(pos)
    assert molecule.centred.any()
    return molecule


KINDS = {
    "attribute": (lambda p: Holder(pos=p, name="x"), lambda o: o.pos, {"pos": Points()}),
    "its one array": (lambda p: Holder(pos=p), lambda o: o.pos, Points()),
    "nested": (lambda p: Holder(mesh=Holder(pos=p)), lambda o: o.mesh.pos, Points()),
    "slots": (Slotted, lambda o: o.pos, {"pos": Points()}),
    "property": (Molecule, lambda o: o.pos, {"pos": Points()}),
    "cached property": (_cached, lambda o: o.centred, Points()),
    "__array__": (lambda p: WithUnit(p, 2.0), lambda o: np.asarray(o) * o.unit, Points()),
    "dlpack": (OnlyDLPack, torch.from_dlpack, Points()),
    "big-endian": (lambda p: p.numpy().astype(">f8"), lambda o: o.astype(float), Points()),
    "list": (lambda p: p.tolist(), np.array, Points()),
    "adapter": (
        lambda p: json.dumps(p.tolist()),
        lambda o: np.array(json.loads(o)),
        Adapter(Points(), json.loads, json.dumps),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", [0, 1e-3])
def test_values_go_in_and_come_out(kind, fault):
    make, read, spec = KINDS[kind]

    def fn(given):
        assert type(given) is type(value)
        pos = torch.as_tensor(read(given))
        return make(pos + fault * pos.relu())

    pos = torch.randn(8, 3, dtype=torch.float64)
    value = make(pos.clone())
    before = np.asarray(read(value)).copy()
    options = {"samples": 2, "diagnose": False, "group": "O3"}
    report = check_equivariance(fn, (value,), inputs=(spec,), output=spec, **options)
    assert report.verdict == ("failed" if fault else "passed")
    assert (np.asarray(read(value)) == before).all()


class Computed:
    def __init__(self):
        self._bohr = torch.randn(8, 3)

    @property
    def pos(self):
        return 0.529 * self._bohr


POS = torch.randn(8, 3, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("value", "spec", "message"),
    [
        (object(), Points(), "has a spec but holds no array"),
        ("pos.xyz", Points(), "has a spec but holds no array"),
        (None, Vectors(), "has a spec but holds no array"),
        ({"a": "b"}, Vectors(), "has a spec but holds no array"),
        ([POS, iter(POS)], Vectors(), r"args\[1\]\[1\] has a spec but holds no array"),
        (Holder(pos=POS, wind=POS + 1), Points(), "several arrays"),
        (Holder(pos=POS, wind=POS + 1), {"pos": Points()}, r"\.wind is a floating-point"),
        (Holder(pos=POS, wind=Holder(x=POS + 1)), {"pos": Points()}, r"\.wind\.x is a floating"),
        (Holder(pos=POS), {"positions": Points()}, "no such attribute"),
        (Computed(), {"pos": Points(), ...: None}, "computed, not stored"),
        (Holder(pos=POS), Adapter(Points(), lambda o: o.pos), "has no pack"),
        (Holder(pos=POS), Adapter(Points(), lambda o: o.pos, lambda _: Holder(pos=POS)), "old"),
        ({"a": POS, "b": POS, "c": POS}, {"a": Points()}, r"\['b'\].*and so are.*\['c'\]"),
    ],
)
def test_inputs_that_cannot_be_transformed_are_refused(value, spec, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check_equivariance(lambda v, _: v, (POS, value), inputs=("1o", spec), output="1o")


@pytest.mark.parametrize("second", [None, object(), "text", {}])
def test_an_output_spec_must_reach_an_array(second):
    with pytest.raises(TypeError, match=r"output\[1\] has a spec but holds no array"):
        check_equivariance(lambda v: (v, second), POS, inputs="1o", output=("1o", "1o"))


@pytest.mark.parametrize("default", [None, Scalars()])
def test_one_default_for_the_other_keys(default):
    def fn(batch):
        i, j = batch["edge_index"]
        push = batch["pos"].index_add(0, i, batch["pos"][j] * batch["cutoff"])
        return {"push": push, "size": batch["cutoff"] * push.norm(), "name": "x"}

    batch = {"pos": POS, "edge_index": torch.randint(8, (2, 20)), "cutoff": torch.tensor(2.0)}
    batch |= {"name": "x", "stress": None, "dipole": torch.ones(1, 3)}
    report = check_equivariance(
        fn, batch, inputs={"pos": Points(), ...: default}, output={"push": "1o", ...: default},
        group="O3 + permutations", samples=4,
    )  # fmt: skip
    assert report.passed and len(report.blocks) == (2 if default else 1)
    assert any("three components: args[0]['dipole']" in note for note in report.notes)


def test_nearby_inputs_keep_a_cell_far_from_flat():
    """The dead output makes the tester try distant inputs."""
    cell, volumes = torch.diag(torch.tensor([30.0, 3, 3])), []

    def fn(cell):
        volumes.append(cell.det().abs())
        return 0 * volumes[-1]

    report = check_equivariance(fn, cell, inputs=Vectors(), output="0e", samples=2)
    assert report.verdict == "inconclusive" and 100 < min(volumes) < 0.99 * max(volumes)
