#!/usr/bin/env python3
"""Convert an snrplda model to Kaldi's format.

KIND is gmm, for a UBM or the one in an extractor, or plda. A PLDA's projections become KALDI_MODEL.1.mat and so
on, and the Kaldi commands that reproduce its scores are printed.
"""

from pathlib import Path
from typing import Annotated

from snrplda.backend.plda import Plda
from snrplda.errors import InputError
from snrplda.io import models
from snrplda.io.kaldi_conversion import KaldiExportOptions, export_gmm, export_plda
from snrplda.ivector.extractor import Extractor
from snrplda.ivector.gmm import Gmm
from snrplda.runtime.step import run


def main(
    model_type: Annotated[str, "KIND"],
    model_path: Annotated[Path, "MODEL"],
    kaldi_model: str,
    options: KaldiExportOptions,
) -> None:
    if model_type == "gmm":
        export_gmm(kaldi_model, models.load(model_path, Gmm | Extractor), options)
    elif model_type == "plda":
        scoring_script = export_plda(kaldi_model, models.load(model_path, Plda), options)
        print(scoring_script)
    else:
        raise InputError(f"KIND is gmm or plda, not {model_type}")


if __name__ == "__main__":
    run(main)
