"""A source-filter synthesizer of speech and noise: pulses and white noise, filtered by formants and a channel."""

from typing import NamedTuple

from snrplda.arrays import Array, make_rng
from snrplda.corpora.noise_sets import normalize_noise_level
from snrplda.dsp.framing import frame_signal
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio, compute_mean_power

import numpy as np

SAMPLE_RATE = TELEPHONE_SAMPLE_RATE
_FRAME_SHIFT = 128  # samples
_FRAME_LENGTH = 2 * _FRAME_SHIFT
_MIN_FRAME_COUNT = 30
_BIN_FREQUENCIES_HZ = np.fft.rfftfreq(_FRAME_LENGTH, 1 / SAMPLE_RATE)
_SINE_WINDOW = np.sin(np.pi * (np.arange(_FRAME_LENGTH) + 0.5) / _FRAME_LENGTH).astype(np.float32)
_NEPERS_PER_DB = np.log(10) / 20

# The phone inventory, with four formants per phone. The vowels come first, and only they are voiced.
_FORMANT_COUNT = 4
_VOWEL_FORMANTS_HZ = [
    (f1, f2, 2250 + f2 / 5, 3300) for f1, f2 in zip(np.tile((300, 480, 680), 3), np.linspace(950, 2050, 9))
]
_FORMANTS_HZ = np.array([*_VOWEL_FORMANTS_HZ, (900, 1900, 2700, 3300), (1400, 2300, 2900, 3400)])
_FORMANT_BANDWIDTHS_HZ = np.array([90, 120, 170, 240])
_FORMANT_POWERS = np.array([1, 0.5, 0.25, 0.12])


class Voice(NamedTuple):
    pitch_hz: float
    formants_hz: Array  # (phone_count, 4)
    log_gain: Array  # (bin_count,) the long-term frequency response
    aspiration_level: float  # of the white noise in the excitation, relative to the pulses
    level: float = 1500.0  # RMS
    noise_floor: float = 0.0  # RMS of the background noise, relative to the speech


def make_speaker_voice(speaker_id: str, gender: str) -> Voice:
    """Return a random voice that depends only on `speaker_id` and `gender`."""
    rng = make_rng("voice", speaker_id)
    mean_pitch_hz = 205 if gender == "f" else 115
    formant_scale = 1.12 if gender == "f" else 0.98
    log_formant_shifts = (
        rng.normal(0, 0.035) + rng.normal(0, 0.025, _FORMANT_COUNT) + rng.normal(0, 0.035, _FORMANTS_HZ.shape)
    )
    log_gain = _draw_log_gain(rng, 2.0) - rng.uniform(0.3, 0.7) * np.log1p(_BIN_FREQUENCIES_HZ / 500)
    return Voice(
        pitch_hz=mean_pitch_hz * rng.lognormal(0, 0.13),
        formants_hz=_FORMANTS_HZ * formant_scale * np.exp(log_formant_shifts),
        log_gain=log_gain,
        aspiration_level=rng.uniform(0.05, 0.3),
    )


def make_session_voice(voice: Voice, session_id: str) -> Voice:
    """Return `voice` with session variability: shifted pitch and formants, and a new channel, level and noise floor."""
    rng = make_rng("session", session_id)
    formants_hz = (
        voice.formants_hz * rng.lognormal(0, 0.015, _FORMANT_COUNT) * rng.lognormal(0, 0.015, _FORMANTS_HZ.shape)
    )
    return Voice(
        pitch_hz=voice.pitch_hz * rng.lognormal(0, 0.05),
        formants_hz=formants_hz,
        log_gain=voice.log_gain + _draw_log_gain(rng, 2.0),
        aspiration_level=voice.aspiration_level,
        level=rng.uniform(800, 2500),
        noise_floor=np.exp(-_NEPERS_PER_DB * rng.uniform(35, 45)),
    )


def synthesize_utterance(voice: Voice, utterance_id: str, mean_seconds: float) -> Audio:
    """Return random phones in `voice`, seeded by `utterance_id`. The duration is within 20% of `mean_seconds`."""
    rng = make_rng("utterance", utterance_id)
    frame_count = max(round(mean_seconds * rng.uniform(0.8, 1.2) * SAMPLE_RATE / _FRAME_SHIFT), _MIN_FRAME_COUNT)
    phones, amplitudes, frames_per_phone = _draw_phones(rng, frame_count)
    formants_hz = voice.formants_hz[phones] * rng.lognormal(0, 0.03, (len(phones), _FORMANT_COUNT))
    log_envelopes = (_compute_formant_log_gains(formants_hz) + voice.log_gain).astype(np.float32)
    is_voiced = phones < len(_VOWEL_FORMANTS_HZ)

    def interpolate_frames(phone_values: Array) -> Array:
        """Return one value per frame, smoothed over three frames."""
        frame_values = np.repeat(phone_values.astype(np.float32), frames_per_phone, axis=0)[: frame_count + 2]
        return (frame_values[:-2] + frame_values[1:-1] + frame_values[2:]) / 3

    pitch_hz = interpolate_frames(voice.pitch_hz * rng.lognormal(0, 0.07, len(phones)))
    pulses = _make_pulse_train(np.repeat(pitch_hz, _FRAME_SHIFT) / SAMPLE_RATE)
    aspiration = rng.standard_normal(len(pulses), np.float32)
    excitation = pulses * np.repeat(interpolate_frames(is_voiced), _FRAME_SHIFT) + aspiration * voice.aspiration_level
    gains = np.exp(interpolate_frames(log_envelopes)) * interpolate_frames(amplitudes)[:, None]
    samples = _filter_frames(excitation, gains)
    samples /= compute_mean_power(samples) ** 0.5
    samples += np.float32(voice.noise_floor) * rng.standard_normal(len(samples), np.float32)
    return Audio(samples * np.float32(voice.level), SAMPLE_RATE)


