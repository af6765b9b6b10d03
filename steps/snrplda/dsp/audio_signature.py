"""Signatures that recognize a recording after a change of gain, sample rate, codec or surrounding silence.

A signature is a duration and 64 changes of level, from which neither the words nor the voice can be recovered.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from snrplda.arrays import Array, normalize_rows, split_range
from snrplda.dsp.framing import frame_signal
from snrplda.dsp.waveform import Audio

import numpy as np

_CONTOUR_LENGTH = 64
_FRAME_SECONDS = 0.002
_ACTIVE_ENERGY_FRACTIONS = np.array([0.02, 0.98])  # of the cumulative energy, at which the active part starts and ends
_MIN_SECONDS = 0.2
_RELATIVE_POWER_FLOOR = 0.01  # hides what a codec does to the pauses
_MAX_CHANGE_IN_RMS = 1.5  # so that one onset, such as that of a common beep, cannot dominate
_MIN_RMS_CHANGE = 0.05  # a steady tone has less
_CONTOUR_NORM = 400  # keeps the values within int8
_MIN_EFFECTIVE_CHANGES = 12  # contours with fewer, such as those of one word in silence, would match by chance
_MIN_CORRELATION = 0.9
_MIN_QUARTER_CORRELATION = 0.8
_DURATION_TOLERANCE_SECONDS = 0.05
_ROWS_PER_BLOCK = 512


@dataclass(frozen=True)
class AudioSignatures:
    durations: Array  # (recordings,) of the active part, in seconds
    contours: Array  # (recordings, 64) int8; all zeros, which matches nothing, if it would not be distinctive

    @classmethod
    def from_audio(cls, audio: Audio) -> AudioSignatures:
        frame_length = max(round(_FRAME_SECONDS * audio.sample_rate), 1)
        frames = frame_signal(audio.samples, frame_length, frame_length)
        cumulative_energy = np.cumsum(np.r_[0, np.vecdot(frames, frames)], dtype=np.float64)
        times = np.arange(len(cumulative_energy)) * frame_length / audio.sample_rate
        start, end = np.interp(_ACTIVE_ENERGY_FRACTIONS * cumulative_energy[-1], cumulative_energy, times)
        edges = np.linspace(start, end, _CONTOUR_LENGTH + 2)
        contour = np.zeros(_CONTOUR_LENGTH)
        if end - start >= _MIN_SECONDS:
            contour = _compute_contour(np.diff(np.interp(edges, times, cumulative_energy)))
        return cls(np.array([end - start], np.float32), contour.astype(np.int8)[None])

    @classmethod
    def concatenate(cls, batches: Iterable[AudioSignatures]) -> AudioSignatures:
        batches = [cls(np.zeros(0, np.float32), np.zeros((0, _CONTOUR_LENGTH), np.int8)), *batches]
        return cls(np.concatenate([b.durations for b in batches]), np.concatenate([b.contours for b in batches]))

    def find_matches(self, other: AudioSignatures) -> Array:
        """Return the (matches, 2) indices, in `self` and in `other`, of each pair that is one recording."""
        order = np.argsort(self.durations)
        other_order = np.argsort(other.durations)
        other_durations = other.durations[other_order]
        directions = normalize_rows(self.contours.astype(np.float32))
        other_directions = normalize_rows(other.contours.astype(np.float32))
        matches = [np.zeros((0, 2), np.intp)]
        for block in split_range(len(order), _ROWS_PER_BLOCK):
            rows = order[block]
            durations = self.durations[rows]
            bounds = (durations[0] - _DURATION_TOLERANCE_SECONDS, durations[-1] + _DURATION_TOLERANCE_SECONDS)
            columns = other_order[slice(*np.searchsorted(other_durations, bounds))]
            correlations = directions[rows] @ other_directions[columns].T
            row_indices, column_indices = np.nonzero(correlations >= _MIN_CORRELATION)
            pairs = np.column_stack((rows[row_indices], columns[column_indices]))
            differences = np.abs(self.durations[pairs[:, 0]] - other.durations[pairs[:, 1]])
            is_match = _correlates_in_all_quarters(directions[pairs[:, 0]], other_directions[pairs[:, 1]])
            matches.append(pairs[is_match & (differences < _DURATION_TOLERANCE_SECONDS)])
        return np.concatenate(matches)


def _compute_contour(energies: Array) -> Array:
    """Return the changes of log energy between consecutive intervals, scaled and rounded to the range of int8."""
    changes = np.diff(np.log(energies + _RELATIVE_POWER_FLOOR * energies.mean() + 1e-20))
    rms_change = np.sqrt(np.mean(np.square(changes)))
    limit = _MAX_CHANGE_IN_RMS * rms_change
    contour = normalize_rows(np.clip(changes, -limit, limit)[None])[0]
    if rms_change < _MIN_RMS_CHANGE or np.sum(contour**4) * _MIN_EFFECTIVE_CHANGES > 1:
        return np.zeros_like(contour)
    return np.rint(_CONTOUR_NORM * contour).clip(-127, 127)


def _correlates_in_all_quarters(first: Array, second: Array) -> Array:
    """Return whether each pair of rows correlates in every quarter. Recordings with a common prompt do not."""
    first_quarters, second_quarters = (
        normalize_rows(rows.reshape(-1, _CONTOUR_LENGTH // 4)) for rows in (first, second)
    )
    return np.vecdot(first_quarters, second_quarters).reshape(-1, 4).min(axis=1) >= _MIN_QUARTER_CORRELATION
