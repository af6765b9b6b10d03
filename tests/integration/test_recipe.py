"""run.sh from end to end: the shipped confs, and the options of [recipe]."""

import json
import re
import shutil

import snrplda
from snrplda.io import tables

import numpy as np
import pytest
from data_helpers import read_rows, read_trial_lines
from helpers import ROOT, read_scores, run_step
from recipe_helpers import ENV, Run, approximate_scores, assert_complete, copy_tables, make_shipped_conf, write_rows

FUSION_SYSTEMS = ("clean", "pooled", "hard", "soft", "linear-hard", "linear-soft", "lr-hard", "lr-soft", "lr-all")
FIRST_DEV_SPEAKER = "train008"
ALL_OPTIONS_CONF = f"""
[recipe]
--train-copies=fast,brief
--calibration-copies=loud
--test-variants=loud
--streams=mfcc,outside
--cohort=unlabelled
--systems=pooled,adapted,snorm,final
[augment:fast]
--speed=1.1
[cut_speech:brief]
--seconds=1
[add_noise:loud]
--snr=0
[adapt_plda:adapted]
--inputs=pooled
[score_plda:snorm]
--inputs=adapted
--norm=snorm
[make_trials]
--test-subset=utt2copy=loud utt2copy!=brief
[train_fusion:final]
--inputs=pooled,snorm
--side-info=utt2snr
[embed:outside]
--command=python3 '{ROOT}/tests/band_embedding.py'
"""


def test_default_conf_completes_and_reports_a_synthetic_corpus(default_run):
    assert_complete(default_run, ("pooled", "final"))
    assert default_run.results["synthetic"]
    assert "synthetic" in default_run.stdout


def test_fusion_conf_fuses_linearly_and_trains_each_gender(fusion_run):
    assert_complete(fusion_run, FUSION_SYSTEMS)
    pooled_scores = fusion_run.read_scores("pooled")
    soft_scores = fusion_run.read_scores("soft")
    expected = {trial: 0.7 * pooled_scores[trial] + 0.3 * soft_scores[trial] for trial in soft_scores}
    assert fusion_run.read_scores("linear-soft") == approximate_scores(expected)
    assert set(fusion_run.results["sizes"]["streams"]) == {"mfcc f", "mfcc m"}


def test_interview_conf_excludes_telephone_speech_from_the_clean_plda(fusion_run, tmp_path):
    conf = fusion_run.conf.read_text().replace("snr_fusion.conf", "snr_fusion_interview.conf")
    run = Run(fusion_run.data, tmp_path / "exp", conf)
    run("--reuse", fusion_run.exp)
    assert_complete(run, FUSION_SYSTEMS)
    assert "training on 18 vectors" in (run.exp / "log/train_plda.clean.f.log").read_text()  # of 24


def test_curriculum_conf_scores_the_durations_that_the_corpus_has(curriculum_run):
    assert_complete(curriculum_run, ("plda", "plda-converged", "cl-plda"))
    assert set(curriculum_run.results["durations"]["cl-plda"]) == {"1s", "full"}
    assert any("120s is skipped" in note for note in curriculum_run.results["notes"])


def test_kaldi_conf_on_a_directory_of_audio_reports_reduced_sizes(tiny_corpus, tmp_path):
    for utterance_id, source_path in read_rows(tiny_corpus / "speech/wav.scp").items():
        target_path = tmp_path.joinpath("my audio", *utterance_id.split("-")).with_suffix(".wav")
        target_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source_path, target_path)
    run = Run(None, tmp_path / "exp", make_shipped_conf("kaldi"))
    run("--corpus", "my audio", cwd=tmp_path)
    run.data = run.exp / "corpus"

    assert_complete(run, ("clean", "pooled"))
    assert not run.results["synthetic"]
    sizes = run.results["sizes"]
    assert sizes["feature_dim"] == 60
    assert sizes["extractor_iterations"] == 5
    notes = " ".join(run.results["notes"])
    assert f"{sizes['components']} UBM components, not 512" in notes
    assert f"{sizes['ivector_dim']} dimensions, not 200" in notes


def test_scores_do_not_depend_on_the_job_count(small_run, tmp_path):
    run = Run(small_run.data, tmp_path / "exp")
    run("--nj", 1, "--stop-stage", 8)
    assert run.read_back_end_scores() == approximate_scores(small_run.read_scores("pooled"))
    assert not (run.exp / "scores").exists()


def test_ubm_does_not_depend_on_the_job_count(tmp_path):
    rng = np.random.default_rng(0)
    features_specifier = f"ark:{tmp_path}/feats"
    # Enough frames for a threaded BLAS to split its sums.
    tables.write(features_specifier, ((f"u{index}", rng.standard_normal((1000, 40)) ** 3) for index in range(40)))
    for job_count in (1, 2):
        model_path = tmp_path / f"{job_count}.mdl"
        run_step("steps/train_ubm.py", "--num-gauss=128", f"--nj={job_count}", features_specifier, model_path)
    assert (tmp_path / "1.mdl").read_bytes() == (tmp_path / "2.mdl").read_bytes()


