"""The commands on many recordings: `embed`, `score` and `identify`; and `verify --stream`."""

import csv
import json
import shutil
import subprocess
import sys

import snrplda
from snrplda.io import tables

import numpy as np
import pytest
import soundfile
from helpers import ROOT, read_scores, run_cli
from inference_helpers import ANN_AUDIO, BOB_AUDIO, write_bundle

AUGMENTING_BUNDLE = ROOT / "tests/format_2"


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    """A working directory with a model, two speakers in people.db, and their recordings beside two bad ones."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "calls").mkdir()
    database = snrplda.people("people.db", snrplda.load(write_bundle(tmp_path / "model")))
    for name, stem, path in (("=ann", "ann", ANN_AUDIO), ("007", "bob", BOB_AUDIO)):
        database.add(name, shutil.copy(path, f"calls/{stem}.flac"))
    (tmp_path / "truncated.flac").write_bytes(ANN_AUDIO.read_bytes()[:2000])
    soundfile.write("silence.wav", np.zeros(8000), 8000)


def test_embed_writes_the_verifiers_vectors_for_files_directories_and_tables(tmp_path):
    model = snrplda.load("model")
    expected = [model.enroll(path).vectors["mfcc"][0] for path in (ANN_AUDIO, BOB_AUDIO)]
    np.testing.assert_allclose(model.embed(ANN_AUDIO), expected[0], rtol=1e-6)
    process = run_cli("embed", "model", "--audio", "calls/bob.flac", "calls", "--output", "x.npy")
    assert process.stdout.split() == ["bob", "ann", "bob"]
    np.testing.assert_allclose(np.load("x.npy"), [expected[1], *expected], atol=1e-4)
    (tmp_path / "wav.scp").write_text("a calls/ann.flac\nb cat calls/bob.flac |\n")
    run_cli("embed", "model", "--audio", "wav.scp", "--output", "ark,scp:x.ark,x.scp")
    np.testing.assert_allclose(tables.read_vectors("scp:x.scp", ["a", "b"])[1], expected, atol=1e-4)


def test_files_with_one_stem_get_distinct_ids(tmp_path):
    shutil.copytree("calls", "more")
    process = run_cli("embed", "model", "--audio", "calls/ann.flac", "more/ann.flac", "--output", "x.npy")
    assert process.stdout.split() == ["calls/ann.flac", "more/ann.flac"]


@pytest.mark.parametrize("vectors", ["x.npy", "ark,t:x.txt"])
def test_stored_vectors_score_as_their_audio(tmp_path, vectors):
    stored = ("--quality", "x.jsonl")
    run_cli("embed", AUGMENTING_BUNDLE, "--audio", "calls", "--output", vectors, *stored)
    shutil.rmtree("calls")
    (tmp_path / "pairs").write_text("ann bob\n")
    run_cli("score", AUGMENTING_BUNDLE, "pairs", "scores", "--vectors", vectors, *stored)
    expected = snrplda.load(AUGMENTING_BUNDLE).score(ANN_AUDIO, BOB_AUDIO)
    assert read_scores("scores") == {("ann", "bob"): pytest.approx(expected, abs=1e-3)}
    assert "another model" in run_cli("score", "model", "pairs", "s", "--vectors", vectors, *stored, ok=False).stderr


def test_quality_records_of_format_1_score_as_their_audio(tmp_path):
    (tmp_path / "pairs").write_text("ann bob\n")
    directory = ROOT / "tests/quality_format_1"
    stored = ("--vectors", directory / "vectors.npy", "--quality", directory / "quality.jsonl")
    run_cli("score", AUGMENTING_BUNDLE, "pairs", "scores", *stored)
    expected = snrplda.load(AUGMENTING_BUNDLE).score(ANN_AUDIO, BOB_AUDIO)
    assert read_scores("scores")["ann", "bob"] == pytest.approx(expected, abs=0.01)


def test_quality_record_of_another_vector_is_refused():
    model = snrplda.load("model")
    _, quality = model.embed_with_quality(ANN_AUDIO)
    with pytest.raises(snrplda.InputError, match="not the one"):
        model.restore_recording(model.embed(BOB_AUDIO), quality)
    with pytest.raises(snrplda.InputError, match="damaged"):
        model.restore_recording(model.embed(ANN_AUDIO), {})


def test_bad_files_stop_scoring_unless_skipped(tmp_path):
    tests = ("truncated.flac", "calls/bob.flac", "missing.wav")
    lines = [f"calls/ann.flac {test}\n" for test in tests]
    (tmp_path / "pairs").write_text("".join([*lines, "truncated.flac calls/ann.flac\n"]))
    process = run_cli("score", "model", "pairs", "scores", ok=False)
    assert process.returncode == 1
    assert "missing.wav" in process.stderr and "truncated" not in process.stderr, "checked before any audio is read"
    assert not (tmp_path / "scores").exists()

    process = run_cli("score", "model", "pairs", "scores", "--skip-bad-files", ok=False)
    assert process.returncode == 3
    assert process.stderr.count("skipped truncated.flac") == process.stderr.count("skipped missing.wav") == 1
    expected = snrplda.load("model").score(ANN_AUDIO, BOB_AUDIO)
    assert read_scores("scores") == {("calls/ann.flac", "calls/bob.flac"): pytest.approx(expected, rel=1e-4)}


def test_decisions_for_enrolled_speakers_match_verify(tmp_path):
    trials = [("=ann", "calls/ann.flac"), ("007", "calls/ann.flac"), ("007", "silence.wav")]
    (tmp_path / "pairs").write_text("".join(f"{name} {path}\n" for name, path in trials))
    for output in ("out.jsonl", "out.csv", "out.csv", "out.jsonl"):
        run_cli("score", "model", "--people", "people.db", "pairs", output, "--threshold=3")
    records = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [(record["speaker"], record["test"]) for record in records] == trials
    assert [record["decision"] for record in records] == ["accept", "reject", "inconclusive"]
    assert "0.00 s of speech" in records[2]["reason"]
    expected = snrplda.people("people.db", snrplda.load("model")).verify("007", ANN_AUDIO, threshold=3)
    for key in ("llr", "snr", "threshold", "reason", "model_id"):
        assert records[1][key] == pytest.approx(getattr(expected, key), abs=0.01)
    with open("out.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["speaker"] for row in rows] == ["'=ann", "'007", "'007"]
    assert [float(row["llr"]) for row in rows] == [record["llr"] for record in records]


def test_identify_prints_a_line_for_each_recording():
    tests = ("truncated.flac", "calls", "silence.wav")
    process = run_cli("identify", "model", "people.db", "--test", *tests, "--json", "--skip-bad-files", ok=False)
    truncated, ann, bob, silence, summary = map(json.loads, process.stdout.splitlines())
    assert (ann["test"], ann["speaker"], bob["speaker"]) == ("calls/ann.flac", "=ann", "007")
    assert (truncated["test"], silence["error_type"]) == ("truncated.flac", "TooLittleSpeech")
    assert (process.returncode, summary["error_type"]) == (3, "SkippedFiles")


@pytest.mark.parametrize("encoding", ["wav", "wav of size 0", "wav of maximum size", "pcm16", "mulaw"])
def test_stream_answers_while_standard_input_is_open(tmp_path, encoding):
    samples, sample_rate = soundfile.read(BOB_AUDIO, dtype="int16")
    is_wav = encoding.startswith("wav")
    subtype = "ULAW" if encoding == "mulaw" else "PCM_16"
    soundfile.write("audio", np.tile(samples, 20), sample_rate, subtype, format="WAV" if is_wav else "RAW")
    content = bytearray((tmp_path / "audio").read_bytes()[:60_000])  # fits in the pipe's buffer
    if "size" in encoding:
        content[4:8] = content[40:44] = bytes(4) if encoding.endswith("0") else b"\xff" * 4
    options = [] if is_wav else [f"--encoding={encoding}", f"--rate={sample_rate}"]
    command = [sys.executable, "-m", "snrplda", "verify", tmp_path / "model", "--enroll", ANN_AUDIO, "--json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "--stream", "--test", "-", *options], cwd=ROOT / "steps", **pipes) as process:
        process.stdin.write(content)
        process.stdin.flush()
        assert process.wait(60) == 0
        assert json.load(process.stdout)["decision"] == "reject"
