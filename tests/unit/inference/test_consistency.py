"""The check of a recording's parts, on a system that tells two speakers apart by whether their band is low or high."""

import math
from dataclasses import replace
from types import SimpleNamespace

import snrplda
from snrplda.inference.verifier import Verifier

import numpy as np
import pytest
from inference_helpers import make_cosine_system

SAMPLE_RATE = 8000
FREQUENCIES_HZ = {"a": 400, "b": 1500}


def embed_recordings(recordings):
    """Return each recording's power below and above 1 kHz, as a unit vector."""
    spectra = [np.abs(np.fft.rfft(recording.audio.samples)) ** 2 for recording in recordings]
    powers = np.array(
        [[spectrum[: len(spectrum) // 4].sum(), spectrum[len(spectrum) // 4 :].sum()] for spectrum in spectra]
    )
    return powers / np.linalg.norm(powers, axis=1, keepdims=True)


def make_verifier(**changes):
    stream = SimpleNamespace(embedder=lambda command: embed_recordings)
    return Verifier(replace(make_cosine_system(), streams={"stream": stream}, **changes))


def make_samples(letters):
    """Return one second of syllable-like bursts for each of `letters`."""
    times = np.arange(len(letters) * SAMPLE_RATE) / SAMPLE_RATE
    frequencies = np.repeat([FREQUENCIES_HZ[letter] for letter in letters], SAMPLE_RATE)
    noise = np.random.default_rng(0).normal(0, 1e-3, len(times))
    return 0.2 * np.sin(2 * np.pi * frequencies * times) * (times % 0.5 < 0.35) + noise


@pytest.mark.parametrize("letters", ["aaaaaa", "aa", "a" * 70])
def test_one_speaker_is_accepted(letters):
    result = make_verifier().verify(make_samples("aaaa"), make_samples(letters), SAMPLE_RATE)
    assert (result.accept, result.reason, result.speaker_count) == (True, "", None)
    assert result.llr == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("letters", ["bbaaaaaa", "abaaaaba", "aaab" * 15])
def test_inconsistent_test_accepts_nobody(letters):
    arguments = (make_samples("aaaa"), make_samples(letters), SAMPLE_RATE)
    result = make_verifier().verify(*arguments, prior=0.5)
    assert (result.accept, result.calibrated) == (False, False)
    assert "parts seem to be of different speakers" in result.reason
    assert result.llr == pytest.approx(math.log(10))
    assert make_verifier(assumes_one_speaker=True).verify(*arguments).accept


def test_inconsistent_test_identifies_nobody(tmp_path):
    database = snrplda.people(tmp_path / "people.db", make_verifier())
    database.add("ann", make_samples("aaaa"), SAMPLE_RATE)
    assert database.identify(make_samples("aaaaaa"), SAMPLE_RATE).speaker == "ann"
    result = database.identify(make_samples("bbaaaaaa"), SAMPLE_RATE)
    assert result.speaker is None
    assert result.candidates[0].probability == pytest.approx(10 / (10 + 7))


def test_limit_is_below_a_stored_threshold():
    system = make_verifier().system
    calibration = system.calibration.replace_impostors(np.linspace(-9, 1, 10_000), 1000)
    verifier = Verifier(system.replace_calibration(replace(calibration, false_accept_rate=0.1)))
    result = verifier.verify(make_samples("aaaa"), make_samples("bbaaaaaa"), SAMPLE_RATE)
    assert -0.1 < result.llr < result.threshold < 0.1


def test_inconsistent_enrollment_is_refused():
    with pytest.raises(snrplda.SeveralSpeakers, match="the parts of recording 1"):
        make_verifier().enroll(make_samples("aabb"), SAMPLE_RATE)


def test_diarization_needs_a_model_that_has_it():
    with pytest.raises(snrplda.InputError, match="does not diarize"):
        make_verifier().diarize(make_samples("aabb"), SAMPLE_RATE)
