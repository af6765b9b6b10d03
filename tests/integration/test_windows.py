"""The verifier works without the modules and functions that Windows lacks."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, read_scores, run_cli

STORED = ROOT / "tests/format_2"
ENROLL = ROOT / "tests/format_1/enroll.flac"
TEST = ROOT / "tests/format_1/test.flac"
HIDE_POSIX = """
import os, signal, sys
sys.modules.update(dict.fromkeys(("fcntl", "grp", "pwd", "resource", "termios")))
for name in "fork O_DIRECTORY pread pwrite posix_fadvise sysconf".split():
    delattr(os, name)
for name in "SIGALRM SIGKILL SIGPIPE SIGUSR2 setitimer".split():
    delattr(signal, name)
"""
VERIFY_IN_PYTHON = """
import snrplda
with open(sys.argv[2], "rb") as upload:
    print(snrplda.load(sys.argv[1]).verify(upload, sys.argv[3]).llr)
"""


def run_without_posix(code, *args):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "steps")}
    command = [sys.executable, "-c", HIDE_POSIX + code, *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_cli_without_posix(*args):
    return run_without_posix("import snrplda.__main__", *args)


@pytest.fixture(scope="module")
def expected_llr():
    result = run_cli("verify", STORED, "--enroll", ENROLL, "--test", TEST, "--json")
    return pytest.approx(json.loads(result.stdout)["llr"], abs=1e-3)


def test_python_api_gives_same_score(expected_llr):
    assert float(run_without_posix(VERIFY_IN_PYTHON, STORED, ENROLL, TEST)) == expected_llr


def test_people_commands_give_same_score(expected_llr, tmp_path):
    database = tmp_path / "people.db"
    run_cli_without_posix("enroll", STORED, database, "--name", "alice", "--audio", ENROLL)
    result = json.loads(run_cli_without_posix("identify", STORED, database, "--test", TEST, "--json"))
    assert result["candidates"][0]["llr"] == expected_llr
    run_cli_without_posix("remove", database, "--name", "alice")
    assert json.loads(run_cli_without_posix("people", database, "--json")) == {}


def test_score_command_gives_same_scores(expected_llr, tmp_path):
    shutil.copy(ENROLL, tmp_path / "enroll.flac")
    test_names = [shutil.copy(TEST, tmp_path / f"{index}.flac").name for index in range(10)]
    (tmp_path / "pairs").write_text("".join(f"enroll.flac {name}\n" for name in test_names))
    run_cli_without_posix("score", STORED, "--root", tmp_path, tmp_path / "pairs", tmp_path / "scores")
    assert list(read_scores(tmp_path / "scores").values()) == [expected_llr] * 10


@pytest.mark.parametrize("command", ["calibrate", "evaluate", "init"])
def test_other_commands_import(command):
    assert f"snrplda {command}" in run_cli_without_posix(command, "--help")
