"""Trials among labeled speakers, for training fusion and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

from snrplda.arrays import Array, make_rng
from snrplda.data.combining import combine_data_dirs
from snrplda.data.selection import select_keys
from snrplda.data.subsetting import subset_tables
from snrplda.errors import InputError, prefix_errors
from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import DataDir, InMemoryDataDir
from snrplda.io.datadir_tables import Tables
from snrplda.options import option
from snrplda.protocols.trial_building import (
    MIN_SPEAKER_COUNT,
    UtteranceLabels,
    build_trials_by_test,
    find_impostors,
    hold_out_speakers,
    read_utterance_labels,
    split_enrollment_and_test,
)
from snrplda.trials import Trials

import numpy as np


@dataclass(frozen=True)
class CalibrationTrialOptions:
    hold_out_fraction: float = option(
        0.25,
        "fraction of the speakers excluded from PLDA training; 0 uses all for both, as for a dev set",
        low=0,
        high=1,
        flag="hold-out",
    )
    max_enrollment_count: int = option(
        5, "maximum recordings per model; at most half, for a speaker with one session", low=1, flag="enroll-recordings"
    )
    enroll_subset: str = option("", "utterances that may be enrolled, in the syntax of --subset")
    test_subset: str = option("", "utterances that may be tests, in the syntax of --subset")
    impostor_count: int = option(20, "non-target models of the same gender for each test", low=1, flag="impostors")
    max_test_count: int = option(10_000, "maximum number of tests", low=2, flag="max-tests")
    seed: int = option(0, "random seed")


class CalibrationProtocol(NamedTuple):
    """Trials, and the tables of their data directories. Only `test_tables` lists audio."""

    training_tables: Tables  # the utterances that a PLDA for these trials may train on
    enrollment_tables: Tables
    test_tables: Tables
    trials: Trials


class _TrialDesign(NamedTuple):
    is_training: Array  # (utterance_count,)
    is_enrollment: Array  # (utterance_count,)
    test_rows: Array  # (test_count,) ascending utterance indices
    models_per_test: list[Array]  # speaker indices, the target first


def build_calibration_protocol(
    data_dir: DataDir, augmented_dir: DataDir | None, options: CalibrationTrialOptions, audio_options: AudioOptions
) -> CalibrationProtocol:
    """Return trials among the speakers of `data_dir`.

    The utterances of `augmented_dir` are never training data. Unless the subset options say otherwise, they are the
    tests and those of `data_dir` are enrolled.
    """
    if augmented_dir is None:
        tables = data_dir.read_tables()
    else:
        tables = combine_data_dirs([data_dir, augmented_dir], audio_options)
    combined_dir = InMemoryDataDir(data_dir.path, tables)
    utterance_ids = sorted(combined_dir.utt2spk)
    in_data_dir = np.array([utterance_id in data_dir.utt2spk for utterance_id in utterance_ids])
    is_default_test = in_data_dir if augmented_dir is None else ~in_data_dir
    labels = read_utterance_labels(combined_dir, utterance_ids)._replace(
        can_enroll=_match_subset(combined_dir, utterance_ids, options.enroll_subset, default=in_data_dir),
        can_test=_match_subset(combined_dir, utterance_ids, options.test_subset, default=is_default_test),
    )
    with prefix_errors(data_dir.path):
        design = _design_trials(labels, options)

    speaker_ids = list(dict.fromkeys(combined_dir.utt2spk[utterance_id] for utterance_id in utterance_ids))
    test_ids = [utterance_ids[row] for row in design.test_rows]
    trials = build_trials_by_test(
        speaker_ids,
        test_ids,
        design.models_per_test,
        model_speakers=np.arange(len(speaker_ids)),
        test_speakers=labels.speakers[design.test_rows],
    )
    label_tables = {name: table for name, table in tables.items() if name.startswith(("utt2", "spk2"))}
    return CalibrationProtocol(
        training_tables=subset_tables(label_tables, set(compress(utterance_ids, design.is_training & in_data_dir))),
        enrollment_tables=subset_tables(label_tables, set(compress(utterance_ids, design.is_enrollment))),
        test_tables=subset_tables(tables, set(test_ids)),
        trials=trials,
    )


def _match_subset(data_dir: DataDir, utterance_ids: Sequence[str], subset: str, default: Array) -> Array:
    """Return the mask of the `utterance_ids` that match `subset`, or `default` if `subset` is empty."""
    if not subset:
        return default
    selected_ids = set(select_keys(data_dir, utterance_ids, subset))
    return np.array([utterance_id in selected_ids for utterance_id in utterance_ids])


def _design_trials(labels: UtteranceLabels, options: CalibrationTrialOptions) -> _TrialDesign:
    """No trial pairs two augmentations of one recording, or a speaker with its own speed-perturbed version."""
    rng = make_rng("trials", options.seed)
    identities, is_held_out = hold_out_speakers(labels, options.hold_out_fraction, rng)
    is_enrollment = np.zeros(len(labels.speakers), bool)
    is_test = np.zeros(len(labels.speakers), bool)
    for rows in compress(labels.group_rows_by_speaker(), is_held_out):
        is_enrollment[rows], is_test[rows] = split_enrollment_and_test(
            labels.select_rows(rows), options.max_enrollment_count, rng
        )

    model_speakers, first_rows = np.unique(labels.speakers[is_enrollment], return_index=True)
    model_identities = identities[model_speakers]
    model_genders = labels.genders[is_enrollment][first_rows]
    if len(set(model_identities)) < MIN_SPEAKER_COUNT:
        raise InputError(
            "fewer than two speakers have the two recordings that trials need; "
            "check utt2spk, --enroll-subset and --test-subset"
        )

    test_rows = np.sort(rng.permutation(np.flatnonzero(is_test))[: options.max_test_count])
    models_per_test = []
    for row in test_rows:
        speaker = labels.speakers[row]
        candidates = find_impostors(model_identities, model_genders, identities[speaker], labels.genders[row])
        impostors = rng.permutation(model_speakers[candidates])[: options.impostor_count]
        models_per_test.append(np.r_[speaker, impostors])

    is_training = ~is_held_out[labels.speakers] if options.hold_out_fraction else np.ones(len(labels.speakers), bool)
    return _TrialDesign(is_training, is_enrollment, test_rows, models_per_test)