def synthesize_machine_noise(noise_id: str, seconds: float = 10.0) -> Audio:
    """Return amplitude-modulated colored noise plus a sawtooth hum, seeded by `noise_id`."""
    rng = make_rng("noise", noise_id)
    frame_count = round(seconds * SAMPLE_RATE / _FRAME_SHIFT)
    times = np.arange(frame_count * _FRAME_SHIFT) / SAMPLE_RATE
    gain = np.exp(_draw_log_gain(rng, 5.0) - rng.uniform(0.3, 1.2) * np.log1p(_BIN_FREQUENCIES_HZ / 300))
    modulation = 1 + rng.uniform(0, 0.6) * np.sin(2 * np.pi * rng.uniform(0.3, 4) * times[::_FRAME_SHIFT])
    white_noise = rng.standard_normal(len(times), np.float32)
    noise = normalize_noise_level(_filter_frames(white_noise, np.outer(modulation, gain)))
    hum = normalize_noise_level((rng.uniform(50, 130) * times) % 1 - 0.5)
    return Audio(noise + np.float32(rng.uniform(0, 0.5)) * hum, SAMPLE_RATE)


def _draw_phones(rng: np.random.Generator, frame_count: int) -> tuple[Array, Array, Array]:
    """Return phone indices, amplitudes and lengths in frames, to cover `frame_count`. A pause has the amplitude 0."""
    phone_count = frame_count // 4 + 2
    pause_indices = np.r_[0, np.cumsum(rng.integers(4, 9, phone_count))]
    is_pause = np.isin(np.arange(phone_count), pause_indices)
    frames_per_phone = np.where(is_pause, rng.integers(6, 14, phone_count), rng.integers(4, 9, phone_count))
    phones = rng.integers(len(_FORMANTS_HZ), size=phone_count)
    amplitudes = np.where(is_pause, 0.0, rng.lognormal(0, 0.25, phone_count))
    return phones, amplitudes, frames_per_phone


def _make_pulse_train(cycles_per_sample: Array) -> Array:
    """Return a signal of unit power with one pulse in each pitch period."""
    completed_cycles = np.floor(np.cumsum(cycles_per_sample, dtype=np.float64))
    return np.diff(completed_cycles, prepend=0).astype(np.float32) / np.sqrt(cycles_per_sample)


def _compute_formant_log_gains(formants_hz: Array) -> Array:
    """Return the (phone_count, bin_count) log gains of parallel resonators at `formants_hz` (phone_count, 4)."""
    detuning = (_BIN_FREQUENCIES_HZ - formants_hz[:, :, None]) / (_FORMANT_BANDWIDTHS_HZ[:, None] / 2)
    return 0.5 * np.log((_FORMANT_POWERS[:, None] / (1 + detuning**2)).sum(axis=1))


def _draw_log_gain(rng: np.random.Generator, scale_db: float) -> Array:
    """Return a smooth random (bin_count,) log gain: a sum of six cosines, the first with the std `scale_db`."""
    orders = np.arange(1, 7)
    weights = _NEPERS_PER_DB * scale_db * (rng.normal(size=len(orders)) / orders**0.5)
    return weights @ np.cos(np.outer(orders, 2 * np.pi * _BIN_FREQUENCIES_HZ / SAMPLE_RATE))


def _filter_frames(samples: Array, gains: Array) -> Array:
    """Return `samples` filtered by the time-varying `gains` (frame_count, bin_count), by overlap-add."""
    frames = frame_signal(np.pad(samples, (0, _FRAME_SHIFT)), _FRAME_LENGTH, _FRAME_SHIFT)
    spectra = np.fft.rfft(frames * _SINE_WINDOW, norm="ortho")
    frames = np.fft.irfft(spectra * gains.astype(np.float32), norm="ortho") * _SINE_WINDOW
    frames[1:, :_FRAME_SHIFT] += frames[:-1, _FRAME_SHIFT:]
    return frames[:, :_FRAME_SHIFT].ravel()
