#!/usr/bin/env python3
"""Print the decisions of `pretrained` on DATA's trials when each test arrives as a stream.

DATA has enroll, test and trials. The trials of a refused enrollment count as inconclusive.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import snrplda
from snrplda.arrays import Array
from snrplda.dsp.waveform import FULL_SCALE, ChannelPair
from snrplda.errors import InputError, TooLittleSpeech
from snrplda.inference.recording_analysis import AnalyzedRecording
from snrplda.inference.scoring_tasks import read_data_dir_task
from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import DataDir
from snrplda.io.trial_lists import read_labeled_trials
from snrplda.options import option
from snrplda.reporting.text_tables import Table
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run

import numpy as np

EARLY_SECONDS = 4


@dataclass(frozen=True)
class ConditionOptions:
    condition: str = option("single", "the tests to use, by test/utt2condition")


def main(data_root: Annotated[Path, "DATA"], options: ConditionOptions, jobs: Jobs) -> None:
    trials = read_labeled_trials(data_root / "trials")
    conditions = DataDir(data_root / "test").read_table("utt2condition")
    is_selected = np.array([conditions[test_id] == options.condition for test_id in trials.test_ids])
    trials = trials.select_rows(np.flatnonzero(is_selected[trials.test_indices]))
    task = read_data_dir_task(trials, data_root / "enroll", data_root / "test", AudioOptions())
    paths_by_model = defaultdict(list)
    for model_id, utterance, _ in task.enrollments:
        paths_by_model[model_id].append(utterance.source)
    model: Any = snrplda.load()
    speakers = {}
    for model_id, paths in paths_by_model.items():
        with suppress(InputError):
            speakers[model_id] = model.enroll(paths)
    analyze_recording = model.analyze_recording

    def stream_test(test_index: int) -> list[tuple[bool, bool, bool, bool]]:
        """Return, for each trial of a test, whether it is a target, accepted, accepted early, and rejected."""
        audio = task.tests[trials.test_ids[test_index]].read()
        analyses: dict[bytes, AnalyzedRecording] = {}

        def analyze_once(name: str, recording: ChannelPair) -> AnalyzedRecording:
            key = recording.audio.samples.tobytes()
            if key not in analyses:
                analyses[key] = analyze_recording(name, recording)
            return analyses[key]

        model.analyze_recording = analyze_once  # every trial of a test evaluates the same buffers
        outcomes = []
        for row in np.flatnonzero(trials.test_indices == test_index):
            outcome = (False, False, False)
            with suppress(KeyError, TooLittleSpeech):
                stream = model.stream(speakers[trials.model_ids[trials.model_indices[row]]], audio.sample_rate)
                result = stream.feed(audio.samples / FULL_SCALE) or stream.finish()
                is_early = result.accept and result.speech_seconds <= EARLY_SECONDS
                outcome = (result.accept, is_early, result.decision == "reject")
            outcomes.append((trials.is_target[row], *outcome))
        return outcomes

    outcomes: Array = np.concatenate(list(jobs.local.each(stream_test, range(len(trials.test_ids)), "streams")))
    rows = []
    for name, is_in_class in (("targets", outcomes[:, 0]), ("impostors", ~outcomes[:, 0])):
        rows.append([name, *(f"{percent:.2f}" for percent in 100 * outcomes[is_in_class, 1:].mean(axis=0))])
    header = ["%", "accepted", f"accepted within {EARLY_SECONDS} s of speech", "rejected"]
    print(Table("", header, rows).to_markdown())


if __name__ == "__main__":
    run(main)
