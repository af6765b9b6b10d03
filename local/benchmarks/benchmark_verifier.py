#!/usr/bin/env python3
"""Time a MODEL through the snrplda command and through Python, on small and large inputs from DATA.

DATA is a data directory of WAV files with a thousand recordings or more, such as the benchmark's train. Each time is
the median of --runs. Run nothing else meanwhile.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated

import snrplda
from snrplda.dsp.waveform import Audio
from snrplda.installation import ROOT
from snrplda.io.audio import Utterance
from snrplda.io.datadir import DataDir
from snrplda.io.files import write_table, write_text
from snrplda.io.wav_writer import write_wav
from snrplda.options import option
from snrplda.runtime.step import run

import numpy as np

UTTERANCES_PER_SPEAKER = 10
OVERRIDE_FLAGS = ("--allow-mismatch", "--speaker=1")  # the large enrollment has ten speakers

type Action = Callable[[], object]


@dataclass(frozen=True)
class TimingOptions:
    run_count: int = option(3, "runs of each measurement", low=1, flag="runs")


def main(model: str, data_directory: Annotated[Path, "DATA"], options: TimingOptions) -> None:
    data_dir = DataDir(data_directory)
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        output_directory = work_directory / "out"
        subset_directories = [work_directory / "small", work_directory / "large"]
        write_subset(subset_directories[0], data_dir, speaker_count=10)
        utterances = write_subset(subset_directories[1], data_dir, speaker_count=100)
        enrollment_path, *test_paths = write_excerpts(work_directory, utterances)
        enrollment_sets = [[utterance.source for utterance in utterances[:count]] for count in (1, 100)]

        def print_row(title: str, actions: Iterable[Action]) -> None:
            durations = [time_action(action, output_directory, options.run_count) for action in actions]
            print(f"| {title} |", *(f"{seconds:.3g} |" for seconds in durations))

        print("| work | small, s | large, s |\n|---|---:|---:|")
        verify = partial(run_command, "verify", model, *OVERRIDE_FLAGS, "--enroll", enrollment_path, "--test")
        print_row("verify", [partial(verify, path) for path in test_paths])
        enroll = partial(run_command, "enroll", model, output_directory / "db", *OVERRIDE_FLAGS, "--name=a", "--audio")
        print_row("enroll", [partial(enroll, *paths) for paths in enrollment_sets])
        score = partial(run_command, "score", model)
        print_row("score", [partial(score, path / "pairs", output_directory / "scores") for path in subset_directories])
        for name in ("calibrate", "evaluate"):
            print_row(name, [partial(run_command, name, model, path, output_directory) for path in subset_directories])

        print_row("Python: load", [partial(snrplda.load, model)])
        verifier = snrplda.load(model)
        enroll_speaker = partial(verifier.enroll, speaker=1, allow_mismatch=True)
        speaker = enroll_speaker(enrollment_path)
        print_row("Python: verify", [partial(verifier.verify, speaker, path) for path in test_paths])
        print_row("Python: enroll", [partial(enroll_speaker, paths) for paths in enrollment_sets])
        database = snrplda.people(work_directory / "db", verifier)
        database.add("a", enrollment_path, speaker=1, allow_mismatch=True)
        print_row("Python: identify", [partial(database.identify, path) for path in test_paths])


def write_subset(directory: Path, data_dir: DataDir, speaker_count: int) -> list[Utterance]:
    """Write a data directory and a list of file pairs for the most frequent speakers, and return their utterances."""
    utt2spk = data_dir.utt2spk
    all_utterances = data_dir.utterances()
    utterances = []
    for speaker, _ in Counter(utt2spk.values()).most_common(speaker_count):
        speaker_utterances = [utterance for utterance in all_utterances if utt2spk[utterance.id] == speaker]
        utterances += speaker_utterances[:UTTERANCES_PER_SPEAKER]
    write_table(directory / "wav.scp", {utterance.id: utterance.source for utterance in utterances})
    write_table(directory / "utt2spk", {utterance.id: utt2spk[utterance.id] for utterance in utterances})
    models = utterances[::UTTERANCES_PER_SPEAKER]
    pair_lines = (f"{model.source} {test.source}\n" for model in models for test in utterances)
    write_text(directory / "pairs", "".join(pair_lines))
    minutes = 60 * DataDir(directory).estimate_hours()
    print(f"{directory.name}: {len(utterances)} files of {speaker_count} speakers, {minutes:.0f} minutes")
    return utterances


def write_excerpts(directory: Path, utterances: Sequence[Utterance]) -> list[Path]:
    """Write an enrollment of 10 s and tests of 10 s and 10 minutes from `utterances`, and return the three paths."""
    samples = np.concatenate([utterance.read().samples for utterance in utterances])
    sample_rate = utterances[0].read().sample_rate
    paths = []
    for name, start_seconds, end_seconds in (("enrollment", 0, 10), ("small", 10, 20), ("large", 0, 600)):
        path = directory / f"{name}.wav"
        write_wav(path, Audio(samples[start_seconds * sample_rate : end_seconds * sample_rate], sample_rate))
        paths.append(path)
    return paths


def time_action(action: Action, output_directory: Path, run_count: int) -> float:
    """Return the median seconds of `action`. `output_directory` is emptied before each run."""
    durations = []
    for _ in range(run_count):
        shutil.rmtree(output_directory, ignore_errors=True)
        output_directory.mkdir()
        start_time = time.perf_counter()
        action()
        durations.append(time.perf_counter() - start_time)
    return median(durations)


def run_command(*arguments: object) -> None:
    """Run this checkout's snrplda command in a new process."""
    environment = os.environ | {"PYTHONPATH": str(ROOT / "steps")}
    command = [sys.executable, "-m", "snrplda", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=environment)


if __name__ == "__main__":
    run(main)
