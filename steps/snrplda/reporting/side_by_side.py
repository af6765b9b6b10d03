"""The results of several experiments in one table."""

from collections.abc import Mapping
from pathlib import Path

from snrplda.errors import InputError
from snrplda.evaluation.breakdown import ALL, NOISY, SystemMetrics
from snrplda.reporting.report import RESULTS_FILE
from snrplda.reporting.results import Results


def read_results(experiment_dir: str, required_variant: str = "") -> Results:
    """Return an experiment's results. Raise InputError if they are incomplete or lack `required_variant`."""
    path = Path(experiment_dir, RESULTS_FILE)
    try:
        results = Results.from_json(path.read_bytes())
    except ValueError:
        raise InputError(f"{path} lacks the results of a finished run; run the experiment to its end") from None
    if required_variant and required_variant not in results.variants:
        raise InputError(
            f"{path} lacks the results for --variant={required_variant}; "
            "add it to [recipe] --test-variants, and run the experiment to its end"
        )
    return results


def merge_system_metrics(experiments: Mapping[str, Results], variant: str, final_only: bool) -> SystemMetrics:
    """Return the metrics of all experiments' systems, keyed "EXPERIMENT: SYSTEM". `variant` "" is the main tests."""
    merged_metrics: SystemMetrics = {}
    for name, results in experiments.items():
        label = f"{name} (synthetic)" if results.synthetic else name
        system_metrics = results.variants[variant] if variant else results.systems
        for system, group_metrics in system_metrics.items():
            if not final_only or system == results.final:
                merged_metrics[f"{label}: {system}"] = group_metrics
    return merged_metrics


def parse_groups(text: str, merged_metrics: SystemMetrics) -> list[str]:
    """Return the groups of a list. Spaces separate items as commas do, except within a name such as "male 6dB"."""
    known_groups = list(dict.fromkeys(group for group_metrics in merged_metrics.values() for group in group_metrics))
    groups = []
    for tokens in map(str.split, text.split(",")):
        while tokens:
            length = next((count for count in range(len(tokens), 1, -1) if " ".join(tokens[:count]) in known_groups), 1)
            groups.append(" ".join(tokens[:length]))
            del tokens[:length]
    if unknown_groups := [group for group in groups if group not in known_groups]:
        raise InputError(f"--groups: there is no group {unknown_groups[0]}; choose from {', '.join(known_groups)}")
    return groups


def list_default_groups(experiments: Mapping[str, Results], merged_metrics: SystemMetrics) -> list[str]:
    """Return those of the experiments' conditions, NOISY and ALL for which any system has metrics."""
    conditions = [condition for results in experiments.values() for condition in results.conditions]
    evaluated_groups = {group for group_metrics in merged_metrics.values() for group in group_metrics}
    return [group for group in dict.fromkeys((*conditions, NOISY, ALL)) if group in evaluated_groups]
