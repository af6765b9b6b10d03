"""Running the recipe's programs as users do."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from snrplda.trials import Scores

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]

needs_kaldi = pytest.mark.skipif(not shutil.which("ivector-extract"), reason="Kaldi is not on PATH")


def run_step(program, *args, ok=True, **subprocess_options):
    """Run a program of the recipe, and check that it succeeds, or else that it fails without a traceback."""
    interpreter = [sys.executable] if str(program).endswith(".py") else []
    command = [*interpreter, str(ROOT / program), *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, **subprocess_options)
    assert (result.returncode == 0) == ok, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def run_cli(*args, ok=True, **subprocess_options):
    """Run the snrplda command, and check that it succeeds, or else that it fails without a traceback."""
    command = [sys.executable, "-m", "snrplda", *map(str, args)]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "steps")}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, **subprocess_options)
    assert (result.returncode == 0) == ok, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def make_scores(values):
    """Return Scores for trials that all have speech."""
    return Scores(np.array(values, float), np.ones(len(values), bool))


def read_scores(path):
    return {(model, test): float(score) for model, test, score in map(str.split, Path(path).read_text().splitlines())}
