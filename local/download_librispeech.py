#!/usr/bin/env python3
"""Download sets of LibriSpeech (CC BY 4.0) from OpenSLR, and unpack them into OUT/LibriSpeech.

SETS are names such as dev-clean. An interrupted download is resumed, and a set that is already unpacked is skipped.
"""

from pathlib import Path
from typing import Annotated

from snrplda.corpora.librispeech import DownloadOptions, download_librispeech
from snrplda.runtime.step import run


def main(sets: list[str], output_directory: Annotated[Path, "OUT"], options: DownloadOptions) -> None:
    set_names = " ".join(sets).replace(",", " ").split()
    download_librispeech(set_names, output_directory, options)


if __name__ == "__main__":
    run(main)
