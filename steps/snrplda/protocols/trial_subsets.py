"""Subsets of an existing trial list."""

import logging
from collections.abc import Mapping, Sequence

from snrplda.trials import Trials, find_indices

import numpy as np

log = logging.getLogger(__name__)

_SUFFICIENT_TRIAL_COUNT = 30  # of targets, and of non-targets


def restrict_trials(trials: Trials, model_ids: Sequence[str], test_ids: Sequence[str], duration_name: str) -> Trials:
    """Return the trials whose model is in `model_ids` and whose test is in `test_ids`.

    Each class of trial must keep 30 trials or half of its trials. Otherwise return no trial, and warn that the
    duration condition `duration_name` is skipped.
    """
    has_model = find_indices(trials.model_ids, model_ids) >= 0
    has_test = find_indices(trials.test_ids, test_ids) >= 0
    is_selected = has_model[trials.model_indices] & has_test[trials.test_indices]
    class_masks = [np.ones(len(trials), bool)] if trials.labels is None else [trials.is_target, ~trials.is_target]
    if any((is_selected & mask).sum() < min(_SUFFICIENT_TRIAL_COUNT, mask.sum() / 2) for mask in class_masks):
        log.warning(
            "the duration %s is skipped: only %d trials have that much speech", duration_name, is_selected.sum()
        )
        is_selected[:] = False
    return trials.select_rows(np.flatnonzero(is_selected))


def select_trials_by_gender(trials: Trials, model_genders: Mapping[str, str], gender: str) -> Trials:
    """Return the trials whose model has `gender`, whatever the gender of the test."""
    has_gender = np.array([model_genders.get(model_id) == gender for model_id in trials.model_ids])
    return trials.select_rows(np.flatnonzero(has_gender[trials.model_indices]))
