import json
from dataclasses import replace

import pytest
import torch

from eqops.data import Sample
from eqops.groups import (
    random_rotation,
    six_to_tensor,
    tensor_to_six,
    transform_features,
    von_mises,
)
from eqops.training import Field, Schema

TYPES = {
    "p": 1,
    "u": 3,
    "w:1e": 3,
    "h:0o": 1,
    "rgb:3x0e": 3,
    "a:vtk": 6,
    "b:voigt": 6,
    "g:tensor": 9,
}


def random_sample():
    def draw(*shape):
        return 5 + 3 * torch.randn(*shape, dtype=torch.float64)

    return Sample(
        draw(40, 3),
        torch.ones(40),
        fields={spec.split(":")[0]: draw(40, width).squeeze(1) for spec, width in TYPES.items()},
        conditions={"speed": draw(1).item()},
        directions={"flow": draw(3), "spin": draw(3)},
    )


def fit(samples):
    return Schema.fit(
        samples,
        targets=list(TYPES),
        inputs=["u", "speed"],
        conditions=["speed"],
        directions=["flow", "spin:1e"],
    )


def scaled(schema, sample):
    return torch.cat(schema.encode(sample, dtype=torch.float64).targets, 1)


@pytest.mark.parametrize("sign", [1, -1])
def test_scaling_commutes_with_rotations_and_reflections(sign):
    sample, matrix = random_sample(), sign * random_rotation()
    schema = fit([sample, random_sample()])
    rotated = schema.transform(sample, matrix)
    expected = transform_features(scaled(schema, sample), schema.irreps_out, matrix)
    torch.testing.assert_close(scaled(schema, rotated), expected)
    flow, spin = schema.encode(sample).directions[0]
    torch.testing.assert_close(
        schema.encode(rotated).directions[0], torch.stack([matrix @ flow, sign * matrix @ spin])
    )


def test_scaling_does_not_depend_on_the_orientation_of_the_data():
    sample = random_sample()
    schema = fit([sample])
    rotated = fit([schema.transform(sample, -random_rotation())])
    for field, scaling in schema.targets.items():
        assert rotated.targets[field].scale == pytest.approx(scaling.scale)
        assert rotated.targets[field].shift == pytest.approx(scaling.shift)


def test_targets_are_of_order_one_and_decode_to_themselves():
    sample = random_sample()
    schema = Schema.from_json(json.loads(json.dumps(fit([sample]).to_json())))
    for target in schema.encode(sample).targets:
        assert target.square().mean().item() == pytest.approx(1, rel=1e-5)
    torch.testing.assert_close(schema.decode(scaled(schema, sample)), sample.fields)


@pytest.mark.parametrize("order", ["vtk", "voigt"])
def test_six_components_rotate_as_a_symmetric_tensor(order):
    matrix, stress = random_rotation(), torch.randn(4, 3, 3, dtype=torch.float64)
    six, expected = tensor_to_six(stress, order), tensor_to_six(matrix @ stress @ matrix.T, order)
    torch.testing.assert_close(Field("s", order).transform(six, matrix), expected)
    other = Field("s", "voigt" if order == "vtk" else "vtk")
    assert not torch.allclose(other.transform(six, matrix), expected, atol=0.1)


def test_a_large_offset_costs_no_digits_and_a_constant_stays_finite():
    sample = random_sample()
    wave = sample.pos[:, 0].sin()
    sample = replace(sample, fields={"p": 1e7 + wave, "c": 0 * wave + 0.1, "zero": 0 * wave})
    schema = Schema.fit([sample], targets=["p", "c", "zero"])
    decoded = schema.decode(torch.cat(schema.encode(sample).targets, 1))
    torch.testing.assert_close(decoded, sample.fields, rtol=0, atol=1e-6)


def test_chiral_adds_a_pseudoscalar():
    sample = random_sample()
    schema = Schema.fit([sample], targets=["p"], chiral=True)
    assert str(schema.irreps_in) == "1x0o"
    assert schema.encode(sample).features.tolist() == [[1.0]] * 40


def test_a_name_may_hold_a_colon():
    assert Field.parse("Velocity:0", 1) == Field("Velocity:0", "0e")


@pytest.mark.parametrize(
    ("spec", "message"),
    [("a", "a:vtk"), ("g", "g:tensor"), ("a:0e+2e", "order"), ("u:0e", "3 components")],
)
def test_an_open_or_wrong_type_is_refused(spec, message):
    with pytest.raises(ValueError, match=message):
        Schema.fit([random_sample()], targets=[spec])


def test_a_stress_peaks_by_von_mises():
    stress = torch.randn(9, 6, dtype=torch.float64)
    expected = von_mises(six_to_tensor(stress, "openfoam"))
    torch.testing.assert_close(Field("s", "openfoam").magnitude(stress), expected)
