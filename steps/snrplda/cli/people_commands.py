"""The subcommands that maintain an enrollment database: `enroll`, `people` and `remove`."""

import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from snrplda.cli.shared_options import (
    DatabasePath,
    LoadOptions,
    PrintOptions,
    SpeakerNameOptions,
    VoiceOptions,
    check_database_path,
)
from snrplda.errors import UsageError
from snrplda.inference.identification import EnrollmentDatabase
from snrplda.inference.packed_embeddings import unpack_rows
from snrplda.inference.system import RecordingEmbeddings
from snrplda.io.audio import AudioOptions
from snrplda.io.enrollment_database import EnrollmentFile
from snrplda.io.speaker_names import normalize_name
from snrplda.options import option
from snrplda.pretrained.shipped_models import PRETRAINED

log = logging.getLogger(__name__)

_ALL_RECORDINGS = -1  # not 0, which a user who counts from 0 may give for the first


@dataclass(frozen=True)
class EnrollOptions(SpeakerNameOptions):
    audio_paths: Sequence[str] = option(
        (), "the speaker's audio files: the arguments up to the next option", flag="audio"
    )
    ignored_names: Sequence[str] = option(
        (), "names in PEOPLE whose voices not to enroll: the arguments up to the next option", flag="ignore-name"
    )


@dataclass(frozen=True)
class RemoveOptions(SpeakerNameOptions):
    recording_number: int = option(
        _ALL_RECORDINGS,
        "remove only this recording, as `snrplda people --name` numbers them; -1 for all",
        low=-1,
        flag="recording",
    )


def run_enroll(
    *,
    model: str = PRETRAINED,
    database_path: DatabasePath,
    options: EnrollOptions,
    voice_options: VoiceOptions,
    load_options: LoadOptions,
    audio_options: AudioOptions,
) -> None:
    """Enroll a speaker in the database PEOPLE, or add to their recordings. It stores embeddings, and no audio.

    Example: snrplda enroll people.db --name alice --audio a.wav b.wav
    """
    if not options.name or not options.audio_paths:
        raise UsageError("give --name, and --audio with one or more files")
    check_database_path(database_path)
    database = EnrollmentDatabase(load_options.load_verifier(model), database_path)
    ignored: list[str | RecordingEmbeddings] = list(voice_options.ignored_paths)
    ignored.extend(map(database.get_speaker, options.ignored_names))
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught_warnings:
        recording_count = database.add(
            options.name,
            options.audio_paths,
            channel=audio_options.channel,
            speaker=voice_options.speaker_number,
            ignore=ignored,
            allow_mismatch=voice_options.allows_mismatch,
        )
    for warning in caught_warnings:
        log.warning("%s", warning.message)
    noun = "recordings" if recording_count > 1 else "recording"
    print(f"{normalize_name(options.name)} has {recording_count} {noun}")


def run_people(database_path: DatabasePath, options: SpeakerNameOptions, print_options: PrintOptions) -> None:
    """List the speakers of the database PEOPLE with their recording counts, or with --name one speaker's recordings.

    Example: snrplda people people.db
    """
    database_file = EnrollmentFile(database_path)
    if options.name:
        _print_recordings(database_file, options.name, print_options)
        return
    recording_counts = database_file.count_recordings()
    if print_options.json:
        print(json.dumps(recording_counts))
    else:
        print("\n".join(f"{name}\t{count}" for name, count in recording_counts.items()))


def run_remove(database_path: DatabasePath, options: RemoveOptions) -> None:
    """Remove a speaker, or one of their recordings, from the database PEOPLE. The file is rewritten without it.

    Example: snrplda remove people.db --name alice
    """
    if not options.name:
        raise UsageError("give --name with the speaker to remove")
    recording_number = None if options.recording_number == _ALL_RECORDINGS else options.recording_number
    EnrollmentFile(database_path).remove_speaker(options.name, recording_number)


def _print_recordings(database_file: EnrollmentFile, name: str, print_options: PrintOptions) -> None:
    """Print the speaker's recordings, in the order in which they were enrolled."""
    speaker = unpack_rows(database_file.read_speaker(name).vectors, database_file.get_model_description())
    measures = speaker.drop_augmentations().quality_measures
    recordings = [
        {"recording": number, "speech_seconds": round(seconds, 2), "snr": round(snr, 1)}
        for number, (seconds, snr) in enumerate(zip(measures["utt2speech"], measures["utt2snr"]), 1)
    ]
    if print_options.json:
        print(json.dumps(recordings))
    else:
        print("\n".join(map("{recording}\t{speech_seconds:.1f} s of speech\tSNR {snr:.1f} dB".format_map, recordings)))
