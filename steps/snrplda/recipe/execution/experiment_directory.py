"""An experiment's directory.

It keeps two invariants: only files that the recipe wrote are overwritten, and a result is moved to previous/ before
anything that it was computed from changes.
"""

import logging
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path

from snrplda.errors import InputError, format_truncated_list
from snrplda.io.datadir_writer import OWNERSHIP_MARKER
from snrplda.io.files import parse_table, write_text
from snrplda.ledger import AUDIO_SUFFIXES, compute_fingerprint
from snrplda.recipe.execution.records import JobRecord
from snrplda.recipe.plan import Plan
from snrplda.recipe.planning import layout
from snrplda.recipe.planning.job import Job

from filelock import lock_descriptor

log = logging.getLogger(__name__)

_LOCK_TIMEOUT_SECONDS = 3  # enough for the last job of a killed run to exit
_LOCK_POLL_SECONDS = 0.05
_SETTINGS_HEADER = "# snrplda "  # begins the settings that the recipe writes
_INPUT_DIRECTORY_NAMES = ("train", "enroll", "test", "dev", "unlabelled", "noise")


def iter_files(paths: Iterable[Path]) -> Iterator[str]:
    """Yield the files among `paths`, and those below the directories among them, except hidden ones."""
    for path in paths:
        for parent, directory_names, file_names in os.walk(path):
            directory_names[:] = [name for name in directory_names if not name.startswith(".")]
            for name in file_names:
                if not name.startswith(".") or name == OWNERSHIP_MARKER:
                    yield f"{parent}/{name}"
        if os.path.lexists(path) and not path.is_dir():
            yield str(path)


class ExperimentDirectory:
    def __init__(self, plan: Plan, is_dry_run: bool) -> None:
        """Lock the directory, unless `is_dry_run`, and read its job records.

        Raises InputError, before any file is changed, if the plan would overwrite an input or a file of the user's.
        """
        self.plan = plan
        self.path = plan.experiment_dir
        self.records: dict[str, JobRecord] = {}  # by job name
        settings_paths = [self.path / layout.SETTINGS_COPY, self.path / layout.SETTINGS]
        settings_texts = [path.read_text(errors="replace") for path in settings_paths if path.is_file()] or [""]
        self._last_run_settings = settings_texts[0]
        self._visible_settings = settings_texts[-1]  # which the user may have edited

        _check_inputs_not_overwritten(plan)
        has_run_before = self._last_run_settings.startswith(_SETTINGS_HEADER)
        if not has_run_before:
            bookkeeping_paths = [*reversed(settings_paths), self.path / layout.SOURCES, self.path / layout.RUN_LOG]
            for job in plan.jobs:
                bookkeeping_paths += [self.get_log_path(job), JobRecord.get_path(self.path, job.name)]
            self._check_overwritable([*plan.producers, *bookkeeping_paths])
        if not is_dry_run:
            self._acquire_lock()
        if has_run_before:
            self._read_records()
            self._check_overwritable(plan.producers)

    def get_log_path(self, job: Job) -> Path:
        return self.path / layout.LOGS / f"{job.name}.log"

    def get_record(self, job_name: str) -> JobRecord:
        """Return the job's record; an empty one if it has none."""
        return self.records.get(job_name, JobRecord())

    def _read_records(self) -> None:
        for record_path in self.path.glob(f"{layout.LOGS}/*.json"):
            if record := JobRecord.from_log(self.path, record_path.stem):
                self.records[record_path.stem] = record

    def _acquire_lock(self) -> None:
        """Take the lock. Jobs inherit its descriptor, so it is held until the last process of the run exits."""
        (self.path / layout.LOGS).mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
        deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if lock_descriptor(descriptor, blocking=False):
                return
            time.sleep(_LOCK_POLL_SECONDS)
        raise InputError(f"another run is using {self.path}; wait for it, or choose another --exp")

    def _check_overwritable(self, output_paths: Iterable[Path]) -> None:
        """Raise InputError if one of `output_paths` has foreign files, and is a symbolic link or no job's claim."""
        claimed_paths = {path for record in self.records.values() for path in (*record.outputs, *record.writes)}
        foreign_paths = []
        for path in output_paths:
            is_claimed = not claimed_paths.isdisjoint(map(str, (path, *path.parents)))
            if (not is_claimed or path.is_symlink()) and self._find_foreign_files([path]):
                foreign_paths.append(path)
        if foreign_paths:
            raise InputError(
                f"the recipe would write over {format_truncated_list(foreign_paths)}, which log/ does not show it "
                "made; move that away, or choose another --exp"
            )

    def begin_run(self, settings_text: str, outdated_jobs: Iterable[Job]) -> None:
        """Invalidate the outputs of `outdated_jobs` and of jobs that are no longer planned, and record the settings."""
        for job_name, record in self.records.items():
            if not record.row:  # as after the directory has moved, when the file still has the old paths
                record.write_to_log(self.path, job_name)
        unplanned_names = self.records.keys() - {job.name for job in self.plan.jobs}
        self.invalidate_outputs([*(job.name for job in outdated_jobs), *unplanned_names])
        if self._visible_settings != self._last_run_settings:
            write_text(self._backup_dir / f"edited-{layout.SETTINGS}", self._visible_settings)
        for name in (layout.SETTINGS, layout.SETTINGS_COPY):
            write_text(self.path / name, settings_text)

    def invalidate_outputs(self, job_names: Iterable[str]) -> None:
        """Move these jobs' results to previous/, and delete their working score files, unless those were edited."""
        for job_name in job_names:
            record = self.get_record(job_name)
            # Audio files are skipped for speed: they are numerous, and never results.
            paths = [Path(path) for path in {*record.outputs, *record.writes} if not path.endswith(AUDIO_SUFFIXES)]
            results = {path for path in paths if layout.is_result(self.path, path)}
            working_scores = [path for path in paths if path.parent.name == "scores" and path not in results]
            self._move_to_backup({*iter_files(results), *self._find_foreign_files(working_scores)})
            for path in working_scores:
                path.unlink(missing_ok=True)
            if results or working_scores:
                JobRecord.get_path(self.path, job_name).unlink()
                del self.records[job_name]

    def claim_outputs(self, job: Job) -> None:
        """Record, before `job` runs, that its outputs may be replaced. Foreign files among them move to previous/."""
        if foreign_files := self._find_foreign_files(job.output_paths):
            self._move_to_backup(foreign_files)
            listing = format_truncated_list(foreign_files, 2)
            log.warning("the recipe did not write %s; it is kept in %s", listing, self._backup_dir)
        record = JobRecord(outputs=list(map(str, job.output_paths)), writes=self.get_record(job.name).writes)
        self.records[job.name] = record
        record.write_to_log(self.path, job.name)

    def _find_foreign_files(self, paths: Iterable[Path]) -> list[str]:
        """Return the files at or below `paths` that no job wrote, or that have been edited since."""

        def is_recorded(path: str) -> bool:
            recorded = {_strip_mtime(record.writes[path]) for record in self.records.values() if path in record.writes}
            return _strip_mtime(compute_fingerprint(path)) in recorded

        return [path for path in iter_files(paths) if not is_recorded(path)]

    @cached_property
    def _backup_dir(self) -> Path:
        """This run's directory previous/N, which is created on first use, with the last run's settings."""
        candidates = (self.path / layout.PREVIOUS / str(index) for index in count(1))
        backup_dir = next(path for path in candidates if not os.path.lexists(path))
        write_text(backup_dir / layout.SETTINGS, self._last_run_settings)
        log.info("what this run replaces goes to %s", backup_dir)
        return backup_dir

    def _move_to_backup(self, files: Iterable[str]) -> None:
        for path in map(Path, files):
            backup_path = self._backup_dir / path.relative_to(self.path)
            backup_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, backup_path)
            with suppress(OSError):
                os.removedirs(path.parent)  # only those that are now empty


