"""Reading Kaldi data directories."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

from snrplda.arrays import make_rng
from snrplda.errors import InputError, make_missing_ids_error
from snrplda.input_guard import input_guard
from snrplda.io import datadir_tables
from snrplda.io.audio import AudioOptions, Utterance, find_most_common_sample_rate, select_probe_utterances
from snrplda.io.datadir_tables import CHANNEL_TABLE, CROSSTALK_TABLE
from snrplda.io.files import read_table
from snrplda.io.renderers import find_renderer
from snrplda.io.wav_scp import list_source_files
from snrplda.ledger import PathLike, ledger

CLEAN_LABEL = "clean"  # the utt2copy label of an utterance that is not augmented
SOURCE_CHANNEL_LABEL = "src"  # the utt2channel label of an utterance that was not transmitted
_LABEL_TABLES = ("utt2spk", "spk2utt", "spk2gender", "text")  # inputs, even of a step that does not open them
_MAX_COMMAND_HEADER_COUNT = 30  # each header of a wav.scp command costs a subprocess


class DataDir:
    """A data directory. Tables are read on request; only `utt2spk` is cached."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if not self.path.is_dir():
            raise _make_not_data_dir_error(path)

    def has_table(self, name: str) -> bool:
        ledger.read([self.path / name])  # the table's absence is a dependency too
        return (self.path / name).is_file()

    def list_tables(self) -> list[str]:
        """Return the sorted names of the tables on disk."""
        paths = self.path.iterdir()
        return sorted(path.name for path in paths if datadir_tables.is_table_name(path.name) and path.is_file())

    def read_table(self, name: str) -> dict[str, str]:
        return read_table(self.path / name, **datadir_tables.get_table_format(name))

    def read_optional_table(self, name: str) -> dict[str, str]:
        """Return the rows of the table `name`, or no rows if it does not exist."""
        return self.read_table(name) if self.has_table(name) else {}

    def read_tables(self) -> datadir_tables.Tables:
        """Return every table in canonical spelling, except spk2utt, which is derived from utt2spk."""
        tables = {name: self.read_table(name) for name in self.list_tables() if name != "spk2utt"}
        return datadir_tables.canonicalize_tables(tables, self.path)

    def read_tables_with_speakers(self) -> datadir_tables.Tables:
        """Return `read_tables()` with a utt2spk. As in Kaldi, each unlabeled utterance is its own speaker."""
        tables = self.read_tables()
        if "utt2spk" not in tables:
            utterance_table_name = datadir_tables.find_utterance_table(tables)
            if not utterance_table_name:
                raise _make_not_data_dir_error(self.path)
            tables["utt2spk"] = {key: key for key in tables[utterance_table_name]}
        return tables

    @cached_property
    def utt2spk(self) -> dict[str, str]:
        return self.read_table("utt2spk")

    def read_genders(self) -> dict[str, str]:
        """Return m or f for each speaker in spk2gender, which is optional."""
        rows = self.read_optional_table("spk2gender")
        return {speaker: datadir_tables.parse_gender(speaker, row, self.path) for speaker, row in rows.items()}

    def utterances(self, options: AudioOptions | None = None) -> list[Utterance]:
        """Return the utterances, sorted by id. No audio is read."""
        input_guard.add(self.path / name for name in _LABEL_TABLES)
        tables = {"wav.scp": self.read_table("wav.scp")}
        for name in (CHANNEL_TABLE, CROSSTALK_TABLE, "segments"):
            if self.has_table(name):
                tables[name] = self.read_table(name)
        utterances = build_utterances(tables, self.path, options)
        _track_sources(utterances)
        return utterances

    def require_utterances(self, options: AudioOptions | None = None) -> list[Utterance]:
        """Return the utterances, sorted by id, and raise InputError if there are none."""
        utterances = self.utterances(options)
        if not utterances:
            table_name = "segments" if self.has_table("segments") else "wav.scp"
            raise InputError(f"{self.path / table_name} is empty")
        return utterances

    def estimate_hours(self, max_header_count: int = 400) -> float:
        """Return the total duration, extrapolated from a random sample of at most `max_header_count` utterances."""
        utterances = self.require_utterances()
        sample_size = _MAX_COMMAND_HEADER_COUNT if utterances[0].source.endswith("|") else max_header_count
        durations = []
        for index in make_rng("hours").permutation(len(utterances))[:sample_size]:
            utterance = utterances[index]
            end = utterance.end if utterance.end >= 0 else utterance.read_header().duration_seconds
            durations.append(end - utterance.start)
        return sum(durations) / len(durations) * len(utterances) / 3600

    def estimate_sample_rate(self) -> int:
        """Return the most common sample rate in a sample of the recordings."""
        utterances = select_probe_utterances(self.require_utterances())
        return find_most_common_sample_rate(utterance.read_header() for utterance in utterances)


