"""The plan: its jobs, the confs that it rejects before any work, and the commands that come from it."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

from snrplda import InputError
from snrplda.recipe.execution.disk_space import check_disk_space, estimate_output_bytes
from snrplda.recipe.execution.experiment_sources import ExperimentSources, load_plan
from snrplda.recipe.execution.settings import check_section_names, find_likely_typos, render_full_settings
from snrplda.recipe.plan import Plan
from snrplda.runtime.conf import Conf

import pytest
from data_helpers import read_rows, take_snapshot
from helpers import ROOT, run_step
from recipe_helpers import ENV, SMALL_CONF, Run, copy_tables, make_shipped_conf, write_rows

RECIPE_CONFS = [path for path in sorted(ROOT.glob("conf/*.conf")) if "[recipe]" in path.read_text()]

# A final system that is fused on calibration augmentations, instead of calibrated in simulated conditions.
FUSED_SYSTEM = """
[recipe]
--scenes=false
--calibration-copies=unseen1,unseen2
--systems=pooled,fused
[augment:unseen1]
[augment:unseen2]
[make_trials]
--hold-out=0.33
[train_fusion:fused]
--inputs=pooled
"""


def build_checked_plan(conf_text, data_root, experiment_dir=ROOT / "never created"):
    """Return the plan, after the checks that the scheduler makes before any work."""
    conf = Conf.from_file("a.conf", conf_text)
    check_section_names(conf)
    plan = Plan(conf, data_root, experiment_dir)
    render_full_settings(plan)
    return plan


def find_job(plan, name):
    return next(job for job in plan.jobs if job.name == name)


def list_dry_run_programs(finished_run, conf_text, *options):
    """Return the names of the programs that --dry-run prints, after the first command, which is run.sh --claim."""
    output = Run(finished_run.data, finished_run.exp, conf_text)("--dry-run", *options).stdout
    commands = [shlex.split(line) for line in output.splitlines() if not line.startswith("#")]
    return [Path(command[0]).stem for command in commands[1:]]


@pytest.mark.parametrize(
    ("name", "extra_lines", "is_rescored"),
    [
        ("default", "", True),
        ("neural", "", True),
        ("default", "[recipe]\n--speakers=one", False),
        ("snr_fusion", "", False),
        ("curriculum", "", False),
    ],
)
def test_only_a_calibrated_final_system_allows_for_several_speakers(tiny_corpus, name, extra_lines, is_rescored):
    plan = build_checked_plan(make_shipped_conf(name, extra_lines), tiny_corpus)
    assert any(job.step_name == "rescore_speakers" for job in plan.jobs) == is_rescored


@pytest.mark.parametrize("conf_path", RECIPE_CONFS, ids=lambda path: path.stem)
def test_recorded_settings_give_same_plan(tiny_corpus, conf_path):
    plan = build_checked_plan(f"--include={conf_path}", tiny_corpus)
    settings_text = render_full_settings(plan)
    replanned = build_checked_plan(settings_text, tiny_corpus)
    assert render_full_settings(replanned) == settings_text
    assert [job.arguments for job in replanned.jobs] == [job.arguments for job in plan.jobs]
    assert not list(find_likely_typos(plan))
    assert len(plan.producers) == sum(len(job.output_paths) for job in plan.jobs), "no two jobs share an output"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("[score_plda]\n--inputs=pooled,pitch", "names one PLDA"),
        ("[score_plda]\n--inputs=pitch", "with another PLDA"),
        (f"{FUSED_SYSTEM}--subset=utt2copy=noisy1", "has utt2copy noisy1"),
        ("[train_ubm:x]\n--inputs=nonsense", "takes no --inputs"),
        (f"{FUSED_SYSTEM}[score_plda]\n--enroll-copies=clean,low", "copy low; add that to .* --train-copies"),
        ("[score_plda]\n--enroll-copies=lwo", "copy lwo; add that to .* --enroll-copies"),
        ("[score_plda:final]\n--inputs=pooled", "exactly one of"),
        ("[train_ubm]\n--vad=scp:mine.scp", "the recipe sets --vad"),
        ("[augment]\n--copy-name=mine", "the recipe sets --copy-name"),
        ("[train_fusion]\n--data=mine", "the recipe sets --data"),
        ("[train_plda]\n--subset=utt2copy!=unsen1", "has utt2copy unsen1"),
        (f"{FUSED_SYSTEM}[train_plda]\n--subset=utt2copy=unseen1", "has utt2copy unseen1"),
        ("[train_ubm]\n--subset=utt2source!=tell", "has utt2source tell; it has mic, tel"),
        ("[train_plda]\n--difficulty=utt2grade", "no table .*utt2grade"),
        ("[train_fusion:streams]\n--weights=0.5", "3 systems need"),
        ("[train_fusion:streams]\n--method=logistic", "--weights are for"),
        ("[train_extractor]\n--method=em", "--variance-weight is for"),
        ("[add_noise:low]\n--snr=", "--snr is needed"),
        ("[augment:narrow-noisy]\n--speed=1.1", "takes no --speed"),
        ("[train_fusion:streams]\n--inputs=final,pitch,short", "made from itself"),
        ("[recipe]\n--cohort=dev", "--cohort=dev needs the data directory"),
        ("[recipe]\n--systems=new\n[adapt_plda:new]\n--inputs=pooled", "needs in-domain speech"),
        ("[recipe]\n--systems=r\n[train_router:r]\n--inputs=pooled,pitch\n--classes=clean", "one of --classes for"),
    ],
)
def test_invalid_conf_is_rejected_during_planning(tiny_corpus, lines, message):
    with pytest.raises(InputError, match=message):
        build_checked_plan(make_shipped_conf("default", lines), tiny_corpus)


def test_loaded_plan_follows_recorded_sources(tmp_path):
    conf = Conf.from_file("a.conf", SMALL_CONF)
    with pytest.raises(InputError, match="does not record which data"):
        load_plan(conf, tmp_path)
    ExperimentSources(None, tmp_path / "voices", None).write_to_log(tmp_path)
    plan = load_plan(conf, tmp_path)
    assert plan.data_root == tmp_path / "corpus"
    assert plan.jobs[0].name == "prepare_folder"
    assert load_plan(conf, tmp_path, tmp_path / "other").data_root == tmp_path / "other"


def test_standalone_step_checks_negated_labels(small_run, tmp_path):
    vectors = f"scp:{small_run.exp}/streams/mfcc/train.vectors.scp"
    utt2spk = small_run.exp / "data/train/utt2spk"
    result = run_step("steps/train_plda.py", "--subset=utt2copy!=nosy", vectors, utt2spk, tmp_path / "plda", ok=False)
    assert "has utt2copy nosy; it has clean, noisy" in result.stderr


def test_calibration_augmentations_stay_out_of_training(tiny_corpus, tmp_path):
    lines = f"{FUSED_SYSTEM}[recipe]\n--train-copies=noisy1\n--enroll-copies=\n--streams=spectrum"
    experiment_dir = Run(tiny_corpus, tmp_path / "exp", make_shipped_conf("default", lines))("--stop-stage", 7).exp
    calibration_labels = {"unseen1", "unseen2"}
    for name in ("data/calibration", "trials/calibration/test"):
        assert set(read_rows(experiment_dir / name / "utt2copy").values()) == calibration_labels
    for name in ("data/train", "trials/calibration/fit", "trials/calibration/enroll"):
        assert calibration_labels.isdisjoint(read_rows(experiment_dir / name / "utt2copy").values())
    training_vectors = (experiment_dir / "streams/spectrum/train.vectors.scp").read_text()
    assert "unseen" not in training_vectors.replace(str(experiment_dir), "")


def test_subset_may_exclude_calibration_augmentations_by_name(tiny_corpus):
    lines = f"{FUSED_SYSTEM}[train_plda]\n--subset=utt2copy!=unseen1,band1 utt2copy!=unseen2"
    plan = build_checked_plan(make_shipped_conf("default", lines), tiny_corpus)
    assert find_job(plan, "train_plda.pooled").arguments["options"] == ["--section=pooled", "--subset=utt2copy!=band1"]


def test_plan_keeps_subset_and_cohort_that_conf_states(tiny_corpus, tmp_path):
    data_root = copy_tables(tiny_corpus, tmp_path / "data")
    copy_tables(data_root / "train", data_root / "dev")
    (tmp_path / "mine.scp").touch()
    lines = f"[train_fusion]\n--subset=utt2source=mic\n[score_plda]\n--norm=snorm\n--cohort=scp:{tmp_path}/mine.scp"
    plan = build_checked_plan(make_shipped_conf("default", FUSED_SYSTEM + lines), data_root)
    assert find_job(plan, "train_fusion.fused").arguments["options"] == ["--section=fused"]
    scoring_arguments = find_job(plan, "score_plda.pooled.main").arguments
    assert scoring_arguments["cohort"] == [f"scp:{tmp_path}/mine.scp"]
    assert scoring_arguments["cohort_data"] == [""]


@pytest.mark.parametrize("lines", ["[score_plda]\n--norm=znorm\n--cohort-subset", "[train_ubm]\n--subset"])
@pytest.mark.parametrize(("subset", "expected"), [("utt2copy=clean", []), ("utt2snr=10..", ["measure_snr.train"])])
def test_training_snr_is_measured_only_if_subset_uses_it(tiny_corpus, lines, subset, expected):
    plan = build_checked_plan(f"[train_plda:pooled]\n{lines}={subset}", tiny_corpus)
    assert [job.name for job in plan.jobs if job.step_name == "measure_snr"] == expected


@pytest.mark.parametrize("fixture_name", ["default_run", "fusion_run", "curriculum_run"])
def test_jobs_write_only_planned_outputs(request, fixture_name):
    run = request.getfixturevalue(fixture_name)
    plan = build_checked_plan((run.exp / "settings.conf").read_text(), run.data, run.exp)
    files = [path for path in run.exp.rglob("[!.]*") if path.is_file() and path.parent.name != "log"]
    assert [path for path in files if not plan.find_producer(path)] == [run.exp / "settings.conf"]


def test_dry_run_changes_nothing_and_its_commands_reproduce_experiment(curriculum_run, tmp_path):
    run = Run(curriculum_run.data, tmp_path / "a 'new' $exp", curriculum_run.conf.read_text())("--dry-run")
    assert not run.exp.exists()
    subprocess.run(["bash", "-e"], input=run.stdout, text=True, env=ENV, check=True, capture_output=True)
    assert run.read_scores() == curriculum_run.read_scores()
    assert (run.exp / "variants/1s/final").exists()
    assert (run.exp / "model/system.mdl").exists()


def test_dry_run_lists_only_affected_jobs(small_run):
    before = take_snapshot(small_run.exp)
    changed_conf = f"{SMALL_CONF}\n[train_plda:clean]\n--iterations=1"
    expected = ["train_plda", "score_plda", "publish_scores", "report", "make_bundle"]
    assert list_dry_run_programs(small_run, changed_conf) == expected
    assert list_dry_run_programs(small_run, SMALL_CONF) == []
    assert list_dry_run_programs(small_run, SMALL_CONF, "--stage", 11) == ["make_bundle"]
    assert take_snapshot(small_run.exp) == before


def test_logged_commands_reproduce_scores(tiny_corpus, tmp_path):
    run = Run(tiny_corpus, tmp_path / "exp", make_shipped_conf("kaldi"))()
    expected_scores = run.read_scores()
    job_names = re.findall(r"^  (\S+): ", run.step_log, re.MULTILINE)
    assert "make_bundle" in job_names
    for job_name in job_names:
        first_line = (run.exp / f"log/{job_name}.log").read_text().splitlines()[0]
        command = first_line.removeprefix(f"{job_name}: ")
        subprocess.run(["bash", "-c", command], env=ENV, check=True, capture_output=True)
    assert run.read_scores() == expected_scores


@pytest.mark.parametrize("overlap", ["same path", "copied file", "segment"])
def test_overlap_of_test_and_enrollment_is_reported_before_results(tiny_corpus, tmp_path, overlap):
    data_root = copy_tables(tiny_corpus, tmp_path / "data")
    test_audio = read_rows(data_root / "test/wav.scp")
    shared_path = read_rows(data_root / "enroll/wav.scp")["eval000-s1-01"]
    if overlap == "copied file":
        shared_path = shutil.copyfile(ROOT / shared_path, tmp_path / "copy.wav")
    write_rows(data_root / "test/wav.scp", test_audio | {"eval000-s2-02": shared_path})
    if overlap == "segment":
        write_rows(data_root / "test/segments", {key: f"{key} 0.2 1" for key in test_audio})
    run = Run(data_root, tmp_path / "exp")()
    warning = "In 2 of 16 target trials the test is also an enrolment recording"  # the test and its noisy version
    assert run.results["caveats"][0].startswith(warning)
    for text in (run.stdout, (run.exp / "RESULTS.md").read_text(), (run.exp / "report.html").read_text()):
        assert 0 < text.index(warning) < text.index("has an EER of")
    assert warning in run_step("utils/compare_results.py", run.exp).stdout


def test_valid_data_gets_warnings_only_about_its_size(default_run):
    evaluation_warning, calibration_warning = default_run.results["caveats"]
    assert evaluation_warning.startswith("The trials have only")
    assert "conf/neural.conf serves far better" in calibration_warning


def test_disk_space_is_estimated_and_checked_before_run(small_run, monkeypatch):
    plan = Plan(Conf.from_file(small_run.conf), small_run.data, small_run.exp)
    written_paths = [*(small_run.exp / "copies").rglob("*"), *(small_run.exp / "streams").rglob("*")]
    written_bytes = sum(path.stat().st_size for path in written_paths)
    assert estimate_output_bytes(plan, plan.jobs) == pytest.approx(written_bytes, rel=0.2)

    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=written_bytes / 2))
    check_disk_space(plan, plan.jobs)  # a rerun replaces its outputs
    new_plan = Plan(plan.conf, plan.data_root, plan.experiment_dir / "new")
    with pytest.raises(InputError, match="will write about"):
        check_disk_space(new_plan, new_plan.jobs)
