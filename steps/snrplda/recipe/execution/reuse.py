"""Starting an experiment from another's augmented data, features, extractors and vectors."""

import json
import os
import shutil
from pathlib import Path

from snrplda.io.files import read_table, write_text
from snrplda.io.wav_scp import format_render_command, parse_render_command
from snrplda.ledger import compute_fingerprint
from snrplda.recipe.execution.experiment_directory import ExperimentDirectory
from snrplda.recipe.execution.records import JobRecord


def reuse_outputs(old_dir: Path, experiment: ExperimentDirectory) -> int:
    """Import into `experiment` the front-end jobs that `old_dir` has finished, and return their count.

    The run then repeats those whose records do not match its plan. Files are hard-linked, which is safe because every
    output is replaced atomically and never edited in place.
    """
    plan = experiment.plan
    new_dir = experiment.path
    first_back_end_jobs = [job for job in plan.jobs if "model" in job.outputs or job.step_name == "make_trials"]
    back_end_jobs = plan.get_downstream_jobs(first_back_end_jobs)
    new_fingerprints: dict[tuple[str, str], str] = {}  # by old path and old fingerprint
    reused_count = 0
    for job in plan.jobs:
        if job in back_end_jobs or job.name in experiment.records:
            continue
        record = JobRecord.from_log(old_dir, job.name)
        if not record or not _is_reusable(record, old_dir, new_dir):
            continue
        experiment.claim_outputs(job)
        for path, fingerprint in record.writes.items():
            new_fingerprints[path, fingerprint] = compute_fingerprint(_import_file(Path(path), old_dir, new_dir))
        for fingerprints in (record.reads, record.writes):
            for path, fingerprint in fingerprints.items():
                fingerprints[path] = new_fingerprints.get((path, fingerprint), fingerprint)
        experiment.records[job.name] = _relocate_record(record, old_dir, new_dir)
        experiment.records[job.name].write_to_log(new_dir, job.name)
        reused_count += 1
    return reused_count


def _is_reusable(record: JobRecord, old_dir: Path, new_dir: Path) -> bool:
    """Return whether the job finished, none of its outputs exists in `new_dir`, and all are intact in `old_dir`."""
    if not record.command:
        return False
    if any(os.path.lexists(new_dir / os.path.relpath(path, old_dir)) for path in record.writes):
        return False
    return all(compute_fingerprint(path) == fingerprint for path, fingerprint in record.writes.items())


def _relocate_record(record: JobRecord, old_dir: Path, new_dir: Path) -> JobRecord:
    """Return `record` with `old_dir` replaced by `new_dir` in all its keys and values."""
    old_prefix = json.dumps(f"{old_dir}/")[1:-1]
    new_prefix = json.dumps(f"{new_dir}/")[1:-1]
    text = json.dumps(vars(record)).replace(old_prefix, new_prefix)
    return JobRecord(**json.loads(text))


def _relocate_scp_entry(entry: str, old_dir: Path, new_dir: Path) -> str:
    if render_command := parse_render_command(entry):  # its path may be shell-quoted
        spec_dir, utterance_id = render_command
        return format_render_command(Path(_relocate_scp_entry(spec_dir, old_dir, new_dir)), utterance_id)
    return entry.replace(f"{old_dir}/", f"{new_dir}/")


def _import_file(old_path: Path, old_dir: Path, new_dir: Path) -> Path:
    """Link or copy `old_path` into `new_dir`, and return its new path. A script file is rewritten to point there."""
    new_path = new_dir / old_path.relative_to(old_dir)
    new_path.parent.mkdir(parents=True, exist_ok=True)
    if old_path.suffix == ".scp":
        entries = read_table(old_path)
        lines = (f"{key} {_relocate_scp_entry(entry, old_dir, new_dir)}\n" for key, entry in entries.items())
        write_text(new_path, "".join(lines))
        return new_path
    try:
        os.link(old_path, new_path)
    except OSError:  # such as across file systems
        shutil.copy2(old_path, new_path)
    return new_path
