"""The snrplda command and the Python interface, on the pretrained model, the neural recipe and a stored bundle."""

import json
import shutil

import snrplda
from snrplda.dsp.waveform import Audio
from snrplda.errors import InputError

import numpy as np
import pytest
import soundfile
from campplus_helpers import require_networks, synthesize_speech
from helpers import ROOT, read_scores, run_cli
from recipe_helpers import Run, approximate_scores, make_shipped_conf
from threadpoolctl import threadpool_info, threadpool_limits

STORED_BUNDLE = ROOT / "tests/format_1/system.mdl"


@pytest.fixture
def campplus_path(monkeypatch):
    return require_networks(monkeypatch)


def write_speech(path, speaker_index):
    audio = synthesize_speech(speaker_index)
    soundfile.write(path, audio.samples.astype(np.int16), audio.sample_rate)
    return path


def copy_real_speech(speaker, path):
    """Write a recording of `speaker`, or skip the test. Synthetic voices are too unfamiliar to be accepted."""
    directory = ROOT.parent / "shared/corpus-wide/speech/eval" / speaker
    if not directory.is_dir():
        pytest.skip(f"{directory} does not exist")
    soundfile.write(path, *soundfile.read(min(directory.rglob("*.opus"))))
    return path


def run_cli_json(*args, cwd):
    return json.loads(run_cli(*args, "--json", cwd=cwd).stdout)


@pytest.mark.usefixtures("campplus_path")
def test_pretrained_model_enrolls_verifies_and_identifies(tmp_path):
    alice_audio = copy_real_speech("ls1255", tmp_path / "alice.wav")
    bob_audio = copy_real_speech("ls116", tmp_path / "bob.wav")
    model = snrplda.load()
    verification = run_cli_json("verify", "--enroll", "alice.wav", "--test", "bob.wav", cwd=tmp_path)
    assert verification["llr"] == pytest.approx(model.score([alice_audio] * 3, bob_audio.read_bytes()), abs=1e-3)
    assert verification["llr"] < model.score(alice_audio, alice_audio)
    assert verification["calibrated"]
    assert not verification["accept"]
    assert model.verify(alice_audio, alice_audio).accept

    run_cli("enroll", "speakers.db", "--name", "alice", "--audio", "alice.wav", cwd=tmp_path)
    database = snrplda.people(tmp_path / "speakers.db", model)
    assert database.verify("alice", bob_audio).llr == pytest.approx(verification["llr"], abs=1e-3)

    single_speaker_threshold = database.identify(bob_audio).threshold
    database.add("bob", bob_audio)
    identification = run_cli_json("identify", "pretrained", "speakers.db", "--test", "bob.wav", cwd=tmp_path)
    assert [candidate["name"] for candidate in identification["candidates"]] == ["bob", "alice"]
    assert identification["speaker"] == "bob"
    assert identification["threshold"] == pytest.approx(single_speaker_threshold + np.log(2))

    with pytest.raises(InputError, match="another model"):
        snrplda.people(tmp_path / "speakers.db", snrplda.load(STORED_BUNDLE)).add("bob", bob_audio)


@pytest.mark.usefixtures("campplus_path")
def test_stored_vectors_of_a_conversation_give_the_same_result(tmp_path):
    model = snrplda.load()
    alice, sample_rate = soundfile.read(copy_real_speech("ls1255", tmp_path / "alice.wav"))
    bob, _ = soundfile.read(copy_real_speech("ls116", tmp_path / "bob.wav"))
    conversation = np.concatenate((alice, bob, alice, bob))
    expected = model.verify(alice, conversation, sample_rate)
    assert expected.speaker_count == 2
    stored = [model.embed_with_quality(samples, sample_rate) for samples in (alice, conversation)]
    actual = model.verify(
        *(model.restore_recording(vector, json.loads(json.dumps(quality))) for vector, quality in stored)
    )
    assert actual.llr == pytest.approx(expected.llr, abs=1e-4)
    assert (actual.turns, actual.snr, actual.decision) == (expected.turns, expected.snr, "accept")
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            np.testing.assert_array_equal(model.embed(alice, sample_rate), stored[0][0])
            assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {thread_count}


