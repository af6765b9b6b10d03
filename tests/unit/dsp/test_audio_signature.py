"""Signatures recognize copies of a recording, and nothing else."""

import io

from snrplda.dsp.audio_signature import AudioSignatures
from snrplda.dsp.waveform import Audio

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from speech_helpers import synthesize_speech


def compute_signatures(recordings):
    return AudioSignatures.concatenate(map(AudioSignatures.from_audio, recordings))


def encode_as_mp3(audio):
    file = io.BytesIO()
    soundfile.write(file, audio.samples / 65536, audio.sample_rate, format="MP3")
    file.seek(0)
    return Audio(*soundfile.read(file, dtype="float32"))


@pytest.fixture(scope="module")
def recordings():
    return [synthesize_speech(index) for index in range(8)]


@pytest.mark.parametrize(
    "convert_audio",
    [
        pytest.param(lambda audio: audio._replace(samples=audio.samples / 30), id="gain"),
        pytest.param(lambda audio: audio.to_sample_rate(22_050), id="sample-rate"),
        pytest.param(lambda audio: audio._replace(samples=np.pad(audio.samples, (12_345, 500))), id="padding"),
        pytest.param(encode_as_mp3, id="mp3"),
    ],
)
def test_copy_matches_only_its_original(recordings, convert_audio):
    matches = compute_signatures(recordings).find_matches(compute_signatures(map(convert_audio, recordings)))
    assert sorted(matches.tolist()) == [[index, index] for index in range(len(recordings))]


def test_common_prompt_is_no_match(recordings):
    prompt, sample_rate = synthesize_speech(20, seconds=8)
    prompted = [Audio(np.r_[prompt, audio.samples[: 3 * sample_rate]], sample_rate) for audio in recordings]
    signatures = compute_signatures(prompted)
    assert np.equal(*signatures.find_matches(signatures).T).all()


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(8000), np.ones(10), np.ones(8000)], ids=len)
def test_audio_without_changes_matches_nothing(samples):
    signatures = AudioSignatures.from_audio(Audio(samples.astype(np.float32), 8000))
    assert len(signatures.find_matches(signatures)) == 0


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_search_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    contours = rng.integers(-100, 100, (5, 64), np.int8)

    def draw_signatures(count):
        indices = rng.integers(len(contours), size=count)
        return indices, AudioSignatures(rng.uniform(1, 3, count).astype(np.float32), contours[indices])

    first_indices, first = draw_signatures(1200)
    second_indices, second = draw_signatures(40)
    is_match = (first_indices[:, None] == second_indices) & (abs(first.durations[:, None] - second.durations) < 0.05)
    assert sorted(first.find_matches(second).tolist()) == np.argwhere(is_match).tolist()
