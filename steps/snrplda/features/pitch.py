"""Pitch and voicing, by matching harmonic combs to the compressed spectrum, whose harmonics are robust to noise."""

from functools import cache

from snrplda.arrays import Array, split_range
from snrplda.dsp.framing import FrameOptions, compute_spectra
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio
from snrplda.features.compression import compute_wiener_gain, smooth_over_time

import numpy as np

_FRAME_LENGTH = 512  # samples at 8 kHz: four periods of the lowest pitch
_WINDOW = np.hanning(_FRAME_LENGTH + 2)[1:-1].astype(np.float32)
_MAX_HARMONIC_HZ = 1800
_BIN_COUNT = _MAX_HARMONIC_HZ * _FRAME_LENGTH // TELEPHONE_SAMPLE_RATE + 1
_CANDIDATES_HZ = np.geomspace(60, 420, 128)
_FRAMES_PER_SEGMENT = 1 << 14  # bounds the memory; each segment has a separate noise estimate
_FRAMES_PER_BLOCK = 128


def compute_pitch_features(
    audio: Audio, frame_options: FrameOptions, frame_count: int, over_subtraction: float
) -> Array:
    """Return (frame_count, 2) log F0 and voicing strength, at the frame centers that `frame_options` gives.

    `over_subtraction` is the factor of the Wiener gain; 0 disables denoising.
    """
    analysis_options = FrameOptions(
        frame_length=1000 * _FRAME_LENGTH / TELEPHONE_SAMPLE_RATE,
        frame_shift=frame_options.frame_shift,
        snip_edges=False,
    )
    frames = analysis_options.extract_frames(audio.to_sample_rate(TELEPHONE_SAMPLE_RATE).samples, TELEPHONE_SAMPLE_RATE)
    if not frame_count or not len(frames):
        return np.zeros((frame_count, 2), np.float32)
    segments = split_range(len(frames), _FRAMES_PER_SEGMENT)
    track = np.concatenate([_track_pitch(frames[segment], over_subtraction) for segment in segments])
    frame_offset = 0
    if frame_options.snip_edges:
        frame_offset = round((frame_options.frame_length / frame_options.frame_shift - 1) / 2)
    return track.take(np.arange(frame_count) + frame_offset, axis=0, mode="clip")


def _track_pitch(frames: Array, over_subtraction: float) -> Array:
    """Return (frame_count, 2): the log frequency and the salience of each frame's best candidate."""
    blocks = split_range(len(frames), _FRAMES_PER_BLOCK)
    magnitudes = np.concatenate([np.abs(compute_spectra(frames[block] * _WINDOW)[:, :_BIN_COUNT]) for block in blocks])
    if over_subtraction:
        magnitudes *= compute_wiener_gain(np.square(magnitudes), over_subtraction)
    salience = np.sqrt(magnitudes / (magnitudes.sum(axis=1, keepdims=True) + 1e-12)) @ _build_harmonic_combs()
    best_indices = smooth_over_time(salience, neighbor_weight=0.5).argmax(axis=1)
    log_f0 = np.log(_CANDIDATES_HZ).astype(np.float32)[best_indices]
    voicing = salience[np.arange(len(frames)), best_indices]
    return np.column_stack((log_f0, voicing))


@cache
def _build_harmonic_combs() -> Array:
    """Return (bin_count, candidate_count) combs of zero mean and unit norm, with peaks at the harmonics."""
    frequencies_hz = np.arange(_BIN_COUNT)[:, None] * TELEPHONE_SAMPLE_RATE / _FRAME_LENGTH
    harmonic_orders = frequencies_hz / _CANDIDATES_HZ
    taper = np.clip((_MAX_HARMONIC_HZ - frequencies_hz) / 600, 0, 1)
    envelope = (harmonic_orders > 0.25) * taper / np.sqrt(np.maximum(frequencies_hz, 60))
    combs = np.cos(2 * np.pi * harmonic_orders) * envelope
    support = envelope > 0
    combs -= support * combs.sum(axis=0) / support.sum(axis=0)
    return (combs / np.linalg.norm(combs, axis=0)).astype(np.float32)
