#!/usr/bin/env python3
"""Compare the speech detector with Silero's: the fraction of audio segments in which each detects speech.

SILERO is its ONNX file. Each of SOUNDS is a directory of audio or a data directory, from which segments are drawn.
A segment counts as speech if it has half a second of it, as the verifier requires.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from snrplda.arrays import make_rng
from snrplda.calibration.quality_aware import MIN_SPEECH_SECONDS
from snrplda.data.noise_sources import list_noises
from snrplda.dsp.framing import frame_signal
from snrplda.dsp.waveform import FULL_SCALE, Audio
from snrplda.neural.onnx_runtime import import_onnxruntime
from snrplda.options import option
from snrplda.pretrained.shipped_models import DetectorOptions, open_detector
from snrplda.quality.measured_snr import measure_snr
from snrplda.reporting.text_tables import Table
from snrplda.runtime.step import run
from snrplda.vad.spectral import SpectralVadOptions

import numpy as np

SILERO_SAMPLE_RATE = 16_000
SILERO_CONTEXT_SAMPLES = 64
SILERO_FRAME_SHIFT = 512
SILERO_STATE_SHAPE = (2, 1, 128)


@dataclass(frozen=True)
class SegmentOptions:
    segment_count: int = option(200, "segments drawn from each of SOUNDS", low=1, flag="pieces")
    max_seconds: float = option(5.0, "maximum duration of a segment", low=1, flag="seconds")


def main(
    silero_path: Annotated[Path, "SILERO"],
    audio_sources: Annotated[list[str], "SOUNDS"],
    options: SegmentOptions,
    detector_options: DetectorOptions,
) -> None:
    onnxruntime = import_onnxruntime()
    detector = open_detector(detector_options.detector)
    silero_session = onnxruntime.InferenceSession(silero_path)
    rows = []
    for audio_source in audio_sources:
        speech_seconds = []
        for audio in draw_segments(audio_source, options):
            our_seconds = measure_snr(detector(audio), None, SpectralVadOptions()).speech_seconds
            speech_seconds.append((our_seconds, measure_silero_speech(silero_session, audio)))
        detection_rates = (np.array(speech_seconds) >= MIN_SPEECH_SECONDS).mean(axis=0)
        rows.append([audio_source, *(f"{detection_rate:.1%}" for detection_rate in detection_rates)])
    print(Table("", ["detected as speech", "ours", "Silero"], rows).to_markdown())


def draw_segments(audio_source: str, options: SegmentOptions) -> Iterator[Audio]:
    """Yield random segments of the recordings in `audio_source`, drawn with replacement."""
    utterances = list_noises(audio_source)
    rng = make_rng("pieces")
    for index in rng.integers(len(utterances), size=options.segment_count).tolist():
        utterance = utterances[index]
        duration = utterance.read_header().duration_seconds
        start = rng.uniform(0, max(duration - options.max_seconds, 0))
        yield utterance._replace(start=start, end=min(start + options.max_seconds, duration)).read()


def measure_silero_speech(session: Any, audio: Audio) -> float:
    """Return the seconds of `audio` in which Silero's speech probability exceeds 0.5."""
    samples = np.pad(audio.to_sample_rate(SILERO_SAMPLE_RATE).samples / FULL_SCALE, (SILERO_CONTEXT_SAMPLES, 0))
    state = np.zeros(SILERO_STATE_SHAPE, np.float32)
    speech_frame_count = 0
    for frame in frame_signal(samples, SILERO_CONTEXT_SAMPLES + SILERO_FRAME_SHIFT, SILERO_FRAME_SHIFT):
        inputs = {"input": frame[None], "state": state, "sr": np.array(SILERO_SAMPLE_RATE)}
        probability, state = session.run(None, inputs)
        if probability.item() > 0.5:
            speech_frame_count += 1
    return speech_frame_count * SILERO_FRAME_SHIFT / SILERO_SAMPLE_RATE


if __name__ == "__main__":
    run(main)
