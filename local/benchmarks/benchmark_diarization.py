#!/usr/bin/env python3
"""Time diarization against sherpa-onnx, on the same networks, audio and cores. It needs `pip install sherpa-onnx`.

Both read the audio of DATA, load the networks and diarize every recording, once. Run nothing else meanwhile.
"""

import time
from pathlib import Path
from typing import Annotated

from snrplda.data.speaker_turns import diarize_recordings, group_by_recording
from snrplda.diarization.diarizer import Diarizer
from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import DataDir
from snrplda.pretrained.shipped_models import open_diarization_model
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run

from sherpa_peer import count_sherpa_turns


def main(data_directory: Annotated[Path, "DATA"], jobs: Jobs) -> None:
    data_dir = DataDir(data_directory)
    start_time = time.perf_counter()
    list(jobs.each(count_sherpa_turns, data_dir.utterances(), "sherpa-onnx"))
    sherpa_seconds = time.perf_counter() - start_time

    start_time = time.perf_counter()
    diarize_recordings(Diarizer(open_diarization_model()), group_by_recording(data_dir, AudioOptions()), 0, jobs)
    our_seconds = time.perf_counter() - start_time
    print(f"sherpa-onnx {sherpa_seconds:.1f} s, ours {our_seconds:.1f} s, ratio {sherpa_seconds / our_seconds:.2f}")


if __name__ == "__main__":
    run(main)
