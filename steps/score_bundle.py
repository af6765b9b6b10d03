#!/usr/bin/env python3
"""Score trials with a run's EXP/model, without retraining, as `snrplda score` does."""

from snrplda.cli.score_command import run_score as main
from snrplda.runtime.step import run

if __name__ == "__main__":
    run(main, "score_bundle")
