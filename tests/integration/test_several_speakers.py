"""Diarization, enrollment and verification with the pretrained model, on conversations made of real speech."""

import json
import math
import shutil
from pathlib import Path

import snrplda

import numpy as np
import pytest
import soundfile
from campplus_helpers import require_networks
from data_helpers import assert_kaldi_accepts, make_data_dir, read_rows
from helpers import ROOT, read_scores, run_cli, run_step
from recipe_helpers import Run, approximate_scores, make_shipped_conf

SPEECH = ROOT.parent / "shared/corpus-wide/speech/eval"
SPEAKERS = {"ann": "ls1255", "bob": "ls116", "eve": "ls1585"}
SAMPLE_RATE = 16_000
TURN_SECONDS = 4
CONVERSATIONS = {
    "ann": ["ann", "ann"],
    "bob": ["bob", "bob"],
    "ann-bob": ["ann", "bob", "ann"],
    "eve-ann": ["eve", "ann", "eve"],
    "eve-bob": ["eve", "bob", "eve"],
}


@pytest.fixture(scope="module")
def audio_directory(tmp_path_factory):
    """A WAV file for each of CONVERSATIONS. No two turns share an utterance."""
    if not SPEECH.is_dir():
        pytest.skip(f"{SPEECH} does not exist")
    directory = tmp_path_factory.mktemp("conversations")
    utterances = {name: iterate_turns(SPEECH / speaker) for name, speaker in SPEAKERS.items()}
    for name, speakers in CONVERSATIONS.items():
        samples = np.concatenate([next(utterances[speaker]) for speaker in speakers])
        soundfile.write(directory / f"{name}.wav", samples, SAMPLE_RATE)
    return directory


def iterate_turns(speaker_directory):
    for path in sorted(speaker_directory.rglob("*.opus")):
        samples = soundfile.read(path, TURN_SECONDS * SAMPLE_RATE)[0]
        if len(samples) == TURN_SECONDS * SAMPLE_RATE:
            yield 0.03 * samples / samples.std()


