"""Vectors from a user's command, or precomputed ones. A bundle never stores the command, so loading one runs none."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from snrplda.arrays import Array
from snrplda.dsp.waveform import ChannelPair
from snrplda.errors import InputError
from snrplda.io.datadir_writer import write_data_dir
from snrplda.io.wav_writer import write_wav
from snrplda.streams.external_extractor import run_external_extractor
from snrplda.streams.interface import EmbedFunction, Stream, StreamContext


@dataclass(frozen=True)
class ExternalStream(Stream):
    STEP = "embed"

    @classmethod
    def load(cls, context: StreamContext, name: str) -> Self:
        return cls()

    def embedder(self, command: str) -> EmbedFunction:
        if not command:
            raise InputError("its vectors come from outside; give their command as the extractor option")
        return partial(_embed_recordings, command)


def _embed_recordings(command: str, recordings: Sequence[ChannelPair]) -> Array:
    """Return the (recording_count, dim) vectors that `command` extracts from a temporary data directory."""
    utterance_ids = [f"utt{index:06d}" for index in range(len(recordings))]
    with tempfile.TemporaryDirectory() as data_dir:
        wav_scp = {utterance_id: f"{data_dir}/{utterance_id}.wav" for utterance_id in utterance_ids}
        for wav_path, recording in zip(wav_scp.values(), recordings):
            write_wav(Path(wav_path), recording.audio)
        utt2spk = {utterance_id: utterance_id for utterance_id in utterance_ids}
        write_data_dir(data_dir, {"wav.scp": wav_scp, "utt2spk": utt2spk})
        return run_external_extractor(command, Path(data_dir), utterance_ids)
