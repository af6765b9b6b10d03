#!/usr/bin/env python3
"""Find who speaks when in each recording, and write the turns as RTTM.

If DATA has a segments file, only those segments are searched, and all of one recording are clustered together. The two
networks are downloaded once, unless the directory in SNRPLDA_NETWORKS contains segmentation.onnx and campplus.onnx.
"""

from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

from snrplda.data.derived_sets import check_output_directory
from snrplda.data.speaker_turns import build_turn_tables, diarize_recordings, group_by_recording
from snrplda.diarization.diarizer import DiarizationOptions, Diarizer
from snrplda.input_guard import input_guard
from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_writer import write_data_dir
from snrplda.io.files import write_text
from snrplda.io.rttm import format_rttm
from snrplda.neural.onnx_runtime import import_onnxruntime
from snrplda.options import option
from snrplda.pretrained.shipped_models import open_diarization_model
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


@dataclass(frozen=True)
class DiarizeStepOptions(DiarizationOptions):
    output_data: str = option("", "also write this data directory, whose segments and utt2spk are the turns")


def check_options() -> None:
    import_onnxruntime()


def main(data: Path, rttm: str, options: DiarizeStepOptions, audio_options: AudioOptions, jobs: Jobs) -> None:
    data_dir = DataDir(data)
    recordings = group_by_recording(data_dir, audio_options)
    input_guard.check_output(rttm)  # write_text checks this too, but only after the work
    if options.output_data:
        check_output_directory(Path(options.output_data), data_dir)
    diarizer = Diarizer(open_diarization_model())
    turns_by_recording = diarize_recordings(diarizer, recordings, options.speaker_count, jobs)
    write_text(rttm, "".join(starmap(format_rttm, turns_by_recording.items())))
    if options.output_data:
        write_data_dir(options.output_data, build_turn_tables(recordings, turns_by_recording))


if __name__ == "__main__":
    run(main)