@pytest.fixture(autouse=True)
def workspace(audio_directory, tmp_path, monkeypatch):
    require_networks(monkeypatch)
    shutil.copytree(audio_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def parse_rttm(text):
    """Return the (start, end, speaker) turns by recording id."""
    turns = {}
    for _, recording_id, _, start, duration, _, _, speaker, _, _ in map(str.split, text.splitlines()):
        turns.setdefault(recording_id, []).append((float(start), float(start) + float(duration), speaker))
    return turns


def list_turn_speakers(turns, turn_count=3):
    """Return the label that speaks longest in each of the true turns."""
    speakers = []
    for true_start in range(0, turn_count * TURN_SECONDS, TURN_SECONDS):
        seconds = {}
        for start, end, speaker in turns:
            overlap = min(end, true_start + TURN_SECONDS) - max(start, true_start)
            seconds[speaker] = seconds.get(speaker, 0) + max(overlap, 0)
        speakers.append(max(seconds, key=seconds.get))
    return speakers


def test_step_command_and_python_find_the_same_turns():
    make_data_dir(Path("data"), wav_scp="ann ann.wav\nann-bob ann-bob.wav\nsilence silence.wav\n")
    soundfile.write("silence.wav", np.zeros(SAMPLE_RATE), SAMPLE_RATE)
    run_step("steps/diarize.py", "--nj=2", "--output-data=turns", "data", "rttm")
    rttm = Path("rttm").read_text()
    turns = parse_rttm(rttm)
    assert list(turns) == ["ann", "ann-bob"]
    assert {speaker for _, _, speaker in turns["ann"]} == {"speaker1"}
    assert list_turn_speakers(turns["ann-bob"]) == ["speaker1", "speaker2", "speaker1"]
    assert run_cli("diarize", "--audio", "ann.wav", "ann-bob.wav", "silence.wav").stdout == rttm
    assert [turn.start for turn in snrplda.load().diarize("ann-bob.wav")] == [turn[0] for turn in turns["ann-bob"]]

    assert_kaldi_accepts(Path("turns"))
    assert set(read_rows("turns/spk2utt")) == {"ann-speaker1", "ann-bob-speaker1", "ann-bob-speaker2"}
    assert len(read_rows("turns/segments")) == len(rttm.splitlines())


def test_step_clusters_the_segments_of_a_recording_together():
    make_data_dir(Path("data"), wav_scp="call ann-bob.wav\n", segments="x call 8 12\ny call 0 4\nz call 4 8\n")
    run_step("steps/diarize.py", "data", "rttm")
    assert list_turn_speakers(parse_rttm(Path("rttm").read_text())["call"]) == ["speaker1", "speaker2", "speaker1"]
    run_step("steps/diarize.py", "--num-speakers=1", "data", "rttm")
    assert "speaker2" not in Path("rttm").read_text()


def test_step_keeps_times_and_speakers_across_the_parts_of_a_long_recording():
    samples = soundfile.read("ann-bob.wav")[0]
    soundfile.write("long.flac", np.r_[samples, np.zeros(388 * SAMPLE_RATE), samples], SAMPLE_RATE)
    run_step("steps/diarize.py", make_data_dir(Path("data"), wav_scp="long long.flac\n"), "rttm")
    turns = parse_rttm(Path("rttm").read_text())["long"]
    late_turns = [(start - 400, end - 400, speaker) for start, end, speaker in turns]
    assert list_turn_speakers(late_turns) == list_turn_speakers(turns) == ["speaker1", "speaker2", "speaker1"]


def test_step_refuses_one_recording_id_for_two_channels():
    make_data_dir(Path("data"), wav_scp="call ann-bob.wav\n", segments="x call 0 4 0\ny call 4 8 1\n")
    assert "on several channels" in run_step("steps/diarize.py", "data", "rttm", ok=False).stderr


def test_command_refuses_files_with_one_id():
    assert "both have the id ann" in run_cli("diarize", "--audio", "ann.wav", "x/ann.flac", ok=False).stderr


def test_speaker_is_verified_among_several():
    result = json.loads(run_cli("verify", "--enroll", "bob.wav", "--test", "ann-bob.wav", "--json").stdout)
    assert (result["accept"], result["speaker_count"]) == (True, 2)
    assert TURN_SECONDS - 0.5 < result["turns"][0][0] < result["turns"][-1][1] < 2 * TURN_SECONDS + 0.5
    impostor = snrplda.load().verify("bob.wav", "eve-ann.wav")
    assert (impostor.accept, impostor.speaker_count, impostor.turns) == (False, 2, [])


def test_enrollment_uses_the_shared_voice_or_refuses():
    model = snrplda.load()
    ann = model.enroll(["ann-bob.wav", "eve-ann.wav"])
    assert model.verify(ann, "ann.wav").accept
    assert model.score(ann, "eve-bob.wav") < 0
    with pytest.raises(snrplda.SeveralSpeakers, match=r"speaker 2: ann-bob\.wav [34]\.\d-"):
        model.enroll("ann-bob.wav")
    for bob in (model.enroll("ann-bob.wav", speaker=2), model.enroll("ann-bob.wav", ignore=ann)):
        assert model.verify(bob, "bob.wav").accept
        assert model.score(bob, "eve-ann.wav") < 0
    enrollment = ("--enroll", "ann-bob.wav", "--ignore", "ann.wav")
    output = run_cli("verify", "--prior=0.1", *enrollment, "--test", "eve-bob.wav").stdout  # 4 s on either side
    assert "decision: accept" in output
    assert "speakers heard: 2" in output


def test_database_refuses_a_second_voice_and_names_speakers():
    def enroll(name, *arguments, ok=True):
        return run_cli("enroll", "pretrained", "people.db", "--name", name, "--audio", *arguments, ok=ok)

    assert "2 speakers" in enroll("ann", "ann-bob.wav", ok=False).stderr
    assert not Path("people.db").exists()
    assert enroll("ann ", "ann.wav").stdout == "ann has 1 recording\n"
    assert "bob.wav does not match" in enroll("ann", "bob.wav", ok=False).stderr
    assert enroll("Bob Ross", "ann-bob.wav", "--ignore-name", "ann").stderr == ""
    assert "already enrolled as Bob Ross" in enroll("ann", "bob.wav", "--allow-mismatch").stderr
    recordings = json.loads(run_cli("people", "people.db", "--name", "ann", "--json").stdout)
    assert [recording["recording"] for recording in recordings] == [1, 2]
    run_cli("remove", "people.db", "--name", "ann", "--recording", 2)

    database = snrplda.people("people.db")
    assert database.names() == {"Bob Ross": 1, "ann": 1}
    rttm = run_cli("diarize", "--audio", "eve-bob.wav", "--people", "people.db").stdout
    assert list_turn_speakers(parse_rttm(rttm)["eve-bob"]) == ["speaker1", "Bob_Ross", "speaker1"]
    result = database.identify("ann-bob.wav")  # both speak, and neither takes the other's probability
    assert result.speaker in ("ann", "Bob Ross")
    assert all(candidate.probability > 0.9 for candidate in result.candidates)


def test_batch_accepts_nobody_for_a_refused_model():
    make_data_dir(
        Path("enroll"),
        wav_scp="a1 ann-bob.wav\na2 eve-ann.wav\nb1 ann-bob.wav\nc1 ann.wav\nc2 bob.wav\n",
        utt2spk="a1 shared\na2 shared\nb1 ambiguous\nc1 mixed\nc2 mixed\n",
    )
    make_data_dir(Path("test"), wav_scp="ann ann.wav\ncall eve-bob.wav\n")
    Path("trials").write_text("shared ann\nshared call\nambiguous call\nmixed ann\n")
    log = run_cli("score", "pretrained", "enroll", "test", "trials", "scores").stderr
    assert "1 models give no evidence, since more than one speaker could be meant: ambiguous" in log
    scores = read_scores("scores")
    assert "1 models accept nobody, since their recordings do not match one another" in log
    assert scores["ambiguous", "call"] == 0
    assert scores["mixed", "ann"] == pytest.approx(math.log(10))
    assert scores["shared", "ann"] > math.log(99)
    expected = snrplda.load().score(["ann-bob.wav", "eve-ann.wav"], "eve-bob.wav")
    assert scores["shared", "call"] == pytest.approx(expected, abs=1e-3)
    run_cli("score", "--allow-mismatch", "pretrained", "enroll", "test", "trials", "scores")
    assert read_scores("scores")["mixed", "ann"] != 0


def test_neural_recipe_and_its_bundle_separate_speakers(monkeypatch):
    wav_scp = "".join(f"{name} {Path(name).absolute()}.wav\n" for name in ("ann-bob", "eve-ann"))
    make_data_dir(Path("data/enroll"), wav_scp=wav_scp, utt2spk="ann-bob ann\neve-ann ann\n")
    wav_scp = "".join(f"{name} {Path(name).absolute()}.wav\n" for name in ("ann", "eve-bob"))
    make_data_dir(Path("data/test"), wav_scp=wav_scp, utt2spk="ann ann\neve-bob eve-bob\n")
    Path("data/trials").write_text("ann ann target\nann eve-bob nontarget\n")
    run = Run(Path("data").absolute(), Path("exp").absolute(), make_shipped_conf("neural"))()
    scores = run.read_scores()
    assert scores["ann", "ann"] > math.log(99)
    assert scores["ann", "eve-bob"] < 0 < run.read_back_end_scores("final")["ann", "eve-bob"]

    monkeypatch.delenv("SNRPLDA_NETWORKS")
    monkeypatch.setenv("HF_HUB_CACHE", "empty")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    run_cli("score", "exp/model", "data/enroll", "data/test", "data/trials", "scores")
    assert read_scores("scores") == approximate_scores(scores)
