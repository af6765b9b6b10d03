"""A run never overwrites a user's file, and never leaves results beside settings that did not produce them."""

import shutil
import subprocess
from pathlib import Path

import snrplda

import pytest
from data_helpers import read_rows, take_snapshot
from helpers import ROOT, read_scores
from recipe_helpers import ENV, Run, approximate_scores, assert_complete, copy_tables, write_rows

RESULT_FILES = ("scores/final", "scores/clean", "results.json", "RESULTS.md", "report.html", "plots/det.png")
CHANGED_PLDA = "[train_plda]\n--iterations=1"
RELEASE_0_2_0_COMMIT = "4c490b9"


@pytest.fixture
def finished_run(small_run, tmp_path):
    return Run(small_run.data, tmp_path / "exp")("--reuse", small_run.exp)


@pytest.mark.parametrize(
    "name", ["data/train/wav.scp", "RESULTS.md", "scores/final", "model/system.mdl", "settings.conf", "log/report.log"]
)
def test_first_run_refuses_to_overwrite_user_file(tiny_corpus, tmp_path, name):
    write_rows(tmp_path / "exp" / name, {"user": "content"})
    before = take_snapshot(tmp_path / "exp")
    run = Run(tiny_corpus, tmp_path / "exp")(ok=False)
    assert f"would write over {run.exp}/{name.removesuffix('/wav.scp')}" in run.stderr
    assert take_snapshot(run.exp) == before


def test_second_run_refuses_to_overwrite_user_file(small_run, tmp_path):
    write_rows(tmp_path / "exp/notes.txt", {"not": "an output"})
    run = Run(small_run.data, tmp_path / "exp")("--reuse", small_run.exp, "--stop-stage", 6)
    (run.exp / "RESULTS.md").write_text("user content")
    assert "would write over" in run(ok=False).stderr
    assert (run.exp / "RESULTS.md").read_text() == "user content"


def test_user_edits_among_outputs_move_to_previous(finished_run):
    edits = {"RESULTS.md": "user summary", "data/train/feats.scp": "user table", "plda/clean.mdl": "user model"}
    for name, content in edits.items():
        (finished_run.exp / name).write_text(content)
    finished_run("--stage", 1)
    backup_dir = finished_run.exp / "previous/1"
    assert {name: (backup_dir / name).read_text() for name in edits} == edits
    assert not (backup_dir / "copies").exists()


@pytest.mark.parametrize("link", ["input directory", "input table", "audio path", "output directory"])
def test_run_refuses_input_that_is_linked_to_output(finished_run, tmp_path, link):
    data_root = copy_tables(finished_run.data, tmp_path / "data")
    output_dir = finished_run.exp / "data/train"
    if link == "input directory":
        shutil.rmtree(data_root / "train")
        (data_root / "train").symlink_to(output_dir)
    elif link == "input table":
        (data_root / "train/utt2uniq").symlink_to(output_dir / "utt2uniq")
    elif link == "audio path":
        write_rows(data_root / "train/wav.scp", read_rows(output_dir / "wav.scp"))
    else:
        shutil.rmtree(finished_run.exp / "data")
        (finished_run.exp / "data").symlink_to(data_root)
    before = take_snapshot(tmp_path)
    assert "only read" in Run(data_root, finished_run.exp)(ok=False).stderr
    assert take_snapshot(tmp_path) == before


@pytest.mark.parametrize("ending", ["failure", 7, 10])
def test_incomplete_run_moves_outdated_results_to_previous(finished_run, ending):
    before = take_snapshot(finished_run.exp)
    finished_run.append_to_conf(CHANGED_PLDA)
    if ending == "failure":
        finished_run.append_to_conf("--min-recordings=99")(ok=False)
    else:
        finished_run("--stop-stage", ending)
    after = take_snapshot(finished_run.exp)
    for path in map(Path, (*RESULT_FILES, "model/system.mdl", "settings.conf")):
        assert after.get(path) != before[path]
        assert after["previous/1" / path] == before[path]
    working_scores = Path("trials/main/scores/pooled")
    assert after.get(working_scores) != before[working_scores]
    assert snrplda.load(finished_run.exp / "previous/1/model")


