#!/usr/bin/env python3
"""Convert a directory of audio, CORPUS/SPEAKER/[SESSION/]FILE, into the directory that run.sh --data reads.

Speakers are split into training and evaluation. Trials cross sessions where possible, and stay within a gender
if CORPUS/spk2gender gives it. Noise comes from --noise or CORPUS/noise; otherwise it is babble of training speakers.
"""

from pathlib import Path
from typing import Annotated

from snrplda.corpora.corpus_writer import NoisyTestOptions, prepare_noises, write_corpus
from snrplda.corpora.directory_corpus import DirectoryCorpusOptions, read_directory_corpus
from snrplda.errors import InputError
from snrplda.io.audio import AudioOptions
from snrplda.io.path_checks import is_inside_directory
from snrplda.protocols.corpus_trials import CorpusTrialOptions, SpeakerSplitOptions
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    corpus_directory: Annotated[Path, "CORPUS"],
    output_directory: Annotated[Path, "OUT"],
    options: DirectoryCorpusOptions,
    split_options: SpeakerSplitOptions,
    trial_options: CorpusTrialOptions,
    test_options: NoisyTestOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> None:
    if is_inside_directory(output_directory, corpus_directory) or is_inside_directory(
        corpus_directory, output_directory
    ):
        raise InputError(
            f"one of CORPUS={corpus_directory} and OUT={output_directory} is inside the other, "
            "so output audio would be read as speech; move one"
        )
    options = options.fill_default_paths(corpus_directory)
    corpus = read_directory_corpus(corpus_directory, options, split_options, trial_options, audio_options, jobs)
    noises = prepare_noises(options.noise_path, corpus.train, output_directory)
    write_corpus(output_directory, corpus, noises, test_options.test_snrs, jobs)


if __name__ == "__main__":
    run(main)
