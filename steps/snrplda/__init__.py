"""Speaker verification in noise. `snrplda.load` opens a trained system."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING

from snrplda.environment import ensure_recipe_environment
from snrplda.errors import InputError, SeveralSpeakers, SpeakerMismatch, TooLittleSpeech
from snrplda.installation import ROOT, VERSION
from snrplda.io.renderers import register_renderer

if TYPE_CHECKING:
    from snrplda.inference.identification import EnrollmentDatabase
    from snrplda.inference.verifier import Verifier

__version__ = VERSION
__all__ = ["InputError", "SeveralSpeakers", "SpeakerMismatch", "TooLittleSpeech", "load", "people"]


# onnxruntime and huggingface_hub read these variables on import, and child processes inherit them.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
logging.getLogger(__name__).addHandler(logging.NullHandler())
register_renderer("render_copy.py", "snrplda.data.on_the_fly")


def load(model: str | os.PathLike[str] = "pretrained", gender: str = "", extractor: str = "") -> Verifier:
    """Return a verifier for the pretrained model, or for the bundle that a run wrote to EXP/model.

    `gender` (f or m) selects one half of a gender-dependent system. `extractor` is the external embedding command,
    for a system that was trained with one.
    """
    from snrplda.inference.verifier import Verifier

    return Verifier.from_bundle(model, gender, extractor)


def people(path: str | os.PathLike[str], model: Verifier | None = None) -> EnrollmentDatabase:
    """Return the enrollment database in the file `path`, for use with `model` (by default the pretrained model)."""
    from snrplda.inference.identification import EnrollmentDatabase

    return EnrollmentDatabase(model or load(), path)


ensure_recipe_environment(ROOT)
