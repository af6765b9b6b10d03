#!/usr/bin/env python3
"""List MUSAN's noise and music, and mix babble from its speech, as a directory that any --noise option accepts.

MUSAN contains noise, music and speech. OUT can also serve as DATA/noise. No speech file is in two babble recordings.
"""

from pathlib import Path
from typing import Annotated

from snrplda.corpora.musan import MusanOptions, read_musan
from snrplda.corpora.noise_sets import write_noise_set
from snrplda.runtime.step import run


def main(
    corpus_directory: Annotated[Path, "MUSAN"], output_directory: Annotated[Path, "OUT"], options: MusanOptions
) -> None:
    write_noise_set(output_directory, read_musan(corpus_directory, options))


if __name__ == "__main__":
    run(main)
