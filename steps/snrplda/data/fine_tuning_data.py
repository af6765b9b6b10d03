"""Reading the speech and the noise of fine-tuning into memory, up to a fixed amount of each."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from snrplda.arrays import Array, make_rng
from snrplda.augmentation.training_data import Recording, TrainingData, draw_segment
from snrplda.data.noise_sources import open_noise_bank
from snrplda.data.subsetting import select_evenly_by_speaker
from snrplda.dsp.waveform import Audio, ChannelPair
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.datadir import DataDir
from snrplda.io.files import read_table
from snrplda.options import option
from snrplda.quality.measures import QualityMeasureOptions, compute_quality_measures
from snrplda.quality.snr_estimator import SnrEstimator
from snrplda.runtime.jobs import Jobs
from snrplda.vad.speech_detector import SpeechDetector

import numpy as np

_MIN_SPEECH_SECONDS = 1.5
_MAX_SPEECH_SECONDS = 10
_MAX_SAMPLE_RATE = 16_000
_MIN_CLEAN_BANDWIDTH_HZ = 4500
_MAX_NOISE_COUNT = 500
_NOISE_SECONDS_PER_REPEAT = 10  # a longer noise is listed several times, so that it is drawn more often


@dataclass(frozen=True)
class FineTuningDataOptions:
    speakers_path: str = option("", "use only the speakers in this utt2spk; the recipe sets it", flag="speakers")
    max_recording_count: int = option(
        12_000, "recordings to use, spread evenly over the speakers; each takes up to 0.3 MB", low=1, flag="recordings"
    )
    min_clean_snr: float = option(15.0, "SNR in dB from which a wideband recording is a clean target", flag="clean-snr")
    synthetic_noise_count: int = option(100, "synthetic noises of each type", low=1, flag="synthetic-noises")


def read_fine_tuning_data(
    data_dir: DataDir,
    noise_path: Path,
    detector: SpeechDetector,
    snr_estimator: SnrEstimator,
    options: FineTuningDataOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> tuple[TrainingData, Array]:
    """Return up to 10 s of the speech of each recording, the noises, and the mask of the clean wideband recordings."""
    noises = open_noise_bank(noise_path).extract_excerpts(_MAX_NOISE_COUNT).values()
    utt2spk = data_dir.utt2spk
    speakers = set((read_table(options.speakers_path) if options.speakers_path else utt2spk).values())
    candidates = [
        utterance for utterance in data_dir.utterances(audio_options) if utt2spk.get(utterance.id) in speakers
    ]
    utterances = select_evenly_by_speaker(candidates, utt2spk, options.max_recording_count)
    utt2uniq = data_dir.read_optional_table("utt2uniq")
    read_excerpt = partial(_read_excerpt, detector, snr_estimator, options.min_clean_snr)
    recordings = []
    is_clean = []
    for excerpt, utterance in zip(jobs.each(read_excerpt, utterances, "speech"), utterances):
        if excerpt:
            key = utt2uniq.get(utterance.id, utterance.id)
            recordings.append(Recording(key, utt2spk[utterance.id], *excerpt[0]))
            is_clean.append(excerpt[1])
    repeated_noises = [noise for noise in noises for _ in range(_count_repeats(noise))]
    return TrainingData(recordings, repeated_noises, options.synthetic_noise_count), np.array(is_clean, bool)


def _count_repeats(noise: Audio) -> int:
    return 1 + len(noise.samples) // (_NOISE_SECONDS_PER_REPEAT * noise.sample_rate)


def _read_excerpt(
    detector: SpeechDetector, snr_estimator: SnrEstimator, min_clean_snr: float, utterance: Utterance
) -> tuple[Audio, bool] | None:
    """Return int16 speech and whether it is clean and wideband, or None if there is too little."""
    speech = detector(*utterance.read_channel_pair())
    if len(speech.samples) < _MIN_SPEECH_SECONDS * speech.sample_rate:
        return None
    sample_count = min(len(speech.samples), _MAX_SPEECH_SECONDS * speech.sample_rate)
    samples = draw_segment(speech.samples, sample_count, make_rng("excerpt", utterance.id))
    excerpt = Audio(samples, speech.sample_rate).to_sample_rate(min(speech.sample_rate, _MAX_SAMPLE_RATE))
    snr, _, bandwidth_hz, *_ = compute_quality_measures(ChannelPair(excerpt), QualityMeasureOptions(), snr_estimator)
    is_clean = snr >= min_clean_snr and bandwidth_hz >= _MIN_CLEAN_BANDWIDTH_HZ
    return excerpt._replace(samples=excerpt.to_pcm16()), is_clean
