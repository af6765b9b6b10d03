"""The scoring task for a directory of labeled speech, to evaluate a bundle on or to recalibrate it."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from snrplda.arrays import Array, Mapper
from snrplda.corpora.speaker_directories import open_speaker_directories
from snrplda.data.audio_lists import index_utterances
from snrplda.data.evaluation_groups import read_evaluation_trials
from snrplda.data.shared_audio import compute_signatures, find_shared_audio
from snrplda.errors import InputError, format_truncated_list
from snrplda.inference.scoring_tasks import ScoringTask, read_data_dir_task
from snrplda.inference.system import System
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.datadir import DataDir
from snrplda.protocols.domain_trials import build_domain_protocol

import numpy as np

log = logging.getLogger(__name__)

_TRIAL_SIDES = ("enroll", "test")


def has_trial_list(directory: Path) -> bool:
    """Return whether `directory` has the layout of run.sh --data. A file `trials` beside speakers is not that."""
    return (directory / "trials").is_file() and any((directory / name / "wav.scp").exists() for name in _TRIAL_SIDES)


def make_directory_task(
    directory: Path, systems: Iterable[System], audio_options: AudioOptions, mapper: Mapper
) -> tuple[ScoringTask, Sequence[str]]:
    """Return the task, and the speaker of each test. Where speakers are unknown, each test is its own speaker.

    `directory` has enroll, test and trials; or it is a data directory; or it holds SPEAKER/[SESSION/]FILE. In the last
    two cases the trials are generated. No trial has the same audio on both sides. Raise InputError if one of `systems`
    was trained on a recording in `directory`.
    """
    if has_trial_list(directory):
        trials = read_evaluation_trials(directory)
        task = read_data_dir_task(trials, directory / "enroll", directory / "test", audio_options)
        utterances = task.list_utterances()
        task = _drop_trials_of_copies(task, utterances, _find_copies(directory, utterances, systems, mapper))
        return task, task.trials.test_ids

    data_dir = DataDir(directory) if (directory / "wav.scp").is_file() else open_speaker_directories(directory)
    utterances_by_id = index_utterances(data_dir, audio_options)
    utterance_ids = sorted(utterances_by_id.keys() & data_dir.utt2spk.keys())
    utterances = [utterances_by_id[utterance_id] for utterance_id in utterance_ids]
    copy_pairs = _find_copies(directory, utterances, systems, mapper)
    if copy_ids := sorted({utterance_ids[later] for earlier, later in copy_pairs if earlier < later}):
        examples = format_truncated_list(copy_ids)
        log.warning("%d recordings are copies of others, and are never paired with them: %s", len(copy_ids), examples)
    protocol = build_domain_protocol(data_dir, utterance_ids, copy_pairs)
    enrollments = [
        (model_id, utterances_by_id[utterance_id], source_index)
        for model_id, utterance_id, source_index in protocol.enrollments
    ]
    task = ScoringTask(protocol.trials, enrollments, utterances_by_id, protocol.model_genders, protocol.bias_warning)
    task = _drop_trials_of_copies(task, utterances, copy_pairs)
    return task, [data_dir.utt2spk[test_id] for test_id in task.trials.test_ids]


def _find_copies(directory: Path, utterances: Sequence[Utterance], systems: Iterable[System], mapper: Mapper) -> Array:
    """Return the index pairs of the `utterances` that share audio. Raise InputError for a training recording."""
    signatures = compute_signatures(utterances, mapper)
    for training_signatures in (system.training_signatures for system in systems):
        if not training_signatures:
            log.warning("this bundle is too old to recognize its training data; give none of its training speakers")
            break
        indices = np.unique(signatures.find_matches(training_signatures)[:, 0])
        if training_ids := [utterances[index].id for index in indices]:
            raise InputError(
                f"the model was trained on {len(training_ids)} of the {len(utterances)} recordings in {directory}: "
                f"{format_truncated_list(training_ids)}. That biases the scores of their speakers; remove all "
                "recordings of those speakers"
            )
    return find_shared_audio(utterances, utterances, (signatures, signatures))


def _drop_trials_of_copies(task: ScoringTask, utterances: Sequence[Utterance], copy_pairs: Array) -> ScoringTask:
    """Return `task` without the trials whose test shares audio with an enrollment recording of their model."""
    copies = defaultdict(list)
    for index, copy_index in copy_pairs.tolist():
        copies[utterances[index]].append(utterances[copy_index])
    trials = task.trials
    model_indices = {model_id: index for index, model_id in enumerate(trials.model_ids)}
    test_indices = {task.tests[test_id]: index for index, test_id in enumerate(trials.test_ids)}
    dropped_keys = [
        model_indices[model_id] * len(test_indices) + test_indices[copy]
        for model_id, utterance, _ in task.enrollments
        for copy in copies[utterance]
        if copy in test_indices and model_id in model_indices
    ]
    is_dropped = np.isin(trials.compute_keys(), dropped_keys)
    if not is_dropped.any():
        return task
    message = (
        f"In {is_dropped.sum()} of {len(trials)} trials the test is a copy of an enrollment recording, as in "
        f"{trials.format_trial(int(is_dropped.argmax()))}"
    )
    if not trials.is_target[~is_dropped].any():
        raise InputError(f"{message}, and no other target trial remains; test on other recordings")
    log.warning("%s; those trials are left out", message)
    bias_warning = f"{task.bias_warning} {message}. Those trials are left out.".lstrip()
    return task._replace(trials=trials.select_rows(np.flatnonzero(~is_dropped)), bias_warning=bias_warning)
