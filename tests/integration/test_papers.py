"""The papers' tables and figures agree with the runs that they are made from."""

import csv
import shutil
import subprocess

from snrplda.calibration.routing import Router
from snrplda.io import models

import pytest
from helpers import run_step
from recipe_helpers import copy_tables


def read_table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def get_eer(run, system, group):
    return pytest.approx(run.results["systems"][system][group]["eer"], abs=1e-6)


@pytest.fixture(scope="module")
def fusion_paper(fusion_run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("fusion_paper")
    run_step("local/report_fusion.py", fusion_run.exp, directory)
    return directory


def test_fusion_tables_have_each_genders_results(fusion_run, fusion_paper):
    for suffix, gender in (("a", "male"), ("b", "female")):
        rows = read_table(fusion_paper / f"table2{suffix}.csv")
        expected = [get_eer(fusion_run, system, f"{gender} clean") for system in ("pooled", "clean", "hard", "soft")]
        assert [float(row["clean, EER (%)"]) for row in rows] == expected
        *_, linear, logistic = read_table(fusion_paper / f"table4{suffix}.csv")
        assert linear["w"] == "0.7"
        assert float(linear["EER (%), Sys1"]) == get_eer(fusion_run, "linear-hard", f"{gender} 6dB")
        assert float(logistic["EER (%), Sys3"]) == get_eer(fusion_run, "lr-all", f"{gender} 6dB")
        for number in (4, 5, 6, 8, 10, 11, 12, 13):
            assert (fusion_paper / f"figure{number}{suffix}.pdf").read_bytes().startswith(b"%PDF")
    at_15_db, at_20_db, *_ = read_table(fusion_paper / "table5.csv")
    assert float(at_15_db["Female speakers, EER (%)"]) == get_eer(fusion_run, "linear-hard", "female 6dB")
    assert float(at_20_db["Male speakers, EER (%)"]) == get_eer(fusion_run, "linear-hard", "male 6dB")


def test_each_gender_is_routed_at_the_papers_thresholds(fusion_run):
    routers = [models.load(fusion_run.exp / f"gender/{gender}/fusion/hard.mdl", Router) for gender in "mf"]
    assert [router.thresholds for router in routers] == [(3, 20), (3, 15)]
    assert "Scores of pooled and hard," in (fusion_run.exp / "RESULTS.md").read_text(), "the scatter plot is Fig. 4"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles(fusion_paper):
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=fusion_paper, check=True, stdin=subprocess.DEVNULL)


def test_curriculum_tables_use_clean_tests_and_can_be_rewritten(curriculum_run, tmp_path):
    run_step("local/report_curriculum.py", curriculum_run.exp, tmp_path)
    (tmp_path / "table2a.tex").write_text("of an earlier run")
    run_step("local/report_curriculum.py", curriculum_run.exp, tmp_path)
    assert not (tmp_path / "table2a.tex").exists()
    short, full = read_table(tmp_path / "table1.csv")
    assert short["Enrollment-test duration"] == "1s-1s"
    baseline_eer, curriculum_eer = (float(full[f"EER (%), {label}"]) for label in ("PLDA", "CL-PLDA"))
    assert baseline_eer == get_eer(curriculum_run, "plda", "clean")
    assert curriculum_eer == get_eer(curriculum_run, "cl-plda", "clean")
    reduction = float(full["Relative reduction in EER (%)"])
    assert reduction == pytest.approx(100 * (baseline_eer - curriculum_eer) / baseline_eer)
    assert float(read_table(tmp_path / "table3.csv")[-1]["EER (%), full"]) == pytest.approx(curriculum_eer)


def test_directory_with_other_files_is_refused(curriculum_run, tmp_path):
    (tmp_path / "paper.tex").write_text("my thesis")
    assert "did not write" in run_step("local/report_curriculum.py", curriculum_run.exp, tmp_path, ok=False).stderr
    assert (tmp_path / "paper.tex").read_text() == "my thesis"


def test_run_of_other_paper_is_refused(curriculum_run, tmp_path):
    assert "has no system" in run_step("local/report_fusion.py", curriculum_run.exp, tmp_path, ok=False).stderr


def test_trials_that_changed_since_the_run_are_refused(fusion_run, tmp_path):
    data = copy_tables(fusion_run.data, tmp_path / "data")
    with open(data / "trials", "a") as file:
        file.write("eval000-s1 new target\n")
    process = run_step("local/report_fusion.py", "--data", data, fusion_run.exp, tmp_path / "paper", ok=False)
    assert "has changed since the run" in process.stderr
