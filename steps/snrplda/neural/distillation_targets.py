"""The targets of fine-tuning: estimates of the embedding that each recording would have if clean and wideband."""

from collections.abc import Sequence
from typing import NamedTuple

from snrplda.arrays import Array, encode_labels, normalize_rows, sum_by_group
from snrplda.augmentation.training_data import Recording

import numpy as np


class DistillationTargets(NamedTuple):
    """Unit vectors, which are directions from `center`."""

    center: Array  # (dim,) the mean of the speakers' length-normalized embeddings
    recording_directions: Array  # (recordings, dim)
    speaker_directions: Array  # (speakers, dim)
    speaker_indices: Array  # (recordings,)


def select_reference_recordings(recordings: Sequence[Recording], is_clean: Array) -> Array:
    """Return the mask of those that define the targets: the clean ones, and all of a speaker who has none."""
    speaker_indices = encode_labels(recording.speaker for recording in recordings)
    speaker_has_clean = np.bincount(speaker_indices, is_clean) > 0
    return is_clean | ~speaker_has_clean[speaker_indices]


def compute_targets(
    recordings: Sequence[Recording], is_clean: Array, is_reference: Array, embeddings: Array
) -> DistillationTargets:
    """Return the targets from the (is_reference.sum(), dim) `embeddings`.

    A clean recording's target lies halfway between its own embedding and its speaker's mean, and its degraded copies
    share that target. Any other recording's target is its speaker's mean, so that its noise is not learned.
    """
    speaker_indices = encode_labels(recording.speaker for recording in recordings)
    embeddings = normalize_rows(embeddings)
    reference_speakers = speaker_indices[is_reference]
    recording_counts = np.bincount(reference_speakers)
    speaker_means = sum_by_group(embeddings, reference_speakers, len(recording_counts)) / recording_counts[:, None]
    center = speaker_means.mean(axis=0)

    recording_means = speaker_means[speaker_indices]
    recording_embeddings = recording_means.copy()
    recording_embeddings[is_clean] = embeddings[is_clean[is_reference]]
    sources = [(recording.speaker, recording.key) for recording in recordings]
    clean_rows = {sources[row]: row for row in np.flatnonzero(is_clean).tolist()[::-1]}
    for row in np.flatnonzero(~is_clean).tolist():
        recording_embeddings[row] = recording_embeddings[clean_rows.get(sources[row], row)]
    return DistillationTargets(
        center.astype(np.float32),
        normalize_rows(recording_means + recording_embeddings - 2 * center).astype(np.float32),
        normalize_rows(speaker_means - center).astype(np.float32),
        speaker_indices,
    )
