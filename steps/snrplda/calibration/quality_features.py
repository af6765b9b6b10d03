"""Quality features: the quality measures of recordings, transformed for quality-aware calibration."""

from collections.abc import Mapping
from typing import NamedTuple

from snrplda.arrays import Array, sum_by_group
from snrplda.calibration.population import Population

import numpy as np


class QualityFeature(NamedTuple):
    table: str  # of the quality measure that it is computed from
    value_format: str  # of that measure
    mismatch: str  # describes audio whose value exceeds any in the calibration data
    remedy: str


# Each is 0 for long, clean, wideband speech, and about 1 for the lowest quality that is common.
QUALITY_FEATURES = (
    QualityFeature("utt2snr", "an SNR of {:.1f} dB", "is noisier", "record in a quieter place"),
    QualityFeature("utt2speech", "{:.1f} s of speech", "has less speech", "record for longer"),
    QualityFeature("utt2bandwidth", "a bandwidth of {:.0f} Hz", "has a narrower band", "record with a wider band"),
    QualityFeature("utt2bass", "a low-band level of {:.1f} dB", "has less bass", "record over another line"),
    QualityFeature("utt2decay", "a decay of {:.1f} dB in 64 ms", "has more echo", "record closer to the microphone"),
)
SNR_COLUMN = 0
DURATION_COLUMN = 1


class TrialQuality(NamedTuple):
    """The quality features of each trial's model and test."""

    model_features: Array  # (models, features)
    test_features: Array  # (tests, features)
    model_indices: Array  # (trials,)
    test_indices: Array  # (trials,)
    model_unfamiliarity: Array | None = None  # (models,) for a calibration that has a population
    test_unfamiliarity: Array | None = None  # (tests,)

    @property
    def shared_unfamiliarity(self) -> Array | None:
        """The (trials,) unfamiliarity of the more familiar side, since only what both sides share misleads."""
        if self.model_unfamiliarity is None or self.test_unfamiliarity is None:
            return None
        return np.minimum(self.model_unfamiliarity[self.model_indices], self.test_unfamiliarity[self.test_indices])

    def select_rows(self, rows: Array) -> TrialQuality:
        return self._replace(model_indices=self.model_indices[rows], test_indices=self.test_indices[rows])

    def add_unfamiliarity(
        self, population: Population, enrollment_vectors: Array, enrollment_models: Array, test_vectors: Array
    ) -> TrialQuality:
        """`enrollment_vectors` are without augmentation, and `enrollment_models` has the model index of each."""
        return self._replace(
            model_unfamiliarity=population.compute_model_unfamiliarity(
                enrollment_vectors, enrollment_models, len(self.model_features)
            ),
            test_unfamiliarity=population.compute_recording_unfamiliarity(test_vectors),
        )

    def is_shorter_than(self, seconds: float) -> Array:
        """Return the (trials,) mask of those whose model or test has less than `seconds` of speech."""
        max_feature = _transform_duration(np.array(seconds))
        is_short_model = self.model_features[:, DURATION_COLUMN] > max_feature
        is_short_test = self.test_features[:, DURATION_COLUMN] > max_feature
        return is_short_model[self.model_indices] | is_short_test[self.test_indices]


def _transform_duration(speech_seconds: Array) -> Array:
    return 1 / np.sqrt(speech_seconds + 0.2)


def compute_quality_features(quality_measures: Mapping[str, Array]) -> Array:
    """Map `quality_measures` to a (recordings, features) array, in the order of `QUALITY_FEATURES`."""
    return np.column_stack(
        (
            2 * np.exp(-quality_measures["utt2snr"] / 10),
            _transform_duration(quality_measures["utt2speech"]),
            np.clip(np.log2(7000 / np.maximum(quality_measures["utt2bandwidth"], 500)), 0, None),
            np.log1p(np.clip(-quality_measures["utt2bass"] / 6, 0, None)),
            np.clip((20 - quality_measures["utt2decay"]) / 10, 0, None),
        )
    )


def aggregate_by_model(
    quality_measures: Mapping[str, Array], model_indices: Array, model_count: int
) -> dict[str, Array]:
    """Return each model's quality measures: its recordings' total speech duration, and the means of the others.

    `model_indices` gives each recording's model. Recordings without speech, and duplicates, are ignored.
    """
    rows = np.column_stack((model_indices, *quality_measures.values()))
    rows = rows[quality_measures["utt2speech"] > 0]
    rows = rows[np.lexsort(rows.T[::-1])]
    differs_from_previous = np.diff(rows, axis=0, prepend=np.nan).any(axis=1)
    rows = rows[differs_from_previous]
    row_models = rows[:, 0].astype(np.intp)
    sums = sum_by_group(rows[:, 1:], row_models, model_count)
    recording_counts = np.maximum(np.bincount(row_models, minlength=model_count), 1)
    return {
        table: total if table == "utt2speech" else total / recording_counts
        for table, total in zip(quality_measures, sums.T)
    }


def compute_max_quality_features(quality: TrialQuality) -> Array:
    """Return each feature's maximum over the models and tests that have trials, as a quantile that ignores outliers."""
    model_features = quality.model_features[np.unique(quality.model_indices)]
    test_features = quality.test_features[np.unique(quality.test_indices)]
    return np.quantile(np.vstack((model_features, test_features)), 0.998, axis=0)
