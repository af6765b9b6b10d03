"""Calibrated systems whose scores are known in closed form."""

from dataclasses import replace

import snrplda
from snrplda.backend.cosine import Cosine
from snrplda.backend.scoring import ScoreOptions, Scorer
from snrplda.calibration.quality_aware import TERM_COUNT, Calibration
from snrplda.calibration.quality_features import QUALITY_FEATURES
from snrplda.inference.system import Bundle, CalibrationNode, ScoringNode, System
from snrplda.io import models
from snrplda.quality.measures import QualityMeasureOptions

import numpy as np
from helpers import ROOT

ANN_AUDIO = ROOT / "tests/format_1/enroll.flac"
BOB_AUDIO = ROOT / "tests/format_1/test.flac"
MATCH_LLR = 10


def write_bundle(directory, speaker_count=10, max_quality_feature=100.0):
    """Write an i-vector system whose LLR is MATCH_LLR - 1000 (1 - cosine), and return its directory.

    A test therefore scores MATCH_LLR against the same recording, and far below 0 against any other.
    """
    weights = np.zeros((2, TERM_COUNT))
    weights[:, 0] = MATCH_LLR, 1000
    calibration = Calibration(
        weights,
        precision=np.eye(2 * TERM_COUNT),
        score_mean=1.0,
        score_std=1.0,
        max_quality_features=np.full(len(QUALITY_FEATURES), max_quality_feature),
        speaker_count=speaker_count,
        speaker_pair_count=10**12,  # so that the bound on the LLR is far above MATCH_LLR
    )
    nodes = {
        "cosine": ScoringNode(("mfcc",), Scorer(Cosine(), ScoreOptions(method="cosine"))),
        "final": CalibrationNode("cosine", calibration),
    }
    stored_system = snrplda.load(ROOT / "tests/format_2").system
    system = replace(stored_system, nodes=nodes, enrollment_augmentations={}, detector=None, assumes_one_speaker=True)
    models.save(directory / models.BUNDLE_FILE, Bundle({"": system}))
    return directory


def make_cosine_system():
    """Return a system whose LLR is 20 × cosine − 10, of the vectors named "stream"."""
    weights = np.zeros((2, TERM_COUNT))
    weights[:, 0] = -10, 20
    max_features = np.full(len(QUALITY_FEATURES), 100.0)
    calibration = Calibration(weights, np.eye(2 * TERM_COUNT), 0.0, 1.0, max_features, 10, 10**15)
    scorer = Scorer(Cosine(), ScoreOptions(method="cosine"))
    nodes = {"cosine": ScoringNode(("stream",), scorer), "final": CalibrationNode("cosine", calibration)}
    return System({}, {}, {}, QualityMeasureOptions(), nodes)
