"""The options that several subcommands take."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.calibration.quality_aware import DEFAULT_PRIOR
from snrplda.errors import UsageError
from snrplda.inference.batch_embedding import ExternalExtractorOptions, MismatchOptions
from snrplda.inference.decisions import OperatingPoint
from snrplda.inference.verifier import Verifier
from snrplda.ledger import AUDIO_SUFFIXES
from snrplda.options import option
from snrplda.pretrained.shipped_models import PRETRAINED

DatabasePath = Annotated[Path, "PEOPLE"]


@dataclass(frozen=True)
class LoadOptions(ExternalExtractorOptions):
    gender: str = option("", "f or m, for a gender-dependent system")

    def load_verifier(self, model: str, thread_count: int = 0) -> Verifier:
        return Verifier.from_bundle(model, self.gender, self.extractor, thread_count)


@dataclass(frozen=True)
class PrintOptions:
    json: bool = option(False, "print JSON, for an error too")


@dataclass(frozen=True)
class SpeakerNameOptions:
    name: str = option("", "the speaker's name in the enrollment database")


@dataclass(frozen=True)
class VoiceOptions(MismatchOptions):
    speaker_number: int = option(
        0,
        "the speaker to enroll, by the number that a refusal lists, if the recordings share several",
        low=0,
        flag="speaker",
    )
    ignored_paths: Sequence[str] = option(
        (),
        "audio files of voices not to enroll, such as an agent's: the arguments up to the next option",
        flag="ignore",
    )


@dataclass(frozen=True)
class ThresholdOptions:
    prior: float = option(math.nan, f"target prior, which sets the threshold; {DEFAULT_PRIOR} by default")
    false_accept_rate: float = option(
        math.nan,
        "fraction of impostors to accept, as measured on the model's calibration trials, in place of --prior",
        flag="false-accept",
    )
    threshold: float = option(math.nan, "the log-likelihood ratio from which to accept, in place of --prior")

    def __post_init__(self) -> None:
        self.operating_point.check_values()

    @property
    def operating_point(self) -> OperatingPoint:
        return OperatingPoint(*map(convert_nan_to_none, (self.prior, self.false_accept_rate, self.threshold)))


def convert_nan_to_none(value: float) -> float | None:
    """Return None for NaN, the default of a numeric option that was not given."""
    return None if math.isnan(value) else value


def check_database_path(path: Path) -> None:
    """Raise UsageError if a model or a recording stands where PEOPLE belongs."""
    if path == Path(PRETRAINED) or os.path.isdir(path) or path.suffix.lower() in (".mdl", *AUDIO_SUFFIXES):
        raise UsageError(f"PEOPLE={path} is not an enrollment database; name a file such as people.db, after any MODEL")
