"""The command `snrplda embed`."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from snrplda.arrays import Array
from snrplda.cli.shared_options import LoadOptions
from snrplda.data.audio_lists import list_recordings
from snrplda.errors import InputError, UsageError, format_truncated_list
from snrplda.inference.bad_files import BadFileHandler, BadFileOptions
from snrplda.inference.stored_recordings import QualityRecord
from snrplda.input_guard import input_guard
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.record_tables import write_json_lines
from snrplda.io.vector_files import check_vector_output, is_npy, write_vectors
from snrplda.options import option
from snrplda.pretrained.shipped_models import PRETRAINED
from snrplda.runtime.jobs import Jobs

import numpy as np


@dataclass(frozen=True)
class EmbedOptions:
    audio_paths: Sequence[str] = option(
        (), "audio files, directories or wav.scp files: the arguments up to the next option", flag="audio"
    )
    output_path: str = option("", "a .npy file, or a Kaldi specifier such as ark,scp:x.ark,x.scp", flag="output")
    quality_path: str = option(
        "", "also write the quality measures that `score --vectors` needs to this .jsonl file", flag="quality"
    )


def run_embed(
    options: EmbedOptions,
    bad_file_options: BadFileOptions,
    audio_options: AudioOptions,
    load_options: LoadOptions,
    jobs: Jobs,
    model: str = PRETRAINED,
) -> None:
    """Write the vector that verification uses for each recording. For a .npy file, print the id of each row.

    Example: snrplda embed --audio a.wav b.wav --output vectors.npy
    """
    if not options.audio_paths or not options.output_path:
        raise UsageError("give --audio with one or more recordings, and --output")
    if options.quality_path and not options.quality_path.endswith(".jsonl"):
        raise UsageError(f"--quality={options.quality_path} is an output, and its name must end with .jsonl")
    utterances = list_recordings(options.audio_paths, audio_options, use_stems=True)
    _check_distinct_ids(utterances, allows_repeats=is_npy(options.output_path))
    check_vector_output(options.output_path)
    _check_quality_output(options.quality_path)
    bad_files = BadFileHandler(bad_file_options)
    bad_files.check_files_exist(utterances)
    verifier = load_options.load_verifier(model, thread_count=max(jobs.core_count // len(utterances), 1))

    @bad_files.wrap_function
    def embed_utterance(utterance: Utterance) -> tuple[Array, QualityRecord]:
        recording = utterance.read_channel_pair()
        if options.quality_path:
            return verifier.embed_recording_with_quality(utterance.label, recording)
        return verifier.embed_recording(utterance.label, recording), {}

    results = list(bad_files.drop_errors(utterances, jobs.each(embed_utterance, utterances, "embeddings")))
    if not results:
        raise InputError("every recording was skipped, so there is nothing to write")
    keys = [utterance.id for utterance, _ in results]
    vectors, records = zip(*(result for _, result in results))
    if options.quality_path:
        write_json_lines(options.quality_path, ({"id": key, **record} for key, record in zip(keys, records)))
    write_vectors(options.output_path, keys, np.array(vectors))
    if is_npy(options.output_path):
        print(*keys, sep="\n")
    bad_files.raise_if_skipped()


def _check_quality_output(path: str) -> None:
    """Raise InputError if `path` is a file with anything but quality records."""
    if os.path.isfile(path):
        with input_guard.suspend(), open(path, "rb") as file:
            first_line = file.readline()
        if first_line and b'"vector_norm"' not in first_line:
            raise InputError(f"--quality={path} exists and has no quality records; name another output, or remove it")


def _check_distinct_ids(utterances: Sequence[Utterance], allows_repeats: bool) -> None:
    """Raise InputError if two rows would have one id. With `allows_repeats`, they may be of the same recording."""
    counts = Counter(utterance.id for utterance in (set(utterances) if allows_repeats else utterances))
    if repeated_ids := sorted(key for key, count in counts.items() if count > 1):
        raise InputError(f"several recordings have the id {format_truncated_list(repeated_ids)}; give each id once")
