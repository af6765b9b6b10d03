"""Splitting the directory that `run.sh --data` reads by gender, for gender-dependent systems."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from snrplda.data.subsetting import subset_tables
from snrplda.errors import InputError, format_truncated_list
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_tables import Tables
from snrplda.io.datadir_writer import write_data_dir
from snrplda.io.trial_lists import read_trials, write_trials
from snrplda.protocols.trial_subsets import select_trials_by_gender
from snrplda.trials import Trials

_SET_NAMES = ("train", "enroll", "test", "dev", "unlabelled")
_SETS_WITH_GENDERS = ("train", "enroll", "dev")


class GenderSubset(NamedTuple):
    gender: str
    tables_by_set: dict[str, Tables]
    trials: Trials


def split_by_gender(data_directory: Path) -> Iterator[GenderSubset]:
    """Yield the subset of each gender. A trial and its test go with the model; unlabeled data goes to both."""
    trials = read_trials(data_directory / "trials")
    data_dirs = {name: DataDir(data_directory / name) for name in _SET_NAMES if (data_directory / name).is_dir()}
    tables_by_set = {name: data_dir.read_tables() for name, data_dir in data_dirs.items()}
    genders_by_set = {name: _read_all_genders(data_dirs[name]) for name in _SETS_WITH_GENDERS if name in data_dirs}
    for gender in ("f", "m"):
        gender_trials = select_trials_by_gender(trials, genders_by_set["enroll"], gender)
        subsets = {}
        for name, tables in tables_by_set.items():
            if name == "unlabelled":
                subsets[name] = tables
            elif name == "test":
                subsets[name] = subset_tables(tables, set(gender_trials.test_ids))
            else:
                spk2gender = genders_by_set[name]
                keys = {key for key, speaker in data_dirs[name].utt2spk.items() if spk2gender[speaker] == gender}
                subsets[name] = subset_tables(tables, keys)
        yield GenderSubset(gender, subsets, gender_trials)


def write_gender_subset(output_directory: Path, subset: GenderSubset) -> None:
    """Write the sets and trials of `subset`. Delete any other set, which later stages would take for input."""
    for name in _SET_NAMES:
        if name not in subset.tables_by_set:
            shutil.rmtree(output_directory / name, ignore_errors=True)
    for name, tables in subset.tables_by_set.items():
        write_data_dir(output_directory / name, tables)
    write_trials(output_directory / "trials", subset.trials)


def _read_all_genders(data_dir: DataDir) -> dict[str, str]:
    """Return spk2gender, or raise InputError if it lacks a speaker of utt2spk."""
    genders = data_dir.read_genders()
    if missing_speakers := sorted(set(data_dir.utt2spk.values()) - genders.keys()):
        raise InputError(
            f"{data_dir.path}/spk2gender lacks {format_truncated_list(missing_speakers)}; "
            "add them, or set --gender-dependent=false"
        )
    return genders
