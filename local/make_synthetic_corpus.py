#!/usr/bin/env python3
"""Write the built-in corpus: synthetic speakers with several sessions each, babble and machine noise.

It shows that the recipe works. Its error rates say nothing about real speech. The output is deterministic.
"""

from pathlib import Path
from typing import Annotated

from snrplda.corpora.corpus_writer import NoisyTestOptions
from snrplda.corpora.synthetic_corpus import SyntheticCorpusOptions, write_synthetic_corpus
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    output_directory: Annotated[Path, "OUT"],
    options: SyntheticCorpusOptions,
    test_options: NoisyTestOptions,
    jobs: Jobs,
) -> None:
    write_synthetic_corpus(output_directory, options, test_options.test_snrs, jobs)


if __name__ == "__main__":
    run(main)
