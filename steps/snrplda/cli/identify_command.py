"""The command `snrplda identify`."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

from snrplda.cli.result_formats import format_identification, format_json
from snrplda.cli.shared_options import DatabasePath, LoadOptions, PrintOptions, check_database_path, convert_nan_to_none
from snrplda.data.audio_lists import list_recordings
from snrplda.errors import InputError, UsageError
from snrplda.inference.bad_files import BadFileHandler, BadFileOptions
from snrplda.inference.decisions import check_prior
from snrplda.inference.identification import DEFAULT_ENROLLED_PRIOR, EnrollmentDatabase
from snrplda.inference.recording_analysis import AnalyzedRecording
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.options import option
from snrplda.pretrained.shipped_models import PRETRAINED
from snrplda.runtime.exit_status import describe_error
from snrplda.runtime.jobs import Jobs


@dataclass(frozen=True)
class IdentifyOptions:
    test_paths: Sequence[str] = option(
        (),
        "audio files, directories or wav.scp files: the arguments up to the next option; - is standard input",
        flag="test",
    )
    prior: float = option(
        DEFAULT_ENROLLED_PRIOR, "prior that the test is of any enrolled speaker, divided equally among them"
    )
    threshold: float = option(math.nan, "the log-likelihood ratio that a name needs, in place of --prior")
    candidate_count: int = option(5, "number of most probable speakers to print", low=1, flag="candidates")

    def __post_init__(self) -> None:
        check_prior(self.prior)
        if self.prior != DEFAULT_ENROLLED_PRIOR and not math.isnan(self.threshold):
            raise UsageError("give only one of --prior and --threshold")


def run_identify(
    *,
    model: str = PRETRAINED,
    database_path: DatabasePath,
    options: IdentifyOptions,
    print_options: PrintOptions,
    bad_file_options: BadFileOptions,
    audio_options: AudioOptions,
    load_options: LoadOptions,
) -> None:
    """Print which speaker of the database PEOPLE each test is of, if any, and the most probable candidates.

    With --json, each test gets one line.

    Example: snrplda identify people.db --test c.wav d.wav
    """
    if not options.test_paths:
        raise UsageError("give --test with one or more audio files")
    check_database_path(database_path)
    utterances = list_recordings(options.test_paths, audio_options)
    bad_files = BadFileHandler(bad_file_options if len(utterances) > 1 or bad_file_options.skips_bad_files else None)
    bad_files.check_files_exist(utterances)
    database = EnrollmentDatabase(load_options.load_verifier(model), database_path)
    threshold = convert_nan_to_none(options.threshold)

    @bad_files.wrap_function
    def analyze_utterance(utterance: Utterance) -> AnalyzedRecording:
        return database.verifier.analyze_recording(utterance.label, utterance.read_channel_pair())

    analyses = Jobs().map_threaded(analyze_utterance, utterances, "identification" if len(utterances) > 1 else "")
    for utterance, analysis in zip(utterances, analyses):
        if isinstance(analysis, InputError):
            bad_files.skip_file(utterance, analysis)
            if print_options.json:
                print(json.dumps(describe_error(analysis) | {"test": utterance.id}))
            continue
        result = database.identify(analysis, prior=options.prior, most=options.candidate_count, threshold=threshold)
        if print_options.json:
            print(format_json(result, utterance.id))
        elif len(utterances) > 1:
            print(f"test: {utterance.id}\n{format_identification(result)}\n")
        else:
            print(format_identification(result))
    bad_files.raise_if_skipped()
