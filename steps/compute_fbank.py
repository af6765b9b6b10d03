#!/usr/bin/env python3
"""Compute log mel filterbank energies, as Kaldi's compute-fbank-feats does.

DATA is a data directory, or a table of audio such as scp:wav.scp or ark:-.
"""

from dataclasses import replace

from snrplda.data.feature_extraction import FeatureOptions, FeatureOutput, write_features
from snrplda.features.filterbank import Fbank, FbankOptions
from snrplda.io.audio import AudioOptions
from snrplda.io.audio_tables import open_audio_table
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    data: str,
    feats: str,
    options: FbankOptions,
    output_options: FeatureOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> None:
    audio_table = open_audio_table(data, audio_options)
    sample_rate = output_options.resolve_sample_rate(options.sample_frequency, audio_table)
    output = FeatureOutput(feats, Fbank(replace(options, sample_frequency=sample_rate)), output_options.compress)
    if audio_table.spool:  # only this machine can read it
        jobs = jobs.local
    write_features(audio_table, [output], output_options, jobs.each)


if __name__ == "__main__":
    run(main)
