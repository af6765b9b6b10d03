"""Loading the small trained models that ship with the package, and opening a network with its adapter."""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from snrplda.backend.cosine import Cosine
from snrplda.backend.scoring import ScoreOptions
from snrplda.calibration.quality_aware import Calibration
from snrplda.diarization.diarizer import DiarizationModel
from snrplda.diarization.merge_model import MergeModel
from snrplda.dsp.audio_signature import AudioSignatures
from snrplda.errors import InputError, prefix_errors
from snrplda.io import models
from snrplda.ledger import compute_fingerprint
from snrplda.neural.campplus import Adapter
from snrplda.neural.embedding_network import DEFAULT_NETWORK, Network, NetworkOptions, is_same_network
from snrplda.neural.onnx_runtime import import_onnxruntime
from snrplda.options import option
from snrplda.pretrained.hub import SEGMENTATION_NETWORK, find_network_file
from snrplda.quality.snr_estimator import SnrEstimator
from snrplda.vad.speech_detector import SpeechDetector

import numpy as np

MODEL_DIRECTORY = Path(__file__).resolve().parent
PRETRAINED = "pretrained"
PRETRAINED_SCORE_OPTIONS = ScoreOptions(method="cosine", projection=PRETRAINED)
FINE_TUNED = "a newly fine-tuned network"  # in a system id, which then equals no other
_HASH_LENGTH = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DetectorOptions:
    detector: str = option(
        PRETRAINED, "the speech detector: `pretrained`, or a file from local/pretraining/train_detector.py"
    )


@dataclass(frozen=True)
class CalibrationInitOptions:
    initial_calibration: str = option(
        "",
        "initial calibration, of the same system: a file, or `pretrained` for that of conf/neural.conf",
        flag="start",
    )
    system_id: str = option("", "identifies what the scores are computed from; the recipe sets it")


def resolve_model_path(name: str, model_type: str) -> Path:
    """Return `name` as a path, or, for `pretrained`, the path of the shipped model of type `model_type`."""
    if name != PRETRAINED:
        return Path(name)
    if Path(PRETRAINED).is_file():
        raise InputError(
            f"`{PRETRAINED}` could be the built-in {model_type} or the file ./{PRETRAINED}; rename that file"
        )
    return MODEL_DIRECTORY / f"{model_type}.mdl"


@cache
def open_detector(name: str = PRETRAINED) -> SpeechDetector:
    return models.load(resolve_model_path(name, "detector"), SpeechDetector)


@cache
def open_snr_estimator() -> SnrEstimator:
    return models.load(MODEL_DIRECTORY / "snr.mdl", SnrEstimator)


def open_initial_calibration(options: CalibrationInitOptions) -> Calibration | None:
    """Return the calibration that --start names, if any. One for another system gets a speaker count of 0."""
    if not options.initial_calibration:
        return None
    calibration = models.load(resolve_model_path(options.initial_calibration, "calibration"), Calibration)
    is_same_system = calibration.system_id == options.system_id and FINE_TUNED not in options.system_id
    if is_same_system or not options.system_id or not calibration.system_id:
        return calibration
    log.warning(
        "--start=%s is for the scores of %s, and these are of %s, so only your own speakers calibrate them",
        options.initial_calibration,
        calibration.system_id,
        options.system_id,
    )
    # Fine-tuning keeps the space of the vectors, so the population still describes them.
    is_fine_tuned = options.system_id == make_system_id(Cosine.STEP, PRETRAINED_SCORE_OPTIONS, [FINE_TUNED])
    return replace(calibration, speaker_count=0, population=calibration.population if is_fine_tuned else None)


def make_system_id(training_step: str, options: ScoreOptions, vector_descriptions: Iterable[str]) -> str:
    """Return the system id of a back end that `training_step` trains, or of the untrained cosine if that is empty."""
    projection = options.projection and f"projection {_hash_model_file(options.projection, 'projection')}"
    settings = (training_step, options.method, options.norm.removeprefix("none"), projection)
    return f"{' '.join(filter(None, settings))} ({', '.join(vector_descriptions)})"


def make_network_id(options: NetworkOptions) -> str:
    """Return the part of a system id that a network gives. An adapter identifies its network, as it fits no other."""
    name = f"adapter {_hash_model_file(options.adapter, 'adapter')}" if options.adapter else options.network
    features = replace(options, network=DEFAULT_NETWORK, adapter="", quantize=True)
    return name if features == NetworkOptions() else f"{name} with {features}"


def _hash_model_file(name: str, model_type: str) -> str:
    return compute_fingerprint(resolve_model_path(name, model_type))[:_HASH_LENGTH]


def open_training_signatures() -> AudioSignatures:
    """Return the signatures of the recordings that the shipped adapter and calibration were trained on."""
    return models.load(MODEL_DIRECTORY / "signatures.mdl", AudioSignatures)


def read_earlier_descriptions() -> list[dict[str, Any]]:
    """Return `describe_model` of each earlier `pretrained` whose vectors are compatible with the shipped adapter."""
    return list(json.loads((MODEL_DIRECTORY / "earlier_releases.json").read_bytes()).values())


def has_shipped_adapter(network: Network) -> bool:
    return is_same_network(network.fingerprint, models.load(MODEL_DIRECTORY / "adapter.mdl", Adapter).fingerprint)


def open_network(options: NetworkOptions) -> Network:
    """Return the network that `options` names, with its adapter applied. It is downloaded if necessary."""
    import_onnxruntime()  # fail before the download
    from snrplda.neural.onnx_import import read_network  # imports onnx, which only networks need

    path = find_network_file(options.network)
    adapter = models.load(resolve_model_path(options.adapter, "adapter"), Adapter) if options.adapter else None
    with prefix_errors(path):
        return read_network(path, options, adapter)


def open_diarization_model(open_networks: Iterable[Network] = ()) -> DiarizationModel:
    """Return the pretrained model. It uses the adapted CAM++ among `open_networks`, if there is one."""
    from snrplda.diarization.int8_segmentation import quantize_lstms  # imports onnx, which only networks need

    network = next(filter(has_shipped_adapter, open_networks), None) or open_network(NetworkOptions(adapter=PRETRAINED))
    segmentation_graph = quantize_lstms(np.fromfile(find_network_file(SEGMENTATION_NETWORK), np.uint8))
    return DiarizationModel(segmentation_graph, network, models.load(MODEL_DIRECTORY / "merge.mdl", MergeModel))
