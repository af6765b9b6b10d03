"""What a run reports as it goes: a line for each stage on the terminal, and one for each job in a log."""

from pathlib import Path

from snrplda.io.files import write_text


class RunLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: list[str] = []
        self._pending_stage_line = ""  # not printed until it is known whether the stage runs a job
        self._has_stage_jobs = False
        self.printed_warnings: set[str] = set()  # the warnings of jobs that the terminal has shown

    def begin_stage(self, line: str) -> None:
        self.end_stage()
        self._lines.append(line)
        self._pending_stage_line = line
        self._has_stage_jobs = False

    def end_stage(self) -> None:
        self._print_stage_line(" (unchanged)" if self._has_stage_jobs else " (not needed)")

    def skip_job(self, job_name: str) -> None:
        self._has_stage_jobs = True
        self._lines.append(f"  {job_name}: up to date")

    def begin_job(self) -> None:
        self._print_stage_line("")

    def end_job(self, job_name: str, seconds: float) -> None:
        self._lines.append(f"  {job_name}: {seconds:.1f} s")
        self.write_file()

    def write_file(self) -> None:
        write_text(self._path, "".join(f"{line}\n" for line in self._lines))

    def _print_stage_line(self, suffix: str) -> None:
        if self._pending_stage_line:
            print(self._pending_stage_line + suffix, flush=True)
            self._pending_stage_line = ""
