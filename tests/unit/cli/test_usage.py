"""What the snrplda command tells a user who calls it wrongly."""

import json
import re

import numpy as np
import pytest
import soundfile
from helpers import run_cli
from inference_helpers import ANN_AUDIO, write_bundle


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("verify --enroll a.wav --test b.wav c.wav", "--test takes one file, and c.wav"),
        ("verify a.wav b.wav", "Example: snrplda verify --enroll"),
        ("verify --enroll a.wav --test b.wav --false-accept 1", "such as 0.01 for 1%"),
        ("verify --enroll a.wav --test b.wav --prior 0.1 --threshold 3", "only one of"),
        ("verify --enroll a.wav --test b.wav --treshold 3", "Did you mean --threshold?"),
        ("verify --enroll a.wav --test - --stream --encoding pcm16", "needs --rate"),
        ("verify --enroll a.wav --test - --encoding mulaw", "apply to --stream"),
        ("enroll pretrained --name ann --audio a.wav", "PEOPLE=pretrained is not an enrollment database"),
        ("identify people.db c.wav", "give --test"),
        ("embed --audio a.wav --output vectors.txt", "neither a .npy file nor a Kaldi specifier"),
        ("embed a.wav --audio b.wav", "--output"),
        ("score pretrained a b scores", "ENROLL_DATA TEST_DATA TRIALS"),
        ("score pretrained pairs scores --threshold 3", ".csv or .jsonl"),
        ("verfy", "Did you mean verify?"),
    ],
)
def test_usage_error_names_remedy_and_exits_with_2(tmp_path, command_line, message):
    process = run_cli(*command_line.split(), ok=False, cwd=tmp_path)
    assert message in process.stderr
    assert process.returncode == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("test_arguments", "status", "error_type"),
    [
        ("--test missing.wav", 1, "InputError"),
        ("--test silence.wav", 1, "TooLittleSpeech"),
        ("--tset x", 2, "UsageError"),
    ],
)
def test_error_under_json_is_json(tmp_path, test_arguments, status, error_type):
    soundfile.write(tmp_path / "silence.wav", np.zeros(8000), 8000)
    arguments = (write_bundle(tmp_path / "model"), "--enroll", ANN_AUDIO, *test_arguments.split(), "--json")
    process = run_cli("verify", *arguments, ok=False, cwd=tmp_path)
    error = json.loads(process.stdout)
    assert (process.returncode, error["error_type"]) == (status, error_type)
    assert error["error"] in process.stderr


def test_stereo_error_names_only_the_channel_option(tmp_path):
    samples, sample_rate = soundfile.read(ANN_AUDIO)
    soundfile.write(tmp_path / "call.wav", np.c_[samples, samples[::-1]], sample_rate)
    arguments = (write_bundle(tmp_path / "model"), "--enroll", ANN_AUDIO, "--test", tmp_path / "call.wav")
    assert run_cli("verify", *arguments, ok=False).stderr.endswith("choose one with --channel=0 to 1\n")


def test_help_omits_options_that_the_command_ignores():
    assert set(re.findall(r"--[\w-]+", run_cli("remove", "--help").stdout)) == {"--help", "--name", "--recording"}
    assert "--nj" in run_cli("score", "--help").stdout
