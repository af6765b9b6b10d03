"""Measured SNR (Pang and Mak, section 5.2): the active speech level relative to the level of the pauses."""

from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.dsp.filters import compute_moving_average
from snrplda.dsp.speech_level import compute_active_power, filter_telephone_band
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio, find_nonsilent_spans
from snrplda.vad.spectral import BACKGROUND_FRACTION, SpectralVadOptions, compute_spectral_vad, find_background_frames

import numpy as np

QUANTIZATION_POWER = 1 / 12  # the noise of 16-bit samples, which keeps the SNR of digital silence finite
_GUARD_MS = 20  # frames this close to speech may still hold some, and do not count as pauses


class SnrMeasurement(NamedTuple):
    snr: float  # dB
    speech_seconds: float


def measure_snr(
    audio: Audio, other_channel: Audio | None, options: SpectralVadOptions, use_paper_method: bool = False
) -> SnrMeasurement:
    """Return the SNR and the speech duration. Both are 0 if there is no speech.

    By default, the noise is the mean power of the pauses in which neither speaker talks. With `use_paper_method`, it
    is the P.56 level of all non-speech, which includes crosstalk. If pauses are rare, the background frames (the tenth
    with the least power) replace them.
    """
    spans = find_nonsilent_spans(audio)  # digital silence does not count as a pause
    audio = audio.select_spans(spans).to_sample_rate(TELEPHONE_SAMPLE_RATE)
    if other_channel is not None:
        other_channel = other_channel.select_spans(spans)
    is_speech = compute_spectral_vad(audio, other_channel, options)
    if not is_speech.any():
        return SnrMeasurement(0.0, 0.0)

    if use_paper_method:
        is_pause = ~is_speech
    else:
        is_any_speech = is_speech if other_channel is None else compute_spectral_vad(audio, None, options)
        guard_width = round(2 * _GUARD_MS / options.frame_shift) | 1
        is_pause = compute_moving_average(is_any_speech, guard_width) == 0

    filtered = filter_telephone_band(audio)
    noise_power = _measure_noise_power(filtered, is_pause, options, use_paper_method)
    power_ratio = max(compute_active_power(filtered), QUANTIZATION_POWER) / max(noise_power, QUANTIZATION_POWER)
    return SnrMeasurement(
        snr=round(10 * float(np.log10(power_ratio)), 2),
        speech_seconds=round(int(is_speech.sum()) * options.frame_shift / 1000, 2),
    )


def _measure_noise_power(audio: Audio, is_pause: Array, options: SpectralVadOptions, use_paper_method: bool) -> float:
    frames = options.extract_frames(audio.samples, audio.sample_rate)
    frame_powers = np.vecdot(frames, frames) / frames.shape[1]
    if is_pause.mean() >= BACKGROUND_FRACTION / 2:
        noise_indices = np.flatnonzero(is_pause)
    else:
        noise_indices = np.sort(find_background_frames(frame_powers))
    if not use_paper_method:
        return frame_powers[noise_indices].mean(dtype=np.float64)

    length, shift = options.get_frame_geometry(audio.sample_rate)
    start = max(length - shift, 0) // 2
    frame_centers = frames[:, start : start + shift]  # these do not overlap
    return compute_active_power(Audio(frame_centers[noise_indices].ravel(), audio.sample_rate))
