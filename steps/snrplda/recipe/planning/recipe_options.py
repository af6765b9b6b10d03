"""The [recipe] section: which augmentations, streams and systems an experiment has."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from snrplda.errors import InputError, format_suggestion
from snrplda.io.datadir import CLEAN_LABEL
from snrplda.options import option
from snrplda.recipe.planning.layout import CALIBRATION_TRIALS, MAIN_TRIALS
from snrplda.runtime.conf import NAME_PATTERN
from snrplda.runtime.section_names import DEFAULT_STREAM

FINAL = "final"


@dataclass(frozen=True)
class RecipeOptions:
    train_augmentations: tuple[str, ...] = option(
        (), "augmentations of the training speech, each a section such as [add_noise:6dB]", flag="train-copies"
    )
    calibration_augmentations: tuple[str, ...] = option(
        (),
        "further augmentations that simulate a second session for calibration; unused with dev",
        flag="calibration-copies",
    )
    augmentation_storage: Literal["audio", "recipe"] = option(
        "audio",
        "recipe stores no audio for add_noise, augment and keep_speech, and renders it on the fly",
        flag="store-copies",
    )
    segment_seconds: float = option(
        0.0,
        "first split training speech into segments of about this duration; 0 disables it",
        low=0,
        flag="piece-seconds",
    )
    enrollment_augmentations: tuple[str, ...] = option(
        (), "augmentations of the enrolment speech, by add_noise or augment", flag="enroll-copies"
    )
    degradation: str = option(
        "", "an augmentation that replaces the enrolment and the test speech, under the same ids", flag="degrade"
    )
    durations: tuple[float, ...] = option(
        (), "seconds of speech that enrolment and tests are also truncated to", low=0.1
    )
    test_variants: tuple[str, ...] = option(
        (), "augmentations of the test speech that are scored too, under the same ids"
    )
    streams: tuple[str, ...] = option(
        (DEFAULT_STREAM,), "sources of vectors: i-vectors, or [embed:NAME] for external ones"
    )
    systems: tuple[str, ...] = option(("pooled",), "systems for scores/, each a section such as [train_plda:pooled]")
    final: str = option("", "the system for scores/final and the bundle; by default the last one")
    baseline: str = option("", "the system that the others are compared with; by default pooled, or the first one")
    speech_only: bool = option(False, "first remove all non-speech from every recording, by [keep_speech]")
    simulate_conditions: bool = option(
        False, "calibrate on trials in simulated conditions, by [make_scenes], instead of [make_trials]", flag="scenes"
    )
    speaker_handling: Literal["one", "check", "diarize"] = option(
        "check",
        "for a final system of [train_calibration]: check accepts nobody if a recording's parts disagree; diarize "
        "separates its speakers with pretrained networks; one assumes a single speaker",
        flag="speakers",
    )
    gender_dependent: bool = option(False, "train and score everything once for each gender")
    cohort: Literal["train", "dev", "unlabelled"] = option("train", "the speech that scores are normalised against")
    measure_snr: bool = option(False, "measure SNRs for the report even if no system needs them")

    @property
    def final_system(self) -> str:
        return self.final or (FINAL if FINAL in self.systems else self.systems[-1])

    @property
    def baseline_system(self) -> str:
        return self.baseline or ("pooled" if "pooled" in self.systems else self.systems[0])

    @property
    def duration_names(self) -> list[str]:
        return [f"{seconds:g}s" for seconds in self.durations]

    def __post_init__(self) -> None:
        if not self.streams or not self.systems:
            raise InputError("[recipe] needs at least one of --streams and one of --systems")
        _check_names(self.streams)
        _check_names(self.systems)
        _check_names((*self.train_augmentations, *self.calibration_augmentations), reserved=[CLEAN_LABEL])
        _check_names(self.enrollment_augmentations, reserved=[CLEAN_LABEL])
        _check_names((*self.test_variants, *self.duration_names), reserved=[MAIN_TRIALS, CALIBRATION_TRIALS])
        for flag, system in (("final", self.final_system), ("baseline", self.baseline_system)):
            if system not in self.systems:
                hint = format_suggestion(system, self.systems)
                raise InputError(f"[recipe] --{flag}={system} is not one of --systems.{hint}")
        if FINAL in self.systems and self.final_system != FINAL:
            raise InputError(f"[recipe] --final={self.final} clashes with the system `final`")


def _check_names(names: Sequence[str], reserved: Sequence[str] = ()) -> None:
    """Raise InputError unless `names`, which become file names or labels, are valid, distinct and not `reserved`."""
    for index, name in enumerate(names):
        if not re.fullmatch(NAME_PATTERN, name, re.ASCII):
            raise InputError(f"[recipe] names `{name}`; use letters, digits, dots, dashes and underscores")
        if name in reserved:
            raise InputError(f"[recipe] lists `{name}`, a name that the recipe uses itself; choose another")
        if name in names[:index]:
            raise InputError(f"[recipe] lists `{name}` twice")
