"""Reading the quality features of trials from their enrollment and test data directories."""

from dataclasses import dataclass
from pathlib import Path

from snrplda.arrays import Array, encode_labels
from snrplda.calibration.population import Population
from snrplda.calibration.quality_features import (
    QUALITY_FEATURES,
    TrialQuality,
    aggregate_by_model,
    compute_quality_features,
)
from snrplda.calibration.recalibration import InDomainTrials
from snrplda.data.enrollment_tables import join_enrollment
from snrplda.data.selection import read_column, read_quality_measures
from snrplda.errors import InputError
from snrplda.io import tables
from snrplda.io.datadir import CLEAN_LABEL, DataDir
from snrplda.options import option
from snrplda.trials import Scores, Trials

import numpy as np

DISTORTION_TABLE = "utt2distortion"  # the name of each simulated utterance's severe distortion
UNDISTORTED_LABEL = "none"
_QUALITY_TABLES = tuple(feature.table for feature in QUALITY_FEATURES)


@dataclass(frozen=True)
class TrialVectorOptions:
    enroll_vectors: str = option("", "the vectors of ENROLL_DATA, for a calibration that measures unfamiliarity")
    test_vectors: str = option("", "likewise, those of TEST_DATA")


def read_trial_quality(
    trials: Trials,
    enrollment_path: Path,
    test_path: Path,
    population: Population | None = None,
    vector_options: TrialVectorOptions | None = None,
) -> TrialQuality:
    """Return the quality features of `trials`. A model's are those of its recordings without augmentation.

    With a `population`, their unfamiliarity is measured in the vectors that `vector_options` name.
    """
    enrollment_dir = DataDir(enrollment_path)
    utt2spk_path = enrollment_path / "utt2spk"
    all_keys = join_enrollment(enrollment_dir.utt2spk, trials.model_ids, utt2spk_path).keys
    labels = read_column(enrollment_dir, "utt2copy", all_keys)
    clean_keys = [key for key, label in zip(all_keys, labels) if label == CLEAN_LABEL]
    keys, model_indices = join_enrollment(enrollment_dir.utt2spk, trials.model_ids, utt2spk_path, clean_keys)
    enrollment_measures = read_quality_measures(str(enrollment_path), _QUALITY_TABLES, keys)
    model_measures = aggregate_by_model(enrollment_measures, model_indices, len(trials.model_ids))
    test_measures = read_quality_measures(str(test_path), _QUALITY_TABLES, trials.test_ids)
    quality = TrialQuality(
        compute_quality_features(model_measures),
        compute_quality_features(test_measures),
        trials.model_indices,
        trials.test_indices,
    )
    if not population:
        return quality
    if not vector_options or not vector_options.enroll_vectors or not vector_options.test_vectors:
        raise InputError(
            "this calibration measures how unfamiliar vectors are; give --enroll-vectors and --test-vectors"
        )
    _, enrollment_vectors = tables.read_vectors(vector_options.enroll_vectors, keys, "utterance")
    _, test_vectors = tables.read_vectors(vector_options.test_vectors, trials.test_ids, "test")
    if (dim := test_vectors.shape[1]) != len(population.mean):
        raise InputError(f"the vectors have {dim} dimensions, and the calibration is for {len(population.mean)}")
    return quality.add_unfamiliarity(population, enrollment_vectors, model_indices, test_vectors)


def read_distortion_names(trials: Trials, test_path: Path) -> Array:
    """Return the (trials,) distortion of each test, which is UNDISTORTED_LABEL unless make_scenes.py added one."""
    rows = DataDir(test_path).read_optional_table(DISTORTION_TABLE)
    return np.array([rows.get(test_id, UNDISTORTED_LABEL) for test_id in trials.test_ids])[trials.test_indices]


def read_calibration_trials(
    trials: Trials,
    scores: Scores,
    enrollment_path: Path,
    test_path: Path,
    population: Population | None = None,
    vector_options: TrialVectorOptions | None = None,
) -> InDomainTrials:
    """Return the labeled `trials` that have speech, with their scores, quality features and speakers.

    Speakers are inferred from the target trials and from the utt2spk of `test_path`.
    """
    trials = trials.select_rows(np.flatnonzero(scores.has_speech))
    test_utt2spk = DataDir(test_path).utt2spk
    is_target = trials.is_target
    if is_target.all() or not is_target.any():
        raise InputError(
            f"calibration needs both target and non-target trials with speech, and {is_target.sum()} of the "
            f"{len(trials)} with speech are targets"
        )
    labeled_speakers = encode_labels(test_utt2spk.get(test_id, test_id) for test_id in trials.test_ids)
    model_speakers, test_speakers = trials.infer_speakers(labeled_speakers)
    return InDomainTrials(
        scores.values[scores.has_speech],
        read_trial_quality(trials, enrollment_path, test_path, population, vector_options),
        is_target,
        model_speakers[trials.model_indices],
        test_speakers[trials.test_indices],
    )
