"""The command `snrplda score`, which steps/score_bundle.py also runs."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from snrplda.cli.shared_options import ThresholdOptions
from snrplda.errors import InputError, UsageError
from snrplda.inference.bad_files import BadFileHandler, BadFileOptions
from snrplda.inference.batch_embedding import BatchEmbeddingOptions
from snrplda.inference.batch_scoring import TrialDecision, score_task
from snrplda.inference.bundle_loading import ModelIdentity, read_bundle
from snrplda.inference.decisions import OperatingPoint
from snrplda.inference.identification import EnrollmentDatabase
from snrplda.inference.scoring_tasks import ScoringTask, read_data_dir_task, read_file_pair_task, read_test_utterances
from snrplda.inference.stored_tasks import attach_enrolled_speakers, attach_stored_vectors
from snrplda.inference.verifier import Verifier
from snrplda.input_guard import input_guard
from snrplda.io.audio import AudioOptions
from snrplda.io.record_tables import escape_csv_text, write_csv, write_json_lines
from snrplda.io.trial_lists import read_trials, warn_about_silent_trials, write_scores
from snrplda.options import option
from snrplda.runtime.jobs import Jobs

_COLUMNS = (*TrialDecision._fields, "model", "model_id")
# Two ids, which may be quoted, and the score as group 1.
_SCORE_LINE = re.compile(rb'(?:(?:"(?:[^"]|"")*"|\S+)[ \t]+){2}([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*')
_SAMPLED_BYTES = 1 << 16


@dataclass(frozen=True)
class BatchOptions(BatchEmbeddingOptions):
    root: str = option("", "directory that the paths in a list of pairs start from; by default the working directory")
    database_path: str = option("", "enrollment database whose speakers the trials name", flag="people")
    vectors_path: str = option(
        "", "output of `snrplda embed` whose ids the trials name, in place of audio", flag="vectors"
    )
    quality_path: str = option("", "the --quality file that was written with --vectors", flag="quality")
    gender: str = option("", "f or m, for a gender-dependent system without spk2gender")
    output_format: Literal["auto", "kaldi", "csv", "jsonl"] = option(
        "auto", "csv and jsonl add the decision, SNR and reason; auto follows the extension of SCORES", flag="format"
    )


def run_score(
    model: str,
    inputs: list[str],
    scores_path: Annotated[str, "SCORES"],
    options: BatchOptions,
    threshold_options: ThresholdOptions,
    bad_file_options: BadFileOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> None:
    """Score trials with a bundle, or with `pretrained`.

    INPUTS is ENROLL_DATA TEST_DATA TRIALS, where a model is a speaker of ENROLL_DATA. Or it is one list with a pair of
    audio files on each line, such as VoxCeleb's. With --people, omit ENROLL_DATA, or put a name first in each pair.

    Example: snrplda score pretrained pairs.txt scores.csv
    """
    output_format = _choose_format(options, scores_path)
    operating_point = threshold_options.operating_point
    _check_arguments(inputs, options)
    if output_format == "kaldi" and operating_point != OperatingPoint():
        raise UsageError("a threshold applies to decisions, which only a .csv or .jsonl file has; name one as SCORES")
    task = _read_task(inputs, options, audio_options)
    bad_files = BadFileHandler(bad_file_options)
    if options.database_path or options.vectors_path or options.gender:
        verifier = Verifier.from_bundle(model, options.gender, options.extractor)
        systems = {"": verifier.system}
        if options.database_path:
            task = attach_enrolled_speakers(task, EnrollmentDatabase(verifier, options.database_path))
        if options.vectors_path:
            task = attach_stored_vectors(task, verifier, options.vectors_path, options.quality_path)
    else:
        systems = read_bundle(model)
    if not options.vectors_path:
        is_pair_list = len(inputs) == 1
        bad_files.check_files_exist(
            task.list_utterances(), "name their directory with --root" if is_pair_list else "correct wav.scp"
        )
    for system in systems.values():
        operating_point.compute_threshold(system)  # fails before the work if the model lacks it
    input_guard.check_output(scores_path)  # the writers check this too, but only after the work
    _check_replaceable(scores_path)

    batch = score_task(systems, task, options, jobs, bad_files)
    warn_about_silent_trials(batch.trials, batch.scores)
    if output_format == "kaldi":
        write_scores(scores_path, batch.trials, batch.scores, jobs.core_count)
    else:
        decisions = batch.iterate_decisions(operating_point)
        _write_decisions(scores_path, output_format, decisions, ModelIdentity.from_bundle(model))
    bad_files.raise_if_skipped()


def _choose_format(options: BatchOptions, scores_path: str) -> str:
    if options.output_format != "auto":
        return options.output_format
    return {".csv": "csv", ".jsonl": "jsonl", ".json": "jsonl"}.get(Path(scores_path).suffix.lower(), "kaldi")


def _check_arguments(inputs: list[str], options: BatchOptions) -> None:
    if bool(options.vectors_path) != bool(options.quality_path):
        raise UsageError("give --vectors and --quality together, as `snrplda embed --output --quality` wrote them")
    forms = {1: "one list of pairs"}
    if options.database_path and not options.vectors_path:
        forms[2] = "TEST_DATA TRIALS"
    elif not options.vectors_path:
        forms[3] = "ENROLL_DATA TEST_DATA TRIALS"
    if len(inputs) not in forms:
        raise UsageError(
            f"INPUTS has {len(inputs)} arguments; between MODEL and SCORES, give {', or '.join(forms.values())}"
        )


def _read_task(inputs: list[str], options: BatchOptions, audio_options: AudioOptions) -> ScoringTask:
    trials = read_trials(inputs[-1])
    match inputs:
        case enrollment_path, test_path, _:
            return read_data_dir_task(trials, Path(enrollment_path), Path(test_path), audio_options)
        case test_path, _:
            return ScoringTask(trials, [], read_test_utterances(trials, Path(test_path), audio_options), {})
    return read_file_pair_task(trials, options.root, audio_options)


def _write_decisions(
    path: str, output_format: str, decisions: Iterable[TrialDecision], identity: ModelIdentity
) -> None:
    if output_format == "jsonl":
        write_json_lines(path, (dict(zip(_COLUMNS, (*decision, *identity))) for decision in decisions))
        return
    escape_text = cache(escape_csv_text)
    rows = (
        (escape_text(speaker), escape_text(test), *values, *map(escape_text, identity))
        for speaker, test, *values in decisions
    )
    write_csv(path, chain([_COLUMNS], rows))


def _check_replaceable(scores_path: str) -> None:
    """Raise InputError if `scores_path` is a file with anything but an earlier output of this command."""
    if scores_path.startswith("/dev/std") or not os.path.isfile(scores_path) or not os.path.getsize(scores_path):
        return
    with input_guard.suspend(), open(scores_path, "rb") as file:
        lines = file.read(_SAMPLED_BYTES).splitlines()
        if file.read(1):
            lines.pop()  # it may be truncated
    if lines and all(column.encode() in lines[0] for column in _COLUMNS):  # CSV or JSON Lines
        return
    matches = [_SCORE_LINE.fullmatch(line) for line in lines if line.strip()]
    # A third column with only integers holds labels or ids.
    has_only_integers = all(match[1].lstrip(b"-+").isdigit() for match in matches if match)
    if not all(matches) or has_only_integers:
        raise InputError(f"SCORES={scores_path} exists and is not a score file; name another output, or remove it")
