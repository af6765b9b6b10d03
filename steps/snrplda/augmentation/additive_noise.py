"""Adding noise at a target SNR, as FaNT does: both levels are measured in the telephone band."""

import copy
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from snrplda.arrays import Array, make_rng, split_range
from snrplda.augmentation.noise_cache import BlockCache, SpillingBlockCache
from snrplda.augmentation.synthetic_noise import synthesize_noise
from snrplda.dsp.speech_level import compute_active_power, filter_telephone_band
from snrplda.dsp.waveform import Audio, compute_mean_power
from snrplda.errors import InputError
from snrplda.options import format_value, option

import numpy as np

SILENT_POWER = 1e-3  # far below the power of one 16-bit quantization step
_MAX_EXCERPT_COUNT = 24
_EXCERPT_SECONDS = 30
_MAX_DRAW_COUNT = 50
_BLOCK_SECONDS = 3
_MARGIN_SECONDS = 0.2  # read on each side of a block, as context for the resampler and the band-pass filter
_SYNTHETIC_NOISE_COUNTS = {"music": 24, "tones": 6, "hiss": 6, "clicks": 4}
_SYNTHETIC_NOISE_SECONDS = 6


@dataclass(frozen=True)
class NoiseOptions:
    snr: tuple[float, ...] = option((), "SNR in dB, or LOW,HIGH to draw one for each utterance", low=-100, high=200)
    seed: int = option(0, "random seed, which is combined with each utterance's id")
    portable: bool = option(
        False, "seed from the samples instead of the id, and use excerpts of the noise, so a bundle can reproduce it"
    )
    synthetic_noise_probability: float = option(
        0.0, "probability of synthetic music, tones, hiss or clicks instead of NOISE", low=0, high=1, flag="generated"
    )

    def __post_init__(self) -> None:
        if len(self.snr) > 2:
            raise InputError(
                f"--snr takes one value, or LOW,HIGH, not {format_value(self.snr)}; create one augmented set per SNR"
            )

    def make_utterance_rng(self, augmentation_name: str, utterance_id: str, audio: Audio) -> np.random.Generator:
        """Return the generator for one utterance, identified by its samples if `portable`, and otherwise by its id."""
        utterance_key = hashlib.sha1(audio.to_pcm16().tobytes()).hexdigest() if self.portable else utterance_id
        return make_rng(self.seed, augmentation_name, utterance_key)


class SeekableNoise(NamedTuple):
    """A noise recording with random access."""

    read_duration: Callable[[], float]  # returns seconds
    read_segment: Callable[[float, float], Audio]  # takes the start and the end in seconds


class NoiseBank:
    """Named noises, read on first use and cached: in blocks of a few seconds if seekable, and otherwise whole."""

    def __init__(
        self, readers: Mapping[str, Callable[[], Audio]], seekable_noises: Mapping[str, SeekableNoise] | None = None
    ) -> None:
        """`readers` has a function for every noise that reads all of it. `seekable_noises` covers some of them."""
        self.readers = readers
        self.seekable_noises = seekable_noises or {}
        self.names = sorted(readers)
        self._durations: dict[str, float] = {}
        self._block_cache = BlockCache()
        self._whole_noise_cache = SpillingBlockCache()

    @classmethod
    def from_audio(cls, noises: Mapping[str, Audio]) -> NoiseBank:
        return cls({name: partial(noises.__getitem__, name) for name in noises})

    def select_noise(self, name: str) -> NoiseBank:
        """Return a bank with only the noise `name`, which shares this bank's caches."""
        noise_bank = copy.copy(self)
        noise_bank.names = [name]
        return noise_bank

    def extract_excerpts(self, max_count: int = _MAX_EXCERPT_COUNT) -> dict[str, Audio]:
        """Return the loudest 30 s of each of up to `max_count` noises. The default is small enough for a bundle."""
        indices = make_rng("excerpt").permutation(len(self.names))[:max_count]
        names = [self.names[index] for index in sorted(indices)]
        return {name: _extract_loudest_excerpt(self.readers[name]()) for name in names}

    def count_samples(self, name: str, sample_rate: int) -> int:
        if name in self.seekable_noises:
            return round(self._get_duration(name) * sample_rate)
        return self._get_block(name, sample_rate, 0).shape[1]

    def read_segment(self, name: str, sample_rate: int, offset: int, sample_count: int) -> Array:
        """Return (2, sample_count) samples of the noise `name` from the sample `offset`, looped at its end.

        Row 0 is the noise to add. Row 1 is its telephone band, in which its level is measured.
        """
        noise_length = self.count_samples(name, sample_rate)
        block_length = _BLOCK_SECONDS * sample_rate if name in self.seekable_noises else noise_length
        chunks = []
        remaining_count = sample_count
        while remaining_count:
            block_index, block_offset = divmod(offset, block_length)
            block = self._get_block(name, sample_rate, block_index)
            chunk = block[:, block_offset : block_offset + min(remaining_count, noise_length - offset)]
            chunks.append(chunk)
            offset = (offset + chunk.shape[1]) % noise_length
            remaining_count -= chunk.shape[1]
        if len(chunks) == 1:
            return chunks[0]
        return np.hstack([np.zeros((2, 0), np.float32), *chunks])

    def check_audible(self, name: str, sample_rate: int) -> None:
        """Raise InputError if every block of the noise `name` is silent in the telephone band."""
        for span in split_range(self.count_samples(name, sample_rate), _BLOCK_SECONDS * sample_rate):
            _, band_samples = self.read_segment(name, sample_rate, span.start, span.stop - span.start)
            if compute_mean_power(band_samples) >= SILENT_POWER:
                return
        raise InputError(f"the noise {name} is silent from 300 to 3400 Hz, so no SNR can be set; remove it")

    def _get_duration(self, name: str) -> float:
        if name not in self._durations:
            self._durations[name] = self.seekable_noises[name].read_duration()
        return self._durations[name]

    def _get_block(self, name: str, sample_rate: int, block_index: int) -> Array:
        key = (name, sample_rate, block_index)
        block_cache = self._block_cache if name in self.seekable_noises else self._whole_noise_cache
        block = block_cache.get_block(key)
        if block is None:
            block = self._read_block(name, sample_rate, block_index)
            block_cache.add_block(key, block)
        return block

    def _read_block(self, name: str, sample_rate: int, block_index: int) -> Array:
        """Return one block in the layout of `read_segment`. A noise that is not seekable is a single block."""
        if seekable_noise := self.seekable_noises.get(name):
            block_start = block_index * _BLOCK_SECONDS
            left_margin = _MARGIN_SECONDS if block_index else 0.0
            read_end = min(block_start + _BLOCK_SECONDS + _MARGIN_SECONDS, self._get_duration(name))
            samples = (
                seekable_noise.read_segment(block_start - left_margin, read_end).to_sample_rate(sample_rate).samples
            )
            margin_length = round(left_margin * sample_rate)
            block_span = slice(margin_length, margin_length + _BLOCK_SECONDS * sample_rate)
            # A file may be slightly shorter than its header states.
            audio = Audio(np.pad(samples, (0, max(block_span.stop - len(samples), 0))), sample_rate)
        else:
            audio = self.readers[name]().to_sample_rate(sample_rate)
            block_span = slice(None)
        return np.stack((audio.samples[block_span], filter_telephone_band(audio).samples[block_span]), dtype=np.float32)


