"""Running Kaldi's programs, and example models to exchange with them."""

import os
import subprocess
import sys
from pathlib import Path

from snrplda.ivector.gmm import Gmm

import numpy as np


def run_kaldi_script(script, directory):
    """Run a bash script in `directory`, and check that it succeeds. Our steps run in it as in another recipe."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": ""}
    command = ["bash", "-euo", "pipefail", "-c", script]
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def make_random_gmm(is_full):
    """Return a GMM of 4 components in 3 dimensions, which is the same on every call."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(4, 3, 9)) / 3
    gmm = Gmm(rng.dirichlet(np.full(4, 5)), rng.normal(size=(4, 3)), factors @ factors.mT)
    return gmm if is_full else gmm.to_diagonal()
