"""Loading a scorer from its files: the back end, and the cohort that normalizes its scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from snrplda.arrays import encode_labels
from snrplda.backend.cosine import UNTRAINED_MODEL, Cosine
from snrplda.backend.kinds import AnyBackEnd
from snrplda.backend.scoring import ScoreOptions, Scorer
from snrplda.data.selection import read_labeled_embeddings, select_keys
from snrplda.embeddings import LabeledEmbeddings
from snrplda.errors import InputError, prefix_errors
from snrplda.io import models, tables
from snrplda.io.datadir import DataDir
from snrplda.options import option
from snrplda.pretrained.shipped_models import resolve_model_path


@dataclass(frozen=True)
class CohortOptions:
    cohort: str = option("", "vectors of other speakers, which --norm needs")
    cohort_data: str = option("", "the cohort's data directory; without it each vector is a separate speaker")
    cohort_subset: str = option("", "the subset of the cohort to use, such as utt2copy=clean,15dB")


def read_scorer(model_path: Path, options: ScoreOptions, cohort_options: CohortOptions) -> Scorer:
    """Return a scorer with the back end in `model_path`, which may be `none` for cosine scoring."""
    is_untrained = options.method == "cosine" and model_path == Path(UNTRAINED_MODEL) and not model_path.is_file()
    back_end: AnyBackEnd
    if not is_untrained:
        back_end = models.load(model_path, AnyBackEnd)
    elif options.projection:
        back_end = models.load(resolve_model_path(options.projection, "projection"), Cosine)
    else:
        back_end = Cosine()
    scorer = Scorer(back_end, options)
    if options.norm == "none":
        return scorer
    if not cohort_options.cohort:
        raise InputError(f"--norm={options.norm} needs --cohort VECTORS")
    cohort = _read_cohort(cohort_options, back_end.QUALITIES)
    with prefix_errors(cohort_options.cohort):
        return scorer.fit_cohort(cohort)


def _read_cohort(options: CohortOptions, quality_tables: Sequence[str]) -> LabeledEmbeddings:
    data_dir = DataDir(options.cohort_data) if options.cohort_data else None
    utt2spk = data_dir.utt2spk if data_dir else {key: key for key in tables.index_table(options.cohort)}
    keys = select_keys(data_dir, sorted(utt2spk), options.cohort_subset)
    speaker_indices = encode_labels(utt2spk[key] for key in keys)
    return read_labeled_embeddings(options.cohort, data_dir, keys, speaker_indices, quality_tables)
