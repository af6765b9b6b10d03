#!/usr/bin/env python3
"""Convert a Kaldi model, binary or text, to an snrplda model.

KIND is gmm (diagonal or full), extractor (with --ubm) or plda. Kaldi's files may be commands, as in
"gunzip -c final.ie.gz |". For a PLDA, --mean, --lda and --length-norm describe the stages that precede it in
Kaldi's pipeline.
"""

from pathlib import Path
from typing import Annotated

from snrplda.io import models
from snrplda.io.kaldi_conversion import KaldiExtractorOptions, import_model
from snrplda.io.kaldi_projections import KaldiPldaOptions
from snrplda.runtime.step import run


def main(
    model_type: Annotated[str, "KIND"],
    kaldi_model: str,
    output_path: Annotated[Path, "OUT"],
    extractor_options: KaldiExtractorOptions,
    plda_options: KaldiPldaOptions,
) -> None:
    model = import_model(model_type, kaldi_model, extractor_options, plda_options)
    models.save(output_path, model)


if __name__ == "__main__":
    run(main)
