"""Simulated acoustic conditions that several speakers can share: a room, a microphone, a noise and a channel."""

from dataclasses import dataclass

from snrplda.arrays import make_rng
from snrplda.augmentation.additive_noise import NoiseBank, add_noise, get_synthetic_noise_bank
from snrplda.augmentation.distortions import distort_audio
from snrplda.augmentation.pipeline import AugmentOptions, augment_audio
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio

import numpy as np

_ROOM_OPTIONS = AugmentOptions(reverb_probability=0.2, far_field_probability=0.15, equalizer_std=3)
_CHANNEL_OPTIONS = AugmentOptions(band_limit_probability=0.08, clipping_probability=0.08, telephone_probability=0.3)
_NEW_SESSION_OPTIONS = AugmentOptions(ripple_std=2)
_NOISE_PROBABILITY = 0.6
_SYNTHETIC_NOISE_PROBABILITY = 0.3
_NARROWBAND_PROBABILITY = 0.2
_MAX_SNR_OFFSET_DB = 2.0  # of a recording from the mean SNR of its condition


@dataclass(frozen=True)
class AcousticCondition:
    seed: int  # determines everything that the recordings of this condition share
    is_unmodified: bool = False  # apply no room, noise or channel
    simulates_new_session: bool = False  # a random response per recording replaces a session that the data lacks
    distortion_name: str = ""  # a key of DISTORTIONS, applied after everything else

    def __call__(self, audio: Audio, noise_bank: NoiseBank, rng: np.random.Generator) -> Audio:
        """Return `audio` in this condition. `rng` determines only what differs between its recordings."""
        if self.simulates_new_session:
            audio = augment_audio(audio, noise_bank, _NEW_SESSION_OPTIONS, rng).audio
        if not self.is_unmodified:
            audio = self._apply_acoustics(audio, noise_bank, rng)
        if self.distortion_name:
            return distort_audio(audio, self.distortion_name, make_rng("distortion", self.seed))
        return audio

    def _apply_acoustics(self, audio: Audio, noise_bank: NoiseBank, rng: np.random.Generator) -> Audio:
        audio = augment_audio(audio, noise_bank, _ROOM_OPTIONS, make_rng("room", self.seed)).audio
        condition_rng = make_rng("background", self.seed)
        if condition_rng.random() < _NOISE_PROBABILITY:
            audio = _add_background_noise(audio, noise_bank, condition_rng, rng)
        audio = augment_audio(audio, noise_bank, _CHANNEL_OPTIONS, make_rng("line", self.seed)).audio
        if condition_rng.random() < _NARROWBAND_PROBABILITY:
            audio = audio.to_sample_rate(min(TELEPHONE_SAMPLE_RATE, audio.sample_rate))
        return audio


def _add_background_noise(
    audio: Audio, noise_bank: NoiseBank, condition_rng: np.random.Generator, recording_rng: np.random.Generator
) -> Audio:
    """`condition_rng` draws the noise and the mean SNR (-2 to 22 dB); `recording_rng` draws the segment and offset."""
    if condition_rng.random() < _SYNTHETIC_NOISE_PROBABILITY or not noise_bank.names:
        noise_bank = get_synthetic_noise_bank()
    mean_snr = -2 + 24 * condition_rng.random() ** 1.5
    noise_name = noise_bank.names[condition_rng.integers(len(noise_bank.names))]
    snr_range = (mean_snr - _MAX_SNR_OFFSET_DB, mean_snr + _MAX_SNR_OFFSET_DB)
    return add_noise(audio, noise_bank.select_noise(noise_name), snr_range, recording_rng).audio
