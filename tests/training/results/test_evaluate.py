from dataclasses import replace

import pytest
import torch

from eqops.training import evaluate
from tests.training.bodies import UNSEEN

pytestmark = pytest.mark.filterwarnings("ignore::eqops.training.OutOfRangeWarning")


def test_evaluation_ranks_the_cases_and_shows_a_trivial_guess(calibrated, tmp_path):
    result = evaluate(calibrated, UNSEEN[:12])
    assert calibrated(UNSEEN[0])["bulk"].shape == ()
    for name in ("drag", "p_max", "bulk"):
        predicted, truth = torch.tensor(result.pairs[name]).argsort(0).argsort(0).T.double()
        expected = torch.corrcoef(torch.stack([predicted, truth]))[0, 1].item()
        assert result.quantities[name]["rank_correlation"] == pytest.approx(expected)
        assert result.quantities[name]["relative_error"] < 0.2, name
    assert result.quantities["bulk"]["rank_correlation"] > 0.9
    assert result.overall["p"]["relative_l2"] < 0.3 * result.overall["p"]["guess_relative_l2"]
    evaluate(
        calibrated,
        [replace(UNSEEN[0], name="a b"), replace(UNSEEN[1], name="a_b")],
        pictures=tmp_path,
    )
    assert {path.name for path in tmp_path.iterdir()} == {"a b_p.png", "a_b_p.png", "parity.png"}
    (tmp_path / "parity.png").write_bytes(b"mine")
    with pytest.raises(FileExistsError, match="never replaced"):
        evaluate(calibrated, UNSEEN[:2], pictures=tmp_path)
