"""A recording's quality record: all that scoring needs besides its vector, as values that JSON can hold."""

import math
from typing import Any

from snrplda.arrays import Array
from snrplda.diarization.turns import Turn
from snrplda.errors import InputError
from snrplda.inference.packed_embeddings import pack_rows, unpack_rows
from snrplda.inference.recording_analysis import AnalyzedRecording, Voice
from snrplda.inference.signature import is_compatible_model
from snrplda.inference.system import RecordingEmbeddings, System
from snrplda.quality.measures import QUALITY_MEASURE_NAMES

import numpy as np

type QualityRecord = dict[str, Any]

FORMAT_VERSION = 1
_DESCRIPTION_DECIMALS = 4  # far finer than the tolerance with which descriptions are compared
_NORM_TOLERANCE = 1e-4  # allows for the rounding of a text table


def get_vector(embeddings: RecordingEmbeddings) -> Array:
    """Return the first row's vectors of all streams, concatenated in the order of the streams' names."""
    return np.concatenate([embeddings.vectors[stream][0] for stream in sorted(embeddings.vectors)], dtype=np.float32)


def make_quality_record(recording: AnalyzedRecording, description: dict[str, Any]) -> QualityRecord:
    """`recording` was analyzed for enrollment, by the model with this `description`."""
    vector = get_vector(recording.whole.embeddings)
    [row] = pack_rows(recording.whole.embeddings, description)
    measures, augmentations = np.split(row[len(vector) :], [len(QUALITY_MEASURE_NAMES)])
    streams = description["streams"]
    probe_vectors = {name: np.round(streams[name], _DESCRIPTION_DECIMALS).tolist() for name in streams}
    return {
        "format_version": FORMAT_VERSION,
        "snr": recording.snr,
        "measures": dict(zip(QUALITY_MEASURE_NAMES, measures.tolist())),
        "agreement": recording.agreement,
        "turns": recording.whole.turns,
        "vector_norm": float(np.linalg.norm(vector)),
        "augmentations": augmentations.tolist(),
        "voices": [
            {"turns": voice.turns, "row": pack_rows(voice.embeddings, description)[0].tolist()}
            for voice in recording.hypotheses[1:]
        ],
        "model": description | {"streams": probe_vectors},
    }


def restore_recording(
    vector: Array, record: QualityRecord, system: System, description: dict[str, Any]
) -> AnalyzedRecording:
    """Return the recording that gave `vector` and `record`. `description` is that of `system`."""

    def restore_voice(row: Array, turns: list[list[float]]) -> Voice:
        return Voice(unpack_rows(np.array([row], np.float64), description), [Turn(*turn) for turn in turns])

    try:
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"the quality record has format {record['format_version']}; upgrade snrplda to read it")
        if not is_compatible_model(record["model"], description, system):
            raise InputError("the vector is of another model; use that model, or embed the recording again")
        if not math.isclose(np.linalg.norm(vector), record["vector_norm"], rel_tol=_NORM_TOLERANCE):
            raise InputError("the vector is not the one that the quality record was written with; pair them by row")
        measures = [record["measures"][name] for name in QUALITY_MEASURE_NAMES]
        whole = restore_voice(np.r_[vector, measures, record["augmentations"]], record["turns"])
        voices = [restore_voice(voice["row"], voice["turns"]) for voice in record["voices"]]
        return AnalyzedRecording(whole, voices or [whole], float(record["agreement"]), snr=float(record["snr"]))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the quality record is damaged ({error!r}); embed the recording again") from None
