import pytest

from eqops import training
from eqops.data import load_dataset
from eqops.training._presets import ASSUMED, PRESETS
from tests.data import layouts


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    found = {name: tmp_path_factory.mktemp(name) for name in ("shapenetcar", "ahmed", "deepjeb")}
    for name, folder in found.items():
        getattr(layouts, name)(folder)
    return found


def test_eight_quantities_at_two_sizes_name_what_their_data_sets_hold(folders):
    sizes = sorted((p["options"]["size"], p["options"]["groups"]) for p in PRESETS.values())
    assert sizes == [(32, 2)] * 8 + [(40, 4)] * 8
    assert ASSUMED.keys() == PRESETS.keys()
    for preset in PRESETS.values():
        config = training.Config().updated(preset)
        sample = load_dataset(config.layout, folders[config.layout])["train"][0]
        named = {*config.targets, *config.inputs, *config.conditions}
        assert named <= {*sample.fields, *sample.conditions}
        assert config.directions.keys() == sample.directions.keys()


@pytest.mark.parametrize("model", ["eqgino", "steerable"])
@pytest.mark.parametrize("preset", ["shapenetcar-pressure", "ahmed-shear", "deepjeb-deflection"])
def test_a_preset_trains_with_either_model(folders, tmp_path, preset, model):
    layout, (target,) = PRESETS[preset]["layout"], PRESETS[preset]["targets"]
    small = {"size": 4, "width": 4, "radius": 70.0 if layout == "deepjeb" else 0.7}
    small["tabulate"] = False  # quicker on so few points
    options = small if model == "eqgino" else {}
    run = training.train(
        folders[layout], tmp_path / "run", preset=preset, model=model, options=options, steps=1
    )
    case = load_dataset(layout, folders[layout])["train"][0]
    prediction = run(case)[target]
    assert prediction.shape == case.field(target).shape
    assert prediction.std() > 0
