"""Running run.sh, and reading its outputs."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, read_scores

ENV = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
TINY_CORPUS_OPTIONS = (
    "--train-speakers=12",
    "--eval-speakers=4",
    "--sessions=2",
    "--train-recordings=2",
    "--eval-recordings=2",
)
SMALL_CONF = """
[recipe]
--train-copies=noisy
--systems=clean,pooled
[add_noise:noisy]
--snr=6
[train_ubm]
--num-gauss=8
[train_extractor]
--ivector-dim=10
--iterations=3
[train_plda:clean]
--subset=utt2copy=clean
[train_plda:pooled]
[evaluate]
--bootstrap=20
"""


class Run:
    """One experiment. Calling it runs run.sh."""

    def __init__(self, data, exp, conf=SMALL_CONF, root=ROOT):
        self.root = root
        self.data = data
        self.exp = exp
        self.conf = exp.with_name(exp.name + ".conf")
        self.conf.write_text(conf)

    def build_command(self, *options):
        source = ["--data", self.data] if self.data else []
        return list(map(str, (self.root / "run.sh", *source, "--conf", self.conf, "--exp", self.exp, *options)))

    def __call__(self, *options, ok=True, **subprocess_options):
        result = subprocess.run(
            self.build_command(*options), capture_output=True, text=True, env=ENV, **subprocess_options
        )
        assert (result.returncode == 0) == ok, result.stdout[-1000:] + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        self.stdout = result.stdout
        self.stderr = result.stderr
        log_path = self.exp / "log/steps.log"
        self.step_log = log_path.read_text() if log_path.is_file() else ""
        return self

    def append_to_conf(self, lines):
        self.conf.write_text(f"{self.conf.read_text()}\n{lines}\n")
        return self

    @property
    def executed_jobs(self):
        """The names of the jobs that the last call did not skip."""
        return set(re.findall(r"^  (\S+): [\d.]+ s$", self.step_log, re.MULTILINE))

    @property
    def results(self):
        return json.loads((self.exp / "results.json").read_text())

    @property
    def systems(self):
        return {path.name for path in (self.exp / "scores").iterdir()}

    def read_scores(self, system="final"):
        return read_scores(self.exp / "scores" / system)

    def read_back_end_scores(self, system="pooled"):
        """Return the scores in trials/, which a run that stopped after stage 8 or 9 has."""
        return read_scores(self.exp / "trials/main/scores" / system)


def make_shipped_conf(name, extra_lines=""):
    return f"--include={ROOT}/conf/{name}.conf\n[evaluate]\n--bootstrap=20\n{extra_lines}\n"


def approximate_scores(scores):
    """Return an object that equals `scores` up to rounding."""
    return pytest.approx(scores, abs=2e-3, rel=2e-3)


def copy_tables(corpus, target):
    """Copy the tables of `corpus` to `target`, for editing. They still refer to the original audio."""
    return shutil.copytree(corpus, target, ignore=shutil.ignore_patterns("audio", "speech", "test_noise"))


def write_rows(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key} {value}\n" for key, value in table.items()))


def assert_complete(run, systems):
    """Check that `run` has finite scores of `systems` for every trial, reports that name them, and a bundle."""
    trials = [tuple(line.split()[:2]) for line in (run.data / "trials").read_text().splitlines()]
    assert run.systems >= {*systems, "final"}
    for system in run.systems:
        scores = run.read_scores(system)
        assert list(scores) == trials
        assert all(abs(score) < float("inf") for score in scores.values())
        assert len(set(scores.values())) > len(trials) / 2
    assert run.read_scores() == run.read_scores(run.results["final"])
    for report in ("RESULTS.md", "report.html"):
        assert all(system in (run.exp / report).read_text() for system in systems)
    assert (run.exp / "model/system.mdl").is_file()
