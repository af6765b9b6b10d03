#!/usr/bin/env python3
"""Convert LibriSpeech into the directory that run.sh --data reads.

LIBRISPEECH contains SPEAKERS.TXT and sets such as train-clean-100 and test-clean. A chapter counts as a session.
If no set is left for training or for evaluation, the speakers of the other sets are split between the two.
"""

from pathlib import Path
from typing import Annotated

from snrplda.corpora.corpus_writer import NoisyTestOptions, prepare_noises, write_corpus
from snrplda.corpora.librispeech import LibriSpeechOptions, read_librispeech
from snrplda.protocols.corpus_trials import CorpusTrialOptions, SpeakerSplitOptions
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    corpus_directory: Annotated[Path, "LIBRISPEECH"],
    output_directory: Annotated[Path, "OUT"],
    options: LibriSpeechOptions,
    split_options: SpeakerSplitOptions,
    trial_options: CorpusTrialOptions,
    test_options: NoisyTestOptions,
    jobs: Jobs,
) -> None:
    corpus = read_librispeech(corpus_directory, options, split_options, trial_options)
    noises = prepare_noises(options.noise_path, corpus.train, output_directory)
    write_corpus(output_directory, corpus, noises, test_options.test_snrs, jobs)


if __name__ == "__main__":
    run(main)
