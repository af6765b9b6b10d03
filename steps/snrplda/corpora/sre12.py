"""The evaluation set of NIST SRE 2012, from its lists and its audio."""

import logging
import os
import shlex
import shutil
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from snrplda.corpora.corpus_writer import invalidate_corpus, write_evaluation_set
from snrplda.corpora.speaker_directories import find_corpus_audio, make_kaldi_ids, read_gender_column
from snrplda.corpora.sre12_lists import (
    ListEntry,
    SegmentChannel,
    get_segment_stem,
    read_enrollment_map,
    read_index,
    read_key,
)
from snrplda.data.recordings import Recording
from snrplda.errors import InputError, format_truncated_list
from snrplda.io.trial_lists import write_trials
from snrplda.options import option
from snrplda.protocols.corpus_trials import EvaluationProtocol
from snrplda.protocols.trial_building import build_trials_from_pairs
from snrplda.runtime.jobs import Jobs

import numpy as np

log = logging.getLogger(__name__)

_SPHERE_HEADER_BYTES = 1024


@dataclass(frozen=True)
class Sre12Options:
    key_path: str = option("", "the comma-separated key; without it the trials have no labels", flag="key")
    speaker_table: str = option(
        "", "comma-separated table of target speakers, with m or f in its second column", flag="speakers"
    )
    second_speaker_table: str = option("", "the release's second table of target speakers", flag="more-speakers")
    second_enrollment_map: str = option(
        "", "the release's second map of target speakers to files", flag="more-enrolment"
    )
    all_segments: bool = option(False, "also enroll the segments in the directories summed and 10sec")
    sph2pipe: str = option("sph2pipe", "the program that wav.scp calls for shorten-coded files")


class Sre12Evaluation(NamedTuple):
    protocol: EvaluationProtocol
    trial_conditions: list[tuple[int, ...]]  # the common conditions of each trial; an empty list without a key


def read_sre12(
    enrollment_path: Path, index_path: Path, audio_directories: Sequence[Path], options: Sre12Options
) -> Sre12Evaluation:
    """Return the trials of the index, with the segments that were found by name below `audio_directories`."""
    index_entries = read_index(index_path)
    key_entries = read_key(Path(options.key_path), index_entries) if options.key_path else []
    model_ids = {model_id for model_id, _ in index_entries}
    enrollment_entries = _read_enrollment_entries(enrollment_path, model_ids, options)
    genders = _read_model_genders(model_ids, options)
    audio_paths = [path for directory in audio_directories for path in find_corpus_audio(directory)]
    segment_channels = {segment_channel for _, segment_channel in index_entries + enrollment_entries}
    recordings = _locate_recordings(segment_channels, audio_paths, options.sph2pipe)

    enrollments = []
    for model_id, segment_channel in enrollment_entries:
        recording = recordings[segment_channel]
        gender = genders.get(model_id, "")
        enrollments.append(recording._replace(id=f"{model_id}-{recording.id}", speaker=model_id, gender=gender))
    id_pairs = [(model_id, recordings[test].id) for model_id, test in index_entries]
    trials = build_trials_from_pairs(id_pairs, [entry.label for entry in key_entries] if key_entries else None)
    recordings_by_id = {recording.id: recording for recording in recordings.values()}
    tests = [recordings_by_id[test_id] for test_id in trials.test_ids]
    return Sre12Evaluation(EvaluationProtocol(enrollments, tests, trials), [entry.conditions for entry in key_entries])


def write_sre12(output_directory: Path, evaluation: Sre12Evaluation, jobs: Jobs) -> None:
    """Write enroll, test, trials, and trials.ccN for each common condition N."""
    invalidate_corpus(output_directory)
    for stale_path in output_directory.glob("trials.cc[0-9]*"):
        stale_path.unlink()
    for condition in sorted({condition for conditions in evaluation.trial_conditions for condition in conditions}):
        rows = np.flatnonzero([condition in conditions for conditions in evaluation.trial_conditions])
        write_trials(output_directory / f"trials.cc{condition}", evaluation.protocol.trials.select_rows(rows))
    write_evaluation_set(output_directory, evaluation.protocol, jobs)


def _read_enrollment_entries(enrollment_path: Path, model_ids: set[str], options: Sre12Options) -> list[ListEntry]:
    """Return the segments to enroll for `model_ids`, from one or both enrollment maps."""
    entries = read_enrollment_map(enrollment_path)
    if options.second_enrollment_map:
        entries += read_enrollment_map(Path(options.second_enrollment_map))
    if missing_ids := sorted(model_ids - {model_id for model_id, _ in entries}):
        raise InputError(
            f"no enrollment map has the models {format_truncated_list(missing_ids)}; "
            "name the second map with --more-enrolment"
        )
    entries = [entry for entry in dict.fromkeys(entries) if entry[0] in model_ids]
    selected_entries = entries if options.all_segments else _select_preferred_segments(entries)
    log.info("%d summed and 10-second segments are excluded from enrollment", len(entries) - len(selected_entries))
    return selected_entries


