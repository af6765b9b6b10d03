"""Whether an experiment counts as calibrated. The bundle and results.json both follow this rule."""

from dataclasses import replace
from pathlib import Path

from snrplda.calibration.quality_aware import Calibration
from snrplda.data.experiment_data import SYNTHETIC_MARKER


def discount_synthetic_speakers(calibration: Calibration, data_root: Path) -> Calibration:
    """Return `calibration` with a speaker count of 0 if the corpus in `data_root` is synthetic, else unchanged.

    Generated voices do not justify decisions about real speakers. The experiment is calibrated if the returned
    calibration has enough speakers.
    """
    if (data_root / SYNTHETIC_MARKER).exists():
        return replace(calibration, speaker_count=0)
    return calibration
