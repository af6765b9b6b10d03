"""Features for the UBM and the extractor: read as stored, or prepared from cepstra on the fly, as Kaldi does."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.dsp.waveform import Audio
from snrplda.errors import format_truncated_list, make_missing_ids_error, prefix_errors
from snrplda.features.preparation import PrepareOptions, prepare_features
from snrplda.io import tables
from snrplda.io.audio import Utterance
from snrplda.io.table_entries import TableEntry
from snrplda.options import option

import numpy as np

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class VadTableOptions:
    vad: str = option("", "VAD table; with it, FEATS are cepstra, prepared on the fly by the conf's [prepare_feats]")


def compute_utterance_features(compute: Callable[[Audio], Array], utterance: Utterance) -> tuple[str, Array]:
    """Return the utterance's id and `compute` of its audio, as a row for a table. Errors name the id."""
    audio = utterance.read()
    with prefix_errors(utterance.id):
        return utterance.id, compute(audio)


class UtteranceFeatures(NamedTuple):
    """One utterance's features, read on demand. With `vad_entry` and `options`, they are prepared as they are read."""

    entry: TableEntry
    vad_entry: TableEntry | None = None
    options: PrepareOptions | None = None

    @property
    def key(self) -> str:
        return self.entry.key

    @property
    def fingerprint(self) -> object:
        """A value that changes when the features do."""
        entries = [self.entry, self.vad_entry] if self.vad_entry else [self.entry]
        locations = [(entry.offset, entry.ranges, entry.archive.version) for entry in entries]
        return self.key, self.options, locations

    def count_frames(self) -> int:
        """Return the frame count of `read_frames`, without reading the features."""
        stored_count = self.entry.shape[0]
        if not self.vad_entry or not self.options:
            return stored_count
        speech_count = int(np.count_nonzero(self.vad_entry.read_unchecked_array()[:stored_count]))
        return speech_count if speech_count >= self.options.min_speech_frames else 0

    def read_frames(self) -> Array:
        """Return the (frames, dim) features."""
        features = self.entry.read_array()
        if not self.vad_entry or not self.options:
            return features
        is_speech = self.vad_entry.read_array()
        with prefix_errors(self.key):
            return prepare_features(features, is_speech, self.options)


def pair_features_with_vad(
    entries: Sequence[TableEntry], vad_specifier: str, options: PrepareOptions
) -> list[UtteranceFeatures]:
    """Return readers that prepare the cepstra in `entries`. Raise InputError if one has no vector of VAD decisions."""
    vad_entries = tables.index_table(vad_specifier)
    if missing_keys := [entry.key for entry in entries if entry.key not in vad_entries]:
        raise make_missing_ids_error("utterance", missing_keys, vad_specifier, vad_entries)
    utterances = []
    for entry in entries:
        vad_entry = vad_entries[entry.key]
        if len(vad_entry.layout.shape) != 1:
            vad_entry.raise_input_error(
                "is a matrix, where VAD decisions are expected; check the order of the arguments"
            )
        utterances.append(UtteranceFeatures(entry, vad_entry, options))
    return utterances


def open_features(
    entries: Sequence[TableEntry], vad_options: VadTableOptions, prepare_options: PrepareOptions
) -> tuple[list[UtteranceFeatures], int]:
    """Return a reader for each entry, and the dimension of their features, which is 0 if none has speech."""
    if vad_options.vad:
        utterances = pair_features_with_vad(entries, vad_options.vad, prepare_options)
    else:
        utterances = [UtteranceFeatures(entry) for entry in entries]
    for utterance in utterances:
        if utterance.count_frames():
            return utterances, utterance.read_frames().shape[1]
    return utterances, 0


def drop_silent_utterances(utterances: Sequence[UtteranceFeatures]) -> list[UtteranceFeatures]:
    """Return the utterances that have speech frames, and warn about the others."""
    has_speech = [utterance.count_frames() > 0 for utterance in utterances]
    warn_about_silent_utterances([utterance.key for utterance in utterances], has_speech, "are left out")
    return list(compress(utterances, has_speech))


def warn_about_silent_utterances(keys: Sequence[str], has_speech: Iterable[object], consequence: str) -> None:
    """Log the keys whose flag in `has_speech` is false. `consequence` completes "... have no speech and"."""
    if silent_keys := [key for key, flag in zip(keys, has_speech) if not flag]:
        listed_keys = format_truncated_list(silent_keys)
        log.warning(
            "%d of %d utterances have no speech and %s: %s", len(silent_keys), len(keys), consequence, listed_keys
        )
