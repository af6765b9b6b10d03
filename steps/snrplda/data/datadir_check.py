"""Validating one data directory, optionally with its audio and with Kaldi's stricter rules."""

from dataclasses import dataclass
from pathlib import Path

from snrplda.data.kaldi_rules import find_kaldi_violations
from snrplda.data.validation import (
    REPAIR_ADVICE,
    DataDirContents,
    ValidationErrors,
    drop_unusable_rows,
    inspect_data_dir,
    map_collecting_errors,
)
from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import build_utterances
from snrplda.options import option
from snrplda.runtime.jobs import Jobs


@dataclass(frozen=True)
class ValidationOptions:
    read_audio: bool = option(False, "also decode every utterance to its end, which runs the commands in wav.scp")
    kaldi: bool = option(False, "also apply Kaldi's rules: sorted tables, spk2utt, speaker ids as prefixes")
    unlabeled: bool = option(False, "accept a directory without utt2spk", flag="unlabelled")


def validate_data_dir(
    path: Path, options: ValidationOptions, audio_options: AudioOptions, jobs: Jobs
) -> DataDirContents:
    """Return the contents of the data directory `path`, or raise one InputError that lists all of its errors."""
    errors = ValidationErrors()
    contents = inspect_data_dir(path, errors, needs_speakers=not options.unlabeled)
    if options.kaldi and path.is_dir():
        errors.extend(find_kaldi_violations(contents))
    if options.read_audio and "wav.scp" in contents.tables:
        utterances = build_utterances(drop_unusable_rows(contents.tables, path), path, audio_options)
        map_collecting_errors(lambda utterance: len(utterance.read().samples), utterances, errors, jobs)
    errors.raise_if_any(path, REPAIR_ADVICE)
    return contents
