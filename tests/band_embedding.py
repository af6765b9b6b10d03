"""An external extractor independent of snrplda: log band energies, and zero dimensions as a ReLU leaves them."""

import sys
from pathlib import Path

import numpy as np
import soundfile

BAND_COUNT = 12
ZERO_DIM_COUNT = 4


def read_rows(path):
    return dict(line.split(" ", 1) for line in path.read_text().splitlines())


def embed_segment(path, start_seconds, end_seconds):
    samples, sample_rate = soundfile.read(path)
    segment = samples[round(start_seconds * sample_rate) : round(end_seconds * sample_rate)]
    power = np.abs(np.fft.rfft(segment)) ** 2
    band_energies = [band.mean() for band in np.array_split(power, BAND_COUNT)]
    return np.r_[np.log(band_energies), np.zeros(ZERO_DIM_COUNT)]


def main(data_dir, specifier):
    audio_paths = read_rows(data_dir / "wav.scp")
    segments = {key: f"{key} 0 1e6" for key in audio_paths}
    if (data_dir / "segments").exists():
        segments = read_rows(data_dir / "segments")
    print("loading a model")  # standard output must not reach the table
    with open(specifier.removeprefix("ark:"), "w") as archive:
        for key, segment in segments.items():
            recording_id, *times = segment.split()
            print(key, "[", *embed_segment(audio_paths[recording_id], *map(float, times)), "]", file=archive)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
