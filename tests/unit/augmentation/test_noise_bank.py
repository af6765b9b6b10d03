"""Reading seekable noises in blocks."""

from functools import partial

from snrplda.augmentation import noise_cache
from snrplda.augmentation.additive_noise import NoiseBank, SeekableNoise, add_noise
from snrplda.data.noise_sources import open_noise_bank
from snrplda.dsp.waveform import Audio

import numpy as np
import pytest
from data_helpers import write_audio
from signals import make_voice, make_white_noise


def test_adding_noise_reads_only_the_required_blocks():
    read_durations = []

    def read_segment(start, end):
        read_durations.append(end - start)
        return make_white_noise(round(8000 * (end - start)))

    noise_bank = NoiseBank({"long": None}, {"long": SeekableNoise(lambda: 36_000.0, read_segment)})
    speech, _ = make_voice(seconds=6)
    add_noise(speech, noise_bank, (5,), np.random.default_rng(0))
    assert 6 <= sum(read_durations) < 12


@pytest.mark.parametrize(
    ("sample_rate", "offset"), [(8000, 20_000), (8000, 79_000), (11_025, 70_001), (44_100, 23_999)]
)
def test_noise_read_in_blocks_matches_noise_read_whole(tmp_path, sample_rate, offset):
    write_audio(tmp_path / "noise.wav", make_white_noise(10 * sample_rate + 17, 0.1).samples, sample_rate)
    seekable_bank = open_noise_bank(tmp_path)
    in_memory_bank = NoiseBank.from_audio({"noise.wav": seekable_bank.readers["noise.wav"]()})
    actual = seekable_bank.read_segment("noise.wav", 8000, offset, 100_000)
    expected = in_memory_bank.read_segment("noise.wav", 8000, offset, 100_000)
    assert np.abs(actual - expected).mean() < 0.002 * expected.std()


def test_noise_shorter_than_its_header_yields_requested_length():
    def read_truncated_segment(start, end):
        return make_white_noise(round(8000 * (min(end, 4) - start)))

    noise_bank = NoiseBank({"truncated": None}, {"truncated": SeekableNoise(lambda: 4.1, read_truncated_segment)})
    assert noise_bank.read_segment("truncated", 8000, 0, 80_000).shape == (2, 80_000)


@pytest.mark.parametrize(("max_spill_count", "is_decoded_once"), [(16, True), (1, False)])
def test_unseekable_noises_beyond_the_memory_limit_spill_to_disk(monkeypatch, max_spill_count, is_decoded_once):
    monkeypatch.setattr(noise_cache, "MAX_CACHED_SAMPLES", 10_000)
    monkeypatch.setattr(noise_cache, "MAX_SPILL_COUNT", max_spill_count)
    noises = {f"n{index}": Audio(np.random.default_rng(index).normal(0, 999, 8000 + index), 8000) for index in range(9)}
    decoded_names = []

    def decode_noise(name):
        decoded_names.append(name)
        return noises[name]

    noise_bank = NoiseBank({name: partial(decode_noise, name) for name in noises})
    for name in 3 * list(noises):
        expected = NoiseBank.from_audio(noises).read_segment(name, 8000, 7000, 2000)
        assert np.array_equal(noise_bank.read_segment(name, 8000, 7000, 2000), expected)
    assert (decoded_names == list(noises)) == is_decoded_once
