#!/usr/bin/env python3
"""Compute MFCCs, as Kaldi's compute-mfcc-feats does.

DATA is a data directory, or a table of audio such as scp:wav.scp or ark:-. FEATS is one output table, followed by one
more for each name in --also.
"""

from dataclasses import dataclass, replace

from snrplda.data.feature_extraction import FeatureOptions, FeatureOutput, write_features
from snrplda.errors import InputError
from snrplda.features.mfcc import Mfcc, MfccOptions
from snrplda.io.audio import AudioOptions
from snrplda.io.audio_tables import open_audio_table
from snrplda.options import option
from snrplda.runtime.conf import Conf
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


@dataclass(frozen=True)
class MfccOutputOptions(FeatureOptions):
    additional_sections: tuple[str, ...] = option(
        (), "names of more [compute_mfcc:NAME] sections, to compute from the same decoded audio", flag="also"
    )


def main(
    data: str,
    feats: list[str],
    options: MfccOptions,
    output_options: MfccOutputOptions,
    audio_options: AudioOptions,
    conf: Conf,
    jobs: Jobs,
) -> None:
    expected_count = 1 + len(output_options.additional_sections)
    if len(feats) != expected_count:
        raise InputError(f"expected DATA and {expected_count} FEATS, found {len(feats)} FEATS")
    audio_table = open_audio_table(data, audio_options)

    def build_output(specifier: str, mfcc_options: MfccOptions, compress: bool) -> FeatureOutput:
        sample_rate = output_options.resolve_sample_rate(mfcc_options.sample_frequency, audio_table)
        return FeatureOutput(specifier, Mfcc(replace(mfcc_options, sample_frequency=sample_rate)), compress)

    outputs = [build_output(feats[0], options, output_options.compress)]
    for specifier, section_name in zip(feats[1:], output_options.additional_sections):
        section_options = conf.options(MfccOptions, "compute_mfcc", section_name)
        compress = conf.options(MfccOutputOptions, "compute_mfcc", section_name).compress
        outputs.append(build_output(specifier, section_options, compress))
    if audio_table.spool:  # only this machine can read it
        jobs = jobs.local
    write_features(audio_table, outputs, output_options, jobs.each)


if __name__ == "__main__":
    run(main)
