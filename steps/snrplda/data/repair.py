"""Repairing a data directory in place, after making a backup of its tables."""

import logging
import shutil
from pathlib import Path

from snrplda.data.kaldi_rules import find_kaldi_violations
from snrplda.data.subsetting import subset_tables
from snrplda.data.validation import REQUIRED_ROW_TABLES, ValidationErrors, drop_unusable_rows, inspect_data_dir
from snrplda.errors import InputError, format_truncated_list
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_tables import Tables, finalize_tables, find_utterance_table, get_key_type, get_table_format
from snrplda.io.datadir_writer import BACKUP_DIRECTORY_NAME, open_data_dir_writer
from snrplda.io.files import format_table
from snrplda.io.input_files import read_text_lines

log = logging.getLogger(__name__)


def repair_data_dir(data_dir: DataDir, prefix_speaker: bool = False) -> None:
    """Sort the tables, write spk2utt, and remove the malformed, conflicting and unusable rows, with a warning.

    With `prefix_speaker`, each utterance id gets its speaker as a prefix. A valid directory is not written.
    """
    directory = data_dir.path
    table_names = data_dir.list_tables()
    parsed_tables = {name: _read_unambiguous_rows(directory / name) for name in table_names}
    if "utt2spk" not in parsed_tables:
        parsed_tables["utt2spk"] = _infer_utt2spk(parsed_tables)
    parsed_tables.pop("spk2utt", None)

    tables = _select_consistent_rows(parsed_tables, directory)
    for name, rows in parsed_tables.items():
        if removed_keys := sorted(rows.keys() - tables[name].keys()):
            examples = format_truncated_list(removed_keys)
            log.warning("%s: %d rows are set aside: %s", directory / name, len(removed_keys), examples)
    if prefix_speaker:
        tables = _add_speaker_prefixes(tables)

    _write_if_changed(directory, table_names, tables)
    for violation in find_kaldi_violations(inspect_data_dir(directory, ValidationErrors())):
        log.warning("this recipe accepts it, but Kaldi would not: %s", violation)


def _read_unambiguous_rows(path: Path) -> dict[str, str]:
    """Return a table without its malformed lines, and without the keys that have different values on several lines."""
    table_format = get_table_format(path.name)
    rows: dict[str, str] = {}
    conflicting_keys = set()
    for line_number, line in read_text_lines(path):
        fields = line.split(None, 1)
        key = fields[0]
        value = fields[1] if len(fields) == 2 else ""
        lacks_value = not value and not table_format["allow_empty_value"]
        has_extra_tokens = table_format["is_single_token"] and len(value.split()) > 1
        if lacks_value or has_extra_tokens:
            log.warning("%s:%d: a malformed line is set aside: %s", path, line_number, line)
        elif rows.setdefault(key, value) != value:
            conflicting_keys.add(key)
    if conflicting_keys:
        examples = format_truncated_list(sorted(conflicting_keys))
        log.warning("%s: ids with lines that differ are set aside: %s", path, examples)
    return {key: value for key, value in rows.items() if key not in conflicting_keys}


def _infer_utt2spk(tables: Tables) -> dict[str, str]:
    """Return the inverse of spk2utt or, without that table, one speaker for each utterance."""
    if "spk2utt" in tables:
        return {key: speaker for speaker, row in tables["spk2utt"].items() for key in row.split()}
    log.warning("there is no utt2spk, so each utterance becomes a speaker")
    return {key: key for key in tables.get(find_utterance_table(tables), {})}


def _select_consistent_rows(tables: Tables, directory: Path) -> Tables:
    """Return the rows for the utterances that have usable audio and a row in every table that requires one."""
    usable_tables = drop_unusable_rows(tables, directory)
    utterance_ids = set(usable_tables.get(find_utterance_table(usable_tables), {}))
    for name in REQUIRED_ROW_TABLES:
        if name in usable_tables:
            utterance_ids.intersection_update(usable_tables[name])
    if not utterance_ids:
        raise InputError(
            f"no utterance of {directory} would remain, so nothing was changed; validate_data_dir.py lists the errors"
        )
    if "utt2uniq" in usable_tables:
        usable_tables["utt2uniq"] = {key: key for key in utterance_ids} | usable_tables["utt2uniq"]
    return subset_tables(usable_tables, utterance_ids)


def _add_speaker_prefixes(tables: Tables) -> Tables:
    """Return `tables` with utterance ids of the form SPEAKER-ID, and with the previous ids in utt2old."""
    new_ids = {}
    for key, speaker in tables["utt2spk"].items():
        has_prefix = key == speaker or key.startswith(f"{speaker}-")
        new_ids[key] = key if has_prefix else f"{speaker}-{key}"
    if len(set(new_ids.values())) < len(new_ids):
        raise InputError("--prefix-speaker would give two utterances the same id, so nothing was changed; rename one")
    if all(old_id == new_id for old_id, new_id in new_ids.items()):
        return tables

    log.warning("utterance ids change; change any trial list that names them, by the table utt2old")
    tables = dict(tables)
    tables["utt2old"] = {key: key for key in new_ids} | tables.get("utt2old", {})
    if "utt2uniq" in tables:
        tables["utt2uniq"] = {key: new_ids.get(source_id, source_id) for key, source_id in tables["utt2uniq"].items()}
    # Without segments, a recording has the id of its utterance.
    renamed_key_types = ("utterance",) if "segments" in tables else ("utterance", "recording")
    for name, rows in tables.items():
        if get_key_type(name) in renamed_key_types:
            tables[name] = {new_ids[key]: value for key, value in rows.items()}
    return tables


def _write_if_changed(directory: Path, old_table_names: list[str], tables: Tables) -> None:
    new_contents = {name: format_table(rows).encode() for name, rows in finalize_tables(tables, directory).items()}
    old_contents = {name: (directory / name).read_bytes() for name in old_table_names}
    if new_contents == old_contents:
        log.info("%s needs no change", directory)
        return
    with open_data_dir_writer(directory, has_backup=True) as writer:
        backup_directory = _back_up_tables(directory, old_table_names)
        writer.tables.update(tables)
    log.info("%s keeps %d utterances; the old tables are in %s", directory, len(tables["utt2spk"]), backup_directory)


def _back_up_tables(directory: Path, table_names: list[str]) -> Path:
    """Copy the tables to .backup/N, with the lowest unused N, and return that directory."""
    backup_index = 1
    while (backup_directory := directory / BACKUP_DIRECTORY_NAME / str(backup_index)).exists():
        backup_index += 1
    backup_directory.mkdir(parents=True)
    for name in table_names:
        shutil.copyfile(directory / name, backup_directory / name)
    return backup_directory
