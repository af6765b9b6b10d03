"""Finding utterances that contain the same audio, whatever their ids. The recipe, `calibrate` and `evaluate` use it."""

import hashlib
import math
import os
import zlib
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from snrplda.arrays import Array, Mapper
from snrplda.data.subsetting import select_evenly_by_speaker
from snrplda.dsp.audio_signature import AudioSignatures
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio
from snrplda.errors import InputError
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.datadir import DataDir

import numpy as np

_MAX_HEADER_BYTES = 64  # a file that is no larger contains no speech
_PROBE_BYTES = 1024
MAX_SIGNATURE_COUNT = 20_000  # of a training set


class _Interval(NamedTuple):
    start: float
    end: float
    utterance_index: int


def find_shared_audio(
    first_utterances: Sequence[Utterance],
    second_utterances: Sequence[Utterance],
    signatures: Sequence[AudioSignatures] = (),
) -> Array:
    """Return the sorted (pairs, 2) indices, in both sequences, of the utterances that share audio.

    These are intervals of one channel of files with equal bytes that overlap by half of the shorter one, which needs
    no decoding. Given `signatures` for both sequences, they are also copies in another format or at another level.
    """
    content_keys = _compute_content_keys({utterance.source for utterance in (*first_utterances, *second_utterances)})
    second_intervals = _group_intervals(second_utterances, content_keys)
    pairs: set[tuple[int, ...]] = set()
    for recording, intervals in _group_intervals(first_utterances, content_keys).items():
        pairs.update(_find_overlaps(intervals, second_intervals.get(recording, [])))
    if signatures:
        pairs.update(map(tuple, signatures[0].find_matches(signatures[1]).tolist()))
    return np.array(sorted(pairs), np.intp).reshape(-1, 2)


def _group_intervals(
    utterances: Sequence[Utterance], content_keys: Mapping[str, Hashable]
) -> dict[Hashable, list[_Interval]]:
    """Return the intervals of each channel of each file's content."""
    intervals: dict[Hashable, list[_Interval]] = defaultdict(list)
    for index, utterance in enumerate(utterances):
        recording = (content_keys.get(utterance.source, utterance.source), max(utterance.channel, 0))
        intervals[recording].append(
            _Interval(utterance.start, utterance.end if utterance.end >= 0 else math.inf, index)
        )
    return intervals


def _find_overlaps(intervals: list[_Interval], candidates: list[_Interval]) -> Iterator[tuple[int, int]]:
    """Yield the utterance indices of each interval and each candidate that overlap by half of the shorter one."""
    candidates = sorted(candidates)
    starts = [candidate.start for candidate in candidates]
    latest_ends = list(accumulate((candidate.end for candidate in candidates), max))
    for start, end, index in intervals:
        for candidate in candidates[bisect_right(latest_ends, start) : bisect_left(starts, end)]:
            overlap = min(end, candidate.end) - max(start, candidate.start)
            if 2 * overlap >= min(end - start, candidate.end - candidate.start):
                yield index, candidate.utterance_index


def compute_signatures(utterances: Sequence[Utterance], mapper: Mapper) -> AudioSignatures:
    """Decode `utterances`, and return their signatures."""
    return AudioSignatures.concatenate(mapper(_compute_signature, utterances, "signatures"))


def compute_training_signatures(data_dir: DataDir, audio_options: AudioOptions, mapper: Mapper) -> AudioSignatures:
    """Return the signatures of up to 20,000 utterances, in an order that reveals neither ids nor speakers."""
    utterances = data_dir.utterances(audio_options)
    selected = select_evenly_by_speaker(utterances, data_dir.utt2spk, MAX_SIGNATURE_COUNT)
    signatures = compute_signatures(selected, mapper)
    order = np.argsort(signatures.durations, kind="stable")
    return AudioSignatures(signatures.durations[order], signatures.contours[order])


def _compute_signature(utterance: Utterance) -> AudioSignatures:
    """Unreadable audio matches nothing. An experiment on stored vectors does not need it, and any other reports it."""
    try:
        return AudioSignatures.from_audio(utterance.read())
    except InputError, OSError:
        return AudioSignatures.from_audio(Audio(np.zeros(0, np.float32), TELEPHONE_SAMPLE_RATE))


def _compute_content_keys(sources: Iterable[str]) -> dict[str, Hashable]:
    """Return a key for each source that is an audio file. Two keys are equal if and only if the contents are."""
    content_keys: dict[str, Hashable] = dict.fromkeys(filter(_is_audio_file, sources))
    # Each function reads more than the previous one, and only of the files whose keys are still equal.
    for compute_checksum in (os.path.getsize, _checksum_middle_bytes, _hash_file):
        key_counts = Counter(content_keys.values())
        for path, key in content_keys.items():
            if key_counts[key] > 1:
                content_keys[path] = (key, compute_checksum(path))
    return content_keys


def _is_audio_file(source: str) -> bool:
    return os.path.isfile(source) and os.path.getsize(source) > _MAX_HEADER_BYTES


def _checksum_middle_bytes(path: str) -> int:
    with open(path, "rb", buffering=0) as file:
        file.seek(os.path.getsize(path) // 2)
        return zlib.crc32(file.read(_PROBE_BYTES))


def _hash_file(path: str) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha1").digest()
