"""Finding all errors of a data directory in one pass. No file is modified."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from snrplda.errors import InputError, format_truncated_list, make_missing_ids_error
from snrplda.io.audio import Utterance
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_tables import CHANNEL_TABLE, ROW_PARSERS, Tables, find_utterance_table, get_table_format
from snrplda.io.files import parse_table
from snrplda.io.wav_scp import describe_missing_spec, list_source_files, parse_render_command
from snrplda.runtime.jobs import Jobs

# If one of these tables exists, it must have a row for every utterance.
REQUIRED_ROW_TABLES = ("utt2spk", "utt2condition", "utt2session", "utt2copy", "utt2channel")
REPAIR_ADVICE = "Nothing was changed. utils/fix_data_dir.py removes the invalid rows, and keeps a backup."
_NUMERIC_TABLES = ("utt2snr", "utt2speech", "utt2dur")


class ValidationErrors(list[str]):
    """Error messages that are collected and then reported together."""

    def extend_truncated(self, messages: Sequence[str], max_count: int = 10) -> None:
        """Add at most `max_count` similar `messages`, since thousands of them would hide the other errors."""
        self.extend(messages[:max_count])
        if len(messages) > max_count:
            self[-1] += f" (and {len(messages) - max_count} more like this)"

    @contextmanager
    def collect_exceptions(self) -> Iterator[None]:
        """Add the message of an InputError or OSError that the block raises, and suppress the exception."""
        try:
            yield
        except InputError as error:
            self.append(str(error))
        except OSError as error:
            self.append(f"{error.filename}: {error.strerror}")

    def raise_if_any(self, subject: object, advice: str = "") -> None:
        """Raise one InputError that lists all messages about `subject`, followed by `advice`."""
        if not self:
            return
        count_text = f"{len(self)} errors" if len(self) > 1 else "an error"
        lines = [f"{subject} has {count_text}:", *(f"  - {message}" for message in self), advice]
        raise InputError("\n".join(lines).strip())


@dataclass
class DataDirContents:
    """The rows of a data directory that could be parsed."""

    path: Path
    tables: Tables = field(default_factory=dict)

    def get_rows(self, table_name: str) -> dict[str, str]:
        """Return the rows of a table, or no rows if it does not exist."""
        return self.tables.get(table_name, {})

    @property
    def utterance_table_name(self) -> str:
        return find_utterance_table(self.tables)

    @property
    def utterances(self) -> dict[str, str]:
        """The rows of the table that defines the utterances."""
        return self.get_rows(self.utterance_table_name)


def inspect_data_dir(path: Path, errors: ValidationErrors, needs_speakers: bool = True) -> DataDirContents:
    """Return the parsable rows of the data directory `path`, and add its errors to `errors`.

    Audio files must exist, but are not opened.
    """
    contents = DataDirContents(path)
    with errors.collect_exceptions():
        for name in DataDir(path).list_tables():
            with errors.collect_exceptions():
                contents.tables[name], line_errors = parse_table(path / name, **get_table_format(name))
                errors.extend_truncated(line_errors)
        if not contents.utterance_table_name:
            errors.append(f"{path} has no wav.scp, and no script file of vectors; add lines of ID PATH to wav.scp")
        elif not contents.utterances:
            errors.append(f"{path / contents.utterance_table_name} lists no utterance; add at least one")
        if needs_speakers and not (path / "utt2spk").exists():
            errors.append(f"{path / 'utt2spk'} is missing; write lines of UTTERANCE SPEAKER")
        for message_by_key in find_invalid_values(contents.tables, path).values():
            errors.extend_truncated(list(message_by_key.values()))
        _check_sources(contents, errors)
        if contents.utterances:
            _check_ids(contents, errors)
    return contents


def find_invalid_values(tables: Tables, directory: Path) -> defaultdict[str, dict[str, str]]:
    """Return {table name: {key: error message}} for the rows whose value is invalid."""
    messages: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name, parse_row in ROW_PARSERS.items():
        for key, row in tables.get(name, {}).items():
            try:
                parse_row(key, row, directory)
            except InputError as error:
                messages[name][key] = str(error)
    for name in _NUMERIC_TABLES:
        for key, row in tables.get(name, {}).items():
            if not _is_finite_number(row):
                messages[name][key] = f"{directory / name}: {key} has {row}, which is not a finite number"
    return messages


def _is_finite_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def find_missing_audio(sources: Mapping[str, str]) -> list[str]:
    """Return the keys of the wav.scp rows whose file or augmentation spec does not exist. Commands are not run."""
    return [key for key, source in sources.items() if not _is_source_available(source)]


def _is_source_available(source: str) -> bool:
    if command := parse_render_command(source):
        return os.path.isdir(command.spec_directory)
    return source.endswith("|") or os.path.isfile(list_source_files(source)[0])


def _check_sources(contents: DataDirContents, errors: ValidationErrors) -> None:
    sources = contents.get_rows("wav.scp")
    wav_scp_path = contents.path / "wav.scp"
    if "segments" in contents.tables:
        recording_ids = {row.split()[0] for row in contents.get_rows("segments").values()}
        if missing_ids := sorted(recording_ids - sources.keys()):
            errors.append(str(make_missing_ids_error("recording", missing_ids, wav_scp_path, sources)))
        sources = {key: source for key, source in sources.items() if key in recording_ids}
    errors.extend_truncated(
        [f"{wav_scp_path}: {key}: {_describe_missing_source(sources[key])}" for key in find_missing_audio(sources)]
    )


def _describe_missing_source(source: str) -> str:
    if command := parse_render_command(source):
        return describe_missing_spec(command.spec_directory)
    if source.startswith(("~", "'", '"')):
        remedy = "write the full path, without ~ or quotes, even if it contains spaces"
    elif os.path.isabs(source):
        remedy = "correct the path"
    else:
        remedy = f"a path is relative to {os.getcwd()}, and a command ends with |"
    return f"there is no file {source}; {remedy}"


def _check_ids(contents: DataDirContents, errors: ValidationErrors) -> None:
    utterance_rows = contents.utterances
    for name in REQUIRED_ROW_TABLES:
        rows = contents.get_rows(name)
        if name in contents.tables and (missing_ids := sorted(utterance_rows.keys() - rows.keys())):
            errors.append(str(make_missing_ids_error("utterance", missing_ids, contents.path / name, rows)))
    utt2spk = contents.get_rows("utt2spk")
    if missing_ids := sorted(utt2spk.keys() - utterance_rows.keys()):
        table_path = contents.path / contents.utterance_table_name
        errors.append(str(make_missing_ids_error("utterance", missing_ids, table_path, utterance_rows)))
    if utt2spk and "spk2utt" in contents.tables:
        spk2utt_pairs = {(key, speaker) for speaker, row in contents.get_rows("spk2utt").items() for key in row.split()}
        if differing_ids := sorted({key for key, _ in spk2utt_pairs ^ utt2spk.items()}):
            examples = format_truncated_list(differing_ids)
            errors.append(f"{contents.path / 'spk2utt'} disagrees with utt2spk about {examples}; delete or rewrite it")


def map_collecting_errors[Result](
    function: Callable[[Utterance], Result], utterances: Sequence[Utterance], errors: ValidationErrors, jobs: Jobs
) -> list[Result]:
    """Return `function(utterance)` for each utterance on which it succeeds, and add its InputErrors to `errors`."""

    def apply_function(utterance: Utterance) -> Result | InputError:
        try:
            return function(utterance)
        except InputError as error:
            return error

    results = list(jobs.local.each(apply_function, utterances, "reading audio"))
    errors.extend_truncated([str(result) for result in results if isinstance(result, InputError)], max_count=100)
    return [result for result in results if not isinstance(result, InputError)]


def drop_unusable_rows(tables: Tables, directory: Path) -> Tables:
    """Return `tables` without invalid values, recordings whose audio is missing, and the segments of those."""
    invalid_rows = find_invalid_values(tables, directory)
    usable_tables = {}
    for name, rows in tables.items():
        usable_tables[name] = {key: value for key, value in rows.items() if key not in invalid_rows[name]}
    sources = usable_tables.get("wav.scp", {})
    for key in (*find_missing_audio(sources), *invalid_rows[CHANNEL_TABLE]):
        sources.pop(key, None)
    if "segments" in usable_tables:
        segments = usable_tables["segments"]
        usable_tables["segments"] = {key: row for key, row in segments.items() if row.split()[0] in sources}
    return usable_tables
