"""What the generators of trials share: utterance labels, speaker splits, impostor selection and trial assembly."""

from collections.abc import Sequence
from typing import NamedTuple

from snrplda.arrays import Array, encode_labels, label_connected_components
from snrplda.data.selection import read_source_indices
from snrplda.errors import InputError
from snrplda.io.datadir import DataDir
from snrplda.trials import NONTARGET, TARGET, Trials

import numpy as np

MIN_SPEAKER_COUNT = 2  # with fewer there is no non-target trial, and no between-speaker variance to train on


class UtteranceLabels(NamedTuple):
    """Integer labels and masks, each of shape (utterance_count,)."""

    speakers: Array
    sources: Array  # the augmentations of one recording share an index
    sessions: Array
    genders: Array
    can_enroll: Array
    can_test: Array

    def select_rows(self, rows: Array) -> UtteranceLabels:
        return UtteranceLabels(*(column[rows] for column in self))

    def group_rows_by_speaker(self) -> list[Array]:
        """Return the ascending row indices of each speaker, in order of speaker index."""
        sorted_rows = np.argsort(self.speakers, kind="stable")
        end_offsets = np.cumsum(np.bincount(self.speakers))
        return np.split(sorted_rows, end_offsets)[:-1]  # the remainder after the last offset is empty

    def has_several_sources(self, rows: Array) -> bool:
        """Whether `rows` come from at least two recordings, as a target trial requires."""
        return bool(np.ptp(self.sources[rows]))

    def has_several_sessions(self, rows: Array) -> bool:
        return bool(np.ptp(self.sessions[rows]))


class SpeakerHoldOut(NamedTuple):
    """The speakers reserved for trials. Both arrays have the shape (speaker_count,)."""

    identities: Array  # a speaker and its speed-perturbed versions share an index
    is_held_out: Array


def read_utterance_labels(data_dir: DataDir, utterance_ids: Sequence[str]) -> UtteranceLabels:
    """Return the labels of `utterance_ids`, indexed by first appearance. Each utterance may enroll and be a test."""
    speaker_ids = [data_dir.utt2spk[utterance_id] for utterance_id in utterance_ids]
    utt2session = data_dir.read_optional_table("utt2session")
    spk2gender = data_dir.read_genders()
    return UtteranceLabels(
        speakers=encode_labels(speaker_ids),
        sources=read_source_indices(data_dir, utterance_ids),
        sessions=encode_labels(map(utt2session.get, utterance_ids)),
        genders=encode_labels(map(spk2gender.get, speaker_ids)),
        can_enroll=np.ones(len(utterance_ids), bool),
        can_test=np.ones(len(utterance_ids), bool),
    )


def hold_out_speakers(labels: UtteranceLabels, fraction: float, rng: np.random.Generator) -> SpeakerHoldOut:
    """Draw a `fraction` of the speakers for trials; with `fraction=0`, all of them take part.

    Speakers that share a source recording, as after speed perturbation, are one identity and are held out together.
    """
    speaker_count = int(labels.speakers.max()) + 1
    source_count = int(labels.sources.max()) + 1
    source_nodes = labels.sources + speaker_count
    identities = label_connected_components(labels.speakers, source_nodes, speaker_count + source_count)[:speaker_count]
    if not fraction:
        return SpeakerHoldOut(identities, np.ones(speaker_count, bool))

    identity_count = int(identities.max()) + 1
    held_out_count = max(round(fraction * identity_count), MIN_SPEAKER_COUNT)
    if identity_count - held_out_count < MIN_SPEAKER_COUNT:
        raise InputError(
            f"{identity_count} speakers are too few to hold some out for calibration with --hold-out={fraction:g}; "
            f"give at least {2 * MIN_SPEAKER_COUNT}, or a dev set"
        )
    is_identity_held_out = rng.permutation(identity_count) < held_out_count
    return SpeakerHoldOut(identities, is_identity_held_out[identities])


def split_enrollment_and_test(
    labels: UtteranceLabels, max_enrollment_count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the masks (is_enrollment, is_test) over the utterances of one speaker.

    Up to `max_enrollment_count` source recordings of one random session enroll, and the other sessions are the tests.
    A single session is split by source, and at most half of it enrolls. If one mask would be empty, both are.
    """
    sessions = sorted(set(labels.sessions.tolist()))
    in_session = labels.sessions == sessions[rng.integers(len(sessions))]
    candidate_sources = sorted(set(labels.sources[in_session & labels.can_enroll].tolist()))
    shuffled_sources = rng.permutation(candidate_sources)
    if len(sessions) > 1:
        is_selected = np.isin(labels.sources, shuffled_sources[:max_enrollment_count])
        is_test = ~in_session & labels.can_test
    else:
        source_count = len(set(labels.sources.tolist()))
        is_selected = np.isin(labels.sources, shuffled_sources[: min(max_enrollment_count, source_count // 2)])
        is_test = ~is_selected & labels.can_test
    is_enrollment = is_selected & labels.can_enroll
    return is_enrollment & is_test.any(), is_test & is_enrollment.any()


def find_impostors(candidate_speakers: Array, candidate_genders: Array, speaker: object, gender: object) -> Array:
    """Return the indices of the candidates that have `gender` and are not `speaker`.

    If there is no such candidate, return those of all other speakers.
    """
    is_other_speaker = candidate_speakers != speaker
    is_same_gender_impostor = is_other_speaker & (candidate_genders == gender)
    return np.flatnonzero(is_same_gender_impostor if is_same_gender_impostor.any() else is_other_speaker)


def build_trials_by_test(
    model_ids: list[str],
    test_ids: list[str],
    models_per_test: Sequence[Array],
    model_speakers: Array,
    test_speakers: Array,
) -> Trials:
    """Return the trials of each test i against the model indices `models_per_test[i]`, in that order.

    A trial is a target where `model_speakers` (model_count,) and `test_speakers` (test_count,) agree.
    """
    model_indices = np.concatenate(models_per_test)
    test_indices = np.repeat(np.arange(len(test_ids)), [len(models) for models in models_per_test])
    is_target = model_speakers[model_indices] == test_speakers[test_indices]
    labels = np.where(is_target, TARGET, NONTARGET).astype(np.int8)
    return Trials(model_ids, test_ids, model_indices, test_indices, labels)


def build_trials_from_pairs(id_pairs: Sequence[tuple[str, str]], labels: Sequence[int] | None) -> Trials:
    """Return one trial for each (model id, test id), with its label code unless `labels` is None."""
    model_ids, test_ids = zip(*id_pairs)
    return Trials(
        model_ids=list(dict.fromkeys(model_ids)),
        test_ids=list(dict.fromkeys(test_ids)),
        model_indices=encode_labels(model_ids),
        test_indices=encode_labels(test_ids),
        labels=None if labels is None else np.array(labels, np.int8),
    )
