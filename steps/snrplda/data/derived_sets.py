"""What all data directories that are derived from another have in common: their ids and their inherited labels."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from snrplda.arrays import make_rng
from snrplda.data.subsetting import subset_tables
from snrplda.errors import InputError, make_missing_ids_error
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_tables import Tables, get_key_type
from snrplda.options import option

# These tables describe the original audio, and would be wrong for the derived utterances.
_AUDIO_TABLE_PATTERN = re.compile(
    r".*\.scp|segments|text|spk2utt|reco2.*|utt2(dur|num_frames|snr|speech|bandwidth|bass|decay|noise)"
)


@dataclass(frozen=True)
class AugmentedSetOptions(AudioOptions):
    augmentation_name: str = option(
        "", "label for utt2copy, also appended to the ids; without it the ids are unchanged", flag="copy-name"
    )
    max_utterances: int = option(0, "process a random subset of at most this size; 0 processes all", low=0)

    def select_utterances(self, data_dir: DataDir, id_prefix: str = "") -> dict[str, Utterance]:
        """Return {derived id: original utterance} for the utterances to process, in their original order."""
        if len(self.augmentation_name.split()) > 1:
            raise InputError(f"--copy-name={self.augmentation_name} becomes part of ids, so it must contain no space")
        utterances = data_dir.utterances(self)
        id_suffix = f"-{self.augmentation_name}" if self.augmentation_name else ""
        indices = make_rng(self.augmentation_name).permutation(len(utterances))[: self.max_utterances or None]
        selected_utterances = [utterances[index] for index in sorted(indices.tolist())]
        return {id_prefix + utterance.id + id_suffix: utterance for utterance in selected_utterances}


def check_output_directory(output_directory: Path, data_dir: DataDir) -> None:
    """Raise InputError if `output_directory` is the input `data_dir`."""
    if output_directory.resolve() == data_dir.path.resolve():
        raise InputError(f"the output {output_directory} is an input too; choose another output directory")


def inherit_label_tables(
    data_dir: DataDir, original_ids: Mapping[str, str], augmentation_name: str = "", speaker_prefix: str = ""
) -> Tables:
    """Return the tables of `data_dir` that do not describe its audio, for the derived ids.

    `original_ids` maps each derived id to an utterance of `data_dir`, whose source utt2uniq records.
    `augmentation_name` is the label in utt2copy, and a `speaker_prefix` creates new speakers.
    """
    if data_dir.has_table("utt2spk"):
        utt2spk = data_dir.utt2spk
        if missing_ids := [key for key in original_ids.values() if key not in utt2spk]:
            raise make_missing_ids_error("utterance", missing_ids, data_dir.path / "utt2spk", utt2spk)
    identity_rows = {key: key for key in original_ids.values()}
    tables = {"utt2spk": identity_rows}
    for name in data_dir.list_tables():
        if not _AUDIO_TABLE_PATTERN.fullmatch(name):
            tables[name] = data_dir.read_table(name)
    tables = subset_tables(tables, set(identity_rows))
    tables["utt2uniq"] = identity_rows | tables.get("utt2uniq", {})
    tables["utt2spk"] = {key: speaker_prefix + speaker for key, speaker in tables["utt2spk"].items()}
    if augmentation_name:
        tables["utt2copy"] = dict.fromkeys(identity_rows, augmentation_name)

    derived_tables = {}
    for name, rows in tables.items():
        if get_key_type(name) == "speaker":
            derived_tables[name] = {speaker_prefix + speaker: value for speaker, value in rows.items()}
        else:
            derived_tables[name] = {
                derived_id: rows[original_id] for derived_id, original_id in original_ids.items() if original_id in rows
            }
    return derived_tables
