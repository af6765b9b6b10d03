#!/usr/bin/env python3
"""Mark speech frames with 1 and all other frames with 0.

Given features, this is Kaldi's energy VAD on column 0, or with --method=soft a weight from 0 to 1. Given a data
directory, or with --method=spectral a table of audio, it is Mak and Yu's two-channel VAD, whose frame options must
match those of the features.
"""

from dataclasses import dataclass

from snrplda.data.feature_extraction import KaldiLoggingOptions
from snrplda.data.vad_extraction import compute_vad_table, write_vad_table
from snrplda.io.audio import AudioOptions
from snrplda.options import option
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run
from snrplda.vad.dispatch import VadOptions


@dataclass(frozen=True)
class VadOutputOptions(KaldiLoggingOptions):
    omit_unvoiced_utts: bool = option(False, "write no entry for an utterance that has no speech frame")


def main(
    data_or_feats: str,
    vad: str,
    options: VadOptions,
    output_options: VadOutputOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> None:
    vad_table = compute_vad_table(data_or_feats, options, audio_options, jobs)
    write_vad_table(vad, vad_table, omit_unvoiced=output_options.omit_unvoiced_utts)


if __name__ == "__main__":
    run(main)
