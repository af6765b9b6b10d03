"""The command `snrplda diarize`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from snrplda.cli.shared_options import LoadOptions
from snrplda.diarization.diarizer import DiarizationOptions
from snrplda.errors import InputError, UsageError
from snrplda.inference.identification import EnrollmentDatabase
from snrplda.io.audio import AudioOptions
from snrplda.io.rttm import format_rttm, to_token
from snrplda.options import option
from snrplda.pretrained.shipped_models import PRETRAINED
from snrplda.runtime.log_output import track_progress


@dataclass(frozen=True)
class DiarizeCommandOptions(DiarizationOptions):
    audio_paths: Sequence[str] = option((), "audio files: the arguments up to the next option", flag="audio")
    database_path: str = option("", "enrollment database whose speakers get their names", flag="people")


def run_diarize(
    options: DiarizeCommandOptions, load_options: LoadOptions, audio_options: AudioOptions, model: str = PRETRAINED
) -> None:
    """Print who speaks when in each file, as RTTM. A file's id is its name without the extension.

    Example: snrplda diarize --audio call.wav --people people.db
    """
    path_by_id = _assign_recording_ids(options.audio_paths)
    verifier = load_options.load_verifier(model)
    diarize = EnrollmentDatabase(verifier, options.database_path).diarize if options.database_path else verifier.diarize
    rttm_blocks = (
        format_rttm(recording_id, diarize(path, channel=audio_options.channel, speaker_count=options.speaker_count))
        for recording_id, path in path_by_id.items()
    )
    print("".join(track_progress(rttm_blocks, len(path_by_id), "diarization")), end="")


def _assign_recording_ids(audio_paths: Sequence[str]) -> dict[str, str]:
    """Return the paths by id. Raise InputError if there are none, or if two would share an id."""
    if not audio_paths:
        raise UsageError("give --audio with one or more files")
    path_by_id: dict[str, str] = {}
    for path in audio_paths:
        recording_id = to_token(Path(path).stem)
        if path_by_id.setdefault(recording_id, path) != path:
            raise InputError(f"{path_by_id[recording_id]} and {path} would both have the id {recording_id}; rename one")
    return path_by_id
