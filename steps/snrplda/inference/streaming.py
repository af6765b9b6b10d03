"""Verification of live audio: a sequential test on the speech that has arrived so far.

Samples are cut into blocks, and only those with speech are buffered. Each evaluation verifies the whole buffer. There
are few evaluations, which bounds the time, the memory and an impostor's chances.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from snrplda.arrays import Array
from snrplda.diarization.turns import Turn
from snrplda.dsp.waveform import ChannelPair
from snrplda.errors import InputError, TooLittleSpeech
from snrplda.inference.results import VerificationResult
from snrplda.io.audio import ANY_CHANNEL, select_channel_pair
from snrplda.io.audio_decoder import check_sample_rate
from snrplda.io.audio_input import convert_stream_chunk
from snrplda.runtime.machine import single_threaded_blas
from snrplda.vad.speech_detector import SpeechDetector

import numpy as np

BLOCK_SECONDS = 0.5
THRESHOLD_MARGIN = 0.25  # cancels a rise in false accepts by 1.4, on the impostors that calibrated `pretrained`
_EVALUATION_BLOCK_COUNTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 20, 28, 40, 60)
_CONTEXT_BLOCK_COUNT = 4  # that the speech detector sees, the newest included
_MAX_NON_SPEECH_BLOCK_COUNT = 6  # a buffer this long that turns out to hold music or noise is dropped
_MAX_EARLY_REJECTED_LLR = -math.log(99)
_MIN_REJECTED_SECONDS = 3  # of speech; a call may begin with a cough, or with the end of another's turn


class VerificationStream:
    """One claim, tested on samples as they arrive. `Verifier.stream` returns one."""

    def __init__(
        self,
        verify_recording: Callable[[ChannelPair], VerificationResult],
        detector: SpeechDetector,
        sample_rate: int,
        channel: int,
    ) -> None:
        check_sample_rate(sample_rate)
        self._verify_recording = verify_recording
        self._detector = detector
        self._sample_rate = int(sample_rate)
        self._channel = ANY_CHANNEL if channel < 0 else channel
        self._block_length = round(BLOCK_SECONDS * sample_rate)
        self._remainder: Array | None = None  # the (samples, channels) after the last complete block
        self._context_blocks: deque[Array] = deque(maxlen=_CONTEXT_BLOCK_COUNT)
        self._block_count = 0
        self._speech_blocks: dict[int, Array] = {}  # by index in the stream
        self._pending_counts = deque(_EVALUATION_BLOCK_COUNTS)
        self._result: VerificationResult | None = None

    def feed(self, samples: Array | Sequence[float]) -> VerificationResult | None:
        """Take the next (N,) or (N, channels) samples. Return None until there is a result, and from then on that."""
        if self._result:
            return self._result
        chunk = convert_stream_chunk(samples)
        if self._remainder is not None:
            if chunk.shape[1] != self._remainder.shape[1]:
                raise InputError(f"the channel count changed from {self._remainder.shape[1]} to {chunk.shape[1]}")
            chunk = np.concatenate((self._remainder, chunk))
        *blocks, remainder = np.split(chunk, range(self._block_length, len(chunk) + 1, self._block_length))
        self._remainder = remainder.copy()
        for block in blocks:
            if self._add_block(block.copy()) and len(self._speech_blocks) >= self._pending_counts[0]:
                self._result = self._run_evaluation()
                if self._result:
                    break
        return self._result

    def finish(self) -> VerificationResult:
        """Return the result at the end of the audio. Raise TooLittleSpeech if there was too little to score."""
        if not self._result:
            if self._remainder is not None and len(self._remainder):
                self._add_block(self._remainder)
                self._remainder = self._remainder[:0]
            self._result = self._verify_buffer()
        return self._result

    @single_threaded_blas
    def _add_block(self, block: Array) -> bool:
        """Return whether `block` has speech. If so, it is buffered with its predecessor, which may hold the onset."""
        self._context_blocks.append(block)
        self._block_count += 1
        context = self._join_blocks(self._context_blocks)
        block_start = len(context.audio.samples) - len(block)
        if not any(span.stop > block_start for span in self._detector.find_speech_spans(context)):
            return False
        newest_blocks = list(self._context_blocks)[-2:]
        self._speech_blocks.update(enumerate(newest_blocks, self._block_count - len(newest_blocks)))
        return True

    def _run_evaluation(self) -> VerificationResult | None:
        """Verify the buffer, and return the result if it ends the test."""
        try:
            result = self._verify_buffer()
        except TooLittleSpeech:
            if len(self._speech_blocks) >= _MAX_NON_SPEECH_BLOCK_COUNT:
                self._speech_blocks.clear()
            return None
        while self._pending_counts and self._pending_counts[0] <= len(self._speech_blocks):
            self._pending_counts.popleft()
        return result if _is_conclusive(result) or not self._pending_counts else None

    def _verify_buffer(self) -> VerificationResult:
        result = self._verify_recording(self._join_blocks(self._speech_blocks.values()))
        return replace(result, turns=[part for turn in result.turns for part in self._map_turn(turn)])

    def _join_blocks(self, blocks: Iterable[Array]) -> ChannelPair:
        samples = np.concatenate(list(blocks) or [np.zeros((0, 1), np.float32)])
        return select_channel_pair(samples, self._sample_rate, self._channel)

    def _map_turn(self, turn: Turn) -> list[Turn]:
        """Return the intervals of the stream that a turn of the buffer consists of."""
        block_seconds = self._block_length / self._sample_rate
        skipped_counts = [index - buffer_index for buffer_index, index in enumerate(self._speech_blocks)]
        turns = []
        run_start = 0.0
        for skipped_count, run in groupby(skipped_counts):
            run_end = run_start + len(list(run)) * block_seconds
            start = max(turn.start, run_start)
            end = min(turn.end, run_end)
            if start < end:
                offset = skipped_count * block_seconds
                turns.append(Turn(round(start + offset, 3), round(end + offset, 3)))
            run_start = run_end
        return turns


def _is_conclusive(result: VerificationResult) -> bool:
    has_strong_evidence = result.llr <= _MAX_EARLY_REJECTED_LLR and result.speech_seconds >= _MIN_REJECTED_SECONDS
    return result.accept or (result.decision == "reject" and has_strong_evidence)
