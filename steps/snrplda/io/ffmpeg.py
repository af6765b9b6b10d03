"""Decoding with FFmpeg's libraries, for the formats that libsndfile does not read."""

import os
from collections.abc import Iterator
from itertools import groupby
from typing import IO

from snrplda.arrays import Array
from snrplda.errors import InputError
from snrplda.io.containers import make_truncation_error

_DEMUXERS = "mov,matroska,amr,aac,asf,mp3,wav"  # excludes playlists, which could name other files or hosts


def decode_frames(file: IO[bytes]) -> Iterator[tuple[Array, int]]:
    """Yield (samples, sample_rate) for each frame of the first audio stream.

    The samples are (sample_count, channel_count) floats of full scale 1. Timestamps are ignored, so a late start or a
    gap adds no samples.
    """
    import av

    has_frames = False
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    try:
        with av.open(file, "r", container_options={"format_whitelist": _DEMUXERS}) as container:
            if not container.streams.audio:
                raise InputError("the file has no audio stream")
            stream = container.streams.audio[0]
            frames = container.decode(stream)
            for _, uniform_frames in groupby(frames, lambda frame: (frame.rate, frame.layout.name, frame.format.name)):
                converter = av.AudioResampler("fltp")  # accepts one input format only
                for frame in uniform_frames:
                    for converted in converter.resample(frame):
                        has_frames = True
                        yield converted.to_ndarray().T, converted.rate
            expected_size = max((entry.pos + entry.size for entry in stream.index_entries), default=0)
            if file_size < expected_size:
                raise make_truncation_error(f"{file_size} of at least {expected_size} bytes")
    except InputError:
        raise
    except (av.FFmpegError, OSError, ValueError) as error:
        if has_frames:
            raise make_truncation_error(str(getattr(error, "strerror", error))) from None
    if not has_frames:
        raise InputError("not readable as audio: the format is unknown, or the file is truncated; convert it to WAV")
