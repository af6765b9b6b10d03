"""Computing and writing the VAD of every utterance in a table, as Kaldi's compute-vad does."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from snrplda.arrays import Array
from snrplda.errors import format_truncated_list
from snrplda.io import tables
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.audio_tables import open_audio_table
from snrplda.io.table_entries import TableEntry
from snrplda.runtime.jobs import Jobs
from snrplda.vad.dispatch import VadOptions, compute_vad_from_audio, compute_vad_from_features

log = logging.getLogger(__name__)

_MAX_FEATURE_BATCH_SIZE = 512  # utterances; a VAD on features is so cheap that smaller tasks are mostly overhead


def compute_vad_table(
    source: str, options: VadOptions, audio_options: AudioOptions, jobs: Jobs
) -> Iterator[tuple[str, Array]]:
    """Return an iterator of (utterance id, VAD) pairs.

    `source` is a data directory, or the specifier of the audio or the features that `options.method` reads.
    """
    if Path(source).is_dir():
        options = options.resolve_for_data_dir()

    def process_utterance(utterance: Utterance) -> tuple[str, Array]:
        return utterance.id, compute_vad_from_audio(utterance.read_channel_pair(), options)

    def process_entry(entry: TableEntry) -> tuple[str, Array]:
        return entry.key, compute_vad_from_features(entry.read_array(), options)

    if options.reads_audio:
        audio_table = open_audio_table(source, audio_options)
        if audio_table.spool:
            jobs = jobs.local
        return audio_table.map_utterances(process_utterance, jobs.each, "VAD")
    entries, _ = tables.index_features(source)
    return jobs.local.each(process_entry, entries, "VAD", _MAX_FEATURE_BATCH_SIZE)


def write_vad_table(specifier: str, vad_table: Iterable[tuple[str, Array]], omit_unvoiced: bool) -> None:
    """Write (utterance id, VAD) pairs. With `omit_unvoiced`, skip the utterances that have no speech frame."""
    omitted_ids = []
    with tables.open_writer(specifier) as write_entry:
        for utterance_id, vad in vad_table:
            if omit_unvoiced and not vad.any():
                omitted_ids.append(utterance_id)
            else:
                write_entry(utterance_id, vad)
    if omitted_ids:
        log.warning(
            "%d utterances have no speech and are left out: %s", len(omitted_ids), format_truncated_list(omitted_ids)
        )
