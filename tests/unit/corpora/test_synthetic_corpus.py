"""The built-in synthetic corpus."""

from collections import Counter

from snrplda.data.experiment_data import check_experiment_data

from data_helpers import assert_kaldi_accepts, read_rows, take_snapshot
from helpers import run_step

SIZE_OPTIONS = ["--train-speakers=4", "--eval-speakers=4", "--sessions=2", "--eval-recordings=2", "--seconds=1"]


def test_synthetic_corpus_is_valid_and_independent_of_job_count(tmp_path):
    run_step("local/make_synthetic_corpus.py", *SIZE_OPTIONS, "--nj=2", tmp_path)
    first_snapshot = take_snapshot(tmp_path)
    run_step("local/make_synthetic_corpus.py", *SIZE_OPTIONS, "--nj=1", tmp_path)
    assert take_snapshot(tmp_path) == first_snapshot

    assert check_experiment_data(tmp_path) == ([], True)
    condition_counts = Counter(read_rows(tmp_path / "test/utt2condition").values())
    assert condition_counts == {"clean": 8, "15dB": 8, "6dB": 8, "0dB": 8}
    assert Counter(read_rows(tmp_path / "train/spk2gender").values()) == {"f": 2, "m": 2}
    for name in ("train", "enroll", "test", "noise"):
        assert_kaldi_accepts(tmp_path / name)
