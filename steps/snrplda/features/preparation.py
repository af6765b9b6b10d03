"""From cepstra to the UBM's input: deltas, normalization and the selection of speech frames."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

from snrplda.arrays import Array, average_rows
from snrplda.dsp.framing import frame_signal
from snrplda.errors import InputError
from snrplda.features.warping import warp_features
from snrplda.options import BOOLEANS, option

import numpy as np

_MAX_VAD_LENGTH_MISMATCH = 2  # frames; a VAD computed from the audio may round or treat the edges differently
_DELTA_BLOCK_SIZE = 8  # frames whose deltas are one small matrix product
_SUM_BLOCK_SIZE = 16  # frames whose cumulative sums are one small matrix product
_LOWER_TRIANGLE = np.tri(_SUM_BLOCK_SIZE, dtype=np.float32)
_MAX_PITCH_DELTA = 0.075  # change of log F0 per frame; a larger one is a tracking error


@dataclass(frozen=True)
class PrepareOptions:
    delta_order: int = option(2, "orders of deltas to append", low=0, high=9)
    delta_window: int = option(3, "frames on each side that a delta spans", low=1, high=99)
    cmn: Literal["sliding", "utterance", "c0", "none"] = option(
        "sliding", "mean to subtract: of a sliding window over all frames, of the speech frames, or of their c0 only"
    )
    cmn_window: int = option(300, "frames in the sliding window", low=1)
    center: bool = option(True, "center the sliding window; false makes it end at the current frame")
    min_cmn_window: int = option(100, "minimum frames in an uncentered window, at the start of an utterance", low=1)
    norm_vars: bool = option(False, "also divide by the standard deviation")
    warp_window: int = option(
        0, "frames in the window of feature warping, such as 301 for 3 s; 0 for none", low=0, high=30001
    )
    drop_energy: bool = option(False, "drop column 0, which only the VAD needs; follows the conf's --keep-c0")
    pitch: bool = option(
        False, "the last two columns are pitch features, which are not normalized; follows the conf's [compute_mfcc]"
    )
    guide_ceps: int = option(0, "prepend this many mean-normalized cepstra and their deltas, to align frames", low=0)
    weighted: bool = option(False, "append each frame's VAD value, as its weight")
    min_speech_frames: int = option(10, "an utterance with fewer speech frames counts as having none", low=1)

    @staticmethod
    def derive_defaults(get_stated_values: Callable[[str], Mapping[str, str]]) -> dict[str, object]:
        """Return the defaults, by flag, that follow from the column layout that [compute_mfcc] states."""
        stated = {"keep-c0": "false", "use-energy": "true", "pitch": "false", **get_stated_values("compute_mfcc")}
        is_enabled = {flag: BOOLEANS.get(text.lower(), False) for flag, text in stated.items()}
        return {"drop-energy": is_enabled["keep-c0"] and is_enabled["use-energy"], "pitch": is_enabled["pitch"]}


def prepare_features(features: Array, vad: Array, options: PrepareOptions) -> Array:
    """Return one row per speech frame, or a (0, 0) array if there are fewer than --min-speech-frames.

    `vad` has a decision or a weight for each row of `features`. The result's columns are: guide cepstra, normalized
    cepstra, pitch (each with deltas), and the weight. `options` determines which of them are present.
    """
    if abs(len(features) - len(vad)) > _MAX_VAD_LENGTH_MISMATCH:
        raise InputError(f"{len(features)} frames, and {len(vad)} VAD decisions; make both with the same framing")
    speech_indices = np.flatnonzero(vad[: len(features)])
    if len(speech_indices) < options.min_speech_frames:
        return np.zeros((0, 0), np.float32)
    if options.drop_energy:
        features = features[:, 1:]
    cepstra = features[:, :-2] if options.pitch else features
    if cepstra.shape[1] < max(options.guide_ceps, 1):
        raise InputError(
            f"{cepstra.shape[1]} cepstra are too few for --guide-ceps={options.guide_ceps} and "
            f"--pitch={str(options.pitch).lower()}; check that these options match the features"
        )

    column_groups = []
    if options.guide_ceps:
        column_groups.append(_compute_guide_columns(cepstra, speech_indices, options))
    cepstra_with_deltas = _append_deltas(cepstra, options.delta_order, options.delta_window)
    column_groups.append(_normalize_speech_frames(cepstra_with_deltas, speech_indices, options))
    if options.pitch:
        pitch_columns = _append_deltas(features[:, -2:], 1, options.delta_window).take(speech_indices, axis=0)
        pitch_columns[:, 2] = pitch_columns[:, 2].clip(-_MAX_PITCH_DELTA, _MAX_PITCH_DELTA)
        column_groups.append(pitch_columns)
    if options.weighted:
        column_groups.append(vad[speech_indices, None].astype(np.float32))
    return np.hstack(column_groups) if len(column_groups) > 1 else column_groups[0]


def _compute_guide_columns(cepstra: Array, speech_indices: Array, options: PrepareOptions) -> Array:
    """Return (speech_frame_count, 2 × guide_ceps): the first cepstra minus their mean, then their deltas."""
    guide = _append_deltas(cepstra[:, : options.guide_ceps], 1, options.delta_window).take(speech_indices, axis=0)
    is_static_column = np.arange(guide.shape[1]) < options.guide_ceps
    guide -= average_rows(guide) * is_static_column
    return guide


def _append_deltas(features: Array, order: int, window: int) -> Array:
    """Return (frame_count, dim × (order + 1)), as Kaldi's add-deltas does: the first and last frames are repeated."""
    frame_count, dim = features.shape
    margin = order * window
    block_length = _DELTA_BLOCK_SIZE + 2 * margin
    padded = features.take(np.arange(-margin, frame_count + _DELTA_BLOCK_SIZE + margin - 1), axis=0, mode="clip")
    blocks = frame_signal(padded.ravel(), block_length * dim, _DELTA_BLOCK_SIZE * dim).reshape(-1, block_length, dim)
    return (_build_delta_matrix(order, window) @ blocks).reshape(-1, dim * (order + 1))[:frame_count]


