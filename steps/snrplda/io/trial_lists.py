"""Trial lists and score files. Each id is stored once and each trial as indices, so ten million fit in memory."""

import logging
from collections import Counter
from dataclasses import replace

from snrplda.arrays import Array
from snrplda.errors import InputError, make_missing_ids_error
from snrplda.io.list_columns import CategoricalColumn
from snrplda.io.list_layout import CHANNEL_LETTERS, LABEL_CODES, SCORE_COLUMN_ORDERS, TRIAL_COLUMN_ORDERS
from snrplda.io.list_reader import ColumnsByRole, read_list
from snrplda.io.list_writer import write_list
from snrplda.ledger import PathLike
from snrplda.trials import Scores, Trials

import numpy as np

log = logging.getLogger(__name__)

# role: (the code of each spelling, the spellings that an error message suggests)
_VOCABULARIES = {
    "label": (LABEL_CODES, "target or nontarget"),
    "side": ({letter: channel for channel, letter in enumerate(CHANNEL_LETTERS)}, "a or b"),
}


def read_trials(path: PathLike, thread_count: int = 1) -> Trials:
    """Return the trials of a list, with labels if it has them. A repeated trial counts once, with a warning."""
    columns, _ = read_list(path, TRIAL_COLUMN_ORDERS, thread_count)
    trials = _build_trials(columns, path)
    if "label" in columns:
        trials = replace(trials, labels=_decode_column(columns, "label", trials, path))
    return _drop_repeated_trials(trials, path)


def read_labeled_trials(path: PathLike, thread_count: int = 1) -> Trials:
    """Return the trials of a list. Raise InputError if it has no labels."""
    trials = read_trials(path, thread_count)
    if trials.labels is None:
        raise InputError(f"{path} has no labels; add target or nontarget to each line")
    return trials


def read_subset_rows(path: PathLike, trials: Trials) -> Array:
    """Return the row in `trials` of each trial in the list `path`, which must be a subset with the same labels."""
    subset = read_trials(path)
    rows = trials.find_rows(subset)
    if rows.min() < 0:
        missing_trial = subset.format_trial(int(rows.argmin()))
        raise InputError(f"{path}: the trial {missing_trial} is not in the main list; add it there")
    if subset.labels is not None and trials.labels is not None:
        has_conflict = subset.is_target != trials.is_target[rows]
        if has_conflict.any():
            conflicting_trial = subset.format_trial(int(has_conflict.argmax()))
            raise InputError(f"{path}: the trial {conflicting_trial} has another label in the main list")
    return rows


def read_scores(path: PathLike, thread_count: int = 1) -> tuple[Trials, Scores]:
    """Return the unlabeled trials of a score file and their scores, which must be finite and not repeated."""
    columns, scores = read_list(path, SCORE_COLUMN_ORDERS, thread_count)
    trials = _build_trials(columns, path)
    is_finite = np.isfinite(scores.values)
    if not is_finite.all():
        row = int(is_finite.argmin())
        raise InputError(
            f"{path}: the score of {trials.format_trial(row)} is {scores.values[row]}; scores must be finite"
        )
    repeated_rows, _ = _find_repeated_trials(trials)
    if len(repeated_rows):
        raise InputError(f"{path}: the score of {trials.format_trial(repeated_rows[0])} is repeated; keep one")
    return trials, scores


def read_aligned_scores(
    trials: Trials, path: PathLike, thread_count: int = 1, require_same_trials: bool = False
) -> Scores:
    """Return the scores of `trials`, joined by ids. `path` may score others too, unless `require_same_trials`."""
    scored_trials, scores = read_scores(path, thread_count)
    if require_same_trials and len(scored_trials) > len(trials):
        extra_trial = scored_trials.format_trial(int(trials.find_rows(scored_trials).argmin()))
        raise InputError(f"{path} scores {extra_trial}, which the first score file lacks; give them the same trials")
    score_rows = scored_trials.find_rows(trials)
    unscored_rows = np.flatnonzero(score_rows < 0)
    if unscored_rows.size:
        raise _make_missing_scores_error(trials, unscored_rows, scored_trials, path)
    return scores.select_rows(score_rows)


def write_trials(path: PathLike, trials: Trials) -> None:
    """Write lines of MODEL TEST, followed by the label if `trials` has labels."""
    columns = _get_id_columns(trials)
    if trials.labels is not None:
        first_spellings = {code: spelling for spelling, code in reversed(LABEL_CODES.items())}
        label_names = [first_spellings[code] for code in range(len(first_spellings))]
        columns.append(CategoricalColumn(label_names, trials.labels))
    write_list(path, columns, scores=None, thread_count=1)


def write_scores(path: PathLike, trials: Trials, scores: Scores, thread_count: int = 1) -> None:
    """Write lines of MODEL TEST SCORE. Raise InputError unless every score is finite in single precision."""
    is_finite = np.abs(scores.values) < np.finfo(np.float32).max
    if not is_finite.all():
        invalid_trial = trials.format_trial(int(is_finite.argmin()))
        raise InputError(f"the score of {invalid_trial} is not finite; check its vectors")
    write_list(path, _get_id_columns(trials), scores, thread_count)


