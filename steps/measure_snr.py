#!/usr/bin/env python3
"""Measure each utterance's SNR in dB, and optionally the other quality measures that calibration uses."""

from dataclasses import dataclass
from pathlib import Path

from snrplda.data.quality_extraction import compute_quality_tables
from snrplda.data.selection import SubsetOptions, select_keys
from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import DataDir
from snrplda.io.files import write_table
from snrplda.options import option
from snrplda.pretrained.shipped_models import open_snr_estimator
from snrplda.quality.measures import QualityMeasureOptions
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


@dataclass(frozen=True)
class QualityOutputOptions(SubsetOptions):
    utt2speech: str = option("", "output file for each utterance's speech duration in seconds")
    utt2bandwidth: str = option("", "output file for each utterance's bandwidth in Hz")
    utt2bass: str = option("", "output file for each utterance's level at 60-250 Hz, in dB relative to 300-2000 Hz")
    utt2decay: str = option(
        "", "output file for each utterance's fastest level decay in dB per 64 ms, which reverberation reduces"
    )


def main(
    data: Path,
    utt2snr: str,
    options: QualityMeasureOptions,
    output_options: QualityOutputOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> None:
    data_dir = DataDir(data)
    estimator = open_snr_estimator()
    utterances_by_id = {utterance.id: utterance for utterance in data_dir.utterances(audio_options)}
    selected_ids = select_keys(data_dir, list(utterances_by_id), output_options.subset)
    utterances = [utterances_by_id[utterance_id] for utterance_id in selected_ids]

    for name, table in compute_quality_tables(utterances, options, estimator, jobs).items():
        output_path = utt2snr if name == "utt2snr" else getattr(output_options, name)
        if output_path:
            write_table(output_path, table)


if __name__ == "__main__":
    run(main)
