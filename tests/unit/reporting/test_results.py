"""The results type, and the warnings that follow from its metrics."""

import json

from snrplda.reporting.results import Results, find_metric_warnings

import pytest

JSON_KEYS = [
    "synthetic",
    "final",
    "baseline",
    "calibrated",
    "p_target",
    "evaluation_speakers",
    "basis",
    "sizes",
    "conditions",
    "systems",
    "thresholds",
    "durations",
    "each_duration",
    "variants",
    "trials_without_speech",
    "versions",
    "data_warnings",
    "caveats",
    "notes",
]


def make_results(**values):
    return Results(final="final", baseline="pooled", p_target=0.01, versions={"numpy": "2"}, **values)


def test_json_has_the_documented_keys_in_order():
    assert list(json.loads(make_results().to_json())) == JSON_KEYS


def test_results_survive_a_round_trip_through_json():
    results = make_results(systems={"final": {"all": {"eer": 1.5, "eer_interval": [1.0, 2.0]}}}, caveats=["é"])
    assert Results.from_json(results.to_json()) == results


@pytest.mark.parametrize("content", [b"", b"{}", b"[]", b"1"])
def test_incomplete_json_raises_value_error(content):
    with pytest.raises(ValueError):
        Results.from_json(content)


@pytest.mark.parametrize(("speaker_count", "expected_count"), [(0, 0), (9, 1), (10, 0)])
def test_too_few_evaluation_speakers_cause_a_warning(speaker_count, expected_count):
    assert len(find_metric_warnings(make_results(evaluation_speakers=speaker_count))) == expected_count


def test_excess_false_accepts_cause_a_warning_only_if_calibrated():
    rates = {"all": 0.9, "clean": 0.1, "6dB": 1.7}
    systems = {"final": {group: {"eer": 5, "false_accept": rate, "miss": 50} for group, rate in rates.items()}}
    [warning] = find_metric_warnings(make_results(calibrated=True, systems=systems, conditions=["clean", "6dB"]))
    assert warning.startswith("1.7% of the impostors are accepted (6dB)")
    assert not find_metric_warnings(make_results(calibrated=True, systems=systems, conditions=["clean"]))
    assert not find_metric_warnings(make_results(calibrated=False, systems=systems, conditions=["clean", "6dB"]))


def test_missing_nearly_all_targets_causes_a_warning():
    systems = {"final": {"all": {"eer": 5, "false_accept": 0, "miss": 99}}}
    [warning] = find_metric_warnings(make_results(calibrated=True, systems=systems))
    assert warning.startswith("99% of the targets are missed")


@pytest.mark.parametrize(("eer", "expected_count"), [(11, 0), (35, 1)])
def test_eer_near_chance_causes_a_warning(eer, expected_count):
    warnings = find_metric_warnings(make_results(systems={"final": {"all": {"eer": eer}}}))
    assert sum("of chance" in warning for warning in warnings) == expected_count
