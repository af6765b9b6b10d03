"""The other speaker's activity in a two-channel recording, as a mask that derived one-channel audio can inherit."""

from snrplda.dsp.waveform import Audio, ChannelPair, CrosstalkMask, find_runs
from snrplda.vad.spectral import SpectralVadOptions, detect_other_speaker

import numpy as np

_VAD_OPTIONS = SpectralVadOptions(snip_edges=False)
_FRAMES_PER_SECOND = round(1000 / _VAD_OPTIONS.frame_shift)


def detect_crosstalk(recording: ChannelPair) -> CrosstalkMask | None:
    """Return the inherited or detected mask, or None if there is no other channel or no crosstalk is detected."""
    audio, other_channel = recording
    if other_channel is None or isinstance(other_channel, CrosstalkMask):
        return other_channel
    is_crosstalk = detect_other_speaker(audio, other_channel, _VAD_OPTIONS)
    if not is_crosstalk.any():
        return None
    frame_indices = np.arange(len(audio.samples)) * _FRAMES_PER_SECOND // audio.sample_rate
    return CrosstalkMask(is_crosstalk.take(frame_indices, mode="clip"), audio.sample_rate)


def find_crosstalk_free_spans(recording: ChannelPair) -> list[slice]:
    """Return the sample ranges in which the other speaker is silent."""
    mask = detect_crosstalk(recording)
    if mask is None:
        return [slice(0, len(recording.audio.samples))]
    return find_runs(~mask.samples)


def remove_crosstalk(recording: ChannelPair) -> Audio:
    """Return the primary channel without the samples in which the other speaker talks."""
    return recording.audio.select_spans(find_crosstalk_free_spans(recording))


def mute_crosstalk(recording: ChannelPair) -> Audio:
    """Return the primary channel with zeros where the other speaker talks, so that all times are unchanged."""
    audio = recording.audio
    mask = detect_crosstalk(recording)
    return audio if mask is None else Audio(audio.samples * ~mask.samples, audio.sample_rate)
