#!/usr/bin/env python3
"""Concatenate each utterance's vectors from several tables."""

from typing import Annotated

from snrplda.embeddings import concatenate_vectors
from snrplda.io import tables
from snrplda.runtime.step import run


def main(specifiers: Annotated[list[str], "VECTORS"], output_specifier: Annotated[str, "OUT_VECTORS"]) -> None:
    keys, first_vectors = tables.read_vectors(specifiers[0])
    other_vectors = [tables.read_vectors(specifier, keys)[1] for specifier in specifiers[1:]]
    tables.write(output_specifier, zip(keys, concatenate_vectors([first_vectors, *other_vectors])))


if __name__ == "__main__":
    run(main)
