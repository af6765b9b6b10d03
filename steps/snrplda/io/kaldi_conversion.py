"""Converting whole models from and to Kaldi's formats, for utils/import_kaldi.py and utils/export_kaldi.py."""

import shlex
from dataclasses import dataclass
from typing import Literal

from snrplda.backend.plda import Plda
from snrplda.errors import InputError
from snrplda.io import kaldi_models
from snrplda.io.kaldi_projections import KaldiPldaOptions, attach_projections, write_projections
from snrplda.ivector.extractor import Extractor
from snrplda.ivector.gmm import Gmm
from snrplda.ivector.statistics import StatisticsOptions
from snrplda.options import format_value, option

_SCORING_SCRIPT_TEMPLATE = """\
# Reads enroll.ark, spk2utt, test.ark and trials, and writes scores.
project() {{ {projections}; }}
project <enroll.ark | ivector-mean ark:spk2utt ark:- ark:models.ark ark,t:num_utts
project <test.ark | ivector-plda-scoring --normalize-length={normalize_length} --num-utts=ark:num_utts \\
  {plda} ark:models.ark ark:- "awk '{{print \\$1, \\$2}}' trials |" scores"""


@dataclass(frozen=True)
class KaldiExtractorOptions:
    """The defaults are those of Kaldi's sid/extract_ivectors.sh."""

    ubm: str = option("", "extractor: Kaldi's diagonal or full GMM that aligns the frames, such as final.ubm")
    num_gselect: int = option(20, "extractor: components that a full-covariance UBM scores per frame", low=1)
    min_post: float = option(0.025, "extractor: posteriors below this are dropped", low=0, high=1)
    posterior_scale: float = option(1.0, "extractor: weight of a frame, as in scale-post", low=1e-4, high=100)


@dataclass(frozen=True)
class KaldiExportOptions:
    binary: bool = option(True, "false writes Kaldi's text form")
    covariance: Literal["same", "diag", "full"] = option("same", "gmm: the covariance type to write")


def import_model(
    model_type: str, name: str, extractor_options: KaldiExtractorOptions, plda_options: KaldiPldaOptions
) -> Gmm | Extractor | Plda:
    """Return the Kaldi model `name`, of the `model_type` gmm, extractor or plda.

    The options of the other model types must have their default values.
    """
    if model_type not in ("gmm", "extractor", "plda"):
        raise InputError(
            f"KIND is gmm, extractor or plda, not {model_type}; a mean and an LDA matrix are options of plda"
        )
    for options_model_type, options in (("extractor", extractor_options), ("plda", plda_options)):
        if options_model_type != model_type and options != type(options)():
            raise InputError(
                f"the options for KIND {options_model_type} do not apply to {model_type}; --help gives each one's KIND"
            )
    if model_type == "gmm":
        return kaldi_models.read_gmm(name)
    if model_type == "extractor":
        return _import_extractor(name, extractor_options)
    return attach_projections(kaldi_models.read_plda(name), plda_options)


def _import_extractor(name: str, options: KaldiExtractorOptions) -> Extractor:
    if not options.ubm:
        raise InputError(f"{name} holds no UBM to align frames with; name Kaldi's with --ubm=final.ubm")
    statistics_options = StatisticsOptions(
        num_gselect=options.num_gselect, min_post=options.min_post, posterior_scale=options.posterior_scale
    )
    return kaldi_models.read_extractor(name, kaldi_models.read_gmm(options.ubm), statistics_options)


def export_gmm(name: str, model: Gmm | Extractor, options: KaldiExportOptions) -> None:
    """Write a GMM, or the UBM of an extractor, in Kaldi's format."""
    gmm = model.ubm if isinstance(model, Extractor) else model
    if options.covariance == "full":
        gmm = gmm.to_full()
    elif options.covariance == "diag":
        gmm = gmm.to_diagonal()
    kaldi_models.write_gmm(name, gmm, options.binary)


def export_plda(name: str, plda: Plda, options: KaldiExportOptions) -> str:
    """Write `plda` to the file `name`, and its projections beside it. Return the Kaldi script that scores trials."""
    if name == "-" or name.startswith("|"):
        raise InputError(f"KALDI_MODEL must be a file, not {name}, because a PLDA's matrices are written beside it")
    projection_commands = write_projections(name, plda, options.binary)
    kaldi_models.write_plda(name, plda, options.binary)
    return _SCORING_SCRIPT_TEMPLATE.format(
        projections=" | ".join(projection_commands) or "cat",
        normalize_length=format_value(plda.normalize_length),
        plda=shlex.quote(name),
    )
