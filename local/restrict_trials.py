#!/usr/bin/env python3
"""Keep the trials whose model is in ENROLL and whose test is in TEST. If too few remain, OUT_TRIALS is empty."""

from pathlib import Path
from typing import Annotated

from snrplda.io.datadir import DataDir
from snrplda.io.trial_lists import read_trials, write_trials
from snrplda.protocols.trial_subsets import restrict_trials
from snrplda.runtime.step import run


def main(
    trials_path: Annotated[Path, "TRIALS"],
    enrollment_directory: Annotated[Path, "ENROLL"],
    test_directory: Annotated[Path, "TEST"],
    output_path: Annotated[Path, "OUT_TRIALS"],
) -> None:
    trials = read_trials(trials_path)
    model_ids = list(DataDir(enrollment_directory).utt2spk.values())
    test_ids = list(DataDir(test_directory).utt2spk)
    write_trials(output_path, restrict_trials(trials, model_ids, test_ids, duration_name=output_path.parent.name))


if __name__ == "__main__":
    run(main)
