"""Algorithm 1 of Ranjan, Misra and Hansen: subsets are added to the training data from easy to hard."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from snrplda.arrays import Array, make_thread_mapper
from snrplda.backend.em import EmStage
from snrplda.backend.sufficient_statistics import SpeakerSums
from snrplda.embeddings import LabeledEmbeddings
from snrplda.errors import InputError, format_truncated_list
from snrplda.options import option

import numpy as np

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CurriculumOptions:
    difficulty_table: str = option(
        "",
        "table of each utterance's difficulty, such as utt2snr or utt2channel; empty for plain EM",
        flag="difficulty",
    )
    order: tuple[str, ...] = option((), "the table's labels from easy to hard; without it, high values are easy")
    subset_count: int = option(
        5, "K, the number of equal subsets that numeric values are split into", low=1, flag="subsets"
    )
    last_iterations: int = option(-1, "iterations after the last subset is added; -1 for --iterations", low=-1)
    reverse: bool = option(False, "go from hard to easy, as a control")
    stop_after: int = option(0, "after this many subsets, add the rest at once; 0 adds them one by one", low=0)


def assign_stage_indices(difficulties: Sequence[str], options: CurriculumOptions) -> Array:
    """Return the (utterances,) stage at which each is added, given its value in the difficulty table.

    The stages are consecutive from 0, so none is empty.
    """
    ranks = _rank_labels(difficulties, options) if options.order else _rank_numeric_values(difficulties, options)
    if options.reverse:
        ranks = -ranks
    stage_indices = np.unique(ranks, return_inverse=True)[1]
    return np.minimum(stage_indices, options.stop_after) if options.stop_after else stage_indices


def _rank_labels(labels: Sequence[str], options: CurriculumOptions) -> Array:
    """Return each label's index in `options.order`."""
    rank_by_label = {label: rank for rank, label in enumerate(options.order)}
    if unlisted_labels := sorted(set(labels) - rank_by_label.keys()):
        raise InputError(
            f"--difficulty={options.difficulty_table} has the labels {format_truncated_list(unlisted_labels)}; "
            "add them to --order"
        )
    if unused_labels := sorted(rank_by_label.keys() - set(labels)):
        log.warning("no training vector has the label %s", format_truncated_list(unused_labels))
    return np.array([rank_by_label[label] for label in labels])


def _rank_numeric_values(texts: Sequence[str], options: CurriculumOptions) -> Array:
    """Return each value's quantile bin, with the highest values in bin 0. Equal values share a bin."""
    try:
        values = np.asarray_chkfinite(list(map(float, texts)))
    except ValueError:
        raise InputError(
            f"--difficulty={options.difficulty_table} has values that are not finite numbers; "
            "list its labels in --order"
        ) from None
    higher_counts = len(values) - np.searchsorted(np.sort(values), values, side="right")
    return higher_counts * options.subset_count // len(values)


def build_stages(
    embeddings: LabeledEmbeddings,
    stage_indices: Array | None,
    iteration_count: int,
    options: CurriculumOptions,
    thread_count: int = 1,
) -> list[EmStage]:
    """Return each stage with the cumulative statistics of the centered `embeddings`.

    Without `stage_indices` there is a single stage, which is plain EM.
    """
    mapper = make_thread_mapper(thread_count)
    if stage_indices is None:
        sums = SpeakerSums.from_embeddings(embeddings, slice(None), mapper)
        return [EmStage(sums.to_statistics(), iteration_count)]
    subset_masks = [stage_indices == index for index in np.flatnonzero(np.bincount(stage_indices))]
    subset_sums = mapper(partial(SpeakerSums.from_embeddings, embeddings), subset_masks)
    stages = [EmStage(sums.to_statistics(), iteration_count) for sums in accumulate(subset_sums)]
    if options.last_iterations >= 0:
        stages[-1] = EmStage(stages[-1].statistics, options.last_iterations)
    return stages
