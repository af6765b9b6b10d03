"""The table of thresholds against errors."""

from snrplda.evaluation.bootstrap import SpeakerBootstrap
from snrplda.evaluation.thresholds import compute_threshold_errors
from snrplda.trials import Trials

import numpy as np
import pytest


def test_errors_match_brute_force_and_lie_in_their_intervals():
    rng = np.random.default_rng(0)
    model_indices, test_indices = np.divmod(np.arange(30 * 300), 300)
    is_target = model_indices == test_indices % 30
    trials = Trials(list(map(str, range(30))), list(map(str, range(300))), model_indices, test_indices, is_target * 1)
    llrs = rng.normal(np.where(is_target, 4, -2), 2)
    llrs[::7] = -np.inf
    rows = compute_threshold_errors(llrs, is_target, 20.0, SpeakerBootstrap(trials, 200))
    for row in rows:
        assert row["false_accept"] == pytest.approx(100 * np.mean(llrs[~is_target] >= row["threshold"]))
        assert row["miss"] == pytest.approx(100 * np.mean(llrs[is_target] < row["threshold"]))
        for metric in ("false_accept", "miss"):
            lower, upper = row[f"{metric}_interval"]
            assert lower <= row[metric] <= upper
    assert [row["false_accept"] for row in rows] == pytest.approx([10, 5, 2, 1, 0.5, 0.1, 0], rel=0.1)
    assert [row["is_default"] for row in rows] == 6 * [False] + [True]
    assert rows[-1]["false_accept_interval"][1] > 0, "no observed error does not mean that none can occur"
