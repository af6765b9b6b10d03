#!/usr/bin/env python3
"""Write each gender's subset of DATA to OUT/f/input and OUT/m/input. A trial has the gender of its model."""

from pathlib import Path
from typing import Annotated

from snrplda.corpora.gender_split import split_by_gender, write_gender_subset
from snrplda.runtime.step import run


def main(data_directory: Annotated[Path, "DATA"], output_directory: Annotated[Path, "OUT"]) -> None:
    for subset in split_by_gender(data_directory):
        write_gender_subset(output_directory / subset.gender / "input", subset)


if __name__ == "__main__":
    run(main)
