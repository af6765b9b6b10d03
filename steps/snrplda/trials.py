"""Trial lists, stored as indices into lists of unique ids, and their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from snrplda.arrays import Array, encode_labels, label_connected_components

import numpy as np

NONTARGET, TARGET, KNOWN_NONTARGET, UNKNOWN_NONTARGET = range(4)


class Scores(NamedTuple):
    values: Array  # (trials,)
    has_speech: Array  # (trials,) false where the model or the test has no speech; the value must then stay 0

    @classmethod
    def from_unmasked(cls, values: Array, has_speech: Array) -> Scores:
        """Wrap `values`, after zeroing those of trials without speech in place."""
        values[~has_speech] = 0
        return cls(values, has_speech)

    def select_rows(self, rows: Array) -> Scores:
        return Scores(self.values[rows], self.has_speech[rows])


@dataclass(frozen=True)
class Trials:
    model_ids: list[str]
    test_ids: list[str]
    model_indices: Array  # (trials,) into model_ids
    test_indices: Array  # (trials,) into test_ids
    labels: Array | None = None  # (trials,) TARGET, or one of the non-target labels
    channel_qualified_ids: Mapping[str, str] = field(default_factory=dict)  # test id: SEGMENT-SIDE, if sides are listed
    model_identities: Mapping[str, str] = field(default_factory=dict)  # model id: its speaker, where that is known

    def __len__(self) -> int:
        return len(self.model_indices)

    def format_trial(self, row: int) -> str:
        """Return "MODEL TEST" for the trial in `row`."""
        return f"{self.model_ids[self.model_indices[row]]} {self.test_ids[self.test_indices[row]]}"

    @property
    def is_target(self) -> Array:
        assert self.labels is not None
        return self.labels == TARGET

    def compute_keys(self) -> Array:
        """Return a (trials,) integer that identifies each pair of a model and a test."""
        keys = np.multiply(self.model_indices, len(self.test_ids), dtype=np.int64)
        keys += self.test_indices
        return keys

    def select_rows(self, rows: Array) -> Trials:
        """Return the trials in `rows`, without the ids that they do not use."""
        model_ids, model_indices = _drop_unused_ids(self.model_ids, self.model_indices[rows])
        test_ids, test_indices = _drop_unused_ids(self.test_ids, self.test_indices[rows])
        labels = None if self.labels is None else self.labels[rows]
        return Trials(
            model_ids, test_ids, model_indices, test_indices, labels, self.channel_qualified_ids, self.model_identities
        )

    def find_rows(self, requested: Trials) -> Array:
        """Return the row of each `requested` trial in this list, or -1 where it is absent."""
        if self._has_same_trials(requested):
            return np.arange(len(self))
        model_indices = find_indices(requested.model_ids, self.model_ids)[requested.model_indices]
        test_indices = self._find_test_indices(requested)[requested.test_indices]
        keys = self.compute_keys()
        has_unknown_id = (model_indices < 0) | (test_indices < 0)
        requested_keys = np.where(has_unknown_id, -1, model_indices * len(self.test_ids) + test_indices)
        del model_indices, test_indices, has_unknown_id
        order = np.argsort(keys)
        rows = order[np.searchsorted(keys[order], requested_keys).clip(max=len(keys) - 1)]
        return np.where(keys[rows] == requested_keys, rows, -1)

    def infer_speakers(self, test_speaker_indices: Array | None = None) -> tuple[Array, Array]:
        """Return a speaker index for each model id, and one for each test id.

        A target trial gives its model and its test the same speaker. Tests with equal `test_speaker_indices`,
        where those are known, also have the same speaker, and so have models with equal `model_identities`.
        """
        model_nodes = encode_labels(self.model_identities.get(model_id, (model_id,)) for model_id in self.model_ids)
        if test_speaker_indices is None:
            test_speaker_indices = np.arange(len(self.test_ids))
        test_nodes = int(model_nodes.max()) + 1 + test_speaker_indices
        is_target = self.is_target
        components = label_connected_components(
            model_nodes[self.model_indices[is_target]],
            test_nodes[self.test_indices[is_target]],
            int(test_nodes.max()) + 1,
        )
        return components[model_nodes], components[test_nodes]

    def _has_same_trials(self, other: Trials) -> bool:
        return (
            other.model_ids == self.model_ids
            and other.test_ids == self.test_ids
            and other.channel_qualified_ids == self.channel_qualified_ids
            and np.array_equal(other.model_indices, self.model_indices)
            and np.array_equal(other.test_indices, self.test_indices)
        )

    def _find_test_indices(self, requested: Trials) -> Array:
        """Return the index in `test_ids` of each test id of `requested`, or -1.

        A segment may have one side in one list and two in the other, so lists with sides match by SEGMENT-SIDE.
        A segment without a side matches its only side.
        """
        if self.channel_qualified_ids and requested.channel_qualified_ids:
            indices = np.full(len(requested.test_ids), -1)
        else:
            indices = find_indices(requested.test_ids, self.test_ids)
        if self.channel_qualified_ids or requested.channel_qualified_ids:
            qualified_indices = find_indices(requested._qualify_test_ids(), self._qualify_test_ids())
            indices = np.where(indices < 0, qualified_indices, indices)
        return indices

    def _qualify_test_ids(self) -> list[str]:
        return [self.channel_qualified_ids.get(test_id, test_id) for test_id in self.test_ids]


def find_indices(requested_ids: Sequence[str], ids: Sequence[str]) -> Array:
    """Return the index in `ids` of each of `requested_ids`, or -1 where it is absent."""
    index_by_id = {key: index for index, key in enumerate(ids)}
    return np.array([index_by_id.get(key, -1) for key in requested_ids], dtype=np.int64)


def _drop_unused_ids(ids: list[str], indices: Array) -> tuple[list[str], Array]:
    """Return the ids that `indices` refer to, and `indices` renumbered for that list."""
    is_used = np.bincount(indices, minlength=len(ids)) > 0
    used_ids = [ids[index] for index in np.flatnonzero(is_used)]
    new_indices = np.cumsum(is_used, dtype=np.int32) - 1
    return used_ids, new_indices[indices]
