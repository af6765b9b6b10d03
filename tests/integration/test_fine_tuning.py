"""steps/train_adapter.py, alone and in the recipe. Training is skipped without PyTorch, an optional dependency."""

import subprocess
import sys
import time
from importlib.util import find_spec

import snrplda
from snrplda.io import models
from snrplda.neural.campplus import Adapter
from snrplda.pretrained.shipped_models import MODEL_DIRECTORY

import numpy as np
import pytest
from campplus_helpers import require_campplus
from data_helpers import read_rows
from helpers import ROOT, read_scores, run_cli, run_step
from recipe_helpers import Run, approximate_scores, copy_tables, make_shipped_conf

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")
QUICK_OPTIONS = ["--batch-size=4", "--validation-size=32", "--synthetic-noises=1", "--checkpoint-interval=2"]
ONE_SPEAKER = "[recipe]\n--speakers=one\n--systems=adapted,final\n--baseline=adapted\n"


@pytest.fixture(autouse=True)
def campplus_path(monkeypatch):
    return require_campplus(monkeypatch)


def list_arguments(corpus, adapter_path, *options):
    return [*QUICK_OPTIONS, *options, corpus / "train", corpus / "noise", adapter_path]


@needs_torch
def test_killed_training_resumes_to_same_adapter(tiny_corpus, tmp_path):
    options = ("--steps=6", "--start=", "--learning-rate=0.003")
    complete = run_step("steps/train_adapter.py", *list_arguments(tiny_corpus, tmp_path / "complete", *options))
    assert "no gain" not in complete.stderr
    assert "0 are clean and wideband" in complete.stderr  # the corpus is at 8 kHz

    arguments = list_arguments(tiny_corpus, tmp_path / "resumed", *options)
    with subprocess.Popen([sys.executable, ROOT / "steps/train_adapter.py", *arguments]) as process:
        while process.poll() is None and not (tmp_path / ".resumed.work/checkpoint").exists():
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "resumed").exists()
    assert "resuming after step" in run_step("steps/train_adapter.py", *arguments).stderr
    assert not (tmp_path / ".resumed.work").exists()
    expected = models.load(tmp_path / "complete", Adapter).fingerprint
    np.testing.assert_allclose(models.load(tmp_path / "resumed", Adapter).fingerprint, expected, atol=1e-3)


@needs_torch
def test_harmful_training_keeps_initial_adapter(tiny_corpus, tmp_path):
    arguments = list_arguments(tiny_corpus, tmp_path / "adapter", "--steps=1", "--learning-rate=1")
    assert "no gain" in run_step("steps/train_adapter.py", *arguments).stderr
    expected = models.load(MODEL_DIRECTORY / "adapter.mdl", Adapter).fingerprint
    np.testing.assert_array_equal(models.load(tmp_path / "adapter", Adapter).fingerprint, expected)


@needs_torch
def test_recipe_fine_tunes_without_calibration_speakers(tiny_corpus, tmp_path):
    training_options = "\n".join((*QUICK_OPTIONS, "--steps=4", "--start=", "--learning-rate=0.003"))
    conf = make_shipped_conf(
        "fine_tuned", f"{ONE_SPEAKER}[make_scenes]\n--scenes=2\n[train_adapter:robust]\n{training_options}"
    )
    run = Run(tiny_corpus, tmp_path / "exp", conf)("--nj", 2)
    training_count = len(read_rows(run.exp / "trials/calibration/fit/utt2spk"))
    assert training_count < len(read_rows(tiny_corpus / "train/utt2spk"))
    recording_count = int(
        (run.exp / "log/train_adapter.robust.log").read_text().partition(" recordings")[0].split()[-1]
    )
    assert recording_count <= training_count

    [stream] = snrplda.load(run.exp / "model").system.streams.values()
    adapter = models.load(run.exp / "streams/robust/adapter.mdl", Adapter)
    assert np.corrcoef(stream.network.fingerprint, adapter.fingerprint)[0, 1] > 0.98
    inputs = [tiny_corpus / name for name in ("enroll", "test", "trials")]
    run_cli("score", run.exp / "model", *inputs, tmp_path / "scores")
    assert read_scores(tmp_path / "scores") == approximate_scores(run.read_scores())
    assert not run("--nj", 2).executed_jobs


@pytest.mark.parametrize(
    ("extra_lines", "message"),
    [
        ("[make_scenes]\n--hold-out=0", "calibrated on its own speakers"),
        ("[recipe]\n--streams=robust,published,mfcc\n[train_adapter:mfcc]", "needs [extract_embeddings:mfcc]"),
    ],
)
def test_invalid_fine_tuning_conf_is_refused(tiny_corpus, tmp_path, extra_lines, message):
    run = Run(tiny_corpus, tmp_path / "exp", make_shipped_conf("fine_tuned", extra_lines))
    assert message in run("--dry-run", ok=False).stderr


@pytest.mark.parametrize(
    ("extra_lines", "is_calibrated"),
    [("", True), ("[extract_embeddings:robust]\n--adapter=", False), ("[score_plda:adapted]\n--projection=", False)],
    ids=["unchanged", "without-adapter", "without-projection"],
)
def test_shipped_calibration_counts_only_for_its_own_scores(tiny_corpus, tmp_path, extra_lines, is_calibrated):
    data = copy_tables(tiny_corpus, tmp_path / "data")
    (data / "synthetic").unlink()  # which alone makes a system uncalibrated
    conf = make_shipped_conf("neural", f"{ONE_SPEAKER}[make_scenes]\n--scenes=1\n--speakers=4\n{extra_lines}")
    run = Run(data, tmp_path / "exp", conf)("--nj", 2)
    assert run.results["calibrated"] == snrplda.load(run.exp / "model").system.is_calibrated == is_calibrated
    assert any("is for the scores of" in note for note in run.results["notes"]) != is_calibrated
