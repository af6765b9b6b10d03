"""The papers' sweeps and the comparison of experiments agree with the runs that they read."""

import shutil

import pytest
from helpers import run_step


def parse_first_table(text):
    """Return the first Markdown table of `text` as {first field of a row: {column title: field}}."""
    lines = text[text.index("|") :].split("\n\n")[0].splitlines()
    header, _separator, *rows = map(split_table_row, lines)
    return {row[0]: dict(zip(header, row)) for row in rows}


def split_table_row(line):
    return [field.strip() for field in line.strip("|").split("|")]


def format_eer(run, system, group="all"):
    return f"{run.results['systems'][system][group]['eer']:.2f}"


@pytest.mark.parametrize(
    ("sweep", "row_label", "system"),
    [("weight", "soft, w = 0.7", "linear-soft"), ("znorm", "hard", "hard")],
)
def test_fusion_sweep_reproduces_the_runs_eer_at_its_settings(fusion_run, sweep, row_label, system):
    output = run_step("local/sweep_fusion.py", sweep, fusion_run.data, fusion_run.exp).stdout
    assert parse_first_table(output)[row_label]["all"] == format_eer(fusion_run, system)


@pytest.mark.parametrize(
    ("sweep", "row_label", "column_title"),
    [
        ("iterations", "5", "EER (%), full"),
        ("channels", "+r7", "EER (%), full"),
        ("seeds", "cl-plda", "over the seeds"),
    ],
)
def test_curriculum_sweep_reproduces_the_runs_eer_at_its_settings(curriculum_run, sweep, row_label, column_title):
    output = run_step("local/sweep_curriculum.py", "--seeds=1", sweep, curriculum_run.exp).stdout
    assert parse_first_table(output)[row_label][column_title].split()[0] == format_eer(
        curriculum_run, "cl-plda", "clean"
    )


def test_sweep_of_an_unfinished_run_fails(fusion_run, tmp_path):
    shutil.copy(fusion_run.exp / "settings.conf", tmp_path)
    process = run_step("local/sweep_fusion.py", "weight", fusion_run.data, tmp_path, ok=False)
    assert "not run to its end" in process.stderr


def test_comparison_shows_eers_differing_settings_and_paired_difference(small_run, fusion_run):
    options = ("--final-only", "--intervals=false")
    output = run_step("utils/compare_results.py", *options, small_run.exp, fusion_run.exp).stdout
    small_eer = format_eer(small_run, "pooled")
    fusion_eer = format_eer(fusion_run, "lr-all")
    assert [row["all"] for row in parse_first_table(output).values()] == [small_eer, fusion_eer]

    settings = parse_first_table(output.partition("Settings that differ")[2])
    assert list(settings["[recipe] --gender-dependent"].values())[1:] == ["false", "true"]
    assert "[recipe] --speech-only" not in settings

    differences = parse_first_table(output.partition("minus that of")[2])
    difference = float(differences[str(fusion_run.exp)]["all"].split()[0])
    assert difference == pytest.approx(float(fusion_eer) - float(small_eer), abs=0.02)


def test_comparison_pairs_two_systems_of_one_experiment_in_named_groups(fusion_run):
    systems = (f"{fusion_run.exp}:pooled", f"{fusion_run.exp}:soft")
    output = run_step("utils/compare_results.py", "--groups", "male 6dB female,all", *systems).stdout
    [row] = parse_first_table(output.partition("minus that of")[2]).values()
    assert list(row)[1:] == ["male 6dB", "female", "all"]
    expected = fusion_run.results["systems"]["soft"]["male 6dB"]["eer_difference"]
    assert float(row["male 6dB"].split()[0]) == pytest.approx(expected, abs=0.01)
    assert "no group 7dB" in run_step("utils/compare_results.py", "--groups", "male 7dB", *systems, ok=False).stderr


def test_threshold_sweep_applies_each_set_to_both_genders(fusion_run):
    output = run_step("local/sweep_fusion.py", "thresholds", "--thresholds=-inf/-inf", fusion_run.exp).stdout
    assert parse_first_table(output)["hard -inf/-inf"]["all"] == format_eer(fusion_run, "clean")


def test_comparison_with_a_directory_without_results_fails(small_run, tmp_path):
    assert "results.json" in run_step("utils/compare_results.py", small_run.exp, tmp_path, ok=False).stderr
