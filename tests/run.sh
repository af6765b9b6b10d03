#!/usr/bin/env bash
# Lint, check types and run the tests, installing the tools into .venv if they are missing.
#
# usage: tests/run.sh [PYTEST_ARGUMENT...]
#
# Tests against Kaldi need its programs on PATH, and those on Slurm need tests/slurm.sh start. Otherwise they skip.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=path.sh
source path.sh
ensure_packages tests/requirements.txt
PATH=$(python3 -c 'import sysconfig; print(sysconfig.get_path("scripts"))'):$PATH

shopt -s nullglob
python3 -m ruff check .
python3 -m ruff format --check .
python3 -m mypy steps {utils,local,local/benchmarks,local/pretraining}/*.py
PYTHONPATH=steps lint-imports --no-cache
shellcheck --external-sources ./*.sh {local,local/benchmarks,local/pretraining,steps,tests,utils}/*.sh .ci/run
python3 -m pytest "$@"