def warn_about_silent_trials(trials: Trials, scores: Scores) -> None:
    """Log how many trials lack speech, whose scores are written as NO_SPEECH_SCORE."""
    is_silent = ~scores.has_speech
    if is_silent.any():
        example = trials.format_trial(int(is_silent.argmax()))
        log.warning(
            "%d trials have no speech on one side, or a refused model, and score 0, such as %s",
            is_silent.sum(),
            example,
        )


def _build_trials(columns: ColumnsByRole, path: PathLike) -> Trials:
    """Return the unlabeled trials of a list's columns."""
    models = columns["model"]
    tests = columns["test"]
    trials = Trials(models.categories, tests.categories, models.codes, tests.codes)
    if "side" in columns:
        return _split_tests_by_channel(trials, _decode_column(columns, "side", trials, path))
    return trials


def _split_tests_by_channel(trials: Trials, channels: Array) -> Trials:
    """Return `trials` with one test for each (segment, channel) pair. `channels` has 0 or 1 for each trial.

    A test's id is SEGMENT-CHANNEL if the list uses both channels of the segment, and SEGMENT otherwise.
    """
    pair_keys, test_indices = np.unique(2 * trials.test_indices + channels, return_inverse=True)
    channel_counts = Counter((pair_keys // 2).tolist())
    test_ids = []
    qualified_ids = {}
    for pair_key in pair_keys.tolist():
        segment_index, channel = divmod(pair_key, 2)
        segment_id = trials.test_ids[segment_index]
        qualified_id = f"{segment_id}-{CHANNEL_LETTERS[channel]}"
        test_id = qualified_id if channel_counts[segment_index] > 1 else segment_id
        test_ids.append(test_id)
        qualified_ids[test_id] = qualified_id
    return replace(trials, test_ids=test_ids, test_indices=test_indices, channel_qualified_ids=qualified_ids)


def _decode_column(columns: ColumnsByRole, role: str, trials: Trials, path: PathLike) -> Array:
    """Return the int8 code of each trial's label or side, as `role` says. Raise InputError for an unknown spelling."""
    code_by_spelling, expected = _VOCABULARIES[role]
    column = columns[role]
    for category_index, spelling in enumerate(column.categories):
        if spelling.lower() not in code_by_spelling:
            row = int(np.argmax(column.codes == category_index))
            raise InputError(
                f"{path}: trial {row + 1} ({trials.format_trial(row)}) has the {role} {spelling}; write {expected}"
            )
    category_codes = np.array([code_by_spelling[spelling.lower()] for spelling in column.categories], np.int8)
    return category_codes[column.codes]


def _find_repeated_trials(trials: Trials) -> tuple[Array, Array]:
    """Return the rows that repeat a trial, and for each of them the previous row of the same trial."""
    sorted_keys = trials.compute_keys()
    sorted_keys.sort()  # much faster than the argsort, which a list without repeats does not need
    sorted_indices = np.flatnonzero(sorted_keys[1:] == sorted_keys[:-1])
    if not len(sorted_indices):
        return sorted_indices, sorted_indices
    order = np.argsort(trials.compute_keys(), kind="stable")
    return order[sorted_indices + 1], order[sorted_indices]


def _drop_repeated_trials(trials: Trials, path: PathLike) -> Trials:
    """Return the first occurrence of each trial. Raise InputError if a repeat has another label."""
    repeated_rows, previous_rows = _find_repeated_trials(trials)
    if not len(repeated_rows):
        return trials
    if trials.labels is not None:
        conflicting_rows = repeated_rows[trials.labels[repeated_rows] != trials.labels[previous_rows]]
        if len(conflicting_rows):
            conflicting_trial = trials.format_trial(conflicting_rows[0])
            raise InputError(f"{path}: the trial {conflicting_trial} is repeated with another label; keep one")
    example = trials.format_trial(repeated_rows[0])
    log.warning("%s: %d repeated trials count once, such as %s", path, len(repeated_rows), example)
    return trials.select_rows(np.delete(np.arange(len(trials)), repeated_rows))


def _make_missing_scores_error(
    trials: Trials, unscored_rows: Array, scored_trials: Trials, path: PathLike
) -> InputError:
    """Return an error about the spelling of the ids if no model or no test id matches, and else about the trials."""
    if set(trials.model_ids).isdisjoint(scored_trials.model_ids):
        return make_missing_ids_error("model", trials.model_ids, path, scored_trials.model_ids)
    if set(trials.test_ids).isdisjoint(scored_trials.test_ids):
        return make_missing_ids_error("test", trials.test_ids, path, scored_trials.test_ids)
    example = trials.format_trial(int(unscored_rows[0]))
    return InputError(f"{path}: {len(unscored_rows)} of {len(trials)} trials have no score, such as {example}")


def _get_id_columns(trials: Trials) -> list[CategoricalColumn]:
    return [
        CategoricalColumn(trials.model_ids, trials.model_indices),
        CategoricalColumn(trials.test_ids, trials.test_indices),
    ]
