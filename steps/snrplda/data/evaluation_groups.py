"""Reading the groups by which results are broken down: test conditions, genders, and extra trial lists."""

from dataclasses import replace
from pathlib import Path

from snrplda.evaluation.breakdown import TrialGroups, group_trials
from snrplda.io.datadir import DataDir
from snrplda.io.files import read_table
from snrplda.io.trial_lists import read_labeled_trials, read_subset_rows
from snrplda.ledger import ledger
from snrplda.trials import Trials

IDENTITY_TABLE = "spk2identity"  # of the enrollment data: the speaker of each model
_BACKUP_SUFFIXES = ("~", ".bak", ".orig", ".swp")


def find_extra_trial_lists(data_root: Path) -> list[Path]:
    """Return the sorted paths of the files trials.NAME in `data_root`, except editors' backups."""
    paths = sorted(data_root.glob("trials.*"))
    return [path for path in paths if path.is_file() and not path.name.endswith(_BACKUP_SUFFIXES)]


def add_model_identities(trials: Trials, data_root: Path) -> Trials:
    """Return `trials` with the speaker of each model, if `data_root` has a table of them."""
    path = data_root / "enroll" / IDENTITY_TABLE
    ledger.read([path])  # its absence is a dependency too
    return replace(trials, model_identities=read_table(path)) if path.is_file() else trials


def read_evaluation_trials(data_root: Path) -> Trials:
    """Return the labeled trials of the directory that `run.sh --data` reads."""
    return add_model_identities(read_labeled_trials(data_root / "trials"), data_root)


def read_groups(trials: Trials, data_root: Path | None, listed_trials: Trials | None = None) -> TrialGroups:
    """Group `trials` by test/utt2condition, enroll/spk2gender and trials.NAME in `data_root`; each is optional.

    `listed_trials` are those of the main list, if `trials` lacks some of them.
    """
    if data_root is None:
        return group_trials(trials, {}, {}, {})
    test_dir = _open_subdirectory(data_root, "test")
    enrollment_dir = _open_subdirectory(data_root, "enroll")
    rows_by_list = {}
    for path in find_extra_trial_lists(data_root):
        rows = read_subset_rows(path, listed_trials or trials)
        if listed_trials:
            rows = trials.find_rows(listed_trials)[rows]
        rows_by_list[path.name] = rows[rows >= 0]
    conditions = test_dir.read_optional_table("utt2condition")
    return group_trials(trials, conditions, enrollment_dir.read_genders(), rows_by_list)


def _open_subdirectory(data_root: Path, name: str) -> DataDir:
    """Return the data directory `name` in `data_root`, or `data_root` itself if there is none."""
    path = data_root / name
    return DataDir(path if path.is_dir() else data_root)