@pytest.mark.parametrize("options", [("--stage", 10), ("--reuse", ".")])
def test_refused_run_changes_nothing(finished_run, options):
    before = take_snapshot(finished_run.exp)
    finished_run.append_to_conf(CHANGED_PLDA)(*options, ok=False, cwd=finished_run.data)
    assert take_snapshot(finished_run.exp) == before


def test_run_refuses_to_write_through_symlinked_output(finished_run, tmp_path):
    user_dir = (finished_run.exp / "data/train").rename(tmp_path / "user")
    (user_dir / "NOTES").write_text("user content")
    (finished_run.exp / "data/train").symlink_to(user_dir)
    assert "would write over" in finished_run("--stage", 1, ok=False).stderr
    assert (user_dir / "NOTES").exists()


def test_previous_results_keep_original_settings_after_edit(finished_run):
    settings_path = finished_run.exp / "settings.conf"
    original_settings = settings_path.read_text()
    settings_path.write_text(original_settings.replace("--num-gauss=8", "--num-gauss=4"))
    finished_run("--conf", settings_path, "--stop-stage", 0)
    assert (finished_run.exp / "previous/1/settings.conf").read_text() == original_settings


def test_dry_run_commands_keep_directory_consistent(finished_run):
    old_scores = finished_run.read_scores()
    commands = finished_run.append_to_conf("[score_plda]\n--norm=snorm")("--dry-run").stdout
    subprocess.run(["bash", "-e"], input=commands, text=True, env=ENV, check=True, capture_output=True)
    new_scores = finished_run.read_scores()
    assert new_scores != old_scores
    assert read_scores(finished_run.exp / "previous/1/scores/final") == old_scores
    assert "--norm=snorm" in (finished_run.exp / "settings.conf").read_text()
    assert finished_run().read_scores() == new_scores


def test_results_stay_after_irrelevant_conf_change(finished_run):
    finished_run.append_to_conf("[jobs]\n--max-memory=5")("--stop-stage", 3)
    assert all((finished_run.exp / name).exists() for name in RESULT_FILES)
    assert not (finished_run.exp / "previous").exists()


def test_results_stay_after_conf_file_moves(finished_run, tmp_path):
    moved_conf = finished_run.conf.rename(tmp_path / "moved.conf")
    for _ in range(2):  # the first run records the new path
        assert not finished_run("--conf", moved_conf).executed_jobs


def test_moved_experiment_is_recomputed(finished_run, tmp_path):
    expected_scores = finished_run.read_scores()
    moved_dir = finished_run.exp.rename(tmp_path / "moved")
    assert Run(finished_run.data, moved_dir)().read_scores() == expected_scores
    backed_up_names = {path.name for path in (moved_dir / "previous/1").iterdir()}
    assert backed_up_names.isdisjoint(("copies", "data", "streams"))


def test_directory_of_release_0_2_0_is_recognized(tiny_corpus, tmp_path):
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE_0_2_0_COMMIT], capture_output=True)
    if archive.returncode:
        pytest.skip("release 0.2.0 is not in this clone's history")
    release_root = tmp_path / "release"
    release_root.mkdir()
    subprocess.run(["tar", "-x", "-C", release_root], input=archive.stdout, check=True)
    release_run = Run(tiny_corpus, tmp_path / "exp", root=release_root)()
    release_scores = release_run.read_scores()
    release_bundle = (release_run.exp / "model/system.mdl").read_bytes()

    run = Run(tiny_corpus, tmp_path / "exp")
    run("--conf", run.exp / "settings.conf", "--stage", 7)  # the records of the earlier stages must still hold
    assert (run.exp / "previous/1/model/system.mdl").read_bytes() == release_bundle
    assert_complete(run, ("pooled", "final"))
    assert run.read_scores() == approximate_scores(release_scores)
