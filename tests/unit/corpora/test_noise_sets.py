"""Noise sets for training and for tests, and MUSAN."""

from snrplda.corpora.noise_sets import make_babble_sets, split_noises
from snrplda.data.recordings import Recording
from snrplda.io.datadir import DataDir

import numpy as np
from data_helpers import make_tone, read_rows, write_audio
from helpers import run_step


def test_single_noise_file_is_split_in_time(tmp_path):
    noises = split_noises(write_audio(tmp_path / "long.wav", np.arange(9000, dtype=np.int16)))
    (train_noise,) = noises.train.values()
    (test_noise,) = noises.test.values()
    assert train_noise.samples.tolist() == list(range(6000))
    assert test_noise.samples.tolist() == list(range(6000, 9000))


def test_training_and_test_babble_have_no_speaker_in_common(tmp_path):
    frequencies_hz = range(300, 1100, 100)  # each speaker is a tone
    recordings = []
    for frequency_hz in frequencies_hz:
        path = write_audio(tmp_path / f"{frequency_hz}.wav", make_tone(frequency_hz=frequency_hz))
        recordings.append(Recording(f"s{frequency_hz}", f"s{frequency_hz}", str(path)))
    noises = make_babble_sets(recordings)

    def detect_tones(noise_set):
        spectrum = sum(np.abs(np.fft.rfft(noise.samples[:8000])) for noise in noise_set.values())
        return [frequency_hz for frequency_hz in frequencies_hz if spectrum[frequency_hz] > spectrum.max() / 100]

    assert sorted(detect_tones(noises.train) + detect_tones(noises.test)) == list(frequencies_hz)
    assert len(detect_tones(noises.test)) == 4


def test_musan_gives_noise_instrumental_music_and_babble(tmp_path):
    root = tmp_path / "musan"
    stems = ["noise/free-sound/noise-0", "music/fma/music-0", "music/fma/music-1"]
    stems += [f"speech/us-gov/speech-{index}" for index in range(12)]
    for stem in stems:
        write_audio(root / f"{stem}.wav", make_tone(0.2))
    (root / "music/fma/ANNOTATIONS").write_text("music-0 pop,rock Y Some_Band\nmusic-1 jazz N Other\n")
    run_step("local/prepare_musan.py", tmp_path, tmp_path / "out")
    assert list(read_rows(tmp_path / "out/wav.scp")) == ["babble-001", "babble-002", "music-1", "noise-0"]
    assert all(utterance.read().samples.any() for utterance in DataDir(tmp_path / "out").utterances())
