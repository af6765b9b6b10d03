"""Severe distortions of many types. They are for calibration only, so that they stay unfamiliar to every model."""

from collections.abc import Callable

from snrplda.arrays import Array
from snrplda.dsp.filters import apply_fir, compute_bandpass_gain, design_fir
from snrplda.dsp.waveform import Audio, compute_mean_power, compute_peak, resample_signal

import numpy as np
from numpy.random import Generator

type Distortion = Callable[[Audio, Generator], Array]  # the generator draws its parameters first


def distort_audio(audio: Audio, distortion_name: str, rng: Generator) -> Audio:
    """Return `audio` with one of DISTORTIONS, at its original level. Equal generators give equal parameters."""
    power = compute_mean_power(audio.samples)
    if not power or len(audio.samples) < audio.sample_rate // 10:
        return audio
    samples = DISTORTIONS[distortion_name](audio, rng).astype(np.float32)
    return Audio(samples * np.float32(np.sqrt(power / max(compute_mean_power(samples), 1e-20))), audio.sample_rate)


def _change_speed(audio: Audio, rng: Generator) -> Array:
    """Play at a wrong sample rate."""
    factor = rng.uniform(1.15, 1.6) ** rng.choice((-1, 1))
    return resample_signal(audio.samples, factor * audio.sample_rate, audio.sample_rate)


def _overload_amplifier(audio: Audio, rng: Generator) -> Array:
    gain = 10 ** (rng.uniform(18, 45) / 20)
    return np.tanh(gain * audio.samples / compute_peak(audio.samples))


def _quantize_coarsely(audio: Audio, rng: Generator) -> Array:
    step_size = np.sqrt(compute_mean_power(audio.samples)) * rng.uniform(0.5, 2)
    return np.rint(audio.samples / step_size)


def _modulate_amplitude(audio: Audio, rng: Generator) -> Array:
    """Multiply by a carrier, which shifts every harmonic up and down."""
    carrier_hz = rng.uniform(25, 250)
    return audio.samples * np.cos(2 * np.pi * carrier_hz / audio.sample_rate * np.arange(len(audio.samples)))


def _apply_comb_filter(audio: Audio, rng: Generator) -> Array:
    delay = round(rng.uniform(0.001, 0.012) * audio.sample_rate)
    taps = np.zeros(8 * delay)
    taps[::delay] = rng.uniform(0.6, 0.9) ** np.arange(8)
    return apply_fir(audio.samples, taps, delay=0)


def _restrict_band(audio: Audio, rng: Generator) -> Array:
    low_hz = 60 * 15 ** rng.random()
    high_hz = low_hz + rng.uniform(800, 2000)
    taps = design_fir(
        lambda frequencies_hz: compute_bandpass_gain(frequencies_hz, low_hz, high_hz, 6), audio.sample_rate
    )
    return apply_fir(audio.samples, taps)


def _repeat_lost_packets(audio: Audio, rng: Generator) -> Array:
    """Replace lost packets by the last one that arrived."""
    packet_length = round(rng.uniform(0.005, 0.03) * audio.sample_rate)
    loss_probability = rng.uniform(0.3, 0.6)
    packet_indices, offsets = np.divmod(np.arange(len(audio.samples)), packet_length)
    packets = np.arange(packet_indices[-1] + 1)
    received_packets = np.maximum.accumulate(packets * (rng.random(len(packets)) > loss_probability))
    return audio.samples[received_packets[packet_indices] * packet_length + offsets]


def _remove_voicing(audio: Audio, rng: Generator) -> Array:
    """Randomize the phases of frames that are too short to resolve the harmonics, as in a whisper."""
    frame_seconds = rng.uniform(0.003, 0.008)
    smoothing_count = round(0.012 / frame_seconds) * 2 + 1

    def randomize_phases(spectra: Array) -> Array:
        from scipy.ndimage import uniform_filter1d

        magnitudes = uniform_filter1d(np.abs(spectra), smoothing_count, axis=1)
        return magnitudes * np.exp(2j * np.pi * rng.random(spectra.shape))

    return _transform_spectra(audio, frame_seconds, randomize_phases)


def _flatten_pitch(audio: Audio, rng: Generator) -> Array:
    """Zero the phases, which makes the frame rate the pitch, as in a simple vocoder."""
    return _transform_spectra(audio, rng.uniform(0.008, 0.024), np.abs)


def _gate_spectrum(audio: Audio, rng: Generator) -> Array:
    """Keep only each frame's strongest bins, as aggressive noise suppression and low-rate codecs do."""
    dropped_fraction = rng.uniform(0.8, 0.96)

    def drop_weak_bins(spectra: Array) -> Array:
        magnitudes = np.abs(spectra)
        return spectra * (magnitudes >= np.quantile(magnitudes, dropped_fraction, axis=0))

    return _transform_spectra(audio, 0.032, drop_weak_bins)


def _transform_spectra(audio: Audio, frame_seconds: float, transform: Callable[[Array], Array]) -> Array:
    """Apply `transform` to the (bins, frames) short-time spectra, and return the resynthesized samples."""
    from scipy.signal import istft, stft

    frame_length = 2 * round(frame_seconds * audio.sample_rate / 2)
    spectra = stft(audio.samples, nperseg=frame_length)[2]
    centering = (-1) ** np.arange(len(spectra))[:, None]  # refers each phase to the center of its frame
    return istft(transform(spectra * centering) * centering)[1][: len(audio.samples)]


DISTORTIONS: dict[str, Distortion] = {
    "speed": _change_speed,
    "overload": _overload_amplifier,
    "quantization": _quantize_coarsely,
    "modulation": _modulate_amplitude,
    "comb": _apply_comb_filter,
    "band": _restrict_band,
    "packet-loss": _repeat_lost_packets,
    "unvoiced": _remove_voicing,
    "monotone": _flatten_pitch,
    "gating": _gate_spectrum,
}