@cache
def _build_delta_matrix(order: int, window: int) -> Array:
    """Return the matrix that maps a block of frames with its margins to each frame's value and deltas, interleaved."""
    offsets = np.arange(-window, window + 1)
    regression_taps = offsets / (offsets @ offsets)
    matrix = np.zeros((_DELTA_BLOCK_SIZE, order + 1, _DELTA_BLOCK_SIZE + 2 * order * window), np.float32)
    taps = np.ones(1)
    for current_order in range(order + 1):
        for frame_index in range(_DELTA_BLOCK_SIZE):
            start = frame_index + (order - current_order) * window
            matrix[frame_index, current_order, start : start + len(taps)] = taps
        taps = np.convolve(taps, regression_taps)
    return matrix.reshape(_DELTA_BLOCK_SIZE * (order + 1), -1)


def _normalize_speech_frames(features: Array, speech_indices: Array, options: PrepareOptions) -> Array:
    """Return the speech rows after mean and variance normalization and warping. May overwrite `features`."""
    if options.cmn == "sliding":
        normalized = _apply_sliding_cmvn(features, speech_indices, options)
    else:
        normalized = features.take(speech_indices, axis=0)
    if options.cmn in ("utterance", "c0"):
        columns = normalized[:, :1] if options.cmn == "c0" else normalized
        columns -= average_rows(columns)
        if options.norm_vars:
            columns /= np.maximum(columns.std(axis=0), 1e-5)
    if options.warp_window:
        return warp_features(normalized, options.warp_window)
    return normalized


def _apply_sliding_cmvn(features: Array, row_indices: Array, options: PrepareOptions) -> Array:
    """Return the rows at `row_indices`, normalized as by Kaldi's apply-cmvn-sliding. Overwrites `features`."""
    starts, stops = _compute_window_bounds(row_indices, len(features), options)
    inverse_lengths: Array | np.float32
    if options.center:  # all centered windows have the same length
        inverse_lengths = np.float32(1 / (stops[0] - starts[0]))
    else:
        inverse_lengths = (1 / (stops - starts)).astype(np.float32)[:, None]

    def compute_window_means(rows: Array) -> Array:
        cumulative_sums = _compute_cumulative_sums(rows)
        window_means = cumulative_sums.take(stops, axis=0)
        window_means -= cumulative_sums.take(starts, axis=0)
        window_means *= inverse_lengths
        return window_means

    features -= average_rows(features)  # keeps the float32 cumulative sums accurate
    normalized = features.take(row_indices, axis=0)
    means = compute_window_means(features)
    normalized -= means
    if options.norm_vars:
        variances = compute_window_means(np.square(features, dtype=np.float64)) - means**2
        normalized /= np.sqrt(np.maximum(variances, 1e-10))
    return normalized


def _compute_window_bounds(row_indices: Array, frame_count: int, options: PrepareOptions) -> tuple[Array, Array]:
    """Return the start and stop of each row's window. A window that passes the last frame is shifted back."""
    if options.center:
        starts = np.maximum(row_indices - options.cmn_window // 2, 0)
        stops = starts + options.cmn_window
    else:
        starts = np.maximum(row_indices - options.cmn_window, 0)
        stops = np.maximum(row_indices + 1, options.min_cmn_window)
    overruns = np.maximum(stops - frame_count, 0)
    return np.maximum(starts - overruns, 0), stops - overruns


def _compute_cumulative_sums(rows: Array) -> Array:
    """Return an array whose row i is the sum of `rows[:i]`.

    Blockwise products with a triangular matrix of ones are several times faster than np.cumsum.
    """
    row_count, dim = rows.shape
    blocks = np.zeros((row_count // _SUM_BLOCK_SIZE + 1, _SUM_BLOCK_SIZE, dim), rows.dtype)
    blocks.reshape(-1, dim)[1 : row_count + 1] = rows
    blocks[1:, 0] += np.cumsum(_LOWER_TRIANGLE[-1] @ blocks[:-1], axis=0)
    return (_LOWER_TRIANGLE @ blocks).reshape(-1, dim)