@pytest.fixture(scope="module")
def synthetic_experiment_dir(tmp_path_factory):
    """The experiment of run.sh without arguments, whose calibration has enough speakers, all of them synthetic."""
    working_directory = tmp_path_factory.mktemp("no_arguments")
    run_step("run.sh", cwd=working_directory, env=ENV)
    return working_directory / "exp/synthetic-default"


def test_run_without_arguments_separates_the_synthetic_speakers(synthetic_experiment_dir):
    metrics = json.loads((synthetic_experiment_dir / "results.json").read_text())["systems"]["final"]
    assert metrics["clean"]["eer"] < 16
    assert metrics["all"]["eer"] < 18
    assert metrics["all"]["cllr"] < 0.8


def test_bundle_from_synthetic_speech_is_uncalibrated_and_accepts_nobody(synthetic_experiment_dir):
    audio_path = min(read_rows(synthetic_experiment_dir / "corpus/enroll/wav.scp").values())
    result = snrplda.load(synthetic_experiment_dir / "model").verify(audio_path, audio_path, prior=0.5)
    assert result.llr > result.threshold
    assert not result.calibrated
    assert not result.accept


def test_report_on_synthetic_speech_is_uncalibrated_and_gives_the_cause(synthetic_experiment_dir):
    results = json.loads((synthetic_experiment_dir / "results.json").read_text())
    assert results["calibrated"] is False
    [warning] = [caveat for caveat in results["caveats"] if caveat.startswith("Calibration")]
    assert "synthetic speech" in warning
    summary = (synthetic_experiment_dir / "RESULTS.md").read_text()
    assert warning in summary
    assert "At its threshold" not in summary


def make_corpus_with_dev_set(source_root, data_root):
    """Copy a corpus, and move its training speakers from FIRST_DEV_SPEAKER on to dev/ and unlabelled/."""
    copy_tables(source_root, data_root)
    audio_paths = read_rows(data_root / "train/wav.scp")
    speakers = read_rows(data_root / "train/utt2spk")
    dev_keys = [key for key in audio_paths if key >= FIRST_DEV_SPEAKER]
    train_keys = audio_paths.keys() - set(dev_keys)
    for name, keys in (("dev", dev_keys), ("train", train_keys)):
        shutil.rmtree(data_root / name, ignore_errors=True)
        write_rows(data_root / name / "wav.scp", {key: audio_paths[key] for key in keys})
        write_rows(data_root / name / "utt2spk", {key: speakers[key] for key in keys})
    write_rows(data_root / "unlabelled/wav.scp", {f"u-{key}": audio_paths[key] for key in dev_keys})
    return data_root


def parse_speaker_id(key):
    return re.search(r"train\d+", key)[0]


def test_all_recipe_options_work_together_and_can_be_removed(tiny_corpus, tmp_path):
    run = Run(make_corpus_with_dev_set(tiny_corpus, tmp_path / "data"), tmp_path / "exp")
    run.append_to_conf(ALL_OPTIONS_CONF)
    run()
    assert_complete(run, ("pooled", "adapted", "snorm"))
    assert run.read_scores("adapted") != run.read_scores("pooled")
    assert set(read_rows(run.exp / "data/train/utt2copy").values()) == {"clean", "fast", "brief"}
    # 10 i-vector dimensions and 16 external ones, of which 4 are constant.
    assert "vary in 22 of their 26 dimensions" in " ".join(run.results["notes"])
    assert read_scores(run.exp / "variants/loud/final").keys() == run.read_scores().keys()
    assert run.results["variants"]["loud"]["final"] != run.results["systems"]["final"]
    calibration_trials = read_trial_lines(run.exp / "trials/calibration/trials")
    assert calibration_trials
    for model_id, test_id, label in calibration_trials:
        model_speaker = parse_speaker_id(model_id)
        test_speaker = parse_speaker_id(test_id)
        assert min(model_speaker, test_speaker) >= FIRST_DEV_SPEAKER
        assert not test_id.endswith("brief")
        assert (model_speaker == test_speaker) == (label == "target")

    run.append_to_conf("[recipe]\n--test-variants=\n--systems=pooled")
    run()
    assert run.systems == {"pooled", "final"}
    assert not (run.exp / "variants/loud").exists()


@pytest.mark.parametrize(("flag", "subdirectory"), [("--data", "."), ("--data", "data"), ("--corpus", "corpus")])
def test_input_directory_that_the_recipe_would_write_to_is_rejected(tmp_path, flag, subdirectory):
    run = Run(None, tmp_path / "exp")
    (run.exp / subdirectory).mkdir(parents=True)
    run(flag, run.exp / subdirectory, ok=False)
    assert "only read" in run.stderr
    assert not (run.exp / "log").exists()


def test_help_lists_the_stages():
    stages = re.findall(r"^  (\d+)\t", run_step("run.sh", "--help").stdout, re.MULTILINE)
    assert stages == [str(stage) for stage in range(12)]
