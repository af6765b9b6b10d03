#!/usr/bin/env python3
"""Run a shell command, and print its duration and the peak memory of all its processes. Linux only.

Prints LABEL SECONDS GB. With --stages, it first prints such a line for each stage that the command announces.
"""

import os
import re
import select
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from snrplda.arrays import GB
from snrplda.errors import InputError
from snrplda.options import option
from snrplda.runtime.step import run

SAMPLING_INTERVAL_SECONDS = 0.25


@dataclass(frozen=True)
class StageOptions:
    stage_pattern: str = option(
        "", "regular expression for output lines that start a stage; its group is the name", flag="stages"
    )
    announced_after: bool = option(False, "a matching line ends its stage instead of starting it")


@dataclass
class ResourceUsage:
    """The time and the peak memory since this object was created."""

    start_time: float = field(default_factory=time.perf_counter)
    peak_bytes: int = 0

    def record_memory(self, byte_count: int) -> None:
        self.peak_bytes = max(self.peak_bytes, byte_count)

    def print_summary(self, label: str) -> None:
        print(f"{label} {time.perf_counter() - self.start_time:.2f} {self.peak_bytes / GB:.2f}")


def main(label: str, command: str, options: StageOptions) -> None:
    total_usage = ResourceUsage()
    stage_usage = ResourceUsage()
    current_stage = ""
    with subprocess.Popen(["bash", "-eo", "pipefail", "-c", command], stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdout
        while True:
            readable, _, _ = select.select([process.stdout], [], [], SAMPLING_INTERVAL_SECONDS)
            if not readable:
                byte_count = measure_memory(process.pid)
                total_usage.record_memory(byte_count)
                stage_usage.record_memory(byte_count)
                continue
            line = process.stdout.readline().decode(errors="replace")
            if not line:
                break
            sys.stderr.write(line)
            if options.stage_pattern and (match := re.match(options.stage_pattern, line)):
                if options.announced_after:
                    finished_stage = match[1]
                else:
                    finished_stage = current_stage
                    current_stage = match[1]
                if finished_stage:
                    stage_usage.print_summary(f"{label}.{finished_stage}")
                    stage_usage = ResourceUsage()
    if process.returncode:
        raise InputError(f"`{command}` exited with status {process.returncode}")
    if current_stage:
        stage_usage.print_summary(f"{label}.{current_stage}")
    total_usage.print_summary(label)


def measure_memory(pid: int) -> int:
    """Return the bytes used by the process `pid` and its descendants, with each shared page counted once."""
    process_directory = Path(f"/proc/{pid}")
    child_pids = []
    try:
        pss_match = re.search(r"^Pss:\s+(\d+)", (process_directory / "smaps_rollup").read_text(), re.MULTILINE)
        for thread_id in os.listdir(process_directory / "task"):
            child_pids += (process_directory / "task" / thread_id / "children").read_text().split()
    except OSError:  # the process has just exited
        return 0
    pss_bytes = 1024 * int(pss_match[1]) if pss_match else 0
    return pss_bytes + sum(measure_memory(int(child_pid)) for child_pid in child_pids)


if __name__ == "__main__":
    run(main)
