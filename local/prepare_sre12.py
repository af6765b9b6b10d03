#!/usr/bin/env python3
"""Convert NIST SRE 2012's lists into enroll, test, trials and, for each common condition N, trials.ccN.

ENROLMENT has lines of MODEL FILE:a|b,FILE:a|b,... or of MODEL,FILE,a|b. INDEX has lines of MODEL,SEGMENT.sph,a|b.
Files are found by name below the AUDIO directories. Add OUT/train and OUT/noise before run.sh --data OUT.
"""

from pathlib import Path
from typing import Annotated

from snrplda.corpora.sre12 import Sre12Options, read_sre12, write_sre12
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    enrollment_path: Annotated[Path, "ENROLMENT"],
    index_path: Annotated[Path, "INDEX"],
    audio_directories: Annotated[list[str], "AUDIO"],
    output_directory: Annotated[Path, "OUT"],
    options: Sre12Options,
    jobs: Jobs,
) -> None:
    evaluation = read_sre12(enrollment_path, index_path, list(map(Path, audio_directories)), options)
    write_sre12(output_directory, evaluation, jobs)


if __name__ == "__main__":
    run(main)
