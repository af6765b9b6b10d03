"""A bundle reproduces the recipe's scores, from the command line and from Python."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import snrplda

import numpy as np
import pytest
import soundfile
from data_helpers import read_rows, write_audio
from helpers import ROOT, read_scores, run_cli, run_step
from recipe_helpers import Run, approximate_scores, copy_tables, write_rows

ENROLLMENT_AUDIO = ROOT / "tests/format_1/enroll.flac"
TEST_AUDIO = ROOT / "tests/format_1/test.flac"


def find_enrollment_paths(corpus, model_id):
    utt2spk = read_rows(corpus / "enroll/utt2spk")
    return [path for key, path in read_rows(corpus / "enroll/wav.scp").items() if utt2spk[key] == model_id]


def find_test_path(corpus, test_id):
    return read_rows(corpus / "test/wav.scp")[test_id]


@pytest.fixture(params=["default_run", "fusion_run"])
def relocated_bundle(request, tmp_path):
    """A run's corpus, its scores and a copy of its bundle, while its experiment and noise directories are renamed."""
    run = request.getfixturevalue(request.param)
    scores = run.read_scores()
    model_path = shutil.copytree(run.exp / "model", tmp_path / "moved model")
    hidden_paths = {directory: directory.with_name("hidden") for directory in (run.exp, run.data / "noise")}
    for directory, hidden_path in hidden_paths.items():
        directory.rename(hidden_path)
    yield run.data, scores, model_path
    for directory, hidden_path in hidden_paths.items():
        hidden_path.rename(directory)


def test_commands_and_python_reproduce_recipe_scores(relocated_bundle, tmp_path):
    corpus, scores, model_path = relocated_bundle
    run_cli("score", model_path, corpus / "enroll", corpus / "test", corpus / "trials", tmp_path / "scores")
    assert read_scores(tmp_path / "scores") == approximate_scores(scores)

    for model_id, test_id in list(scores)[::23]:
        expected = approximate_scores(scores[model_id, test_id])
        [enrollment_path] = find_enrollment_paths(corpus, model_id)
        test_path = find_test_path(corpus, test_id)
        gender = read_rows(corpus / "enroll/spk2gender")[model_id]
        verifier = snrplda.load(model_path, gender)
        assert verifier.score(verifier.enroll([enrollment_path]), test_path) == expected
        for dtype in ("int16", "float64"):
            enrollment_samples, sample_rate = soundfile.read(enrollment_path, dtype=dtype)
            test_samples, _ = soundfile.read(test_path, dtype=dtype)
            speaker = verifier.enroll(enrollment_samples, sample_rate)
            assert verifier.score(speaker, test_samples, sample_rate) == expected

    arguments = ("--enroll", enrollment_path, "--test", test_path, "--gender", gender, "--json")
    result = json.loads(run_cli("verify", model_path, *arguments).stdout)
    assert result["llr"] == expected
    assert not result["calibrated"], "synthetic speakers do not count toward a calibration"
    assert not result["accept"]
    assert "snrplda calibrate" in result["reason"]


def test_enrollment_on_several_recordings_reproduces_recipe_scores(tiny_corpus, tmp_path):
    corpus = copy_tables(tiny_corpus, tmp_path / "data")
    speaker_by_key = {key: key.split("-")[0] for key in read_rows(corpus / "enroll/utt2spk")}
    for table in ("spk2utt", "spk2gender"):
        (corpus / "enroll" / table).unlink()
    write_rows(corpus / "enroll/utt2spk", speaker_by_key)
    # eval000 has two source recordings. Each other speaker has two segments of one.
    utt2uniq = {key: key if speaker == "eval000" else speaker for key, speaker in speaker_by_key.items()}
    write_rows(corpus / "enroll/utt2uniq", utt2uniq)
    (corpus / "trials").write_text("eval000 eval000-s2-02 target\neval001 eval000-s2-02 nontarget\n")
    run = Run(corpus, tmp_path / "exp").append_to_conf("[recipe]\n--systems=pooled\n--train-copies=")()
    model_path = run.exp / "model"

    inputs = (corpus / "enroll", corpus / "test", corpus / "trials")
    run_step("steps/score_bundle.py", model_path, *inputs, tmp_path / "scores")
    assert read_scores(tmp_path / "scores") == approximate_scores(run.read_scores())

    enrollment_paths = find_enrollment_paths(corpus, "eval000")
    assert len(enrollment_paths) == 2
    test_path = find_test_path(corpus, "eval000-s2-02")
    output = run_cli("verify", model_path, "--enroll", *enrollment_paths, "--test", test_path).stdout
    llr_line, *other_lines = output.splitlines()
    assert float(llr_line.split()[2]) == approximate_scores(run.read_scores()["eval000", "eval000-s2-02"])
    assert "not calibrated" in llr_line
    assert [line.split(":")[0] for line in other_lines] == ["decision", "SNR", "speech", "model", "reason"]


@pytest.mark.parametrize("case", ["silent", "empty", "short"])
def test_recording_with_too_little_speech_is_rejected(default_run, tmp_path, case):
    speech_path = find_test_path(default_run.data, "eval000-s2-02")
    speech, sample_rate = soundfile.read(speech_path)
    samples = {
        "silent": np.zeros(sample_rate),
        "empty": np.zeros(0),
        "short": speech[sample_rate // 2 :][: sample_rate // 5],
    }[case]
    model_path = default_run.exp / "model"
    with pytest.raises(snrplda.TooLittleSpeech):
        snrplda.load(model_path).enroll(samples, sample_rate)
    test_path = write_audio(tmp_path / "little.wav", samples, sample_rate)
    process = run_cli("verify", model_path, "--enroll", speech_path, "--test", test_path, ok=False)
    assert "little.wav has 0." in process.stderr
    assert not process.stdout


def test_gender_dependent_bundle_requires_gender(fusion_run):
    with pytest.raises(snrplda.InputError, match="gender: f or m"):
        snrplda.load(fusion_run.exp / "model")


def test_threads_sharing_model_match_serial_scores(default_run):
    verifier = snrplda.load(default_run.exp / "model")
    paths = list(read_rows(default_run.data / "test/wav.scp").values())[:8]

    def score_file(path):
        return verifier.score(path, paths[0])

    with ThreadPoolExecutor(4) as pool:
        threaded_scores = list(pool.map(score_file, 2 * paths))
    assert threaded_scores == approximate_scores(2 * [score_file(path) for path in paths])


def test_enrolled_speaker_works_with_recalibrated_model(tiny_corpus, tmp_path):
    uncalibrated_path = ROOT / "tests/format_1/system.mdl"
    speaker = snrplda.load(uncalibrated_path).enroll(ENROLLMENT_AUDIO)
    run_cli("calibrate", uncalibrated_path, tiny_corpus / "train", tmp_path / "new")
    model = snrplda.load(tmp_path / "new")
    assert model.score(speaker, TEST_AUDIO) == model.score(ENROLLMENT_AUDIO, TEST_AUDIO)
    with pytest.raises(snrplda.InputError, match="another model"):
        snrplda.load(ROOT / "tests/format_2").score(speaker, TEST_AUDIO)