@cache
def get_synthetic_noise_bank() -> NoiseBank:
    readers = {}
    for noise_type, noise_count in _SYNTHETIC_NOISE_COUNTS.items():
        for index in range(noise_count):
            name = f"generated-{noise_type}-{index}"
            readers[name] = partial(synthesize_noise, noise_type, index, _SYNTHETIC_NOISE_SECONDS)
    return NoiseBank(readers)


def _extract_loudest_excerpt(audio: Audio) -> Audio:
    excerpt_length = _EXCERPT_SECONDS * audio.sample_rate
    starts = range(0, max(len(audio.samples) - excerpt_length, 0) + 1, excerpt_length)
    candidates = (audio.samples[start : start + excerpt_length] for start in starts)
    return Audio(max(candidates, key=compute_mean_power).copy(), audio.sample_rate)


class AugmentedAudio(NamedTuple):
    audio: Audio
    description: str  # the random choices, in the format of utt2noise
    start_sample: int = 0  # the index of the original's sample at which `audio` begins


# The latest (samples, power) of `_measure_speech_power`. The tuple is replaced atomically, since threads share it.
_speech_power_cache: list[tuple[Array | None, float]] = [(None, 0.0)]


def _measure_speech_power(speech: Audio) -> float:
    """Return the active speech power in the telephone band.

    It is cached for read-only samples, which the consecutive augmentations of one recording share.
    """
    cached_samples, power = _speech_power_cache[0]
    if cached_samples is not speech.samples or speech.samples.flags.writeable:
        power = compute_active_power(filter_telephone_band(speech))
        _speech_power_cache[0] = (speech.samples, power)
    return power


def add_noise(
    speech: Audio,
    noise_bank: NoiseBank,
    snr_range: tuple[float, ...],
    rng: np.random.Generator,
    synthetic_probability: float = 0.0,
) -> AugmentedAudio:
    """Return `speech` plus a random segment of a random noise, at an SNR drawn uniformly from `snr_range` (dB).

    With `synthetic_probability`, the noise is synthetic and `noise_bank` is not used.
    """
    if synthetic_probability and rng.random() < synthetic_probability:
        noise_bank = get_synthetic_noise_bank()
    snr = round(rng.uniform(min(snr_range), max(snr_range)), 2)
    speech_power = _measure_speech_power(speech)
    if speech_power < SILENT_POWER:
        return AugmentedAudio(speech, "noise=none")  # the SNR of silence is undefined
    speech_length = len(speech.samples)
    sample_rate = speech.sample_rate
    for _ in range(_MAX_DRAW_COUNT):  # a segment may fall into a silent gap of the noise
        name = noise_bank.names[rng.integers(len(noise_bank.names))]
        if noise_length := noise_bank.count_samples(name, sample_rate):
            # A noise is looped only if it is shorter than the speech.
            offset_count = noise_length - speech_length + 1 if noise_length >= speech_length else noise_length
            offset = int(rng.integers(offset_count))
            noise_samples, band_samples = noise_bank.read_segment(name, sample_rate, offset, speech_length)
            noise_power = compute_mean_power(band_samples)
            if noise_power >= SILENT_POWER:
                gain = (speech_power / noise_power / 10 ** (snr / 10)) ** 0.5
                mixture = Audio(speech.samples + np.float32(gain) * noise_samples, sample_rate)
                description = (
                    f"noise={name} offset={offset / sample_rate:.6f} snr={snr:g} gain={gain:.6g} "
                    f"scale={mixture.compute_headroom_gain():.6g}"
                )
                return AugmentedAudio(mixture, description)
        noise_bank.check_audible(name, sample_rate)
    raise InputError(
        f"{_MAX_DRAW_COUNT} consecutive noise segments were silent; remove the silence from the noise files"
    )
