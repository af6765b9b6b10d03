"""Parallel jobs and their progress reports."""

import logging
import os
import pty
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress

from snrplda import InputError
from snrplda.io.audio import Utterance
from snrplda.runtime import log_output
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.slurm import _PERMANENT_PENDING_REASON
from snrplda.runtime.workers import map_on_workers

import numpy as np
import pytest
from data_helpers import make_data_dir, make_tone, write_audio
from helpers import ROOT, run_step


def test_results_keep_task_order_regardless_of_duration_and_size():
    def make_text(index):
        if index % 3 == 0:
            time.sleep(0.02)
        return "x" * (30 - index), os.getpid()

    texts, worker_pids = zip(*map_on_workers(make_text, range(30), 2))
    assert list(map(len, texts)) == list(range(30, 0, -1))
    assert len(set(worker_pids) - {os.getpid()}) == 2


@pytest.mark.parametrize("map_method", [Jobs.map, Jobs.map_threaded, Jobs.each])
def test_arrays_of_any_layout_return_equal_and_writable(map_method):
    def make_arrays(index):
        square = np.arange(index**4, dtype=np.float32).reshape(index**2, index**2)
        return square, square.T, square[::2, ::3], square > 5

    results = list(map_method(Jobs(nj=2), make_arrays, range(20)))
    assert len(results) == 20
    for index, arrays in enumerate(results):
        for actual, expected in zip(arrays, make_arrays(index), strict=True):
            assert np.array_equal(actual, expected)
            assert actual.flags.writeable


def test_batch_is_prefetched_before_it_is_processed(tmp_path, monkeypatch):
    paths = [write_audio(tmp_path / f"{index}.wav", np.zeros(800), 8000) for index in range(32)]
    utterances = [Utterance(path.stem, str(path)) for path in paths]
    events = []
    monkeypatch.setattr(os, "posix_fadvise", lambda *_: events.append("prefetch"))
    list(Jobs(nj=1).each(lambda _: events.append("process"), utterances))
    assert events == ["prefetch", "prefetch", "process", "process"] * 16


def test_prefetch_leaves_missing_file_error_to_read(tmp_path):
    with pytest.raises(InputError, match="correct the path"):
        list(Jobs(nj=1).each(Utterance.read, [Utterance("missing", str(tmp_path / "missing.wav"))]))


def test_error_in_one_worker_stops_other_workers():
    def fail_first_task(index):
        if index == 0:
            raise InputError("bad input")
        time.sleep(120)

    start_time = time.monotonic()
    with pytest.raises(InputError, match="bad input"):
        list(map_on_workers(fail_first_task, range(4), 2))
    assert time.monotonic() - start_time < 60


def test_killed_worker_raises_input_error():
    with pytest.raises(InputError, match="a worker was killed"):
        list(map_on_workers(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(4), 2))


def test_max_memory_limits_worker_count():
    assert Jobs(nj=2, max_memory=0.5).limit_by_memory(2e8, 2e8, "the model").core_count == 1


def test_max_memory_below_one_worker_is_rejected():
    with pytest.raises(InputError, match="--max-memory allows"):
        Jobs(max_memory=0.3).limit_by_memory(2e8, 2e8, "the model")


def test_progress_bar_appears_only_on_terminal(tmp_path):
    audio_path = write_audio(tmp_path / "tone.wav", make_tone())
    data_dir = make_data_dir(tmp_path / "data", wav_scp=f"a {audio_path}\nb {audio_path}\n")
    arguments = data_dir, f"ark:{tmp_path}/feats.ark"
    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (24, 80))
    terminal_output = b""
    with subprocess.Popen([sys.executable, ROOT / "steps/compute_mfcc.py", *arguments], stderr=slave_fd):
        os.close(slave_fd)
        with open(master_fd, "rb", buffering=0) as terminal, suppress(OSError):  # Linux reports a pty's EOF as EIO
            while block := terminal.read(4096):
                terminal_output += block
    assert b"\rfeatures:   0%|" in terminal_output
    assert "%|" not in run_step("steps/compute_mfcc.py", *arguments).stderr


def test_progress_is_logged_after_each_interval(monkeypatch, caplog):
    monkeypatch.setattr(log_output, "PROGRESS_INTERVAL_SECONDS", -1)
    with caplog.at_level(logging.INFO, "snrplda"):
        assert list(log_output.track_progress("ab", 2, "work")) == ["a", "b"]
    assert caplog.messages == ["work: 50%", "work: 100%"]


@pytest.mark.parametrize(
    "reason",
    [
        "MaxMemPerLimit",
        "AssocMaxWallDurationPerJobLimit",
        "AssocMaxMemPerJob",
        "BadConstraints",
        "InvalidQOS",
        "QOSMinGRES",
    ],
)
def test_per_job_pending_reason_is_permanent(reason):
    assert _PERMANENT_PENDING_REASON.fullmatch(reason)


@pytest.mark.parametrize(
    "reason", ["Priority", "Resources", "AssocMaxJobsLimit", "QOSMaxCpuPerUserLimit", "PartitionDown"]
)
def test_load_dependent_pending_reason_is_temporary(reason):
    assert not _PERMANENT_PENDING_REASON.fullmatch(reason)