@pytest.mark.usefixtures("campplus_path")
def test_stream_accepts_target_early_and_reports_turns_in_stream_time(tmp_path):
    model = snrplda.load()
    alice, sample_rate = soundfile.read(copy_real_speech("ls1255", tmp_path / "alice.wav"))
    bob, _ = soundfile.read(copy_real_speech("ls116", tmp_path / "bob.wav"))
    speaker = model.enroll(alice, sample_rate)
    stream = model.stream(speaker, rate=sample_rate)
    assert stream.feed(np.zeros(20 * sample_rate)) is None
    result = stream.feed(np.tile(alice, 3))
    assert result.accept
    assert result.speech_seconds < 4
    assert 20 <= result.turns[0].start < result.turns[-1].end < 25
    impostor_stream = model.stream(speaker, rate=sample_rate)
    impostor_stream.feed(bob)
    assert impostor_stream.finish().decision == "reject"


@pytest.mark.usefixtures("campplus_path")
def test_people_file_of_earlier_adapter_works(tmp_path):
    model = snrplda.load()
    database = snrplda.people(shutil.copy(ROOT / "tests/people_pretrained_0.2/people.db", tmp_path), model)
    paths = {index: write_speech(tmp_path / f"{index}.wav", index) for index in (0, 2)}
    for index, path in paths.items():
        candidates = database.identify(path).candidates
        assert candidates[0].name == f"s{index}"
        assert candidates[0].llr == pytest.approx(model.score(path, path), abs=1.5)
        [stored_vector] = database.get_speaker(f"s{index}").vectors["robust"]
        [new_vector] = model.enroll(path).vectors["robust"]
        assert 0.85 < np.corrcoef(stored_vector, new_vector)[0, 1] < 0.99
    assert database.add("s0", paths[0]) == 2
    with pytest.raises(InputError, match="another model"):
        snrplda.people(database.file.path, snrplda.load(STORED_BUNDLE)).identify(paths[0])


@pytest.mark.usefixtures("campplus_path")
@pytest.mark.parametrize(
    ("name", "sample_rate"),
    [
        ("corpus-field/noise/city.opus", 16_000),
        ("corpus-field/music/2.opus", 8000),
        ("corpus-voices/noise/baby-cry-3-151080-a.opus", 16_000),  # which the segmentation network passes too
    ],
)
def test_noise_that_detector_passes_cannot_enroll(name, sample_rate):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"{path} does not exist")
    samples = Audio(*soundfile.read(path, dtype="float32")).to_sample_rate(sample_rate).samples
    model = snrplda.load()
    for part in (samples, *np.array_split(samples, 2)):
        with pytest.raises(snrplda.TooLittleSpeech):
            model.enroll(part, rate=sample_rate)


def test_neural_bundle_reproduces_recipe_scores(campplus_path, tiny_corpus, tmp_path):
    conf = make_shipped_conf("neural", f"[extract_embeddings]\n--network={campplus_path}\n[make_scenes]\n--scenes=2")
    run = Run(tiny_corpus, tmp_path / "exp", conf)("--nj", 2)
    inputs = [tiny_corpus / name for name in ("enroll", "test", "trials")]
    run_cli("score", tmp_path / "exp/model", *inputs, "scores", cwd=tmp_path)
    assert read_scores(tmp_path / "scores") == approximate_scores(run.read_scores("final"))


def test_recalibrated_bundle_is_reported_as_calibrated(tiny_corpus, tmp_path):
    assert "before" in run_cli("calibrate", STORED_BUNDLE, tiny_corpus / "train", "recalibrated", cwd=tmp_path).stdout
    assert snrplda.load(tmp_path / "recalibrated").system.is_calibrated
    run_cli("evaluate", "recalibrated", tiny_corpus, "report", cwd=tmp_path)
    assert json.loads((tmp_path / "report/results.json").read_text())["calibrated"]
