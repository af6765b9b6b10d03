"""The names at the top of an experiment directory. PlanBuilder has the paths of the working files below them."""

from pathlib import Path

from snrplda.io.models import BUNDLE_FILE

# Names of trial sets.
MAIN_TRIALS = "main"
CALIBRATION_TRIALS = "calibration"

# Paths relative to the experiment directory.
SETTINGS = "settings.conf"
SETTINGS_COPY = "log/settings"  # remains accurate when a user edits settings.conf
SOURCES = "log/sources"
LOGS = "log"
RUN_LOG = "log/steps.log"
PREVIOUS = "previous"
CORPUS = "corpus"
DATA_CHECK = "data_check.json"
TRIALS_WITHOUT_SPEECH = "trials_without_speech"
BUNDLE = f"model/{BUNDLE_FILE}"

_WORKING_ENTRIES = (CORPUS, DATA_CHECK, "gender", "copies", "data", "streams", "plda", "fusion", "trials")


def get_published_scores_path(experiment_dir: Path, trial_set: str, system: str) -> Path:
    """Return the path of the score file that users read, which has the genders joined."""
    if trial_set == MAIN_TRIALS:
        return experiment_dir / "scores" / system
    return experiment_dir / "variants" / trial_set / system


def is_result(experiment_dir: Path, path: Path) -> bool:
    """Return whether `path` is for users to read or deploy, as opposed to a working file."""
    return path.relative_to(experiment_dir).parts[0] not in _WORKING_ENTRIES
