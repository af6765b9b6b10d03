"""The embedded trials in simulated conditions that the package's back end is fitted on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from snrplda.arrays import Array, encode_labels
from snrplda.backend.cosine import Cosine
from snrplda.backend.scoring import Scorer
from snrplda.calibration.population import Population
from snrplda.calibration.quality_features import TrialQuality
from snrplda.data.enrollment_tables import read_enrollment_embeddings
from snrplda.data.trial_quality import read_distortion_names, read_trial_quality
from snrplda.embeddings import LabeledEmbeddings, has_speech
from snrplda.io import tables
from snrplda.io.datadir import DataDir
from snrplda.io.trial_lists import read_labeled_trials
from snrplda.pretrained.shipped_models import PRETRAINED_SCORE_OPTIONS
from snrplda.trials import Trials

import numpy as np

CORPUS_PREFIX_LENGTH = 2  # of a speaker id, and of the name of a set's directory


class SimulatedSet(NamedTuple):
    """One output of make_scenes.py, without the trials that lack speech."""

    corpus: str
    trials: Trials
    enrollment: LabeledEmbeddings  # labeled by model
    tests: LabeledEmbeddings  # labeled by condition
    test_distortions: Array  # (tests,)
    quality: TrialQuality
    speakers: set[str]
    speaker_pairs: set[frozenset[str]]

    @classmethod
    def from_directory(cls, directory: Path) -> SimulatedSet:
        def read_vectors(trials: Trials) -> tuple[LabeledEmbeddings, Array]:
            specifier = f"ark:{directory}/enroll/vectors.ark"
            enrollment = read_enrollment_embeddings(specifier, f"{directory}/enroll/utt2spk", trials.model_ids, (), ())
            return enrollment, tables.read_vectors(f"ark:{directory}/test/vectors.ark", trials.test_ids, "test")[1]

        trials = read_labeled_trials(directory / "trials")
        enrollment, test_vectors = read_vectors(trials)
        model_has_speech = np.bincount(enrollment.speaker_indices, has_speech(enrollment.vectors)) > 0
        is_usable = model_has_speech[trials.model_indices] & has_speech(test_vectors)[trials.test_indices]
        trials = trials.select_rows(np.flatnonzero(is_usable))
        enrollment, test_vectors = read_vectors(trials)

        conditions = encode_labels(test_id.partition("-")[0] for test_id in trials.test_ids)
        first_rows = np.unique(trials.test_indices, return_index=True)[1]
        utt2spk = DataDir(directory / "test").utt2spk
        model_speakers = np.array([model_id.partition("-")[2] for model_id in trials.model_ids])[trials.model_indices]
        test_speakers = np.array([utt2spk[test_id] for test_id in trials.test_ids])[trials.test_indices]
        return cls(
            directory.name[:CORPUS_PREFIX_LENGTH],
            trials,
            enrollment,
            LabeledEmbeddings(test_vectors, conditions, np.arange(len(conditions))),
            read_distortion_names(trials, directory / "test")[first_rows],
            read_trial_quality(trials, directory / "enroll", directory / "test"),
            set(model_speakers),
            {frozenset(pair) for pair in zip(model_speakers, test_speakers) if pair[0] != pair[1]},
        )


class ScoredTrials(NamedTuple):
    scores: Array
    quality: TrialQuality
    is_target: Array
    distortions: Array  # (trials,) the name of each test's


def score_sets(sets: Sequence[SimulatedSet], back_end: Cosine, population: Population) -> ScoredTrials:
    """Return the trials of all `sets` together. Each trial has its own row of quality features."""
    scorer = Scorer(back_end, PRETRAINED_SCORE_OPTIONS)
    columns = []
    for simulated in sets:
        model_indices = simulated.trials.model_indices
        test_indices = simulated.trials.test_indices
        enrollment = simulated.enrollment
        quality = simulated.quality.add_unfamiliarity(
            population, enrollment.vectors, enrollment.speaker_indices, simulated.tests.vectors
        )
        columns.append(
            (
                scorer(enrollment, simulated.tests, model_indices, test_indices).values,
                quality.model_features[model_indices],
                quality.test_features[test_indices],
                quality.shared_unfamiliarity,
                simulated.trials.is_target,
                simulated.test_distortions[test_indices],
            )
        )
    scores, model_features, test_features, unfamiliarity, is_target, distortions = map(np.concatenate, zip(*columns))
    rows = np.arange(len(scores))
    quality = TrialQuality(model_features, test_features, rows, rows, unfamiliarity, unfamiliarity)
    return ScoredTrials(scores, quality, is_target, distortions)
