"""The speech detector's training examples, mixed from speech and non-speech audio.

The labels come from the energy of the clean speech; nobody has checked them by listening.
"""

from collections.abc import Mapping

from snrplda.arrays import Array
from snrplda.augmentation.pipeline import AugmentOptions, augment_audio
from snrplda.augmentation.training_data import EMPTY_NOISE_BANK, TrainingData, draw_noise_type, draw_segment
from snrplda.corpora.synthetic import make_session_voice, make_speaker_voice, synthesize_utterance
from snrplda.dsp.filters import compute_moving_average
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio, compute_mean_power, resample_signal
from snrplda.vad.detector_features import FRAMES_PER_SECOND, compute_detector_features
from snrplda.vad.speech_detector import OTHER, PAUSE, SPEECH

import numpy as np
from numpy.random import Generator

EXAMPLE_FRAME_COUNT = 6 * FRAMES_PER_SECOND
EXTERNAL_NOISE_TYPE = "external"  # the audio from train_detector.py --music

_FRAME_SHIFT = TELEPHONE_SAMPLE_RATE // FRAMES_PER_SECOND  # samples
_NON_SPEECH_PROBABILITY = 0.35
_GAP_NOISE_PROBABILITY = 0.65
_SYNTHETIC_SPEECH_PROBABILITY = 0.04  # so that the synthetic corpus, and speech synthesizers, count as speech
_BACKGROUND_PROBABILITIES = {
    "babble": 0.27,
    "recorded": 0.15,
    EXTERNAL_NOISE_TYPE: 0.26,
    "music": 0.06,
    "hiss": 0.15,
    "clicks": 0.07,
    "tones": 0.04,
}
# Babble is speech too, so it is never a foreground that is labeled as non-speech.
_FOREGROUND_PROBABILITIES = {
    "recorded": 0.1,
    EXTERNAL_NOISE_TYPE: 0.44,
    "music": 0.1,
    "hiss": 0.1,
    "clicks": 0.08,
    "tones": 0.18,
}
_CHANNEL_OPTIONS = AugmentOptions(
    equalizer_std=3,
    reverb_probability=0.2,
    far_field_probability=0.12,
    band_limit_probability=0.15,
    clipping_probability=0.05,
    telephone_probability=0.15,
)


def draw_example(data: TrainingData, rng: Generator) -> tuple[Array, Array]:
    """Return (EXAMPLE_FRAME_COUNT, dim) float16 features, and each frame's label: SPEECH, PAUSE or OTHER."""
    frames = np.zeros((EXAMPLE_FRAME_COUNT, _FRAME_SHIFT), np.float32)
    labels = np.full(EXAMPLE_FRAME_COUNT, OTHER)
    if rng.random() < _NON_SPEECH_PROBABILITY:
        frames += _draw_noise_frames(data, _FOREGROUND_PROBABILITIES, EXAMPLE_FRAME_COUNT, rng)
    else:
        _add_noisy_speech(frames, labels, data, rng)
    gain = np.float32(10 ** rng.uniform(1.8, 3.5))
    audio = Audio(frames.ravel() * gain, TELEPHONE_SAMPLE_RATE)
    audio = augment_audio(audio, EMPTY_NOISE_BANK, _CHANNEL_OPTIONS, rng).audio
    return compute_detector_features(audio.quantize_to_16_bits()).astype(np.float16), labels


def _add_noisy_speech(frames: Array, labels: Array, data: TrainingData, rng: Generator) -> None:
    """Write a span of speech, background noise and possibly foreground noises into `frames`, and update `labels`."""
    speech_length = EXAMPLE_FRAME_COUNT if rng.random() < 0.5 else int(rng.integers(40, EXAMPLE_FRAME_COUNT))
    max_start = EXAMPLE_FRAME_COUNT - speech_length
    start = int(rng.choice([0, max_start, int(rng.integers(max_start + 1))]))
    end = start + speech_length
    speech_frames, is_active = _draw_speech_frames(data, speech_length, rng)
    frames[start:end] = speech_frames
    labels[start:end] = np.where(is_active, SPEECH, OTHER)
    is_near_speech = compute_moving_average(labels, FRAMES_PER_SECOND + 1) > 0  # OTHER is 0
    labels[is_near_speech & (labels == OTHER)] = PAUSE

    snr = rng.uniform(-4, 8) if rng.random() < 0.5 else rng.uniform(8, 50)
    frames += _draw_noise_frames(data, _BACKGROUND_PROBABILITIES, EXAMPLE_FRAME_COUNT, rng) * 10 ** (-snr / 20)
    for gap in (slice(0, start), slice(end, EXAMPLE_FRAME_COUNT)):
        if gap.stop - gap.start > 2 and rng.random() < _GAP_NOISE_PROBABILITY:
            _add_foreground_noise(frames[gap], labels[gap], snr, data, rng)


