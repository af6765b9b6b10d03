#!/usr/bin/env python3
"""Print the results of several experiments side by side, the settings that differ, and the paired differences.

An argument EXP:SYSTEM pairs that system in place of the final one, so two systems of one experiment can be paired too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from snrplda.errors import InputError, format_suggestion
from snrplda.options import option
from snrplda.recipe.analysis.comparison import compute_paired_differences, tabulate_setting_differences
from snrplda.recipe.planning.recipe_options import FINAL
from snrplda.reporting.side_by_side import list_default_groups, merge_system_metrics, parse_groups, read_results
from snrplda.reporting.text_tables import METRIC_TITLES, tabulate_by_group
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


@dataclass(frozen=True)
class ComparisonOptions:
    metric: str = option("eer", f"one of {', '.join(METRIC_TITLES)}")
    final_only: bool = option(False, "show only each experiment's final system")
    variant: str = option("", "show the results on this test variant")
    groups: str = option("", "columns, separated by commas, such as female,male 6dB; by default the conditions")
    system: str = option(FINAL, "the system to pair, for an EXP that names none")
    differences: bool = option(True, "also show the settings that differ, and each EER minus the first one's")
    intervals: bool = option(True, "show the EER's confidence intervals")


def main(arguments: Annotated[list[str], "EXP"], options: ComparisonOptions, jobs: Jobs) -> None:
    if options.metric not in METRIC_TITLES:
        suggestion = format_suggestion(options.metric, METRIC_TITLES)
        raise InputError(f"--metric: there is no metric {options.metric}.{suggestion}")
    systems = {argument: parse_system(argument, options.system) for argument in arguments}
    experiments = {name: read_results(name, options.variant) for name, _ in systems.values()}
    for name, system in systems.values():
        if system != FINAL and system not in experiments[name].systems:
            raise InputError(f"{name} has no system {system}; choose from {', '.join(experiments[name].systems)}")
    system_metrics = merge_system_metrics(experiments, options.variant, options.final_only)
    groups = parse_groups(options.groups, system_metrics) or list_default_groups(experiments, system_metrics)
    print(tabulate_by_group("", system_metrics, groups, options.metric, options.intervals).to_markdown())
    for name, results in experiments.items():
        for warning in results.caveats:
            print(f"\n{name}: {warning}")
    if options.differences and len(experiments) > 1:
        print_setting_differences({name: Path(name).resolve() for name in experiments})
    if options.differences and len(systems) > 1:
        system_dirs = {label: (Path(name).resolve(), system) for label, (name, system) in systems.items()}
        print_paired_differences(system_dirs, groups, options, jobs)


def parse_system(argument: str, default_system: str) -> tuple[str, str]:
    """Return the experiment and the system of EXP or EXP:SYSTEM."""
    name, colon, system = argument.rpartition(":")
    return (name, system) if colon and not Path(argument).is_dir() else (argument, default_system)


def print_setting_differences(experiment_dirs: Mapping[str, Path]) -> None:
    table = tabulate_setting_differences(experiment_dirs)
    if table.rows:
        print(f"\nSettings that differ\n\n{table.to_markdown()}")
    else:
        print("\nThe settings are the same.")


def print_paired_differences(
    systems: Mapping[str, tuple[Path, str]], groups: Sequence[str], options: ComparisonOptions, jobs: Jobs
) -> None:
    try:
        system_metrics = compute_paired_differences(systems, options.variant, jobs.local.map)
    except InputError as error:
        print(f"\nThere is no paired difference, which needs the same trials: {error}")
        return
    table = tabulate_by_group("", system_metrics, groups, "eer_difference", with_interval=True)
    print(
        f"\nEER % of {options.system} or the named system, minus that of {next(iter(systems))}\n\n{table.to_markdown()}"
    )
    print("\nNegative is better. An interval, of 95% by bootstrap over speakers, that holds 0 leaves the sign open.")


if __name__ == "__main__":
    run(main)
