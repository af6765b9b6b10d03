"""The audio input of the feature steps: a data directory, or a Kaldi table such as `scp,p:wav.scp` or `ark:-`."""

import logging
import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

from snrplda.arrays import Mapper
from snrplda.errors import InputError, format_truncated_list
from snrplda.io import tables
from snrplda.io.audio import AudioOptions, Utterance, find_most_common_sample_rate, select_probe_utterances
from snrplda.io.audio_decoder import AudioHeader
from snrplda.io.containers import map_file
from snrplda.io.datadir import DataDir, make_recording_utterance
from snrplda.io.files import read_table
from snrplda.io.input_files import open_seekable

log = logging.getLogger(__name__)

_MAX_ENTRY_HEAD_BYTES = 1024
_RIFF_HEADER_BYTES = 8  # the signature and the size field, which the stored size excludes


@dataclass(frozen=True)
class AudioTable:
    name: str
    utterances: list[Utterance]
    is_permissive: bool = False  # Kaldi's flag p: skip the entries that cannot be read
    spool: IO[bytes] | None = None  # the temporary file of a streamed archive, which only this machine can read

    def read_sample_headers(self) -> list[AudioHeader]:
        """Return the headers of an evenly spaced sample of the recordings."""
        headers = []
        for utterance in select_probe_utterances(self.utterances):
            try:
                headers.append(utterance.read_header())
            except InputError:
                if not self.is_permissive:
                    raise
        return headers

    def estimate_sample_rate(self) -> int:
        """Return the most common sample rate in a sample of the recordings."""
        if not (headers := self.read_sample_headers()):
            raise InputError(f"{self.name} has no audio that can be read; check its entries")
        return find_most_common_sample_rate(headers)

    def map_utterances[Result](
        self, function: Callable[[Utterance], Result], mapper: Mapper, label: str
    ) -> Iterator[Result]:
        """Yield `function(utterance)` in order. A permissive table skips the utterances that raise InputError."""

        def apply_function(utterance: Utterance) -> Result | InputError:
            try:
                return function(utterance)
            except InputError as error:
                if not self.is_permissive:
                    raise
                return error

        errors = []
        for result in mapper(apply_function, self.utterances, label):
            if isinstance(result, InputError):
                errors.append(result)
            else:
                yield result
        if not errors:
            return
        entry_count = len(self.utterances)
        if len(errors) == entry_count:
            raise InputError(f"every entry of {self.name} is bad, such as {errors[0]}")
        log.warning("%d of %d entries are bad and skipped: %s", len(errors), entry_count, format_truncated_list(errors))


def open_audio_table(name: str, options: AudioOptions) -> AudioTable:
    """Return the audio of the data directory or Kaldi rspecifier `name`, which must not be empty."""
    if os.path.isdir(name) or not tables.is_specifier(name):
        return AudioTable(name, DataDir(name).require_utterances(options))
    flags, path = tables.parse_specifier(name)
    is_permissive = "p" in flags
    spool = None
    if "scp" in flags:
        sources = read_table(path)
    elif os.path.isfile(path):
        sources = _index_wav_archive(path, name, is_permissive)
    else:
        spool = open_seekable(path)
        sources = _index_wav_archive(f"/dev/fd/{spool.fileno()}", name, is_permissive)
    if not sources:
        raise InputError(f"{name} is empty")
    channel = max(options.channel, 0)
    utterances = [make_recording_utterance(key, source, channel) for key, source in sources.items()]
    table = AudioTable(name, utterances, is_permissive, spool)
    if options.channel < 0 and any(header.channel_count > 1 for header in table.read_sample_headers()):
        log.warning("%s has several channels; the first is used, as in Kaldi, unless --channel names another", name)
    return table


def _index_wav_archive(path: str, specifier: str, is_permissive: bool) -> dict[str, str]:
    """Return {id: PATH:OFFSET} for an archive in which each id is followed by a space and a whole WAV file."""
    sources: dict[str, str] = {}
    with map_file(path) as archive:
        offset = 0
        while (head := archive[offset : offset + _MAX_ENTRY_HEAD_BYTES]).strip():
            key_bytes, signature, after_signature = head.partition(b" RIFF")
            if not signature or len(after_signature) < 4 or len(key_bytes.split()) != 1:
                previous_key = next(reversed(sources), "the start")
                message = f"{specifier}: no id and WAV file follow {previous_key}"
                if not is_permissive:
                    raise InputError(f"{message}; check the specifier, or write the archive again")
                log.warning("%s; the rest is skipped", message)
                break
            key = key_bytes.strip().decode(errors="replace")
            if key in sources:
                raise InputError(f"{specifier}: {key} is repeated; keep one of its entries")
            wav_offset = offset + len(key_bytes) + 1
            sources[key] = f"{path}:{wav_offset}"
            (riff_size,) = struct.unpack_from("<I", after_signature)
            offset = wav_offset + _RIFF_HEADER_BYTES + riff_size
    return sources
