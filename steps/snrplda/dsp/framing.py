"""Splitting a signal into frames at the offsets that Kaldi uses, and the spectra of frames."""

from dataclasses import dataclass

from snrplda.arrays import Array
from snrplda.errors import InputError
from snrplda.options import option

import numpy as np


@dataclass(frozen=True)
class FrameOptions:
    frame_length: float = option(25.0, "frame length in ms", low=1, high=1000)
    frame_shift: float = option(10.0, "frame shift in ms", low=1, high=1000)
    snip_edges: bool = option(True, "keep only complete frames; false centers the frames and mirrors the signal's ends")

    def get_frame_geometry(self, sample_rate: int) -> tuple[int, int]:
        """Return the frame length and the frame shift, in samples."""
        length = int(sample_rate * self.frame_length / 1000 + 1e-6)
        shift = int(sample_rate * self.frame_shift / 1000 + 1e-6)
        if length < 2 or shift < 1:
            raise InputError(
                f"--frame-length={self.frame_length:g} and --frame-shift={self.frame_shift:g} give too few samples at "
                f"{sample_rate} Hz ({length} and {shift}; the minimums are 2 and 1); raise them"
            )
        return length, shift

    def extract_frames(self, samples: Array, sample_rate: int) -> Array:
        """Return a (frame_count, frame_length) array whose rows share memory where the frames overlap."""
        length, shift = self.get_frame_geometry(sample_rate)
        if self.snip_edges:
            return frame_signal(samples, length, shift)

        sample_count = len(samples)
        frame_count = (sample_count + shift // 2) // shift
        if not frame_count:
            return np.zeros((0, length), samples.dtype)
        start = shift // 2 - length // 2
        padding_indices = np.concatenate((np.arange(start, 0), np.arange(sample_count, sample_count + length)))
        padding_indices %= 2 * sample_count
        padding = samples[np.minimum(padding_indices, 2 * sample_count - 1 - padding_indices)]
        padded = np.concatenate((padding[:-length], samples[max(start, 0) :], padding[-length:]))
        return frame_signal(padded, length, shift)[:frame_count]


def frame_signal(samples: Array, length: int, shift: int) -> Array:
    """Return a (frame_count, length) view of every complete frame. `length` and `shift` are in samples."""
    frame_count = max((len(samples) - length) // shift + 1, 0)
    strides = (shift * samples.itemsize, samples.itemsize)
    return np.ndarray((frame_count, length), samples.dtype, np.ascontiguousarray(samples), 0, strides)


def compute_spectra(frames: Array) -> Array:
    """Return the real DFT of each row, divided by the square root of the row length.

    numpy computes in float32 only with this normalization.
    """
    return np.fft.rfft(frames, norm="ortho")
