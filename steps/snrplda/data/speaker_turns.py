"""Diarizing the recordings of a data directory, and describing their turns as a new data directory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, islice

from snrplda.arrays import split_range
from snrplda.diarization.diarizer import Diarizer, Excerpt
from snrplda.diarization.segmentation import FRAME_SECONDS
from snrplda.errors import InputError
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_tables import CHANNEL_TABLE, CROSSTALK_TABLE, Tables, build_channel_table
from snrplda.io.rttm import SpeakerTurn, label_turns
from snrplda.runtime.jobs import Jobs
from snrplda.vad.crosstalk import mute_crosstalk

_MAX_EXCERPT_FRAME_COUNT = round(300 / FRAME_SECONDS)  # bounds the memory, and lets workers share one recording
_SEEKABLE_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".sph")
_HEADERS_PER_BATCH = 512


def group_by_recording(data_dir: DataDir, audio_options: AudioOptions) -> dict[str, list[Utterance]]:
    """Return each recording's segments in order of time, or the whole recording if there is no segments file."""
    segment_rows = data_dir.read_optional_table("segments")
    utterances_by_recording = defaultdict(list)
    for utterance in sorted(data_dir.require_utterances(audio_options), key=lambda utterance: utterance.start):
        recording_id = segment_rows.get(utterance.id, utterance.id).split()[0]
        utterances_by_recording[recording_id].append(utterance)
    for recording_id, utterances in utterances_by_recording.items():
        if len({utterance.channel for utterance in utterances}) > 1:
            raise InputError(
                f"the segments of {recording_id} are on several channels; give each channel a recording id"
            )
    return dict(sorted(utterances_by_recording.items()))


def diarize_recordings(
    diarizer: Diarizer, recordings: Mapping[str, Sequence[Utterance]], speaker_count: int, jobs: Jobs
) -> dict[str, list[SpeakerTurn]]:
    """Return the turns of each of `recordings`, a result of `group_by_recording`."""
    parts_by_recording = list(jobs.local.each(_split_long, list(recordings.values()), "", _HEADERS_PER_BATCH))
    parts = list(chain.from_iterable(parts_by_recording))
    excerpts = jobs.each(partial(_analyze_utterance, diarizer), parts, "diarization", max_batch_size=8)
    return {
        recording_id: label_turns(diarizer.find_turns(list(islice(excerpts, len(recording_parts))), speaker_count))
        for recording_id, recording_parts in zip(recordings, parts_by_recording)
    }


def build_turn_tables(
    recordings: Mapping[str, Sequence[Utterance]], turns_by_recording: Mapping[str, Sequence[SpeakerTurn]]
) -> Tables:
    """Return the tables of a data directory with an utterance for each turn. No two recordings share a speaker."""
    sources = {key: recordings[key][0] for key, turns in turns_by_recording.items() if turns}
    tables = {
        "wav.scp": {key: source.source for key, source in sources.items()},
        CROSSTALK_TABLE: {key: source.crosstalk for key, source in sources.items() if source.crosstalk},
        CHANNEL_TABLE: build_channel_table({key: source.channel for key, source in sources.items()}),
        "segments": {},
        "utt2spk": {},
    }
    for recording_id, source in sources.items():
        channel_field = f" {source.channel}" if source.channel > 1 else ""  # reco2file_and_channel holds 0 and 1
        for start, end, speaker in turns_by_recording[recording_id]:
            speaker_id = f"{recording_id}-{speaker}"
            utterance_id = f"{speaker_id}-{round(100 * start):07d}-{round(100 * end):07d}"
            tables["segments"][utterance_id] = f"{recording_id} {start:.3f} {end:.3f}{channel_field}"
            tables["utt2spk"][utterance_id] = speaker_id
    return tables


def _split_long(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Return `utterances` with each long one in parts. Other sources than seekable files are decoded whole."""
    parts = []
    for utterance in utterances:
        if not utterance.source.lower().endswith(_SEEKABLE_SUFFIXES):
            parts.append(utterance)
            continue
        end = utterance.end if utterance.end >= 0 else utterance.read_header().duration_seconds
        blocks = split_range(max(round((end - utterance.start) / FRAME_SECONDS), 1), _MAX_EXCERPT_FRAME_COUNT)
        starts = [utterance.start + block.start * FRAME_SECONDS for block in blocks]
        parts += [utterance._replace(start=start, end=end) for start, end in zip(starts, [*starts[1:], utterance.end])]
    return parts


def _analyze_utterance(diarizer: Diarizer, utterance: Utterance) -> Excerpt:
    return diarizer.analyze_excerpt(mute_crosstalk(utterance.read_channel_pair()), utterance.start)
