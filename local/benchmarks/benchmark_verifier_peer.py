#!/usr/bin/env python3
"""Time `pretrained` against sherpa-onnx, on a test of 10 minutes and an enrollment of 100 files from DATA.

It needs `pip install sherpa-onnx`. Both have their networks loaded, and use every core. Ours includes diarization.
sherpa-onnx is timed for its embedding alone, and with its diarization added. Run nothing else meanwhile.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import snrplda
from snrplda.io.audio import Utterance
from snrplda.io.datadir import DataDir
from snrplda.neural.embedding_network import DEFAULT_NETWORK
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run

from benchmark_verifier import write_excerpts, write_subset
from sherpa_peer import count_sherpa_turns, embed_with_sherpa, load_sherpa_diarizer, load_sherpa_extractor


def main(data_directory: Annotated[Path, "DATA"], jobs: Jobs) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        enrollments = write_subset(work_directory / "data", DataDir(data_directory), speaker_count=10)
        enrollment_path, _, test_path = write_excerpts(work_directory, enrollments)
        verifier = snrplda.load()
        enroll_speaker = partial(verifier.enroll, speaker=1, allow_mismatch=True)
        verification_seconds = time_call(verifier.verify, enroll_speaker(enrollment_path), test_path)
        enrollment_seconds = time_call(enroll_speaker, [utterance.source for utterance in enrollments])

        print("| work | ours, s | sherpa-onnx's embedding, s | with its diarization, s |\n|---|---:|---:|---:|")
        print_row("enroll", enrollment_seconds, enrollments, jobs)
        print_row("verify", verification_seconds, [Utterance("test", str(test_path))], jobs)


def print_row(title: str, our_seconds: float, utterances: Sequence[Utterance], jobs: Jobs) -> None:
    """Time sherpa-onnx, with a process for each core on many `utterances`, and a thread for each on one."""
    thread_count = jobs.core_count if len(utterances) == 1 else 1
    load_sherpa_extractor(thread_count, DEFAULT_NETWORK)
    load_sherpa_diarizer(thread_count)
    embedding_seconds, diarization_seconds = (
        time_call(list, jobs.each(partial(function, thread_count=thread_count), utterances, title))
        for function in (embed_with_sherpa, count_sherpa_turns)
    )
    print(f"| {title} | {our_seconds:.1f} | {embedding_seconds:.1f} | {embedding_seconds + diarization_seconds:.1f} |")


def time_call(function: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


if __name__ == "__main__":
    run(main)
