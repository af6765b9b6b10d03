"""The record that each job keeps in EXP/log, and the reasons why it may be outdated."""

import json
import os
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path

from snrplda.io.files import write_text
from snrplda.ledger import compute_fingerprint
from snrplda.recipe.execution.settings import get_option_classes
from snrplda.recipe.planning import layout
from snrplda.recipe.planning.job import Job
from snrplda.runtime.conf import Conf


@dataclass
class JobRecord:
    """The content of EXP/log/JOB.json. The field names are its keys, which existing experiment directories rely on."""

    stage: int = 0
    command: list[str] = field(default_factory=list)  # empty until the job has finished
    row: dict[str, list[str]] = field(default_factory=dict)  # Job.arguments
    outputs: list[str] = field(default_factory=list)  # Job.output_paths, claimed before they are written
    sections: dict[str, dict[str, str]] = field(default_factory=dict)  # "step:name": the settings that it read
    notes: list[str] = field(default_factory=list)  # the warnings that it logged
    seconds: float = 0.0
    reads: dict[str, str] = field(default_factory=dict)  # input file: fingerprint
    writes: dict[str, str] = field(default_factory=dict)  # output file: fingerprint
    code: dict[str, str] = field(default_factory=dict)  # source file: fingerprint

    @staticmethod
    def get_path(experiment_dir: Path, job_name: str) -> Path:
        return experiment_dir / layout.LOGS / f"{job_name}.json"

    @classmethod
    def from_log(cls, experiment_dir: Path, job_name: str) -> JobRecord | None:
        """Return the job's record, or None if it is missing or invalid, in which case the job must run again."""
        try:
            stored = json.loads(cls.get_path(experiment_dir, job_name).read_bytes())
            record = cls(**{key.name: stored[key.name] for key in fields(cls) if key.name in stored})
            first_output = Path([*record.writes, *record.outputs][0])
        except OSError, ValueError, TypeError, IndexError:
            return None
        if first_output.is_relative_to(experiment_dir):
            return record
        # The directory was moved or copied. Its files are still the recipe's, but the paths in them are wrong.
        for old_dir in reversed(first_output.parents):
            if (experiment_dir / first_output.relative_to(old_dir)).exists():
                return record._relocate_outputs(old_dir, experiment_dir)
        return None

    def _relocate_outputs(self, old_dir: Path, new_dir: Path) -> JobRecord:
        """Return the record of an unfinished job that claims this one's outputs, at their paths under `new_dir`."""

        def relocate_path(path: str) -> str:
            return path.replace(str(old_dir), str(new_dir), 1)

        writes = {relocate_path(path): fingerprint for path, fingerprint in self.writes.items()}
        return JobRecord(outputs=list(map(relocate_path, self.outputs)), writes=writes)

    def write_to_log(self, experiment_dir: Path, job_name: str) -> None:
        write_text(self.get_path(experiment_dir, job_name), json.dumps(vars(self)))

    def iter_staleness_reasons(self, job: Job, conf: Conf) -> Iterator[str]:
        """Yield the reasons why later jobs cannot use this job's outputs, the cheapest to check first."""
        if not self.command:
            yield "it has not run"
        elif self.row != job.arguments:
            yield "its arguments changed"
        for heading, recorded_settings in self.sections.items():
            if not _has_same_settings(conf, heading, recorded_settings):
                yield f"its options under [{heading.rstrip(':')}] changed"
        for path in self.writes:
            if not os.path.exists(path):
                yield f"{path} is missing"
        yield from _describe_changed_files(self.reads)

    def iter_rerun_reasons(self, job: Job, conf: Conf, planned_outputs: Container[str]) -> Iterator[str]:
        """Yield the reasons to run the job again: it is stale, or its code or one of its outputs has changed.

        `planned_outputs` has the outputs of all jobs. Another job may replace a table in this job's output directory,
        which is not a change.
        """
        yield from self.iter_staleness_reasons(job, conf)
        yield from _describe_changed_files(self.code)
        exclusive_outputs = {
            path: fingerprint
            for path, fingerprint in self.writes.items()
            if path in self.outputs or path not in planned_outputs
        }
        yield from _describe_changed_files(exclusive_outputs)


def _has_same_settings(conf: Conf, heading: str, recorded_settings: Mapping[str, str]) -> bool:
    """Return whether a section is as recorded. The record includes derived defaults only if the job read them."""
    step_name, _, name = heading.partition(":")
    if recorded_settings == conf.compute_fingerprint(step_name, name):
        return True
    return recorded_settings == conf.compute_fingerprint(step_name, name, get_option_classes(step_name))


def _describe_changed_files(fingerprints: Mapping[str, str]) -> Iterator[str]:
    for path, fingerprint in fingerprints.items():
        if compute_fingerprint(path) != fingerprint:
            yield f"{path} changed"
