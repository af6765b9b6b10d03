"""Loading a bundle: one that a run wrote, or the pretrained one, which is assembled from the package's model files."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from snrplda.backend.cosine import Cosine
from snrplda.backend.scoring import Scorer
from snrplda.calibration.quality_aware import Calibration
from snrplda.errors import InputError, UsageError
from snrplda.inference.system import Bundle, CalibrationNode, ScoringNode, System
from snrplda.io import models
from snrplda.io.enrollment_database import is_database_file
from snrplda.ledger import AUDIO_SUFFIXES, PathLike
from snrplda.neural.embedding_network import NetworkOptions
from snrplda.pretrained.shipped_models import (
    MODEL_DIRECTORY,
    PRETRAINED,
    PRETRAINED_SCORE_OPTIONS,
    open_detector,
    open_diarization_model,
    open_network,
    open_snr_estimator,
    open_training_signatures,
    resolve_model_path,
)
from snrplda.quality.measures import QualityMeasureOptions
from snrplda.streams.network import NetworkStream

_MODEL_ID_LENGTH = 12


class ModelIdentity(NamedTuple):
    name: str = ""  # `pretrained`, or the bundle's path
    id: str = ""  # a hash of the model's files

    @classmethod
    def from_bundle(cls, model: PathLike) -> ModelIdentity:
        """`model` is one that `read_bundle` has read."""
        paths = sorted(MODEL_DIRECTORY.glob("*.mdl")) if model == PRETRAINED else [_find_model_file(model)]
        digest = hashlib.sha256(b"".join(map(models.read_checksums, paths)))
        return cls(os.fspath(model), digest.hexdigest()[:_MODEL_ID_LENGTH])


def read_bundle(model: PathLike) -> dict[str, System]:
    """Return the systems by gender, or one under "" if it is gender-independent.

    `model` is a bundle's directory, its model file, or the name `pretrained`.
    """
    if model == PRETRAINED:
        if os.path.isfile(os.path.join(PRETRAINED, models.BUNDLE_FILE)):
            raise InputError(
                f"MODEL={PRETRAINED} could be the built-in model or the bundle in ./{PRETRAINED}; "
                f"write ./{PRETRAINED} for that bundle, or rename it"
            )
        return {"": _build_pretrained_system()}
    if os.fspath(model).lower().endswith(AUDIO_SUFFIXES) and not os.path.isdir(model):
        raise UsageError(f"MODEL={model} is an audio file; give the EXP/model of a run, or `{PRETRAINED}`")
    if not os.path.exists(model):
        raise InputError(f"there is no model {model}; give the EXP/model of a run, or `{PRETRAINED}`")
    if is_database_file(model):
        raise UsageError(f"MODEL={model} is an enrollment database; check the order of the arguments with --help")
    return models.load(_find_model_file(model), Bundle).systems


def _find_model_file(model: PathLike) -> Path:
    return Path(model, models.BUNDLE_FILE) if os.path.isdir(model) else Path(model)


def _build_pretrained_system() -> System:
    """Return the final system of conf/neural.conf, with the package's calibration."""
    stream = NetworkStream(open_network(NetworkOptions(adapter=PRETRAINED)))
    back_end = models.load(resolve_model_path(PRETRAINED, "projection"), Cosine)
    scorer = Scorer(back_end, PRETRAINED_SCORE_OPTIONS)
    calibration = models.load(resolve_model_path(PRETRAINED, "calibration"), Calibration)
    return System(
        streams={"robust": stream},
        enrollment_augmentations={},
        noises={},
        quality_options=QualityMeasureOptions(),
        nodes={"adapted": ScoringNode(("robust",), scorer), "final": CalibrationNode("adapted", calibration)},
        detector=open_detector(),
        snr_estimator=open_snr_estimator(),
        diarization=open_diarization_model([stream.network]),
        training_signatures=open_training_signatures(),
    )
