"""The contents of results.json, which run.sh and `snrplda evaluate` both produce and the report reads."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from snrplda.calibration.quality_aware import MIN_CALIBRATION_SPEAKERS
from snrplda.evaluation.breakdown import ALL, Metrics, SystemMetrics

_MAX_USEFUL_MISS_PERCENT = 90
_MAX_USEFUL_EER_PERCENT = 30


@dataclass(frozen=True, kw_only=True)
class Results:
    """The names and the order of the fields are those of the keys in results.json."""

    synthetic: bool = False  # whether the corpus is the generated one
    final: str  # the name of the final system
    baseline: str  # the name of the system that EER differences refer to
    calibrated: bool = False  # whether the final system may accept a speaker; its bundle reports the same value
    p_target: float  # the target prior of the costs and of the decision threshold
    evaluation_speakers: int = 0  # the enrolled speaker count; 0 if the trials have no labels
    basis: str = ""  # a summary of the data, in sentences
    sizes: dict[str, Any] = field(default_factory=lambda: {"streams": {}})  # of the i-vector extractors
    conditions: list[str] = field(default_factory=list)  # the groups that are test conditions
    systems: SystemMetrics = field(default_factory=dict)  # empty if the trials have no labels
    thresholds: list[Metrics] = field(default_factory=list)  # the errors at several; only of `snrplda evaluate`
    durations: SystemMetrics = field(default_factory=dict)  # on the trials common to all durations
    each_duration: dict[str, SystemMetrics] = field(default_factory=dict)  # each duration beside full length
    variants: dict[str, SystemMetrics] = field(default_factory=dict)  # by test variant
    trials_without_speech: int = 0
    versions: dict[str, str]  # by package
    data_warnings: list[str] = field(default_factory=list)  # the caveats about the data, which precede any result
    caveats: list[str] = field(default_factory=list)  # warnings about what biases or undermines the results
    notes: list[str] = field(default_factory=list)  # the caveats, followed by the jobs' warnings

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        """Parse results.json, ignoring unknown keys. Raise ValueError if it is malformed or lacks a required key."""
        values = json.loads(content)
        try:
            return cls(**{key.name: values[key.name] for key in fields(cls) if key.name in values})
        except TypeError as error:
            raise ValueError(str(error)) from None

    def to_json(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode() + b"\n"


def find_sample_warnings(results: Results, group: str = ALL) -> list[str]:
    """Return the warnings about too few speakers, and about an EER near chance in `group`."""
    warnings = []
    if 0 < results.evaluation_speakers < MIN_CALIBRATION_SPEAKERS:
        warnings.append(
            f"The trials have only {results.evaluation_speakers} speakers, "
            "so other speakers may give very different results."
        )
    eer = results.systems[results.final][group]["eer"] if results.systems else 0
    if eer > _MAX_USEFUL_EER_PERCENT:
        warning = f"An EER of {eer:.0f}% is near the 50% of chance, so differences between systems mean little."
        if results.sizes["streams"]:
            warning += (
                " I-vectors need hundreds of training speakers or more. A pretrained network needs none: use "
                "conf/neural.conf, or for the papers' back ends conf/snr_fusion_network.conf and "
                "conf/curriculum_network.conf."
            )
        warnings.append(warning)
    return warnings


def find_metric_warnings(results: Results) -> list[str]:
    """Return the warnings that follow from the metrics alone: too few speakers, or too many errors."""
    warnings = find_sample_warnings(results)
    if results.calibrated and results.final in results.systems:
        group_metrics = results.systems[results.final]
        worst_group = max((ALL, *results.conditions), key=lambda group: group_metrics[group]["false_accept"])
        false_accept_percent = group_metrics[worst_group]["false_accept"]
        # At the Bayes threshold, calibrated scores accept at most about a fraction p_target of the impostors.
        if false_accept_percent > 100 * results.p_target:
            warnings.append(
                f"{false_accept_percent:.1f}% of the impostors are accepted ({worst_group}), which is more than the "
                "prior allows. Calibrate on speech like this, as a dev set or with `snrplda calibrate`."
            )
        if (miss_percent := group_metrics[ALL]["miss"]) > _MAX_USEFUL_MISS_PERCENT:
            warnings.append(
                f"{miss_percent:.0f}% of the targets are missed: the evidence is too weak to accept at this prior on "
                "any audio. For audio like yours, use `snrplda calibrate`; conf/neural.conf gives stronger evidence."
            )
    return warnings
