"""A trial list with the audio of its models and tests, from data directories or from pairs of files."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.data.audio_lists import index_utterances, make_file_utterance
from snrplda.data.enrollment_tables import join_enrollment
from snrplda.data.selection import read_source_indices
from snrplda.errors import make_missing_ids_error
from snrplda.inference.recording_analysis import AnalyzedRecording
from snrplda.inference.system import RecordingEmbeddings
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.datadir import DataDir
from snrplda.trials import Trials


class ScoringTask(NamedTuple):
    trials: Trials
    enrollments: list[tuple[str, Utterance, int]]  # a model id, an utterance of it, and its source recording's index
    tests: Mapping[str, Utterance]  # by test id
    model_genders: Mapping[str, str]
    bias_warning: str = ""  # why results on these trials are optimistic, if they are
    enrolled_speakers: Mapping[str, RecordingEmbeddings] | None = None  # by model id, in place of `enrollments`
    analyses: Mapping[str, AnalyzedRecording] | None = None  # by utterance id, in place of all audio
    test_embeddings: Mapping[str, RecordingEmbeddings] | None = None  # by utterance id, of each test's whole speech

    def select_rows(self, rows: Array) -> ScoringTask:
        """Return the task of these trials, with only the enrollments that they use."""
        trials = self.trials.select_rows(rows)
        model_ids = set(trials.model_ids)
        return self._replace(trials=trials, enrollments=[row for row in self.enrollments if row[0] in model_ids])

    def list_utterances(self) -> list[Utterance]:
        """Return the distinct utterances that the trials use, with those for enrollment first."""
        enrolled = [utterance for _, utterance, _ in self.enrollments]
        return list(dict.fromkeys((*enrolled, *map(self.tests.__getitem__, self.trials.test_ids))))


def read_data_dir_task(
    trials: Trials, enrollment_path: Path, test_path: Path, audio_options: AudioOptions
) -> ScoringTask:
    """Return the task whose models are speakers of one data directory, and whose tests are utterances of another."""
    enrollment_dir = DataDir(enrollment_path)
    enrollment_utterances = index_utterances(enrollment_dir, audio_options)
    utt2spk = enrollment_dir.utt2spk
    keys = join_enrollment(utt2spk, trials.model_ids, enrollment_path / "utt2spk").keys
    _check_ids_exist("utterance", utt2spk, enrollment_utterances, enrollment_path)
    test_utterances = read_test_utterances(trials, test_path, audio_options)
    source_indices = read_source_indices(enrollment_dir, keys).tolist()
    enrollments = [(utt2spk[key], enrollment_utterances[key], index) for key, index in zip(keys, source_indices)]
    return ScoringTask(trials, enrollments, test_utterances, enrollment_dir.read_genders())


def read_test_utterances(trials: Trials, test_path: Path, audio_options: AudioOptions) -> dict[str, Utterance]:
    """Return the utterances of a data directory by id. It must have every test of `trials`."""
    utterances = index_utterances(DataDir(test_path), audio_options)
    _check_ids_exist("test", trials.test_ids, utterances, test_path)
    return utterances


def read_file_pair_task(trials: Trials, root: str, audio_options: AudioOptions) -> ScoringTask:
    """Return the task whose model ids and test ids are paths of audio files, relative to `root`."""
    paths = (*trials.model_ids, *trials.test_ids)
    utterances = {path: make_file_utterance(path, audio_options, root or os.curdir) for path in paths}
    enrollments = [(path, utterances[path], index) for index, path in enumerate(trials.model_ids)]
    return ScoringTask(trials, enrollments, utterances, {})


def _check_ids_exist(role: str, required_ids: Iterable[str], known_ids: Collection[str], path: Path) -> None:
    if missing_ids := [key for key in required_ids if key not in known_ids]:
        raise make_missing_ids_error(role, missing_ids, path, known_ids)
