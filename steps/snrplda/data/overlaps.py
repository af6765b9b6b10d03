"""Detecting overlaps between the training, enrollment and test sets, each of which biases the results."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from snrplda.arrays import Mapper
from snrplda.data.shared_audio import MAX_SIGNATURE_COUNT, compute_signatures, find_shared_audio
from snrplda.data.validation import DataDirContents
from snrplda.errors import format_truncated_list
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.datadir import build_utterances
from snrplda.trials import Trials

import numpy as np

_EVALUATION_SETS = ("enroll", "test")
_NOISE_NAME_PATTERN = re.compile(r"noise=(.*?) offset=")


class _SetAudio(NamedTuple):
    """The audio of a set's utterances. A derived utterance is listed again with its original in utt2uniq."""

    utterance_ids: list[str]
    utterances: list[Utterance]

    @classmethod
    def from_contents(cls, contents: DataDirContents, audio_options: AudioOptions) -> _SetAudio:
        tables = contents.tables | {"wav.scp": contents.get_rows("wav.scp") or contents.utterances}
        utterances = {utterance.id: utterance for utterance in build_utterances(tables, contents.path, audio_options)}
        original_ids = contents.get_rows("utt2uniq")
        derived_ids = [key for key in utterances if key != original_ids.get(key) in utterances]
        originals = [utterances[original_ids[key]] for key in derived_ids]
        return cls([*utterances, *derived_ids], [*utterances.values(), *originals])


def describe_overlaps(
    contents_by_set: Mapping[str, DataDirContents],
    trials: Trials,
    noise_sources: Mapping[str, str],
    audio_options: AudioOptions,
    mapper: Mapper,
) -> Iterator[str]:
    """Yield a warning for each type of overlap: within target trials, and of speakers, recordings and noises.

    `contents_by_set` has the keys enroll and test; all others are training sets. `noise_sources` is keyed by the names
    of the training noises. Audio is decoded only to compare dev with train.
    """
    audio_by_set = {
        name: _SetAudio.from_contents(contents, audio_options) for name, contents in contents_by_set.items()
    }
    if trials.labels is not None:
        target_trials = trials.select_rows(np.flatnonzero(trials.is_target))
        target_pairs = [target_trials.format_trial(row) for row in range(len(target_trials))]
        yield from _describe_shared_audio(target_pairs, contents_by_set["enroll"], audio_by_set)
        yield from _describe_shared_sessions(target_pairs, contents_by_set["enroll"], contents_by_set["test"])

    speakers_by_set = {name: set(contents.get_rows("utt2spk").values()) for name, contents in contents_by_set.items()}
    evaluation_speakers = speakers_by_set["enroll"] | speakers_by_set["test"]
    evaluation_recordings = {
        Utterance("", utterance.source, channel=utterance.channel)
        for name in _EVALUATION_SETS
        for utterance in audio_by_set[name].utterances
    }
    for name in contents_by_set:
        if name in _EVALUATION_SETS:
            continue
        set_names = f"training ({name}) and evaluation"
        if shared_speakers := speakers_by_set[name] & evaluation_speakers:
            yield _format_overlap_warning("Speakers", set_names, shared_speakers)
        utterance_ids, utterances = audio_by_set[name]
        shared_indices = find_shared_audio(utterances, list(evaluation_recordings))[:, 0]
        if len(shared_indices):
            yield _format_overlap_warning("Recordings", set_names, {utterance_ids[index] for index in shared_indices})

    if shared_speakers := speakers_by_set.get("dev", set()) & speakers_by_set.get("train", set()):
        examples = format_truncated_list(sorted(shared_speakers))
        yield f"Speakers in both train and dev: {examples}. Calibration on them is overconfident."
    if "dev" in contents_by_set and "train" in contents_by_set:
        has_audio = all(contents_by_set[name].get_rows("wav.scp") for name in ("dev", "train"))
        yield from _describe_training_copies(audio_by_set["dev"], audio_by_set["train"], mapper if has_audio else None)

    training_noises = set(noise_sources)
    if "train" in contents_by_set:
        training_noises |= _list_added_noises(contents_by_set["train"])
    if shared_noises := training_noises & _list_added_noises(contents_by_set["test"]):
        yield _format_overlap_warning("Noises", "training and the tests", shared_noises)


def _format_overlap_warning(item_type: str, set_names: str, shared_ids: Iterable[str]) -> str:
    examples = format_truncated_list(sorted(shared_ids))
    return f"{item_type} in both {set_names}: {examples}. The results are better than unseen data would give."


def _list_added_noises(contents: DataDirContents) -> set[str]:
    matches = map(_NOISE_NAME_PATTERN.search, contents.get_rows("utt2noise").values())
    return {match[1] for match in matches if match}


def _describe_training_copies(dev: _SetAudio, train: _SetAudio, mapper: Mapper | None) -> Iterator[str]:
    """Warn about the recordings of `dev` that are in `train`. Without a `mapper`, no audio is decoded."""
    sample = train.utterances[:: len(train.utterances) // MAX_SIGNATURE_COUNT + 1]
    signatures = [compute_signatures(utterances, mapper) for utterances in (dev.utterances, sample) if mapper]
    shared_indices = [
        *find_shared_audio(dev.utterances, train.utterances)[:, 0],
        *find_shared_audio(dev.utterances, sample, signatures)[:, 0],
    ]
    if shared_ids := sorted({dev.utterance_ids[index] for index in shared_indices}):
        yield (
            f"Recordings in both train and dev: {format_truncated_list(shared_ids)}. "
            "Calibration on them is overconfident."
        )


def _describe_shared_audio(
    target_pairs: Sequence[str], enrollment: DataDirContents, audio_by_set: Mapping[str, _SetAudio]
) -> Iterator[str]:
    """Warn about the "MODEL TEST" `target_pairs` whose test overlaps an enrollment utterance of the same model.

    A recording may be enrolled in one trial and tested in another; only both in one trial is too easy.
    """
    model_by_utterance = enrollment.get_rows("utt2spk")
    enrolled = audio_by_set["enroll"]
    tested = audio_by_set["test"]
    overlapping_pairs = {
        f"{model_by_utterance[enrolled.utterance_ids[enrolled_index]]} {tested.utterance_ids[tested_index]}"
        for enrolled_index, tested_index in find_shared_audio(enrolled.utterances, tested.utterances)
    }
    if affected_pairs := [pair for pair in target_pairs if pair in overlapping_pairs]:
        yield (
            f"In {len(affected_pairs)} of {len(target_pairs)} target trials the test is also an enrolment recording of "
            f"its model, as in {affected_pairs[0]}. The results are far better than other recordings would give."
        )


def _describe_shared_sessions(
    target_pairs: list[str], enrollment: DataDirContents, test: DataDirContents
) -> Iterator[str]:
    """Warn about the "MODEL TEST" `target_pairs` whose test comes from an enrollment session of the same model."""
    model_by_utterance = enrollment.get_rows("utt2spk")
    model_sessions = {
        (model_by_utterance.get(key), session) for key, session in enrollment.get_rows("utt2session").items()
    }
    session_by_test = test.get_rows("utt2session")
    affected_count = sum(
        (model_id, session_by_test.get(test_id)) in model_sessions for model_id, test_id in map(str.split, target_pairs)
    )
    if affected_count:
        yield (
            f"In {affected_count} of {len(target_pairs)} target trials both sides come from one session, "
            "which flatters the results."
        )
