"""Labeled speaker turns, and their format RTTM (NIST's Rich Transcription Time Marked)."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from snrplda.diarization.turns import SpeakerTurns


class SpeakerTurn(NamedTuple):
    start: float  # in seconds
    end: float
    speaker: str


def label_turns(speaker_turns: SpeakerTurns, names: Sequence[str | None] = ()) -> list[SpeakerTurn]:
    """Return all turns in order of time. Speakers without one of `names` become speaker1, speaker2 and so on."""
    unused_labels = (label for number in count(1) if (label := f"speaker{number}") not in names)
    labels = [name or next(unused_labels) for name in names or [None] * len(speaker_turns)]
    return sorted(SpeakerTurn(*turn, label) for label, turns in zip(labels, speaker_turns) for turn in turns)


def format_rttm(recording_id: str, turns: Iterable[SpeakerTurn]) -> str:
    """Return a line for each turn. Whitespace in an id or a name, which would add fields, becomes an underscore."""
    return "".join(
        f"SPEAKER {to_token(recording_id)} 1 {start:.3f} {end - start:.3f} <NA> <NA> {to_token(speaker)} <NA> <NA>\n"
        for start, end, speaker in turns
    )


def to_token(text: str) -> str:
    return "_".join(text.split())
