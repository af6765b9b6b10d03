"""Scoring tasks whose speakers or recordings were embedded earlier."""

from snrplda.data.selection import read_quality_measures
from snrplda.errors import InputError, make_missing_ids_error, prefix_errors
from snrplda.inference.identification import EnrollmentDatabase
from snrplda.inference.scoring_tasks import ScoringTask
from snrplda.inference.system import RecordingEmbeddings, System
from snrplda.inference.verifier import Verifier
from snrplda.io.datadir import CLEAN_LABEL
from snrplda.io.record_tables import read_json_lines
from snrplda.io.vector_files import read_vectors
from snrplda.quality.measures import QUALITY_MEASURE_NAMES

import numpy as np


def attach_enrolled_speakers(task: ScoringTask, database: EnrollmentDatabase) -> ScoringTask:
    """Return `task` with the speakers of `database` that its model ids name."""
    speakers = {name: database.get_speaker(name) for name in task.trials.model_ids}
    return task._replace(enrollments=[], enrolled_speakers=speakers)


def attach_stored_vectors(task: ScoringTask, verifier: Verifier, vectors_path: str, quality_path: str) -> ScoringTask:
    """Return `task` with the outputs of `snrplda embed` in place of its audio. Utterances are matched by id."""
    records = list(read_json_lines(quality_path))
    keys = [str(record.get("id")) for record in records]
    row_by_key = {key: row for row, key in enumerate(keys)}
    required_keys = [utterance.id for utterance in task.list_utterances()]
    if missing_keys := [key for key in required_keys if key not in row_by_key]:
        raise make_missing_ids_error("recording", missing_keys, quality_path, keys)
    vectors = read_vectors(vectors_path, keys)
    analyses = {}
    for key in required_keys:
        with prefix_errors(f"{quality_path}: {key}"):
            analyses[key] = verifier.restore_recording(vectors[row_by_key[key]], records[row_by_key[key]])
    return task._replace(analyses=analyses)


def attach_test_embeddings(task: ScoringTask, system: System, vectors_path: str, measures_path: str) -> ScoringTask:
    """Return `task` with the recipe's vectors of its tests, and the measures in the directory `measures_path`."""
    if len(system.streams) != 1:
        raise InputError(
            f"{vectors_path} can hold one stream's vectors, and the system has {', '.join(system.streams)}"
        )
    keys = task.trials.test_ids
    embeddings = RecordingEmbeddings(
        dict.fromkeys(system.streams, read_vectors(vectors_path, keys)),
        read_quality_measures(measures_path, QUALITY_MEASURE_NAMES, keys),
        np.arange(len(keys)),
        np.full(len(keys), CLEAN_LABEL),
    )
    return task._replace(test_embeddings=dict(zip(keys, embeddings.split_recordings())))
