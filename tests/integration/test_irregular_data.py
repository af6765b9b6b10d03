"""run.sh on irregular data.

It has special characters in ids and paths, mixed sample rates, stereo segments, recordings without speech, and a
speaker who is in both training and evaluation.
"""

import shutil
from collections import defaultdict

import numpy as np
import pytest
import soundfile
import soxr
from data_helpers import read_rows, read_trial_lines, write_audio
from helpers import read_scores, run_step
from recipe_helpers import Run, approximate_scores, assert_complete, write_rows

SPECIAL_CHARACTERS = """a b,c 'd' "e" $(touch ran) <script> é"""
CONF = """
[recipe]
--enroll-copies=noisy
--piece-seconds=5
--systems=pooled,final
[train_fusion:final]
--inputs=pooled
--side-info=utt2snr,utt2speech
"""


def add_special_characters(key):
    return f"../$(touch${{IFS}}ran)'\",<script>é{key}"


SHARED_SPEAKER = add_special_characters("eval000-s1")


def read_irregular_recordings(source_dir):
    """Return {id: (samples, sample_rate)} and {id: speaker}, with three recordings without speech added."""
    recordings = {}
    speakers = {}
    for key, path in read_rows(source_dir / "wav.scp").items():
        recordings[add_special_characters(key)] = soundfile.read(path)
    for key, speaker in read_rows(source_dir / "utt2spk").items():
        speakers[add_special_characters(key)] = add_special_characters(speaker)

    speech, sample_rate = next(iter(recordings.values()))
    nonspeech = {"silent": np.zeros(sample_rate), "empty": np.zeros(0), "short": speech[sample_rate : sample_rate + 50]}
    for suffix, samples in nonspeech.items():
        key = f"{source_dir.name}-{suffix}"
        recordings[key] = (samples, sample_rate)
        speakers[key] = "mute" if source_dir.name == "enroll" else SHARED_SPEAKER
    return recordings, speakers


def write_irregular_data_dir(source_dir, data_root):
    """Write the data directory of the same name as `source_dir`. Every fourth recording is at 8 kHz, the rest at 16."""
    name = source_dir.name
    recordings, speakers = read_irregular_recordings(source_dir)
    tables = defaultdict(dict, utt2spk=speakers)
    for index, (key, (samples, source_sample_rate)) in enumerate(recordings.items()):
        sample_rate = 8000 if index % 4 == 3 else 16000
        if len(samples):
            samples = soxr.resample(samples, source_sample_rate, sample_rate)
        if name == "test":
            # The segment is on channel B, after one second of a constant.
            samples = np.r_[np.full(sample_rate, 0.1), samples]
            tables["segments"][key] = f"{key} 1 {max(len(samples) / sample_rate, 1.001)}"
            tables["reco2file_and_channel"][key] = f"{key} B"
            tables["utt2condition"][key] = "<script>" if "6dB" in key else "a|b"
            samples = np.c_[np.zeros_like(samples), samples]
        tables["wav.scp"][key] = write_audio(data_root / "audio" / name / f"{index}.wav", samples, sample_rate)
    for table_name, rows in tables.items():
        write_rows(data_root / name / table_name, rows)


def write_irregular_trials(source_path, target_path):
    """Write the trials of `source_path`, followed by four that have no speech on one side."""
    lines = [
        f"{add_special_characters(model_id)} {add_special_characters(test_id)} {label}"
        for model_id, test_id, label in read_trial_lines(source_path)
    ]
    lines += [f"{SHARED_SPEAKER} test-{suffix} target" for suffix in ("silent", "empty", "short")]
    lines.append(f"mute {add_special_characters('eval000-s1-02')} nontarget")
    target_path.write_text("\n".join(lines) + "\n")


@pytest.fixture(scope="module")
def irregular_run(tiny_corpus, tmp_path_factory):
    working_directory = tmp_path_factory.mktemp("irregular")
    data_root = working_directory / f"data {SPECIAL_CHARACTERS}"
    shutil.copytree(tiny_corpus / "noise/audio", data_root / "noise")
    for name in ("train", "enroll", "test"):
        write_irregular_data_dir(tiny_corpus / name, data_root)
    write_irregular_trials(tiny_corpus / "trials", data_root / "trials")
    run = Run(data_root, working_directory / f"exp {SPECIAL_CHARACTERS}")
    run.append_to_conf(CONF)
    run(cwd=working_directory)
    return run


def test_ids_and_paths_are_not_interpreted_as_shell_or_html(irregular_run):
    assert_complete(irregular_run, ("pooled",))
    assert set(irregular_run.exp.parent.iterdir()) == {irregular_run.data, irregular_run.exp, irregular_run.conf}
    report = (irregular_run.exp / "report.html").read_text()
    assert "&lt;script&gt;" in report
    assert "<script" not in report


def test_trials_without_speech_score_zero_and_are_counted(irregular_run):
    expected_trials = {trial[:2] for trial in read_trial_lines(irregular_run.data / "trials")[-4:]}
    for system in ("pooled", "final"):
        assert {trial for trial, score in irregular_run.read_scores(system).items() if score == 0} == expected_trials
    assert {trial[:2] for trial in read_trial_lines(irregular_run.exp / "trials_without_speech")} == expected_trials
    assert irregular_run.results["trials_without_speech"] == 4
    assert "19 target and 33 non-target" in (irregular_run.exp / "RESULTS.md").read_text()
    assert any("have no speech and are left out" in note for note in irregular_run.results["notes"])


def test_speaker_in_both_training_and_evaluation_is_reported(irregular_run):
    assert "Speakers in both training (train) and evaluation" in irregular_run.stdout


def test_bundle_reproduces_the_recipes_scores(irregular_run, tmp_path):
    input_paths = [irregular_run.data / name for name in ("enroll", "test", "trials")]
    run_step("steps/score_bundle.py", irregular_run.exp / "model", *input_paths, tmp_path / "scores")
    assert read_scores(tmp_path / "scores") == approximate_scores(irregular_run.read_scores())


def test_experiment_with_special_characters_in_its_path_can_be_reused(irregular_run, tmp_path):
    run = Run(irregular_run.data, tmp_path / SPECIAL_CHARACTERS, irregular_run.conf.read_text())
    run("--reuse", irregular_run.exp, "--stop-stage", 6)
    assert not run.executed_jobs
