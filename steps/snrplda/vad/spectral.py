"""The two-channel VAD of Mak and Yu: spectral subtraction, an amplitude threshold, and crosstalk removal."""

from dataclasses import dataclass
from typing import NamedTuple

from snrplda.arrays import Array, split_range
from snrplda.dsp.filters import compute_moving_average
from snrplda.dsp.framing import FrameOptions, compute_spectra
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio, CrosstalkMask, compute_mean_power
from snrplda.options import option

import numpy as np

BACKGROUND_FRACTION = 0.1  # of the frames
_PEAK_FRACTION = 0.05  # of the frames
_MIN_AMPLITUDE = 1.0  # an amplitude below one 16-bit step is never speech
_MAX_RESIDUAL_FRACTION = 0.06  # of the amplitude of stationary noise, after spectral subtraction
_CROSSTALK_AMPLITUDE_RATIO = 2.0  # 6 dB; in ordinary stereo, one speaker has a similar level on both channels
_MAX_STEREO_POWER_RATIO = 16.0  # 12 dB between the channels
_MAX_STEREO_BALANCE_RATIO = 2.5  # 8 dB of variation in the balance over time
_FRAMES_PER_BLOCK = 512
_MAX_NOISE_FRAME_COUNT = 2048


@dataclass(frozen=True)
class SpectralVadOptions(FrameOptions):
    background_weight: float = option(
        0.9, "ν: weight of the background amplitude in the threshold; the peak amplitude has 1 - ν", low=0, high=1
    )
    smoothing: float = option(100.0, "ms over which the denoised amplitude is averaged", low=0)
    remove_crosstalk: bool = option(
        True, "drop speech that is clearly louder on the other channel of a two-channel recording"
    )


class _ChannelActivity(NamedTuple):
    is_speech: Array  # (frame_count,)
    relative_amplitude: Array  # (frame_count,) denoised amplitude, divided by the channel's noise amplitude


def compute_spectral_vad(audio: Audio, other_channel: Audio | None, options: SpectralVadOptions) -> Array:
    """Return (frame_count,) booleans that are true for speech."""
    is_speech, relative_amplitude = _analyze_channel(audio, options)
    if other_channel is not None and options.remove_crosstalk:
        is_speech &= ~_find_crosstalk_frames(audio, relative_amplitude, other_channel, options)
    return is_speech


def detect_other_speaker(audio: Audio, other_channel: Audio, options: SpectralVadOptions) -> Array:
    """Return (frame_count,) booleans that are true while the speaker of `other_channel` talks."""
    relative_amplitude = _analyze_channel(audio, options).relative_amplitude
    return _find_crosstalk_frames(audio, relative_amplitude, other_channel, options)


def find_background_frames(frame_powers: Array) -> Array:
    """Return the indices of the BACKGROUND_FRACTION of frames with the least power, in order of rising power."""
    background_count = max(round(BACKGROUND_FRACTION * len(frame_powers)), 1)
    return np.argsort(frame_powers, kind="stable")[:background_count]


def _find_crosstalk_frames(audio: Audio, amplitude: Array, other_channel: Audio, options: SpectralVadOptions) -> Array:
    """Return a boolean for each frame of `audio`, whose relative amplitude is `amplitude`."""
    if isinstance(other_channel, CrosstalkMask):
        return _sample_mask_at_frame_centers(other_channel, len(amplitude), options)

    is_other_speech, other_amplitude = _analyze_channel(other_channel, options)
    is_crosstalk = is_other_speech & (other_amplitude > _CROSSTALK_AMPLITUDE_RATIO * amplitude)
    if not is_crosstalk.any():
        return is_crosstalk
    if compute_mean_power(other_channel.samples) < _MAX_STEREO_POWER_RATIO * compute_mean_power(audio.samples):
        # One speaker in ordinary stereo keeps a constant balance, even if the other channel has far less noise.
        is_loud = (other_amplitude > np.quantile(other_amplitude, 0.98) / 3) | (
            amplitude > np.quantile(amplitude, 0.98) / 3
        )
        balance = other_amplitude[is_loud] / (amplitude[is_loud] + 1e-6)
        min_balance, max_balance = np.quantile(balance, (0.02, 0.98))
        is_crosstalk &= max_balance > _MAX_STEREO_BALANCE_RATIO * min_balance
    return is_crosstalk


