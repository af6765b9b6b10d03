"""Embeddings as the enrollment database stores them, in one row for each recording.

A row has, for the original and then for each augmentation, every stream's vector followed by the quality measures.
`description` is the model's, from `describe_model`.
"""

from typing import Any

from snrplda.arrays import Array
from snrplda.inference.system import RecordingEmbeddings
from snrplda.quality.measures import QUALITY_MEASURE_NAMES

import numpy as np


def pack_rows(speaker: RecordingEmbeddings, description: dict[str, Any]) -> Array:
    vectors = [speaker.vectors[stream] for stream in description["streams"]]
    quality_measures = [speaker.quality_measures[table] for table in QUALITY_MEASURE_NAMES]
    return np.column_stack((*vectors, *quality_measures)).reshape(speaker.recording_count, -1)


def unpack_rows(rows: Array, description: dict[str, Any]) -> RecordingEmbeddings:
    probe_vectors = description["streams"]
    labels = description["copies"]
    stream_ends = np.cumsum([len(vector) for vector in probe_vectors.values()])
    *stream_vectors, quality_columns = np.split(rows.reshape(len(rows) * len(labels), -1), stream_ends, axis=1)
    return RecordingEmbeddings(
        dict(zip(probe_vectors, stream_vectors)),
        dict(zip(QUALITY_MEASURE_NAMES, quality_columns.T.astype(np.float64))),
        np.repeat(np.arange(len(rows)), len(labels)),
        np.tile(labels, len(rows)),
    )