def _strip_mtime(fingerprint: str) -> str:
    """Reduce a fingerprint SIZE@MTIME to the size, so that a large file that was only touched or copied matches."""
    return fingerprint.partition("@")[0]


def _check_inputs_not_overwritten(plan: Plan) -> None:
    """Raise InputError if an input lies in a planned output, or the reverse. Symbolic links are resolved."""
    output_paths = {Path(os.path.realpath(path)) for path in plan.producers}
    input_roots = plan.jobs[0].input_paths  # --data or --corpus
    entries = list(plan.data_root.glob("[!.]*")) if plan.data_root in input_roots else []
    entries += [path for entry in entries for path in entry.glob("*") if path.is_symlink()]
    for path in (*input_roots, *entries, *_find_referenced_directories(entries)):
        real_path = Path(os.path.realpath(path))
        overlaps_output = not output_paths.isdisjoint((real_path, *real_path.parents))
        if path in input_roots:
            # The data root may contain an experiment directory, but no output directly.
            overlaps_output |= any(output.parent == real_path for output in output_paths)
        elif path in entries and path.name in _INPUT_DIRECTORY_NAMES:
            overlaps_output |= any(real_path in output.parents for output in output_paths)
        if overlaps_output:
            raise InputError(
                f"--exp {plan.experiment_dir} would write into {path}, which is only read; choose another --exp"
            )


def _find_referenced_directories(data_dirs: Iterable[Path]) -> list[Path]:
    """Return the directories of the files that the script files in `data_dirs` list."""
    directories: set[str] = set()
    for data_dir in data_dirs:
        for script_path in data_dir.glob("*.scp"):
            with suppress(InputError, OSError):  # the check_data job reports these
                locations = parse_table(script_path)[0].values()
                directories.update(os.path.dirname(location) for location in locations if not location.endswith("|"))
    return list(map(Path, directories))
