#!/usr/bin/env python3
"""Get external vectors: from a command, or from a table that the data directory already has.

The command is called as COMMAND DATA ark:FILE, and writes one vector for each utterance: all zeros for one
without speech.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.errors import InputError
from snrplda.io import tables
from snrplda.io.datadir import DataDir
from snrplda.options import option
from snrplda.runtime.step import run
from snrplda.streams.external_extractor import run_external_extractor


@dataclass(frozen=True)
class EmbedOptions:
    command: str = option("", "shell command that extracts the vectors")
    table: str = option("", "name of a script file of precomputed vectors in DATA, such as xvector.scp")


def check_options(options: EmbedOptions) -> None:
    if bool(options.command) == bool(options.table):
        raise InputError("give either --command or --table")


def main(
    data_path: Annotated[Path, "DATA"], output_specifier: Annotated[str, "VECTORS"], options: EmbedOptions
) -> None:
    data_dir = DataDir(data_path)
    if options.command:
        keys = [utterance.id for utterance in data_dir.utterances()]
        vectors = run_external_extractor(options.command, data_path, keys)
    else:
        keys, vectors = tables.read_vectors(f"scp:{data_path / options.table}", sorted(data_dir.utt2spk))
    tables.write(output_specifier, zip(keys, vectors))


if __name__ == "__main__":
    run(main)
