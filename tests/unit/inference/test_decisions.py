"""Decisions of a bundle with a known calibration, from the command line and from Python. No network is needed."""

import json
import math
import re
from dataclasses import asdict

import snrplda

import pytest
from helpers import run_cli
from inference_helpers import ANN_AUDIO, BOB_AUDIO, MATCH_LLR, write_bundle


class PythonClient:
    """Calls the Python API, and returns each result as a dictionary."""

    def __init__(self, model_path):
        self.verifier = snrplda.load(model_path)
        self.database = snrplda.people(model_path.with_name("people.db"), self.verifier)

    def verify_recordings(self, enrollment_path, test_path, **options):
        return asdict(self.verifier.verify(enrollment_path, test_path, **options))

    def enroll_speaker(self, name, audio_path):
        self.database.add(name, audio_path)

    def verify_speaker(self, name, test_path):
        return asdict(self.database.verify(name, test_path))

    def identify_speaker(self, test_path):
        return asdict(self.database.identify(test_path))


class CommandClient:
    """Runs the snrplda command, and returns each result as its parsed JSON."""

    def __init__(self, model_path):
        self.model_path = model_path
        self.database_path = model_path.with_name("people.db")

    def verify_recordings(self, enrollment_path, test_path, **options):
        flags = [f"--{name}={value}" for name, value in options.items()]
        return self._run_json("verify", "--enroll", enrollment_path, "--test", test_path, *flags)

    def enroll_speaker(self, name, audio_path):
        run_cli("enroll", self.model_path, self.database_path, "--name", name, "--audio", audio_path)

    def verify_speaker(self, name, test_path):
        return self._run_json("verify", "--people", self.database_path, "--name", name, "--test", test_path)

    def identify_speaker(self, test_path):
        return self._run_json("identify", self.database_path, "--test", test_path)

    def _run_json(self, command, *arguments):
        return json.loads(run_cli(command, self.model_path, *arguments, "--json").stdout)


@pytest.fixture(params=[PythonClient, CommandClient], ids=["python", "command"])
def make_client(request, tmp_path):
    return lambda **bundle_options: request.param(write_bundle(tmp_path / "model", **bundle_options))


def test_llr_above_threshold_is_accepted(make_client):
    result = make_client().verify_recordings(ANN_AUDIO, ANN_AUDIO)
    assert result["llr"] == pytest.approx(MATCH_LLR, abs=0.01)
    assert result["threshold"] == pytest.approx(math.log(99))
    assert (result["accept"], result["calibrated"], result["reason"]) == (True, True, "")
    assert result["decision"] == "accept"


def test_llr_below_threshold_is_rejected(make_client):
    result = make_client().verify_recordings(ANN_AUDIO, BOB_AUDIO)
    assert result["llr"] < 0
    assert (result["accept"], result["calibrated"], result["decision"]) == (False, True, "reject")
    assert f"the LLR is {result['llr']:.2f}" in result["reason"]


def test_positive_llr_below_explicit_threshold_is_inconclusive(make_client):
    result = make_client().verify_recordings(ANN_AUDIO, ANN_AUDIO, threshold=MATCH_LLR + 1)
    assert (result["decision"], result["accept"], result["calibrated"]) == ("inconclusive", False, True)
    assert result["threshold"] == MATCH_LLR + 1
    assert result["prior"] == pytest.approx(1 / (1 + math.exp(MATCH_LLR + 1)))
    assert f"{result['speech_seconds']:.1f} s of speech" in result["reason"]


def test_result_names_model_by_path_and_content(make_client, tmp_path):
    first = make_client().verify_recordings(ANN_AUDIO, ANN_AUDIO)
    second = make_client(speaker_count=11).verify_recordings(ANN_AUDIO, ANN_AUDIO)
    assert first["model"] == second["model"] == str(tmp_path / "model")
    assert first["model_id"] != second["model_id"]
    assert make_client().verify_recordings(ANN_AUDIO, BOB_AUDIO)["model_id"] == first["model_id"]


def test_low_prior_raises_threshold_above_matching_llr(make_client):
    result = make_client().verify_recordings(ANN_AUDIO, ANN_AUDIO, prior=1e-5)
    assert result["threshold"] == pytest.approx(math.log(99_999))
    assert (result["accept"], result["calibrated"]) == (False, True)


def test_calibration_on_nine_speakers_accepts_and_identifies_nobody(make_client):
    client = make_client(speaker_count=9)
    client.enroll_speaker("ann", ANN_AUDIO)
    verification = client.verify_recordings(ANN_AUDIO, ANN_AUDIO)
    assert verification["llr"] > verification["threshold"]
    assert (verification["accept"], verification["calibrated"]) == (False, False)
    assert "ten real speakers" in verification["reason"]
    identification = client.identify_speaker(ANN_AUDIO)
    assert identification["candidates"][0]["probability"] > 0.99
    assert (identification["speaker"], identification["calibrated"]) == (None, False)


def test_audio_outside_calibration_range_is_rejected_with_reason(make_client):
    result = make_client(max_quality_feature=0.0).verify_recordings(ANN_AUDIO, ANN_AUDIO)
    assert (result["accept"], result["calibrated"]) == (False, False)
    assert "than any audio that the model was calibrated on" in result["reason"]
    assert re.search(r"\(.*\d.*\)", result["reason"]), "the measure's value"
    assert result["decision"] == "inconclusive"


def test_enrolled_speakers_are_identified_and_verified_by_name(make_client):
    client = make_client()
    client.enroll_speaker("ann", ANN_AUDIO)
    client.enroll_speaker("bob", BOB_AUDIO)
    for name, other_name, audio_path in (("ann", "bob", ANN_AUDIO), ("bob", "ann", BOB_AUDIO)):
        result = client.identify_speaker(audio_path)
        assert result["speaker"] == name
        assert [candidate["name"] for candidate in result["candidates"]] == [name, other_name]
        assert result["threshold"] == pytest.approx(math.log(2 * 7))  # two speakers, at prior odds of 1 to 7
    assert client.verify_speaker("bob", BOB_AUDIO)["accept"]
    assert not client.verify_speaker("ann", BOB_AUDIO)["accept"]


def test_unknown_speaker_is_identified_as_nobody(make_client):
    client = make_client()
    client.enroll_speaker("ann", ANN_AUDIO)
    result = client.identify_speaker(BOB_AUDIO)
    assert (result["speaker"], result["calibrated"], result["decision"]) == (None, True, "reject")
    assert result["candidates"][0]["name"] == "ann"
    assert result["candidates"][0]["probability"] < 0.01


def test_text_output_states_decision_and_speaker(tmp_path):
    model_path = write_bundle(tmp_path / "model")
    client = PythonClient(model_path)
    client.enroll_speaker("ann", ANN_AUDIO)
    for test_path, decision, speaker in ((ANN_AUDIO, "accept", "ann"), (BOB_AUDIO, "reject", "nobody who is enrolled")):
        verification = run_cli("verify", model_path, "--enroll", ANN_AUDIO, "--test", test_path)
        assert f"decision: {decision} at prior 0.01" in verification.stdout
        identification = run_cli("identify", model_path, tmp_path / "people.db", "--test", test_path)
        assert identification.stdout.splitlines()[0] == f"speaker: {speaker}"