def _sample_mask_at_frame_centers(mask: CrosstalkMask, frame_count: int, options: FrameOptions) -> Array:
    first_center_ms = (options.frame_length if options.snip_edges else options.frame_shift) / 2
    centers_ms = first_center_ms + options.frame_shift * np.arange(frame_count)
    sample_indices = (centers_ms * mask.sample_rate / 1000).astype(np.intp)
    return mask.samples.take(sample_indices, mode="clip")


def _analyze_channel(audio: Audio, options: SpectralVadOptions) -> _ChannelActivity:
    samples = audio.to_sample_rate(TELEPHONE_SAMPLE_RATE).samples
    if len(samples):
        samples = samples - samples.mean()
    frames = options.extract_frames(samples, TELEPHONE_SAMPLE_RATE)
    if not len(frames):
        return _ChannelActivity(np.zeros(0, bool), np.zeros(0))
    window = np.hamming(frames.shape[1]).astype(np.float32)
    window /= np.sqrt(np.mean(window**2) / 2)  # so that the norm of a spectrum matches that of its frame

    frame_powers = np.vecdot(frames, frames) / len(window)
    background_indices = find_background_frames(frame_powers)
    noise_indices = background_indices[:: len(background_indices) // _MAX_NOISE_FRAME_COUNT + 1]
    noise_spectrum = _compute_magnitudes(frames[noise_indices], window).mean(axis=0) + 1e-3
    noise_amplitude = max(np.sqrt(frame_powers[background_indices].mean()), _MIN_AMPLITUDE)

    denoised_norms = [
        _compute_denoised_norms(_compute_magnitudes(frames[block], window), noise_spectrum)
        for block in split_range(len(frames), _FRAMES_PER_BLOCK)
    ]
    smoothing_width = round(options.smoothing / options.frame_shift) | 1
    amplitude = compute_moving_average(np.concatenate(denoised_norms), smoothing_width) / np.sqrt(len(window))
    threshold = max(
        _compute_threshold(amplitude, options.background_weight),
        _MIN_AMPLITUDE,
        _MAX_RESIDUAL_FRACTION * noise_amplitude,
    )
    return _ChannelActivity(amplitude > threshold, amplitude / noise_amplitude)


def _compute_magnitudes(frames: Array, window: Array) -> Array:
    """Return the magnitude spectra of the windowed frames, zero-padded to a power of two."""
    fft_size = 1 << (len(window) - 1).bit_length()
    padded = np.zeros((len(frames), fft_size), np.float32)
    np.multiply(frames, window, out=padded[:, : len(window)])
    return np.abs(compute_spectra(padded))


def _compute_denoised_norms(magnitudes: Array, noise_spectrum: Array) -> Array:
    """Return the norm of each row of `magnitudes` after spectral subtraction."""
    posterior_snr = magnitudes @ np.full(len(noise_spectrum), 1 / noise_spectrum.sum(), np.float32)  # γ
    over_subtraction = np.clip(4.5 - posterior_snr / 2, 0.5, 4)  # α
    spectral_floor = np.where(posterior_snr < 1, np.float32(0.01), np.float32(0.05))  # β
    denoised = np.maximum(
        magnitudes - np.outer(over_subtraction, noise_spectrum), np.outer(spectral_floor, noise_spectrum)
    )
    return np.sqrt(np.vecdot(denoised, denoised))


def _compute_threshold(amplitude: Array, background_weight: float) -> float:
    """Return a weighted mean of the background and the lowest peak, limited to a fifth of the mean peak."""
    sorted_amplitude = np.sort(amplitude)
    background_count = max(round(BACKGROUND_FRACTION * len(amplitude)), 1)
    peak_count = max(round(_PEAK_FRACTION * len(amplitude)), 1)
    background = sorted_amplitude[:background_count].mean()
    peaks = sorted_amplitude[-peak_count:]
    return min(background_weight * background + (1 - background_weight) * peaks[0], peaks.mean() / 5)
