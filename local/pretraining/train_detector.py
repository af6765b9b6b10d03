#!/usr/bin/env python3
"""Train the speech detector. It needs PyTorch.

Each DATA is a directory as for run.sh --data, of which only train and noise are read. Noises with "babble" in their
names are excluded, since babble is speech.
"""

from dataclasses import dataclass
from pathlib import Path

from snrplda.augmentation.training_data import Recording, TrainingData
from snrplda.data.noise_sources import list_noises
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio
from snrplda.io import models
from snrplda.io.datadir import DataDir
from snrplda.options import option
from snrplda.runtime.log_output import track_progress
from snrplda.runtime.step import run

_MIN_UTTERANCE_SECONDS = 1.0
_MAX_MUSIC_SECONDS = 180  # read from each file
_MUSIC_SECONDS_PER_REPEAT = 15


@dataclass(frozen=True)
class DetectorTrainingOptions:
    music: str = option("", "directory or wav.scp of music and other audio without speech")
    example_count: int = option(30_000, "training examples of 6 s", low=1, flag="scenes")
    step_count: int = option(12_000, "training steps, each on 32 examples", low=10, flag="steps")
    synthetic_noise_count: int = option(200, "synthetic noises of each type", low=1, flag="sounds")


def main(data: list[str], detector: Path, options: DetectorTrainingOptions) -> None:
    # Imported here, so that --help works without PyTorch.
    from detector_examples import EXTERNAL_NOISE_TYPE
    from detector_training import train_detector

    recordings = [recording for directory in data for recording in _read_recordings(DataDir(Path(directory, "train")))]
    noises = [noise for directory in data for noise in list_noises(Path(directory, "noise"))]
    noises_without_speech = [noise.read() for noise in noises if "babble" not in noise.id]
    training_data = TrainingData(recordings, noises_without_speech, options.synthetic_noise_count)
    if options.music:
        training_data.noises_by_type[EXTERNAL_NOISE_TYPE] = _read_music(options.music)
    models.save(detector, train_detector(training_data, options.example_count, options.step_count))


def _read_recordings(data_dir: DataDir) -> list[Recording]:
    recordings = []
    for utterance in data_dir.utterances():
        audio = utterance.read()
        recordings.append(Recording(utterance.id, data_dir.utt2spk[utterance.id], audio.to_pcm16(), audio.sample_rate))
    return [recording for recording in recordings if recording.duration_seconds >= _MIN_UTTERANCE_SECONDS]


def _read_music(path: str) -> list[Audio]:
    """Return the recordings at `path`. Long ones are repeated in the list, so that they are drawn more often."""
    utterances = list_noises(path)
    recordings = []
    for utterance in track_progress(utterances, len(utterances), "music"):
        end_seconds = min(utterance.read_header().duration_seconds, _MAX_MUSIC_SECONDS)
        audio = utterance._replace(end=end_seconds).read().to_sample_rate(TELEPHONE_SAMPLE_RATE)
        repeat_count = 1 + len(audio.samples) // (_MUSIC_SECONDS_PER_REPEAT * TELEPHONE_SAMPLE_RATE)
        recordings += [audio] * repeat_count
    return recordings


if __name__ == "__main__":
    run(main)
