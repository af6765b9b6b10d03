"""Differences between finished experiments: in their settings, and in their errors on the same trials.

`experiment_dirs` always maps a label, which the output shows, to an experiment directory.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

from snrplda.arrays import Mapper
from snrplda.data.evaluation_groups import read_evaluation_trials, read_groups
from snrplda.errors import InputError
from snrplda.evaluation.breakdown import EvaluationOptions, SystemMetrics, evaluate_systems
from snrplda.io.trial_lists import read_aligned_scores
from snrplda.recipe.execution.records import JobRecord
from snrplda.recipe.execution.settings import get_option_classes
from snrplda.recipe.planning import layout
from snrplda.reporting.text_tables import Table
from snrplda.runtime.conf import Conf


def tabulate_setting_differences(experiment_dirs: Mapping[str, Path]) -> Table:
    """Return a table with a column for each experiment, and a row for each section or option that differs.

    [jobs] is ignored, since it changes no result.
    """
    confs = [Conf.from_file(directory / layout.SETTINGS) for directory in experiment_dirs.values()]
    rows = []
    data_roots = [str(find_data_directory(directory)) for directory in experiment_dirs.values()]
    if len(set(data_roots)) > 1:
        rows.append(["--data", *data_roots])
    for section in dict.fromkeys(section for conf in confs for section in conf.sections):
        if section != "jobs":
            rows += _compare_section(confs, section)
    return Table("", ["setting", *experiment_dirs], rows)


def find_data_directory(experiment_dir: Path) -> Path | None:
    """Return the DATA argument of the experiment's report job, or None if that has not run."""
    record = JobRecord.from_log(experiment_dir, "report")
    return Path(record.row["data"][0]) if record and "data" in record.row else None


def compute_paired_differences(systems: Mapping[str, tuple[Path, str]], variant: str, mapper: Mapper) -> SystemMetrics:
    """Return the metrics of each (experiment directory, system) by its label, with EER differences from the first's.

    All use the first experiment's trials and the same bootstrap draws. `variant` "" is the main tests.
    """
    baseline, (baseline_dir, _) = next(iter(systems.items()))
    data_root = find_data_directory(baseline_dir)
    if not data_root or not (data_root / "trials").is_file():
        raise InputError(f"the trials of {baseline} are no longer where it read them")
    trials = read_evaluation_trials(data_root)
    scores = {}
    for label, (directory, system) in systems.items():
        path = layout.get_published_scores_path(directory, variant or layout.MAIN_TRIALS, system)
        scores[label] = read_aligned_scores(trials, path, require_same_trials=True).values
    return evaluate_systems(trials, scores, read_groups(trials, data_root), EvaluationOptions(), baseline, mapper)


def _compare_section(confs: list[Conf], section: str) -> Iterator[list[str]]:
    """Yield a row if some of `confs` lack `section`, and a row for each of its options that differs among the rest."""
    if not all(section in conf.sections for conf in confs):
        yield [f"[{section}]", *("present" if section in conf.sections else "absent" for conf in confs)]
    step_name, _, name = section.partition(":")
    option_classes = get_option_classes(step_name)
    fingerprints = [
        conf.compute_fingerprint(step_name, name, option_classes) if section in conf.sections else None
        for conf in confs
    ]
    for flag in dict.fromkeys(flag for conf in confs for flag in conf.sections.get(section, ())):
        values = [None if fingerprint is None else fingerprint.get(flag, "") for fingerprint in fingerprints]
        if len(set(values) - {None}) > 1:
            yield [f"[{section}] --{flag}", *map(_format_setting, values)]


def _format_setting(value: str | None) -> str:
    """Return a table field that distinguishes an absent section (None) from an empty value."""
    if value is None:
        return ""
    return value or '""'
