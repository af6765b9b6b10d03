"""The command `snrplda verify`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from snrplda.cli.result_formats import format_json, format_verification
from snrplda.cli.shared_options import LoadOptions, PrintOptions, SpeakerNameOptions, ThresholdOptions, VoiceOptions
from snrplda.errors import UsageError
from snrplda.inference.decisions import OperatingPoint
from snrplda.inference.identification import EnrollmentDatabase
from snrplda.inference.results import VerificationResult
from snrplda.inference.verifier import SpeakerInput, Verifier
from snrplda.io.audio import AudioOptions
from snrplda.io.live_audio import LiveAudioOptions, open_live_audio
from snrplda.ledger import AUDIO_SUFFIXES
from snrplda.options import option
from snrplda.pretrained.shipped_models import PRETRAINED


@dataclass(frozen=True)
class VerifyOptions(SpeakerNameOptions):
    enrollment_paths: Sequence[str] = option(
        (), "audio files of the claimed speaker: the arguments up to the next option", flag="enroll"
    )
    database_path: str = option("", "enrollment database that holds --name, in place of --enroll", flag="people")
    test_path: str = option("", "audio file to verify; - reads standard input", flag="test")
    is_stream: bool = option(False, "read --test as it arrives, and answer once the evidence suffices", flag="stream")


def run_verify(
    options: VerifyOptions,
    threshold_options: ThresholdOptions,
    print_options: PrintOptions,
    live_options: LiveAudioOptions,
    voice_options: VoiceOptions,
    audio_options: AudioOptions,
    load_options: LoadOptions,
    model: str = PRETRAINED,
) -> None:
    """Print the log-likelihood ratio that the test is of the claimed speaker, and the decision.

    Example: snrplda verify --enroll a.wav b.wav --test c.wav
    """
    _check_arguments(options, live_options, voice_options, model)
    verifier = load_options.load_verifier(model)
    channel = audio_options.channel
    operating_point = threshold_options.operating_point
    speaker: SpeakerInput = options.enrollment_paths
    if options.database_path:
        speaker = EnrollmentDatabase(verifier, options.database_path).get_speaker(options.name)
    elif voice_options != VoiceOptions():
        speaker = verifier.enroll(
            options.enrollment_paths,
            channel=channel,
            speaker=voice_options.speaker_number,
            ignore=voice_options.ignored_paths,
            allow_mismatch=voice_options.allows_mismatch,
        )
    if options.is_stream:
        result = _verify_stream(verifier, speaker, options.test_path, live_options, channel, operating_point)
    else:
        result = verifier.verify(speaker, options.test_path, 0, channel, *operating_point)
    print(format_json(result, options.test_path) if print_options.json else format_verification(result))


def _check_arguments(
    options: VerifyOptions, live_options: LiveAudioOptions, voice_options: VoiceOptions, model: str
) -> None:
    if not options.test_path or bool(options.enrollment_paths) == bool(options.database_path):
        raise UsageError("give --test with one audio file, and either --enroll with some, or --people and --name")
    if model.lower().endswith(AUDIO_SUFFIXES) and not os.path.isdir(model):
        raise UsageError(f"--test takes one file, and {model} is an extra argument; `snrplda score` takes many")
    if bool(options.database_path) != bool(options.name):
        raise UsageError("give --people and --name together: the enrollment database, and the claimed speaker in it")
    if options.database_path and voice_options != VoiceOptions():
        raise UsageError("--speaker, --ignore and --allow-mismatch apply to --enroll, and to `snrplda enroll`")
    if live_options != LiveAudioOptions() and not options.is_stream:
        raise UsageError("--encoding and --rate apply to --stream; the format of any other audio is detected")


def _verify_stream(
    verifier: Verifier,
    speaker: SpeakerInput,
    path: str,
    options: LiveAudioOptions,
    channel: int,
    operating_point: OperatingPoint,
) -> VerificationResult:
    with open_live_audio(path, options) as (chunks, sample_rate):
        stream = verifier.stream(speaker, sample_rate, channel, *operating_point)
        for chunk in chunks:
            if stream.feed(chunk):
                break
    return stream.finish()
