#!/usr/bin/env python3
"""Adapt a PLDA to unlabeled in-domain vectors, as Kaldi's ivector-adapt-plda does."""

from pathlib import Path
from typing import Annotated

from snrplda.backend.adaptation import AdaptationOptions, adapt_plda
from snrplda.backend.plda import Plda
from snrplda.io import models, tables
from snrplda.runtime.step import run


def main(
    plda_path: Annotated[Path, "PLDA"],
    vectors: str,
    output_path: Annotated[Path, "OUT_PLDA"],
    options: AdaptationOptions,
) -> None:
    plda = models.load(plda_path, Plda)
    in_domain_vectors = tables.read_vectors(vectors)[1]
    models.save(output_path, adapt_plda(plda, in_domain_vectors, options))


if __name__ == "__main__":
    run(main)