class InMemoryDataDir(DataDir):
    """A data directory whose tables are in memory."""

    def __init__(self, path: PathLike, tables: datadir_tables.Tables) -> None:
        super().__init__(path)
        self._tables = tables

    def has_table(self, name: str) -> bool:
        return name in self._tables

    def read_table(self, name: str) -> dict[str, str]:
        return self._tables[name] if name in self._tables else super().read_table(name)


def make_recording_utterance(recording_id: str, source: str, channel: int = -1, crosstalk: str = "") -> Utterance:
    """Return an utterance that spans the whole wav.scp entry `source`."""
    # A lazy iterator: the guard lists the files only if one of the command's outputs already exists.
    input_guard.add(chain.from_iterable(map(list_source_files, [source])))
    return Utterance(recording_id, source, 0.0, -1.0, channel, crosstalk, find_renderer(source))


def build_utterances(
    tables: datadir_tables.Tables, directory: Path, options: AudioOptions | None = None
) -> list[Utterance]:
    """Join wav.scp, segments, reco2file_and_channel and reco2crosstalk into utterances, sorted by id.

    `directory` is for error messages.
    """
    sources = tables["wav.scp"]
    channels = dict.fromkeys(sources, options.channel if options else -1)
    for key, row in tables.get(CHANNEL_TABLE, {}).items():
        channels[key] = datadir_tables.parse_channel(key, row, directory)
    crosstalk_rows = tables.get(CROSSTALK_TABLE, {})
    recordings = {
        key: make_recording_utterance(key, sources[key], channels[key], crosstalk_rows.get(key, ""))
        for key in sorted(sources)
    }
    if "segments" not in tables:
        return list(recordings.values())

    segment_rows = sorted(tables["segments"].items())
    segments = {key: datadir_tables.parse_segment(key, row, directory) for key, row in segment_rows}
    if missing_ids := sorted({segment.recording_id for segment in segments.values()} - sources.keys()):
        raise make_missing_ids_error("recording", missing_ids, directory / "wav.scp", sources)
    utterances = []
    for key, (recording_id, start, end, channel) in segments.items():
        recording = recordings[recording_id]
        if channel < 0:
            channel = recording.channel
        utterances.append(
            Utterance(key, recording.source, start, end, channel, recording.crosstalk, recording.renderer)
        )
    return utterances


def _track_sources(utterances: Sequence[Utterance]) -> None:
    """Report the inputs of `utterances` to the dependency tracker, and load their specs once for all forked workers."""
    sources = {utterance.source for utterance in utterances if not utterance.renderer}
    ledger.read(chain.from_iterable(map(list_source_files, sources)))
    renderers = [utterance.renderer for utterance in utterances if utterance.renderer]
    renderer_by_directory = {renderer.spec_directory: renderer for renderer in renderers}
    for renderer in renderer_by_directory.values():
        renderer.preload_spec()


def _make_not_data_dir_error(path: PathLike) -> InputError:
    return InputError(f"{path} is not a data directory; expected a directory with wav.scp and utt2spk")
