"""Radio-like channels, composed of the effects that Ranjan, Misra and Hansen name. They model no real equipment."""

import math
from dataclasses import dataclass

from snrplda.arrays import Array
from snrplda.dsp.filters import apply_fir, compute_bandpass_gain, design_fir
from snrplda.dsp.speech_level import compute_active_power
from snrplda.dsp.waveform import Audio, compute_mean_power
from snrplda.errors import InputError
from snrplda.options import format_value, option

import numpy as np

_FADING_KNOTS_PER_SECOND = 2.0
_DRIFT_KNOTS_PER_SECOND = 0.2
_DB_PER_DOUBLING = 6.02  # of the amplitude
_BANDPASS_ORDER = 6


@dataclass(frozen=True)
class RadioChannel:
    """The effects of a channel, in the order in which they are applied. The defaults leave the audio unchanged."""

    clip: float = option(0.0, "clipping level in dB above the speech level; 0 disables clipping", low=0)
    frequency_shift: float = option(0.0, "shift of the spectrum in Hz, as in a mistuned single-sideband receiver")
    ring_depth: float = option(0.0, "fraction of the signal that is ring-modulated", low=0, high=1)
    ring_frequency: float = option(30.0, "frequency in Hz of the ring modulator's carrier", low=0)
    fading: float = option(0.0, "depth in dB of fades that last less than a second", low=0)
    noise_snr: float = option(math.inf, "ratio in dB of the speech to the receiver's noise", low=-100, high=math.inf)
    band: tuple[float, ...] = option((), "LOW,HIGH edges of the passband in Hz", low=0)
    gain_drift: float = option(0.0, "standard deviation in dB of a gain that drifts over several seconds", low=0)

    def __post_init__(self) -> None:
        if self.band and (len(self.band) != 2 or self.band[0] >= self.band[1]):
            raise InputError(f"--band takes LOW,HIGH in Hz with LOW < HIGH, not {format_value(self.band)}")


def apply_radio_channel(audio: Audio, channel: RadioChannel, rng: np.random.Generator) -> Audio:
    """Return `audio` as received through `channel`. Silence is returned unchanged."""
    samples, sample_rate = audio
    speech_power = compute_active_power(audio)
    if channel == RadioChannel() or not speech_power:
        return audio
    if channel.clip:
        clip_level = np.float32(np.sqrt(speech_power) * 10 ** (channel.clip / 20))
        samples = np.clip(samples, -clip_level, clip_level)
    if channel.frequency_shift:
        phase = _draw_carrier_phase(channel.frequency_shift, audio, rng)
        samples = samples * np.cos(phase) - apply_fir(samples, _design_hilbert_taps(sample_rate)) * np.sin(phase)
    if channel.ring_depth:
        carrier = np.cos(_draw_carrier_phase(channel.ring_frequency, audio, rng))
        samples = samples * (1 - channel.ring_depth + channel.ring_depth * carrier)
    if channel.fading:
        relative_depths = np.clip(_draw_random_curve(_FADING_KNOTS_PER_SECOND, audio, rng), 0, 1.5) / 1.5
        samples = samples * np.exp2(-channel.fading / _DB_PER_DOUBLING * relative_depths)
    bandpass_taps = None
    if channel.band:
        bandpass_taps = _design_bandpass_taps(channel.band, sample_rate)
        samples = apply_fir(samples, bandpass_taps)
    if channel.noise_snr < math.inf:
        noise = rng.standard_normal(len(samples), np.float32)
        if bandpass_taps is not None:
            noise = apply_fir(noise, bandpass_taps)
        power_ratio = compute_active_power(Audio(samples, sample_rate)) / compute_mean_power(noise)
        samples = samples + noise * np.float32(np.sqrt(power_ratio / 10 ** (channel.noise_snr / 10)))
    if channel.gain_drift:
        drift = _draw_random_curve(_DRIFT_KNOTS_PER_SECOND, audio, rng)
        samples = samples * np.exp2(channel.gain_drift / _DB_PER_DOUBLING * drift)
    return Audio(samples, sample_rate)


def _draw_carrier_phase(frequency_hz: float, audio: Audio, rng: np.random.Generator) -> Array:
    """Return the phase in radians, at each sample of `audio`, of a carrier with a random initial phase."""
    cycles = np.arange(len(audio.samples)) * (frequency_hz / audio.sample_rate) + rng.random()
    return (cycles - np.floor(cycles)).astype(np.float32) * np.float32(2 * np.pi)


def _draw_random_curve(knots_per_second: float, audio: Audio, rng: np.random.Generator) -> Array:
    """Return a value for each sample of `audio`: the linear interpolation of evenly spaced standard normal knots."""
    knot_spacing = round(audio.sample_rate / knots_per_second)
    knots = rng.standard_normal(len(audio.samples) // knot_spacing + 3, np.float32)
    ramp = np.arange(knot_spacing, dtype=np.float32) / knot_spacing
    curve = (knots[:-1, None] + np.diff(knots)[:, None] * ramp).ravel()
    offset = rng.integers(knot_spacing)
    return curve[offset : offset + len(audio.samples)]


def _design_bandpass_taps(band_hz: tuple[float, ...], sample_rate: int) -> Array:
    low_hz, high_hz = band_hz
    return design_fir(
        lambda frequencies_hz: compute_bandpass_gain(frequencies_hz, low_hz, high_hz, _BANDPASS_ORDER), sample_rate
    )


def _design_hilbert_taps(sample_rate: int) -> Array:
    """Return a Hamming-windowed Hilbert transformer of 20 ms."""
    lags = np.arange(-(sample_rate // 100), sample_rate // 100 + 1)
    return 2 / np.pi * (lags % 2) / np.where(lags, lags, 1) * np.hamming(len(lags))
