"""Embedding the recordings of a scoring task, in parallel jobs and in bounded memory."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from snrplda.arrays import Array, split_range_for_workers
from snrplda.dsp.waveform import ChannelPair
from snrplda.errors import InputError, SeveralSpeakers, SpeakerMismatch, format_truncated_list
from snrplda.inference.bad_files import BadFileHandler
from snrplda.inference.decisions import ScoredTrials
from snrplda.inference.embedder import concatenate_embeddings
from snrplda.inference.hypothesis_scoring import EnrolledModels, HypothesisTrials
from snrplda.inference.recording_analysis import (
    MAX_BATCH_SAMPLES,
    AnalyzedRecording,
    RecordingAnalyzer,
    Voice,
    batch_recordings,
)
from snrplda.inference.scoring_tasks import ScoringTask
from snrplda.inference.system import RecordingEmbeddings, System
from snrplda.inference.voice_selection import VoiceConstraints, select_voices
from snrplda.io.audio import Utterance
from snrplda.options import option
from snrplda.runtime.jobs import Jobs
from snrplda.trials import find_indices

import numpy as np

log = logging.getLogger(__name__)

_RECORDINGS_PER_TASK = 32
_REFUSAL_CAUSES = {
    SeveralSpeakers: "more than one speaker could be meant",
    SpeakerMismatch: "their recordings do not match one another (--allow-mismatch accepts them)",
}


@dataclass(frozen=True)
class ExternalExtractorOptions:
    extractor: str = option("", "the external embedding command, for a system that was trained with one")


@dataclass(frozen=True)
class MismatchOptions:
    allows_mismatch: bool = option(
        False, "enroll recordings as one speaker even if their voices do not match", flag="allow-mismatch"
    )


@dataclass(frozen=True)
class BatchEmbeddingOptions(MismatchOptions, ExternalExtractorOptions):
    pass


class SystemTrials(NamedTuple):
    """The trials that one system of a bundle scores."""

    gender: str  # the system's key in the bundle
    system: System
    rows: Array  # in the task's trials
    trials: HypothesisTrials
    has_model: Array  # (trials,) false where the speaker to enroll is ambiguous, so that the trial gives no evidence

    def compute_scores(self) -> ScoredTrials:
        return ScoredTrials(self.system, self.trials, self.has_model)


def embed_trials(
    systems: Mapping[str, System],
    task: ScoringTask,
    options: BatchEmbeddingOptions,
    jobs: Jobs,
    bad_files: BadFileHandler | None = None,
) -> Iterator[SystemTrials]:
    """Yield the embedded trials of each system that has any. `systems` is a bundle's, by gender.

    A trial is omitted if `bad_files` skips its test, or every recording of its model.
    """
    system_indices = assign_systems(systems, task)
    for system_index, (gender, system) in enumerate(systems.items()):
        rows = np.flatnonzero(system_indices[task.trials.model_indices] == system_index)
        if not len(rows):
            continue
        subtask = task.select_rows(rows)
        analyzer = RecordingAnalyzer(system, options.extractor)
        recordings = _analyze_task(analyzer, subtask, jobs, bad_files or BadFileHandler())
        subtask = subtask._replace(enrollments=[row for row in subtask.enrollments if row[1] in recordings])
        usable_rows = _find_usable_rows(subtask, recordings)
        if len(usable_rows):
            trials, has_model = _build_trials(
                system, subtask.select_rows(usable_rows), recordings, options.allows_mismatch
            )
            yield SystemTrials(gender, system, rows[usable_rows], trials, has_model)


def assign_systems(systems: Mapping[str, System], task: ScoringTask) -> Array:
    """Return the index in `systems` of the one that scores each model."""
    model_ids = task.trials.model_ids
    if "" in systems:
        genders = [""] * len(model_ids)
    else:
        genders = [task.model_genders.get(model_id, "") for model_id in model_ids]
    system_indices = find_indices(genders, list(systems))
    if unassigned_ids := [model_id for model_id, index in zip(model_ids, system_indices) if index < 0]:
        raise InputError(
            f"the model is for the genders {', '.join(systems)}, "
            f"and spk2gender gives none to {format_truncated_list(unassigned_ids)}"
        )
    return system_indices


def _analyze_task(
    analyzer: RecordingAnalyzer, task: ScoringTask, jobs: Jobs, bad_files: BadFileHandler
) -> dict[Utterance, AnalyzedRecording]:
    """Return the analysis of each utterance that is not skipped. It is computed once, however often it is used."""
    utterances = task.list_utterances()
    if task.analyses is not None:
        return {utterance: task.analyses[utterance.id] for utterance in utterances}
    enrollment_count = len({utterance for _, utterance, _ in task.enrollments})
    enrollments = _analyze_utterances(analyzer, utterances[:enrollment_count], jobs, bad_files, is_enrollment=True)
    tests = utterances[enrollment_count:]
    if task.test_embeddings is not None:
        return enrollments | _find_test_voices(analyzer, tests, task.test_embeddings, jobs)
    return enrollments | _analyze_utterances(analyzer, tests, jobs, bad_files, is_enrollment=False)


def _find_test_voices(
    analyzer: RecordingAnalyzer, tests: Sequence[Utterance], embeddings: Mapping[str, RecordingEmbeddings], jobs: Jobs
) -> dict[Utterance, AnalyzedRecording]:
    def find_voices(test: Utterance) -> AnalyzedRecording:
        return analyzer.find_voices(test.read_channel_pair(), embeddings[test.id])

    return dict(zip(tests, jobs.each(find_voices, tests, "tests", max_batch_size=_RECORDINGS_PER_TASK), strict=True))


def _find_usable_rows(task: ScoringTask, recordings: Mapping[Utterance, AnalyzedRecording]) -> Array:
    trials = task.trials
    enrolled_ids = task.enrolled_speakers or {model_id for model_id, _, _ in task.enrollments}
    has_model = np.array([model_id in enrolled_ids for model_id in trials.model_ids])
    has_test = np.array([task.tests[test_id] in recordings for test_id in trials.test_ids])
    return np.flatnonzero(has_model[trials.model_indices] & has_test[trials.test_indices])


def _build_trials(
    system: System, task: ScoringTask, recordings: Mapping[Utterance, AnalyzedRecording], allows_mismatch: bool
) -> tuple[HypothesisTrials, Array]:
    """Return the trials of `task`, and `SystemTrials.has_model`."""
    trials = task.trials
    refusals: dict[str, InputError] = {}
    if task.enrolled_speakers:
        models = EnrolledModels.from_speakers([task.enrolled_speakers[model_id] for model_id in trials.model_ids])
    else:
        model_ids, utterances, source_indices = zip(*task.enrollments)
        constraints = VoiceConstraints(allows_mismatch=allows_mismatch)
        voices, refusals = _select_model_voices(system, model_ids, utterances, recordings, constraints)
        embeddings = concatenate_embeddings(voice.embeddings for voice in voices)
        models = EnrolledModels(embeddings, find_indices(model_ids, trials.model_ids), np.array(source_indices))
    tests = [recordings[task.tests[test_id]] for test_id in trials.test_ids]
    hypothesis_trials = HypothesisTrials.from_tests(models, tests, trials.model_indices, trials.test_indices)
    # Only a model that may be of the wrong speaker altogether loses its evidence against claims.
    ambiguous = {key: error for key, error in refusals.items() if system.diarization and type(error) is SeveralSpeakers}
    _warn_about_refusals(ambiguous, "give no evidence")
    _warn_about_refusals({key: refusals[key] for key in refusals if key not in ambiguous}, "accept nobody")
    model_refusals = {
        index: f"the enrollment is refused: {str(refusals[model_id]).partition(';')[0]}"
        for index, model_id in enumerate(trials.model_ids)
        if model_id in refusals
    }
    has_model = np.array([model_id not in ambiguous for model_id in trials.model_ids])[trials.model_indices]
    return hypothesis_trials._replace(model_refusals=model_refusals), has_model


def _select_model_voices(
    system: System,
    model_ids: Sequence[str],
    utterances: Sequence[Utterance],
    recordings: Mapping[Utterance, AnalyzedRecording],
    constraints: VoiceConstraints,
) -> tuple[list[Voice], dict[str, InputError]]:
    """Return the voice to enroll from each of `utterances`, and the error of each model that is refused."""
    rows_by_model = defaultdict(list)
    for row, model_id in enumerate(model_ids):
        rows_by_model[model_id].append(row)
    voices = [recordings[utterance].whole for utterance in utterances]
    refusals: dict[str, InputError] = {}
    for model_id, rows in rows_by_model.items():
        names = [utterances[row].id for row in rows]
        try:
            model_voices = select_voices(system, names, [recordings[utterances[row]] for row in rows], constraints)
        except (SeveralSpeakers, SpeakerMismatch) as error:
            refusals[model_id] = error
        else:
            for row, voice in zip(rows, model_voices):
                voices[row] = voice
    return voices, refusals


def _warn_about_refusals(refusals: Mapping[str, InputError], consequence: str) -> None:
    for error_type, cause in _REFUSAL_CAUSES.items():
        if model_ids := [model_id for model_id, error in refusals.items() if isinstance(error, error_type)]:
            log.warning(
                "%d models %s, since %s: %s", len(model_ids), consequence, cause, format_truncated_list(model_ids)
            )


def _analyze_utterances(
    analyzer: RecordingAnalyzer,
    utterances: Sequence[Utterance],
    jobs: Jobs,
    bad_files: BadFileHandler,
    is_enrollment: bool,
) -> dict[Utterance, AnalyzedRecording]:
    read_utterance = bad_files.wrap_function(Utterance.read_channel_pair)

    def analyze_shard(shard: slice) -> list[AnalyzedRecording | InputError]:
        errors: dict[Utterance, InputError] = {}

        def read_recordings() -> Iterator[ChannelPair]:
            for utterance in utterances[shard]:
                if isinstance(recording := read_utterance(utterance), InputError):
                    errors[utterance] = recording
                else:
                    yield recording

        batches = batch_recordings(read_recordings(), MAX_BATCH_SAMPLES)
        analyses = iter([recording for batch in batches for recording in analyzer(batch, is_enrollment)])
        return [errors.get(utterance) or next(analyses) for utterance in utterances[shard]]

    shards = split_range_for_workers(len(utterances), _RECORDINGS_PER_TASK, jobs.concurrency, min_size=4)
    results = jobs.map(analyze_shard, shards, "enrollment" if is_enrollment else "tests")
    return dict(bad_files.drop_errors(utterances, chain.from_iterable(results)))
