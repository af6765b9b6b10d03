"""Runs of the recipe that several tests share. A test that changes one starts from it with --reuse."""

import os
import shutil
import subprocess

import pytest

pytest.register_assert_rewrite("helpers", "data_helpers", "recipe_helpers")

from data_helpers import read_rows, take_snapshot  # noqa: E402
from helpers import ROOT, run_step  # noqa: E402
from recipe_helpers import ENV, SMALL_CONF, TINY_CORPUS_OPTIONS, Run, make_shipped_conf, write_rows  # noqa: E402


def pytest_configure():
    """Make our own DeprecationWarnings errors in subprocesses too. PYTHONWARNINGS takes only whole module names."""
    sources = (path.relative_to(ROOT / "steps") for path in ROOT.glob("steps/snrplda/**/*.py"))
    modules = ["__main__", *(".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in sources)]
    filters = ",".join(f"error::DeprecationWarning:{module}" for module in modules)
    os.environ["PYTHONWARNINGS"] = ENV["PYTHONWARNINGS"] = filters


@pytest.fixture(scope="session")
def tiny_corpus(tmp_path_factory):
    data = tmp_path_factory.mktemp("corpus") / "data"
    run_step("local/make_synthetic_corpus.py", *TINY_CORPUS_OPTIONS, "--seconds=2", "--test-snrs=6", data)
    keys = read_rows(data / "train/utt2spk")
    write_rows(data / "train/utt2source", {key: "tel" if key.endswith("s2-02") else "mic" for key in keys})
    return data


@pytest.fixture
def checkout(tmp_path):
    """A copy of the files that git tracks, without the tests."""
    tracked_paths = subprocess.run(["git", "-C", ROOT, "ls-files", "-z"], capture_output=True, text=True).stdout
    if not tracked_paths:
        pytest.skip("this is no git clone, so the project's files are unknown")
    for name in tracked_paths.split("\0"):
        if name and not name.startswith("tests/") and os.path.lexists(ROOT / name):
            (tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "checkout" / name, follow_symlinks=False)
    return tmp_path / "checkout"


def run_experiment(data, directory, conf=SMALL_CONF):
    data_snapshot = take_snapshot(data)
    run = Run(data, directory / "exp", conf)("--nj", 2)
    assert take_snapshot(data) == data_snapshot, "--data is only read"
    return run


@pytest.fixture(scope="session")
def small_run(tiny_corpus, tmp_path_factory):
    return run_experiment(tiny_corpus, tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="session")
def default_run(tiny_corpus, tmp_path_factory):
    return run_experiment(tiny_corpus, tmp_path_factory.mktemp("default"), make_shipped_conf("default"))


@pytest.fixture(scope="session")
def fusion_run(tiny_corpus, tmp_path_factory):
    sizes = "[train_ubm]\n--num-gauss=8\n--frames-per-parameter=1\n[train_extractor]\n--utterances-per-dim=3"
    return run_experiment(tiny_corpus, tmp_path_factory.mktemp("fusion"), make_shipped_conf("snr_fusion", sizes))


@pytest.fixture(scope="session")
def curriculum_run(tiny_corpus, tmp_path_factory):
    sizes = "[train_ubm]\n--num-gauss=4\n--frames-per-parameter=1\n[recipe]\n--durations=1,120"
    return run_experiment(tiny_corpus, tmp_path_factory.mktemp("curriculum"), make_shipped_conf("curriculum", sizes))