def _add_foreground_noise(frames: Array, labels: Array, snr: float, data: TrainingData, rng: Generator) -> None:
    """Write a noise over all of `frames`, or over a few at either end. Label as OTHER those where it dominates."""
    max_length = int(rng.choice([EXAMPLE_FRAME_COUNT, int(rng.integers(3, 50))]))
    length = min(len(frames), max_length)
    start = int(rng.choice((0, len(frames) - length)))
    span = slice(start, start + length)
    noise = _draw_noise_frames(data, _FOREGROUND_PROBABILITIES, length, rng)
    level_db = rng.uniform(max(-snr + 3, -15), 12)  # relative to the speech, and at least 3 dB over the background
    noise = noise * 10 ** (level_db / 20)
    background_gain = rng.integers(2)
    frames[span] = frames[span] * background_gain + noise
    exceeds_background = np.square(noise).mean(axis=1) > 10 ** (-snr / 10)
    labels[span][exceeds_background] = OTHER


def _draw_noise_frames(
    data: TrainingData, probabilities: Mapping[str, float], frame_count: int, rng: Generator
) -> Array:
    """Return (frame_count, _FRAME_SHIFT) samples of a noise of a random type, with a mean power of 1."""
    noise_type = draw_noise_type(probabilities, rng)
    if noise_type == EXTERNAL_NOISE_TYPE and not data.noises_by_type[noise_type]:
        noise_type = "music"
    # The samples are used at the telephone rate, so drawing them at another rate changes their speed.
    perturbed_rate = round(TELEPHONE_SAMPLE_RATE * 2 ** rng.uniform(-0.5, 0.5) / 100) * 100
    sample_rate = TELEPHONE_SAMPLE_RATE if noise_type == "babble" else perturbed_rate
    samples = data.draw_noise(noise_type, sample_rate, frame_count * _FRAME_SHIFT, rng).samples
    return (samples / np.sqrt(compute_mean_power(samples))).reshape(-1, _FRAME_SHIFT)


def _draw_speech_frames(data: TrainingData, frame_count: int, rng: Generator) -> tuple[Array, Array]:
    """Return (frame_count, _FRAME_SHIFT) samples of speech, whose mean power is about 1, and its activity mask."""
    audio = data.draw_recording(rng).to_audio()
    voice_key = f"voice{rng.integers(1 << 30)}"
    if rng.random() < _SYNTHETIC_SPEECH_PROBABILITY:
        voice = make_speaker_voice(voice_key, rng.choice(["f", "m"]))
        audio = synthesize_utterance(make_session_voice(voice, voice_key), voice_key, 4)
    speed = rng.uniform(0.88, 1.12)
    samples = resample_signal(audio.samples, audio.sample_rate * speed, TELEPHONE_SAMPLE_RATE)

    whole_frames = samples[: len(samples) // _FRAME_SHIFT * _FRAME_SHIFT].reshape(-1, _FRAME_SHIFT)
    floor_power, loud_power = np.quantile(np.square(whole_frames).mean(axis=1), (0.1, 0.9)) + 1e-3
    samples = draw_segment(samples, frame_count * _FRAME_SHIFT, rng) / np.sqrt(loud_power / 2)
    frames = samples.reshape(-1, _FRAME_SHIFT)
    threshold = 2 * np.clip(8 * floor_power / loud_power, 2e-3, 0.1)
    is_active = np.square(frames).mean(axis=1) > threshold
    is_dilated = compute_moving_average(is_active, 7) > 0  # dilation and then erosion close short gaps
    return frames, compute_moving_average(is_dilated, 5) == 1
