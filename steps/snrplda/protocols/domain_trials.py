"""Trials among labeled speakers of the target domain, to evaluate a trained model on or to recalibrate it."""

from collections.abc import Sequence
from typing import NamedTuple

from snrplda.arrays import Array, encode_labels, label_connected_components, make_rng
from snrplda.errors import InputError
from snrplda.io.datadir import DataDir
from snrplda.protocols.trial_building import (
    MIN_SPEAKER_COUNT,
    UtteranceLabels,
    build_trials_from_pairs,
    find_impostors,
    read_utterance_labels,
    split_enrollment_and_test,
)
from snrplda.trials import NONTARGET, TARGET, Trials

import numpy as np

_ENROLLMENT_COUNTS = (1, 2, 2, 3)  # each speaker has one model with at most each of these numbers of recordings
_MAX_TESTS_PER_SPEAKER = 20
_MAX_NONTARGET_TRIALS = 200_000  # over all models, approximately


class Enrollment(NamedTuple):
    model_id: str
    utterance_id: str
    source_index: int  # shared by the augmentations and segments of one recording


class DomainProtocol(NamedTuple):
    trials: Trials
    enrollments: list[Enrollment]
    model_genders: dict[str, str]  # "" where the gender is unknown
    bias_warning: str  # why results on these trials are optimistic, if they are


def build_domain_protocol(data_dir: DataDir, utterance_ids: Sequence[str], copy_pairs: Array) -> DomainProtocol:
    """Return several models for each speaker of `utterance_ids`, with target and same-gender impostor trials.

    `copy_pairs` has the (pairs, 2) indices of the utterances that share audio.
    """
    rng = make_rng("folder")
    spk2gender = data_dir.read_genders()
    labels = _merge_copies(read_utterance_labels(data_dir, utterance_ids), copy_pairs)
    shuffled_rows = [rng.permutation(rows) for rows in labels.group_rows_by_speaker()]
    speaker_rows = [rows for rows in shuffled_rows if labels.has_several_sources(rows)]
    if len(speaker_rows) < MIN_SPEAKER_COUNT:
        raise InputError(
            f"{data_dir.path} needs two speakers with two different recordings each, as SPEAKER/[SESSION/]FILE; "
            f"it has {len(speaker_rows)}"
        )
    test_rows = np.concatenate([rows[:_MAX_TESTS_PER_SPEAKER] for rows in speaker_rows])
    test_labels = labels.select_rows(test_rows)
    impostors_per_model = _MAX_NONTARGET_TRIALS // (len(_ENROLLMENT_COUNTS) * len(speaker_rows)) + 1

    enrollments: list[Enrollment] = []
    model_genders = {}
    id_pairs: list[tuple[str, str]] = []
    trial_labels: list[int] = []
    for rows in speaker_rows:
        speaker_id = data_dir.utt2spk[utterance_ids[rows[0]]]
        speaker_labels = labels.select_rows(rows)
        impostors = find_impostors(
            test_labels.speakers, test_labels.genders, speaker_labels.speakers[0], speaker_labels.genders[0]
        )
        for model_index, max_enrollment_count in enumerate(_ENROLLMENT_COUNTS):
            model_id = f"{speaker_id}-model{model_index + 1}"
            model_genders[model_id] = spk2gender.get(speaker_id, "")
            is_enrollment, is_test = split_enrollment_and_test(speaker_labels, max_enrollment_count, rng)
            impostor_rows = rng.permutation(test_rows[impostors])[:impostors_per_model]
            if not is_enrollment.any():
                continue
            for row in rows[is_enrollment]:
                enrollments.append(Enrollment(model_id, utterance_ids[row], int(labels.sources[row])))
            target_rows = np.intersect1d(rows[is_test], test_rows)
            id_pairs += [(model_id, utterance_ids[row]) for row in (*target_rows, *impostor_rows)]
            trial_labels += [TARGET] * len(target_rows) + [NONTARGET] * len(impostor_rows)

    bias_warning = ""
    if single_session_count := sum(not labels.has_several_sessions(rows) for rows in speaker_rows):
        bias_warning = (
            f"{single_session_count} of {len(speaker_rows)} speakers have one session, "
            "which flatters their target trials."
        )
    return DomainProtocol(build_trials_from_pairs(id_pairs, trial_labels), enrollments, model_genders, bias_warning)


def _merge_copies(labels: UtteranceLabels, copy_pairs: Array) -> UtteranceLabels:
    """Return labels in which a speaker's copies of one recording have one source, and their sessions are one."""
    first_rows, second_rows = copy_pairs[np.equal(*labels.speakers[copy_pairs].T)].T

    def merge_labels(column: Array) -> Array:
        return label_connected_components(column[first_rows], column[second_rows], len(column))[column]

    sessions = encode_labels(zip(labels.speakers.tolist(), labels.sessions.tolist()))
    return labels._replace(sources=merge_labels(labels.sources), sessions=merge_labels(sessions))
