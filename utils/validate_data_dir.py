#!/usr/bin/env python3
"""List all errors of a data directory at once. Nothing is modified; fix_data_dir.py does the repairs."""

import logging
from pathlib import Path

from snrplda.data.datadir_check import ValidationOptions, validate_data_dir
from snrplda.io.audio import AudioOptions
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run

log = logging.getLogger("snrplda")


def main(data: Path, options: ValidationOptions, audio_options: AudioOptions, jobs: Jobs) -> None:
    contents = validate_data_dir(data, options, audio_options, jobs)
    speaker_count = len(set(contents.get_rows("utt2spk").values()))
    log.info("%s is valid: %d utterances, %d speakers", data, len(contents.utterances), speaker_count)


if __name__ == "__main__":
    run(main)
