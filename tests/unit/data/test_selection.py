"""Selecting utterances by subset clauses, and joining enrollment utterances to models."""

from snrplda.data.enrollment_tables import join_enrollment
from snrplda.data.selection import select_keys
from snrplda.errors import InputError
from snrplda.io.datadir import DataDir

import pytest
from recipe_helpers import write_rows

UTT2SPK = {"b2": "bob", "c1": "cat", "a1": "ann", "b1": "bob"}


@pytest.mark.parametrize(
    ("subset", "expected_keys"),
    [("utt2snr=0..10", "bc"), ("utt2snr=..0", "a"), ("utt2snr=9.5..", "cd"), ("utt2snr!=-5..0", "bcd")],
)
def test_range_includes_lower_bound_and_excludes_upper_bound(tmp_path, subset, expected_keys):
    write_rows(tmp_path / "utt2snr", {"a": -5, "b": 0, "c": 9.5, "d": 10})
    assert select_keys(DataDir(tmp_path), list("abcd"), subset) == list(expected_keys)


def test_range_on_non_numeric_table_is_rejected(tmp_path):
    write_rows(tmp_path / "utt2copy", dict.fromkeys("abcd", "clean"))
    with pytest.raises(InputError, match="non-numeric values"):
        select_keys(DataDir(tmp_path), list("abcd"), "utt2copy=0..1")


@pytest.mark.parametrize(
    ("candidate_keys", "expected_keys", "expected_indices"),
    [(None, ["b2", "a1", "b1"], [1, 0, 1]), (["a1", "b1", "c1"], ["a1", "b1"], [0, 1])],
)
def test_enrollment_join_preserves_order_and_skips_other_models(candidate_keys, expected_keys, expected_indices):
    keys, model_indices = join_enrollment(UTT2SPK, ["ann", "bob"], "utt2spk", candidate_keys)
    assert keys == expected_keys
    assert model_indices.tolist() == expected_indices


def test_model_without_enrollment_utterance_is_rejected():
    with pytest.raises(InputError, match="model ann: not in enroll/utt2spk"):
        join_enrollment(UTT2SPK, ["ann", "bob"], "enroll/utt2spk", ["b1", "c1"])
