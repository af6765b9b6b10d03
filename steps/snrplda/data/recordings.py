"""A corpus as a list of labeled recordings, independent of its layout on disk."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from snrplda.io.audio import Utterance
from snrplda.io.datadir_tables import CHANNEL_TABLE, Tables, build_channel_table


class Recording(NamedTuple):
    id: str
    speaker: str
    source: str  # the wav.scp entry
    session: str = ""  # empty if unknown
    gender: str = ""  # m or f; empty if unknown
    channel: int = -1  # -1 if none is selected

    @property
    def utterance(self) -> Utterance:
        return Utterance(self.id, self.source, channel=self.channel)


def group_recordings(recordings: Iterable[Recording], key: Callable[[Recording], str]) -> dict[str, list[Recording]]:
    """Return {key: recordings}, both sorted, so that nothing depends on the order of a directory listing."""
    groups = defaultdict(list)
    for recording in sorted(recordings):
        groups[key(recording)].append(recording)
    return dict(sorted(groups.items()))


def group_by_speaker(recordings: Iterable[Recording]) -> dict[str, list[Recording]]:
    return group_recordings(recordings, lambda recording: recording.speaker)


def group_by_session(recordings: Iterable[Recording]) -> dict[str, list[Recording]]:
    return group_recordings(recordings, lambda recording: recording.session)


def build_recording_tables(recordings: Sequence[Recording]) -> Tables:
    """Return the tables of a data directory: spk2gender if every gender is known, utt2session if any session is."""
    tables = {
        "wav.scp": {recording.id: recording.source for recording in recordings},
        "utt2spk": {recording.id: recording.speaker for recording in recordings},
        CHANNEL_TABLE: build_channel_table({recording.id: recording.channel for recording in recordings}),
    }
    if all(recording.gender for recording in recordings):
        tables["spk2gender"] = {recording.speaker: recording.gender for recording in recordings}
    if any(recording.session for recording in recordings):
        tables["utt2session"] = {recording.id: recording.session or recording.id for recording in recordings}
    return tables
