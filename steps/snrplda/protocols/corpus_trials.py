"""The training split and the evaluation trials of a corpus that has no trial list of its own."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import NamedTuple

from snrplda.arrays import make_rng
from snrplda.data.recordings import Recording, group_by_session, group_by_speaker
from snrplda.errors import InputError, format_truncated_list
from snrplda.options import option
from snrplda.protocols.trial_building import MIN_SPEAKER_COUNT, build_trials_by_test, find_impostors
from snrplda.trials import Trials

import numpy as np

log = logging.getLogger(__name__)

_MAX_MODELS_PER_SPEAKER = 10


@dataclass(frozen=True)
class SpeakerSplitOptions:
    evaluation_fraction: float = option(
        0.25, "fraction of the speakers reserved for evaluation", low=0.01, high=0.9, flag="eval-share"
    )


@dataclass(frozen=True)
class CorpusTrialOptions:
    max_enrollment_count: int = option(
        5, "maximum recordings per model; never more than half of a session", low=1, flag="enroll-recordings"
    )
    max_test_count: int = option(1000, "maximum test recordings, before noise is added", low=2, flag="max-tests")
    max_trial_count: int = option(50000, "maximum trials in each test condition", low=4, flag="max-trials")


class EvaluationProtocol(NamedTuple):
    enrollments: list[Recording]  # their `speaker` is the model id
    tests: list[Recording]
    trials: Trials
    bias_warning: str = ""  # why results on these trials are optimistic, if they are


def split_speakers(
    recordings: Sequence[Recording], options: SpeakerSplitOptions
) -> tuple[list[Recording], list[Recording]]:
    """Return (training recordings, evaluation recordings), which have no speaker in common.

    Speakers with several sessions are preferred for evaluation. Each gender with enough speakers is split separately.
    """
    recordings_by_speaker = group_by_speaker(recordings)
    usable_speakers = [speaker for speaker, group in recordings_by_speaker.items() if len(group) > 1]
    if len(usable_speakers) < 2 * MIN_SPEAKER_COUNT:
        raise InputError(
            f"too few speakers: {len(usable_speakers)} of {len(recordings_by_speaker)} have two or more recordings, "
            f"and training and evaluation need {MIN_SPEAKER_COUNT} such speakers each; "
            "add speakers, or split long recordings into segments"
        )

    def rank_speaker(speaker: str) -> tuple[bool, float]:
        return _has_single_session(recordings_by_speaker[speaker]), make_rng("split", speaker).random()

    usable_speakers.sort(key=rank_speaker)
    strata = []
    for gender in ("f", "m", ""):
        speakers = [speaker for speaker in usable_speakers if recordings_by_speaker[speaker][0].gender == gender]
        if len(speakers) >= 2 * MIN_SPEAKER_COUNT:
            strata.append(speakers)

    evaluation_speakers: set[str] = set()
    for speakers in strata or [usable_speakers]:
        requested_count = max(round(options.evaluation_fraction * len(speakers)), MIN_SPEAKER_COUNT)
        evaluation_speakers.update(speakers[: min(requested_count, len(speakers) - MIN_SPEAKER_COUNT)])
    train = [recording for recording in recordings if recording.speaker not in evaluation_speakers]
    evaluation = [recording for recording in recordings if recording.speaker in evaluation_speakers]
    return train, evaluation


def build_evaluation_protocol(recordings: Sequence[Recording], options: CorpusTrialOptions) -> EvaluationProtocol:
    """Return models, tests and trials among `recordings`. Target trials cross sessions if the speaker has several."""
    recordings_by_speaker = {
        speaker: group for speaker, group in group_by_speaker(recordings).items() if len(group) > 1
    }
    if len(recordings_by_speaker) < MIN_SPEAKER_COUNT:
        raise InputError(
            f"too few speakers: evaluation needs {MIN_SPEAKER_COUNT} with two or more recordings each, "
            f"and has {len(recordings_by_speaker)}"
        )
    models = []
    tests_per_speaker = []
    for group in recordings_by_speaker.values():
        speaker_models, speaker_tests = _split_sessions(group, options.max_enrollment_count)
        models += speaker_models
        tests_per_speaker.append(speaker_tests)
    # Round-robin order keeps the speakers balanced when the list is truncated.
    interleaved_tests = [test for test in chain.from_iterable(zip_longest(*tests_per_speaker)) if test]
    tests = sorted(interleaved_tests[: min(options.max_test_count, options.max_trial_count // 2)])

    single_session_speakers = {
        speaker for speaker, group in recordings_by_speaker.items() if _has_single_session(group)
    }
    bias_warning = ""
    if single_session_speakers:
        bias_warning = (
            f"{len(single_session_speakers)} of {len(recordings_by_speaker)} evaluation speakers "
            f"({format_truncated_list(sorted(single_session_speakers), 3)}) have no second session "
            "folder, so their target trials may share a session, which flatters the results."
        )
        log.warning("%s", bias_warning)

    trials_per_test = options.max_trial_count // len(tests)
    trials = _draw_trials([model[0] for model in models], tests, single_session_speakers, trials_per_test)
    used_model_ids = set(trials.model_ids)
    trials = replace(trials, model_identities={_get_model_id(model[0]): model[0].speaker for model in models})
    enrollments = [
        recording._replace(speaker=_get_model_id(recording))
        for recording in chain.from_iterable(models)
        if _get_model_id(recording) in used_model_ids
    ]
    return EvaluationProtocol(enrollments, tests, trials, bias_warning)


def _has_single_session(recordings: Sequence[Recording]) -> bool:
    return len(group_by_session(recordings)) < 2


def _get_model_id(recording: Recording) -> str:
    return recording.session or recording.speaker


def _split_sessions(
    recordings: Sequence[Recording], max_enrollment_count: int
) -> tuple[list[list[Recording]], list[Recording]]:
    """Return one speaker's models, at most one per session, and the remaining recordings as shuffled tests."""
    models: list[list[Recording]] = []
    tests: list[Recording] = []
    singleton_count = 0
    for session in group_by_session(recordings).values():
        if len(session) == 1:  # such sessions alternate between enrollment and test
            singleton_count += 1
            enrollment_count = singleton_count % 2
        else:
            enrollment_count = min(len(session) // 2, max_enrollment_count)
        if enrollment_count and len(models) < _MAX_MODELS_PER_SPEAKER:
            models.append(session[:enrollment_count])
            tests += session[enrollment_count:]
        else:
            tests += session
    order = make_rng("tests", recordings[0].speaker).permutation(len(tests))
    return models, [tests[index] for index in order]


def _draw_trials(
    models: Sequence[Recording],
    tests: Sequence[Recording],
    single_session_speakers: Collection[str],
    trials_per_test: int,
) -> Trials:
    """Return trials sorted by model and test. `models` has one recording of each model.

    At most half of the `trials_per_test` are targets.
    """
    model_speakers = np.array([model.speaker for model in models])
    model_sessions = np.array([model.session for model in models])
    model_genders = np.array([model.gender for model in models])
    models_per_test = []
    for test in tests:
        rng = make_rng("trials", test.id)
        is_target = model_speakers == test.speaker
        if test.speaker not in single_session_speakers:
            is_target &= model_sessions != test.session
        targets = rng.permutation(np.flatnonzero(is_target))[: trials_per_test // 2]
        impostors = rng.permutation(find_impostors(model_speakers, model_genders, test.speaker, test.gender))
        models_per_test.append(np.r_[targets, impostors][:trials_per_test])
    trials = build_trials_by_test(
        [_get_model_id(model) for model in models],
        [test.id for test in tests],
        models_per_test,
        model_speakers,
        test_speakers=np.array([test.speaker for test in tests]),
    )
    return trials.select_rows(np.lexsort((trials.test_indices, trials.model_indices)))