def _select_preferred_segments(entries: Sequence[ListEntry]) -> list[ListEntry]:
    """Drop summed and 10-second segments, except one for a model that has no other (Pang and Mak, section 5.1)."""
    penalties = {segment_channel: _compute_penalty(segment_channel.segment) for _, segment_channel in entries}
    best_by_model = dict(sorted(entries, key=lambda entry: -penalties[entry[1]]))  # a model's last entry wins
    return [
        (model_id, segment_channel)
        for model_id, segment_channel in entries
        if penalties[segment_channel] == 0 or best_by_model[model_id] == segment_channel
    ]


def _compute_penalty(segment: str) -> int:
    """Return 0 for a regular segment. A summed segment has two speakers, which is worse than being short."""
    directory_names = PurePosixPath(segment.lower()).parts[:-1]
    penalty = 0
    if any("summed" in name for name in directory_names):
        penalty += 2
    if any("10sec" in name for name in directory_names):
        penalty += 1
    return penalty


def _read_model_genders(model_ids: set[str], options: Sre12Options) -> dict[str, str]:
    """Return the genders in the speaker tables, which must cover `model_ids` if any table is given."""
    table_paths = [Path(path) for path in (options.speaker_table, options.second_speaker_table) if path]
    genders: dict[str, str] = {}
    for path in table_paths:
        genders |= read_gender_column(path, ",", column_index=1)
    if table_paths and (missing_ids := sorted(model_ids - genders.keys())):
        raise InputError(
            f"--speakers gives no gender to the models {format_truncated_list(missing_ids)}; "
            "name the second table with --more-speakers"
        )
    return genders


def _locate_recordings(
    segment_channels: Collection[SegmentChannel], audio_paths: Sequence[Path], sph2pipe: str
) -> dict[SegmentChannel, Recording]:
    """Return a recording with the id SEGMENT-a or SEGMENT-b for each of `segment_channels`."""
    paths_by_stem = defaultdict(list)
    for path in audio_paths:
        paths_by_stem[path.stem].append(path)
    segments = sorted({segment_channel.segment for segment_channel in segment_channels})
    if missing_segments := [segment for segment in segments if get_segment_stem(segment) not in paths_by_stem]:
        raise InputError(
            f"{len(missing_segments)} segments are in no AUDIO directory: {format_truncated_list(missing_segments)}; "
            "add the directory that has them"
        )
    path_by_segment = {
        segment: _select_closest_path(segment, paths_by_stem[get_segment_stem(segment)]) for segment in segments
    }
    used_paths = sorted(set(path_by_segment.values()))
    id_by_path = dict(zip(used_paths, make_kaldi_ids([path.stem for path in used_paths])))
    entry_by_path = {path: _make_wav_scp_entry(path, sph2pipe) for path in used_paths}
    if any(entry.endswith("|") for entry in entry_by_path.values()) and not shutil.which(sph2pipe):
        log.warning("some files are shorten-coded, and %s is not on PATH; install it before the run", sph2pipe)

    recordings = {}
    for segment_channel in segment_channels:
        path = path_by_segment[segment_channel.segment]
        recording_id = f"{id_by_path[path]}-{segment_channel.channel_letter}"
        recordings[segment_channel] = Recording(
            recording_id, recording_id, entry_by_path[path], channel=segment_channel.channel
        )
    return recordings


def _select_closest_path(segment: str, candidates: Sequence[Path]) -> Path:
    """Return the candidate with the most directory names of `segment`. Releases of different years reuse file names."""
    directory_names = set(PurePosixPath(segment).parts[:-1])

    def count_common_names(path: Path) -> int:
        return len(directory_names.intersection(path.parts))

    distinct_paths = {os.path.realpath(path): path for path in candidates}.values()
    best_path, *other_paths = sorted(distinct_paths, key=lambda path: (count_common_names(path), path), reverse=True)
    if other_paths and count_common_names(best_path) == count_common_names(other_paths[0]):
        raise InputError(f"{segment} could be {best_path} or {other_paths[0]}; write its directory in the list")
    return best_path


def _make_wav_scp_entry(path: Path, sph2pipe: str) -> str:
    """Return `path`, or a decoding command if it is shorten-coded. That keeps both channels for the two-channel VAD."""
    with open(path, "rb") as file:
        header = file.read(_SPHERE_HEADER_BYTES)
    if header.startswith(b"NIST_1A") and b"shorten" in header:
        return f"{shlex.quote(sph2pipe)} -f wav -p {shlex.quote(str(path))} |"
    return str(path)
