"""`calibrate` and `evaluate` on data that would mislead them, and the decisions that they report."""

import json
import re
import shutil

import snrplda
from snrplda.data.experiment_data import check_experiment_data

import numpy as np
import pytest
import soundfile
from data_helpers import read_rows, read_trial_lines, take_snapshot, write_audio
from helpers import ROOT, read_scores, run_cli
from recipe_helpers import copy_tables, write_rows

UNCALIBRATED_MODEL = ROOT / "tests/format_1/system.mdl"


def convert_recording(source, target):
    """Write a copy that shares no bytes with `source`."""
    samples, sample_rate = soundfile.read(source)
    return write_audio(target, samples / 2, sample_rate, subtype="PCM_24")


@pytest.fixture
def speaker_directory(tiny_corpus, tmp_path):
    """The training speech as SPEAKER/SESSION/FILE, under other names and in another format."""
    utt2spk = read_rows(tiny_corpus / "train/utt2spk")
    speakers = sorted(set(utt2spk.values()))
    for index, (key, source) in enumerate(read_rows(tiny_corpus / "train/wav.scp").items()):
        convert_recording(source, tmp_path / f"speakers/p{speakers.index(utt2spk[key])}/s{index % 4 // 2}/{index}.flac")
    return tmp_path / "speakers"


def evaluate_model(model, directory, output_directory):
    process = run_cli("evaluate", "--bootstrap=0", model, directory, output_directory)
    return json.loads((output_directory / "results.json").read_text()), process.stderr


@pytest.mark.parametrize("command", ["calibrate", "evaluate"])
def test_training_recordings_are_refused(default_run, speaker_directory, tmp_path, command):
    process = run_cli(command, default_run.exp / "model", speaker_directory, tmp_path / "out", ok=False)
    assert "the model was trained on 48 of the 48 recordings" in process.stderr
    assert not (tmp_path / "out").exists()


def test_bundle_stores_no_training_id(default_run):
    content = (default_run.exp / "model/system.mdl").read_bytes()
    assert not [key for key in read_rows(default_run.data / "train/utt2spk") if key.encode() in content]


def test_copies_are_never_paired(speaker_directory, tmp_path):
    for path in sorted(speaker_directory.glob("*/s0/*")):
        convert_recording(path, path.parents[1] / "s2" / f"copy{path.stem}.wav")
    _, stderr = evaluate_model(UNCALIBRATED_MODEL, speaker_directory, tmp_path / "out")
    assert "24 recordings are copies of others" in stderr
    sessions_by_model = {}
    for model, test, label in read_trial_lines(tmp_path / "out/trials"):
        if label == "target":
            sessions_by_model.setdefault(model, set()).add(test.split("-")[1])
    assert {frozenset(sessions) for sessions in sessions_by_model.values()} == {
        frozenset({"s1"}),
        frozenset({"s0", "s2"}),
    }


@pytest.mark.parametrize("command", ["calibrate", "evaluate"])
def test_one_file_in_two_sessions_is_refused(speaker_directory, tmp_path, command):
    for speaker in speaker_directory.iterdir():
        source = next(speaker.glob("s0/*"))
        for session in ("a", "b"):
            (tmp_path / "copies" / speaker.name / session).mkdir(parents=True)
            shutil.copy(source, tmp_path / "copies" / speaker.name / session)
    process = run_cli(command, UNCALIBRATED_MODEL, tmp_path / "copies", tmp_path / "out", ok=False)
    assert "two different recordings each" in process.stderr


def test_listed_trial_of_a_copy_is_left_out(tiny_corpus, tmp_path):
    data = copy_tables(tiny_corpus, tmp_path / "data")
    trials = read_trial_lines(data / "trials")
    shutil.copy(data / "trials", data / "trials.all")
    model, test, _ = next(trial for trial in trials if trial[2] == "target")
    enrolled_key = next(key for key, speaker in read_rows(data / "enroll/utt2spk").items() if speaker == model)
    copy_path = convert_recording(read_rows(data / "enroll/wav.scp")[enrolled_key], tmp_path / "copy.flac")
    write_rows(data / "test/wav.scp", read_rows(data / "test/wav.scp") | {test: copy_path})
    results, _ = evaluate_model(UNCALIBRATED_MODEL, data, tmp_path / "out")
    assert set(trials) - set(read_trial_lines(tmp_path / "out/trials")) == {(model, test, "target")}
    assert "the test is a copy of an enrollment recording" in results["caveats"][0]
    assert results["systems"]["final"]["trials.all"]["targets"] == results["systems"]["final"]["all"]["targets"]


def test_dev_that_is_train_under_new_ids_causes_warning(tiny_corpus, speaker_directory, tmp_path):
    data = copy_tables(tiny_corpus, tmp_path / "data")
    paths = {f"{path.parts[-3]}-{path.stem}": path for path in speaker_directory.glob("*/*/*")}
    write_rows(data / "dev/wav.scp", paths)
    write_rows(data / "dev/utt2spk", {key: key.partition("-")[0] for key in paths})
    assert any(
        warning.startswith("Recordings in both train and dev") for warning in check_experiment_data(data).warnings
    )


def test_evaluate_never_writes_into_its_input(speaker_directory, tmp_path):
    snapshot = take_snapshot(speaker_directory)
    process = run_cli("evaluate", UNCALIBRATED_MODEL, speaker_directory, speaker_directory, ok=False)
    assert "is only read" in process.stderr
    assert take_snapshot(speaker_directory) == snapshot
    (speaker_directory / "trials").write_text("a b target\n")  # as an earlier release left it
    assert evaluate_model(UNCALIBRATED_MODEL, speaker_directory, tmp_path / "out")[0]["evaluation_speakers"] == 12


def test_false_accept_threshold_gives_same_decisions_in_every_command(speaker_directory, tmp_path):
    run_cli("calibrate", UNCALIBRATED_MODEL, speaker_directory, tmp_path / "calibrated")
    process = run_cli("calibrate", "--false-accept=0.4", tmp_path / "calibrated", speaker_directory, tmp_path / "new")
    assert "only the threshold changes" in process.stderr
    before_rate, after_rate = map(
        float, re.findall(r"^\| (?:before|after) *\| *([\d.]+)", process.stdout, re.MULTILINE)
    )
    model = snrplda.load(tmp_path / "new")
    recording = next(speaker_directory.glob("*/s0/*"))
    threshold = model.verify(recording, recording).threshold
    assert f"threshold: {threshold:.2f}" in process.stdout
    assert 0 < threshold < 1

    write_audio(speaker_directory / "p0/s1/silence.wav", np.zeros(16_000))
    results, _ = evaluate_model(tmp_path / "new", speaker_directory, tmp_path / "out")
    scores = read_scores(tmp_path / "out/scores")
    trials = read_trial_lines(tmp_path / "out/trials")
    accepted = {(model, test) for model, test, _ in trials if scores[model, test] >= threshold}
    assert results["trials_without_speech"]
    assert not [test for _, test in accepted if "silence" in test]
    rate = 100 * np.mean([(model, test) in accepted for model, test, label in trials if label == "nontarget"])
    assert results["systems"]["final"]["all"]["false_accept"] == pytest.approx(rate)
    assert before_rate < 1 < after_rate == pytest.approx(rate, rel=0.5)
