"""run.sh's --set, its checks before any work, and what it prints."""

import re

import pytest
from helpers import run_step
from recipe_helpers import SMALL_CONF, TINY_CORPUS_OPTIONS, Run, copy_tables, make_shipped_conf


def test_set_overrides_option_for_one_run_and_is_recorded(small_run, tmp_path):
    run = Run(small_run.data, tmp_path / "exp")("--reuse", small_run.exp, "--set", "train_plda:pooled.lda-dim=3")
    assert "[train_plda:pooled]\n--lda-dim=3\n" in (run.exp / "settings.conf").read_text()
    assert run.read_scores("pooled") != small_run.read_scores("pooled")
    assert run.read_scores("clean") == small_run.read_scores("clean")
    assert run().read_scores("pooled") == small_run.read_scores("pooled")
    stage_lines = re.findall(r"^Stage .*", run.stdout, re.MULTILINE)
    assert len(stage_lines) == 12
    assert {"Stage 4: UBM (unchanged)", "Stage 7: PLDA"} < set(stage_lines)
    assert "up to date" not in run.stdout
    assert "train_ubm.mfcc: up to date" in run.step_log


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("lda-dim=3", "expected STEP"),
        ("train_plda.lda-dimm=3", "Did you mean --lda-dim?"),
        ("train_plda.lda-dim=x", "--set train_plda.lda-dim"),
        ("train_pdla.lda-dim=3", "Did you mean train_plda?"),
        ("train_plda:poled.lda-dim=3", "Did you mean pooled?"),
        ("compute_mfcc.num-ceps:f=13", "cannot differ by gender"),
        ("score_plda.cohort=scp:missing.scp", "there is no file"),
    ],
)
def test_invalid_setting_is_refused_before_any_work(tiny_corpus, tmp_path, override, message):
    run = Run(tiny_corpus, tmp_path / "exp")("--set", override, ok=False)
    assert message in run.stderr
    assert not run.exp.exists()


def test_missing_table_of_gender_dependent_conf_is_refused_before_any_work(tiny_corpus, tmp_path):
    data = copy_tables(tiny_corpus, tmp_path / "data")
    (data / "train/utt2source").unlink()
    run = Run(data, tmp_path / "exp", make_shipped_conf("snr_fusion_interview"))(ok=False)
    assert f"there is no table {data}/train/utt2source" in run.stderr
    assert not run.exp.exists()


def test_corpus_takes_options_from_conf_and_counts_speakers_across_sessions(tmp_path):
    run_step("local/make_synthetic_corpus.py", *TINY_CORPUS_OPTIONS, "--seconds=2", "--test-snrs=", tmp_path / "data")
    for path in (tmp_path / "data").glob("speech/audio/train*.wav"):
        speaker, session, *_ = path.stem.split("-")
        (tmp_path / "corpus" / speaker / session).mkdir(parents=True, exist_ok=True)
        (tmp_path / "corpus" / speaker / session / path.name).symlink_to(path)
    conf = f"{SMALL_CONF}[prepare_folder]\n--eval-share=0.5\n--test-snrs=\n[train_plda]\n--lda-dim=50"
    run = Run(None, tmp_path / "exp", conf)("--corpus", tmp_path / "corpus")
    assert (run.results["evaluation_speakers"], run.results["conditions"]) == (6, [])
    assert "only 6 speakers" in run.stdout
    notes = re.findall(r"note: (.*)", run.stderr)
    assert sum("support LDA" in note for note in notes) == 1, "both PLDAs have that note"
