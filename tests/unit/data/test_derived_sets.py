"""Truncated, split, transmitted and on-the-fly data directories."""

import os
import subprocess
import sys

from snrplda.io.datadir import DataDir
from snrplda.quality.measured_snr import measure_snr
from snrplda.vad.spectral import SpectralVadOptions

import numpy as np
import pytest
from data_helpers import make_data_dir, write_audio, write_speech
from helpers import ROOT, run_step
from signals import make_voice, make_white_noise, mix_signals


@pytest.fixture
def data_dir(tmp_path):
    directory = tmp_path / "data"
    for key, seconds in (("a-long", 12), ("b-short", 2.4)):
        speech, _ = make_voice(seconds)
        audio = mix_signals(speech, make_white_noise(len(speech.samples), std=5))
        write_audio(directory / f"{key}.wav", audio.to_pcm16())
    wav_scp = f"a-long {directory}/a-long.wav\nb-short {directory}/b-short.wav\n"
    return make_data_dir(directory, wav_scp=wav_scp, utt2spk="a-long a\nb-short b\n")


def run_python(code, *arguments):
    """Return the standard output of `code` in a new interpreter, which has imported nothing of the library."""
    environment = os.environ | {"PYTHONPATH": str(ROOT / "steps")}
    return subprocess.check_output([sys.executable, "-c", code, *arguments], env=environment, text=True)


def test_truncation_keeps_requested_speech_and_omits_shorter_utterances(data_dir, tmp_path):
    run_step("steps/cut_speech.py", "--seconds=3", data_dir, tmp_path / "truncated")
    (utterance,) = DataDir(tmp_path / "truncated").utterances()
    assert utterance.id == "a-long"
    assert measure_snr(utterance.read(), None, SpectralVadOptions()).speech_seconds == pytest.approx(3, abs=0.1)


def test_segments_cover_their_recording_and_share_its_source(data_dir, tmp_path):
    run_step("steps/split_recordings.py", "--seconds=4", data_dir, tmp_path / "split")
    split_dir = DataDir(tmp_path / "split")
    assert list(split_dir.read_table("utt2uniq").values()) == ["a-long"] * 3 + ["b-short"]
    joined_samples = np.concatenate([segment.read().samples for segment in split_dir.utterances()[:3]])
    np.testing.assert_array_equal(joined_samples, DataDir(data_dir).utterances()[0].read().samples)


def test_transmission_keeps_ids_and_records_channels(data_dir, tmp_path):
    run_step("steps/transmit.py", data_dir, tmp_path / "radio")
    utt2channel = DataDir(tmp_path / "radio").read_table("utt2channel")
    assert list(utt2channel) == ["a-long", "b-short"]
    assert set(utt2channel.values()) <= {f"r{index}" for index in range(1, 9)}


def test_unknown_channel_name_gets_suggestion(data_dir, tmp_path):
    result = run_step("steps/transmit.py", "--channels=r11", data_dir, tmp_path / "radio", ok=False)
    assert "Did you mean r1" in result.stderr


def test_importing_datadir_loads_no_front_end_or_augmentation_code():
    module_names = run_python("import sys, snrplda.io.datadir; print(*sys.modules)").split()
    packages = {name.split(".")[1] for name in module_names if name.startswith("snrplda.")}
    assert "io" in packages
    assert not packages & {"augmentation", "data", "features", "quality", "vad"}


def test_program_that_imports_only_datadir_renders_in_process(data_dir, tmp_path):
    run_step("steps/augment.py", "--speed=2", "--store=recipe", data_dir, tmp_path / "unused", tmp_path / "fast")
    wav_scp_path = tmp_path / "fast/wav.scp"
    # The command can no longer run, so only the renderer can produce the samples.
    wav_scp_path.write_text(wav_scp_path.read_text().replace(str(ROOT / "utils"), str(tmp_path / "absent")))
    code = "import sys; from snrplda.io.datadir import DataDir; "
    code += "print(len(DataDir(sys.argv[1]).utterances()[0].read().samples))"
    assert int(run_python(code, tmp_path / "fast")) == 48_000


def test_on_the_fly_set_protects_its_inputs_and_detects_changes(tmp_path):
    speech_path = write_speech(tmp_path / "s/a.wav")
    noise_directory = tmp_path / "noise"
    write_audio(noise_directory / "a.wav", make_white_noise(9000, 0.1).samples)
    source_dir = make_data_dir(tmp_path / "source", wav_scp=f"a {speech_path}\n", utt2spk="a s\n")
    run_step("steps/keep_speech.py", "--store=recipe", source_dir, tmp_path / "speech")

    add_noise_command = ("steps/add_noise.py", "--snr=5", "--store=recipe", tmp_path / "speech", noise_directory)
    assert "is rendered on the fly from" in run_step(*add_noise_command, source_dir, ok=False).stderr
    run_step(*add_noise_command, tmp_path / "noisy")

    mfcc_command = ("steps/compute_mfcc.py", tmp_path / "noisy", f"ark:{tmp_path}/feats")
    run_step(*mfcc_command)
    write_audio(speech_path, np.zeros(100))
    assert "has changed" in run_step(*mfcc_command, ok=False).stderr
    write_audio(noise_directory / "b.wav", make_white_noise(9000, 0.1).samples)
    assert "have changed" in run_step(*mfcc_command, ok=False).stderr
    (tmp_path / "noisy").rename(tmp_path / "moved")
    assert "no longer" in run_step("utils/validate_data_dir.py", tmp_path / "moved", ok=False).stderr
