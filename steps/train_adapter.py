#!/usr/bin/env python3
"""Fine-tune CAM++ on your speech and noise. ADAPTER is for extract_embeddings.py --adapter. This needs PyTorch.

DATA is labeled speech at any sample rate, clean or noisy. NOISE is a directory of audio, or a wav.scp. A tenth of the
speakers is held out, and ADAPTER is the initial adapter unless they show a gain. An interrupted run resumes from its
last checkpoint.
"""

from pathlib import Path

from snrplda.data.fine_tuning_data import FineTuningDataOptions
from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import DataDir
from snrplda.neural.distillation_state import DistillationOptions
from snrplda.pretrained.fine_tuning import InitialModelOptions, fine_tune_network
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run


def main(
    data: Path,
    noise: Path,
    adapter: Path,
    model_options: InitialModelOptions,
    data_options: FineTuningDataOptions,
    options: DistillationOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> None:
    fine_tune_network(DataDir(data), noise, adapter, model_options, data_options, options, audio_options, jobs)


if __name__ == "__main__":
    run(main)
