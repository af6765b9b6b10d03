"""Utterances: a segment and a channel of a wav.scp entry, whose samples are read on demand."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from snrplda.arrays import Array
from snrplda.dsp.gain import normalize_level
from snrplda.dsp.stereo import find_single_speaker_channel
from snrplda.dsp.waveform import Audio, ChannelPair
from snrplda.errors import InputError, prefix_errors
from snrplda.io import audio_decoder
from snrplda.io.crosstalk_table import parse_crosstalk_mask
from snrplda.options import option

import numpy as np

ANY_CHANNEL = -2  # selects the best channel, provided that all channels carry the same speaker
_PREFETCH_BYTES = 1 << 20
_MAX_PROBE_COUNT = 25


@dataclass(frozen=True)
class AudioOptions:
    SECTION: ClassVar[str] = "audio"

    channel: int = option(
        -1, "channel of multichannel recordings, counted from 0; reco2file_and_channel takes precedence", low=-1
    )


class Renderer(Protocol):
    """Produces the output of a wav.scp command in this process, without starting the command (see io.renderers)."""

    @property
    def spec_directory(self) -> str:
        """The directory of the state that the renderers of one data directory share."""

    def preload_spec(self) -> None:
        """Read and cache the state in `spec_directory`."""

    def render(self) -> ChannelPair: ...

    def read_header(self) -> audio_decoder.AudioHeader: ...

    def __hash__(self) -> int: ...


class Utterance(NamedTuple):
    id: str
    source: str  # the wav.scp entry: a path, or a command that ends with |
    start: float = 0.0  # seconds
    end: float = -1.0  # seconds; negative for the end of the recording
    channel: int = -1  # -1 if none is selected
    crosstalk: str = ""  # the recording's row of reco2crosstalk
    renderer: Renderer | None = None

    @property
    def label(self) -> str:
        """The id and the source, for error messages."""
        return self.id if os.path.abspath(self.id) == os.path.abspath(self.source) else f"{self.id} ({self.source})"

    def read(self) -> Audio:
        """Return the samples of the selected segment and channel."""
        return self.read_channel_pair().audio

    def read_channel_pair(self) -> ChannelPair:
        """Return the utterance's audio, with the other channel or the crosstalk mask if the recording has one."""
        with prefix_errors(self.label):
            if self.renderer:
                return _select_segment(self.renderer.render(), self.start, self.end)
            recording = select_channel_pair(
                *audio_decoder.read_samples(self.source, self.start, self.end), self.channel
            )
            if self.crosstalk:
                return ChannelPair(recording.audio, parse_crosstalk_mask(self.crosstalk, recording.audio, self.start))
            return recording

    def read_header(self) -> audio_decoder.AudioHeader:
        """Return the header of the whole recording, regardless of `start` and `end`."""
        with prefix_errors(self.label):
            if self.renderer:
                return self.renderer.read_header()
            return audio_decoder.read_audio_header(self.source)

    def prefetch(self) -> None:
        """Ask the kernel to start reading the file, unless this is a segment. Errors are left for `read` to report."""
        if not self.renderer and self.end < 0 and hasattr(os, "posix_fadvise") and os.path.isfile(self.source):
            with suppress(OSError), open(self.source, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, _PREFETCH_BYTES, os.POSIX_FADV_WILLNEED)


def _select_segment(recording: ChannelPair, start: float, end: float) -> ChannelPair:
    audio, other_channel = recording
    spans = [audio_decoder.compute_segment_span(start, end, len(audio.samples), audio.sample_rate)]
    if other_channel is not None:
        other_channel = other_channel.select_spans(spans)
    return ChannelPair(audio.select_spans(spans), other_channel)


def select_channel_pair(samples: Array, sample_rate: int, channel: int) -> ChannelPair:
    """Return `channel` of (frame_count, channel_count) `samples`, with the other channel if there are exactly two.

    The level is normalized. `channel` is ignored for mono audio.
    """
    samples = normalize_level(samples)
    channel_count = samples.shape[1]
    if channel_count == 1:
        channel = 0
    elif channel == ANY_CHANNEL and (best_channel := find_single_speaker_channel(samples, sample_rate)) is not None:
        return ChannelPair(Audio(np.ascontiguousarray(samples[:, best_channel]), sample_rate))
    elif not 0 <= channel < channel_count:
        cause = " that carry different sounds" if channel == ANY_CHANNEL else ""
        recipe_hint = " (under [audio] in a conf file), or in reco2file_and_channel" if channel == -1 else ""
        raise InputError(
            f"the recording has {channel_count} channels{cause}; "
            f"choose one with --channel=0 to {channel_count - 1}{recipe_hint}"
        )
    other_channel = Audio(samples[:, 1 - channel], sample_rate) if channel_count == 2 else None
    return ChannelPair(Audio(np.ascontiguousarray(samples[:, channel]), sample_rate), other_channel)


def select_probe_utterances(utterances: Sequence[Utterance]) -> Sequence[Utterance]:
    """Return up to 25 evenly spaced utterances, whose headers represent those of all `utterances`."""
    return utterances[:: len(utterances) // _MAX_PROBE_COUNT + 1]


def find_most_common_sample_rate(headers: Iterable[audio_decoder.AudioHeader]) -> int:
    """Return the most frequent sample rate, or the lowest of those that tie."""
    counts = Counter(header.sample_rate for header in headers)
    return max(counts, key=lambda sample_rate: (counts[sample_rate], -sample_rate))
