"""Joining an enrollment set's utt2spk to the models of a trial list. A model is a speaker of that utt2spk."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.data.selection import SelectionOptions, read_labeled_embeddings, select_keys
from snrplda.embeddings import LabeledEmbeddings
from snrplda.errors import make_missing_ids_error
from snrplda.io.files import read_table
from snrplda.ledger import PathLike
from snrplda.trials import find_indices


class EnrollmentRows(NamedTuple):
    keys: list[str]  # utterance ids
    model_indices: Array  # (utterances,) into the trials' model ids


def join_enrollment(
    utt2spk: Mapping[str, str], model_ids: Sequence[str], utt2spk_path: PathLike, keys: Iterable[str] | None = None
) -> EnrollmentRows:
    """Return the utterances that enroll one of `model_ids`, with the index of each one's model.

    The candidates are `keys`, by default all of `utt2spk`. Their order is preserved, since it affects the rounding of
    sums over a model's rows. Raises InputError, which names `utt2spk_path`, if a model has no utterance.
    """
    requested_models = set(model_ids)
    candidate_keys = utt2spk if keys is None else keys
    enrolled_keys = [key for key in candidate_keys if utt2spk[key] in requested_models]
    enrolled_models = [utt2spk[key] for key in enrolled_keys]
    if missing_models := sorted(requested_models.difference(enrolled_models)):
        raise make_missing_ids_error("model", missing_models, utt2spk_path, utt2spk.values())
    return EnrollmentRows(enrolled_keys, find_indices(enrolled_models, model_ids))


def read_enrollment_embeddings(
    specifier: str,
    utt2spk_path: str,
    model_ids: Sequence[str],
    augmentations: Sequence[str],
    quality_tables: Sequence[str],
) -> LabeledEmbeddings:
    """Return the enrollment vectors of `model_ids`, sorted by utterance id and labeled by model index.

    `augmentations` are the utt2copy labels to use, or empty for all. Other tables are read from beside `utt2spk_path`.
    """
    utt2spk = read_table(utt2spk_path, is_single_token=True)
    data_dir = SelectionOptions().find_data_dir(utt2spk_path)
    subset = "utt2copy=" + ",".join(augmentations) if augmentations else ""
    candidate_keys = select_keys(data_dir, sorted(utt2spk), subset)
    keys, model_indices = join_enrollment(utt2spk, model_ids, utt2spk_path, candidate_keys)
    return read_labeled_embeddings(specifier, data_dir, keys, model_indices, quality_tables)
