"""Enrollment and verification from Python, with the stored bundles of tests/format_1 and tests/format_2."""

import io
import multiprocessing
import pickle
import sys
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import snrplda
from snrplda.inference.verifier import Verifier
from snrplda.streams.external import ExternalStream

import numpy as np
import pytest
import soundfile
from campplus_helpers import require_networks
from helpers import ROOT
from recipe_helpers import approximate_scores

ENROLLMENT_AUDIO = ROOT / "tests/format_1/enroll.flac"
TEST_AUDIO = ROOT / "tests/format_1/test.flac"


@pytest.fixture
def stored_model():
    return snrplda.load(ROOT / "tests/format_2")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros(9),), "needs its rate"),
        ((np.zeros((9, 2, 2)), 8000), "shape"),
        ((np.full(9, np.nan), 8000), "finite"),
        (([],), "at least one"),
        (("echo |",), "never a command"),
    ],
)
def test_invalid_enrollment_input_is_rejected(stored_model, arguments, message):
    with pytest.raises(snrplda.InputError, match=message):
        stored_model.enroll(*arguments)


@pytest.mark.parametrize("start_method", ["spawn", "forkserver"])
@pytest.mark.parametrize("model_path", [ROOT / "tests/format_2", "pretrained"], ids=["ivector", "network"])
def test_model_speaker_and_database_work_in_process_pool(model_path, start_method, tmp_path, monkeypatch):
    if model_path == "pretrained":
        require_networks(monkeypatch)
    model = snrplda.load(model_path)
    database = snrplda.people(tmp_path / "people.db", model)
    database.add("ann", ENROLLMENT_AUDIO)
    expected = approximate_scores(model.score(ENROLLMENT_AUDIO, TEST_AUDIO))
    with ProcessPoolExecutor(1, multiprocessing.get_context(start_method)) as pool:
        speaker = pool.submit(model.enroll, ENROLLMENT_AUDIO).result()
        assert pool.submit(model.score, speaker, TEST_AUDIO).result() == expected
        assert pool.submit(database.identify, TEST_AUDIO).result().candidates[0].llr == expected
    assert model.score(speaker, TEST_AUDIO) == expected


def test_speaker_enrolled_with_another_model_is_rejected(stored_model):
    system = stored_model.system
    stream = system.streams["mfcc"]
    other_systems = [
        replace(system, streams={"renamed": stream}),
        replace(system, enrollment_augmentations={}),
        replace(system, quality_options=replace(system.quality_options, method="paper")),
        snrplda.load(ROOT / "tests/format_1/system.mdl").system,
    ]
    for loadings in (stream.extractor.loadings[..., ::-1], 2 * stream.extractor.loadings):  # the same name and shape
        other_stream = replace(stream, extractor=replace(stream.extractor, loadings=loadings))
        other_systems.append(replace(system, streams={"mfcc": other_stream}))
    for other_system in other_systems:
        speaker = Verifier(other_system).enroll(ENROLLMENT_AUDIO)
        with pytest.raises(snrplda.InputError, match="another model"):
            stored_model.verify(speaker, TEST_AUDIO)


def test_non_finite_score_raises_input_error(stored_model):
    speaker = stored_model.enroll(ENROLLMENT_AUDIO)
    speaker.vectors["mfcc"][:, 0] = np.nan
    with pytest.raises(snrplda.InputError, match="not finite"):
        stored_model.verify(speaker, TEST_AUDIO)


@pytest.mark.parametrize(("thread_count", "read_ahead_count"), [(1, 0), (2, 4)])
def test_enrollment_stops_at_first_recording_without_speech(stored_model, thread_count, read_ahead_count):
    model = Verifier(stored_model.system, thread_count=thread_count)
    silence = io.BytesIO()
    soundfile.write(silence, np.zeros(8000), 8000, format="FLAC")
    unread_file = io.BytesIO(TEST_AUDIO.read_bytes())
    with pytest.raises(snrplda.TooLittleSpeech, match="recording 2 has"):
        model.enroll([ENROLLMENT_AUDIO, silence.getvalue(), *read_ahead_count * [TEST_AUDIO], unread_file])
    assert unread_file.tell() == 0


@pytest.mark.parametrize("thread_count", [1, 2])
def test_enrollment_memory_does_not_grow_with_recording_count(stored_model, thread_count):
    model = Verifier(stored_model.system, thread_count=thread_count)
    samples, sample_rate = soundfile.read(ENROLLMENT_AUDIO, dtype="int16")
    samples = np.tile(samples, 10)

    def measure_peak_bytes(recording_count):
        tracemalloc.start()
        try:
            model.enroll([samples] * recording_count, sample_rate, allow_mismatch=True)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(1)  # fills the caches
    assert measure_peak_bytes(6) < thread_count * (measure_peak_bytes(1) + 2 * samples.nbytes)


def test_external_extractor_starts_once_per_batch(stored_model, tmp_path):
    start_log = tmp_path / "starts"
    script = tmp_path / "extract.sh"
    script.write_text(f'''echo >> '{start_log}'; exec '{sys.executable}' '{ROOT}/tests/band_embedding.py' "$@"''')
    model = Verifier(replace(stored_model.system, streams={"bands": ExternalStream()}), f"sh '{script}'")
    model = pickle.loads(pickle.dumps(model))
    speaker = model.enroll([ENROLLMENT_AUDIO, TEST_AUDIO, ENROLLMENT_AUDIO])
    assert speaker.recording_indices.tolist() == [0, 0, 1, 1, 2, 2]
    assert start_log.read_text().count("\n") == 2, "one start for the recordings, and one for the model's signature"
