"""Simulated recordings of one to three training speakers, with the truth of who speaks when."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.augmentation.acoustic_conditions import AcousticCondition
from snrplda.augmentation.additive_noise import NoiseBank
from snrplda.augmentation.pipeline import AugmentOptions, augment_audio
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio, compute_mean_power
from snrplda.io.audio import Utterance
from snrplda.io.datadir import DataDir

import numpy as np
from numpy.random import Generator

SAMPLE_RATE = 16_000
_SPEAKER_COUNT_PROBABILITIES = (0.4, 0.5, 0.1)  # of one, two and three speakers
_SPEECH_RMS = 1500
_MIN_TURN_SECONDS = 0.4
_MICROPHONE_OPTIONS = AugmentOptions(equalizer_std=3)
_TELEPHONE_OPTIONS = AugmentOptions(telephone_probability=1)
_TELEPHONE_PROBABILITY = 0.4
_CLEAN_PROBABILITY = 0.2

SpeakersByGender = dict[str, list[list[Utterance]]]  # each speaker's utterances


class Conversation(NamedTuple):
    audio: Audio
    turns: list[tuple[int, float, float]]  # speaker index, start and end in seconds


def group_speakers(data_dir: DataDir) -> SpeakersByGender:
    """Group the utterances by speaker, and the speakers by gender, which is "" where unknown."""
    genders = data_dir.read_genders()
    utterances_by_speaker = defaultdict(list)
    for utterance in data_dir.require_utterances():
        utterances_by_speaker[data_dir.utt2spk[utterance.id]].append(utterance)
    speakers_by_gender = defaultdict(list)
    for speaker, speaker_utterances in sorted(utterances_by_speaker.items()):
        speakers_by_gender[genders.get(speaker, "")].append(speaker_utterances)
    return dict(speakers_by_gender)


def simulate_conversation(speakers_by_gender: SpeakersByGender, noise_bank: NoiseBank, rng: Generator) -> Conversation:
    """Return 3 to 60 s in which speakers of one gender take turns, in one acoustic condition."""
    genders = sorted(gender for gender, speakers in speakers_by_gender.items() if len(speakers) > 2)
    candidates = speakers_by_gender[genders[rng.integers(len(genders))]]
    speaker_count = 1 + rng.choice(3, p=_SPEAKER_COUNT_PROBABILITIES)
    speaker_indices = rng.choice(len(candidates), speaker_count, replace=False).tolist()
    speech = [_read_speech(candidates[index], noise_bank, rng) for index in speaker_indices]
    samples, turns = _interleave_turns(speech, rng)
    audio = Audio(samples + rng.standard_normal(len(samples), np.float32), SAMPLE_RATE)
    if rng.random() < _TELEPHONE_PROBABILITY:
        audio = augment_audio(audio, noise_bank, _TELEPHONE_OPTIONS, rng).audio.to_sample_rate(TELEPHONE_SAMPLE_RATE)
    elif rng.random() > _CLEAN_PROBABILITY:
        audio = AcousticCondition(int(rng.integers(1 << 31)))(audio, noise_bank, rng)
    return Conversation(audio.quantize_to_16_bits(), turns)


def _read_speech(utterances: Sequence[Utterance], noise_bank: NoiseBank, rng: Generator) -> Array:
    """Return up to six of one speaker's utterances in random order, through one random microphone and gain."""
    chosen = [utterances[index] for index in rng.permutation(len(utterances))[:6].tolist()]
    samples = np.concatenate([utterance.read().to_sample_rate(SAMPLE_RATE).samples for utterance in chosen])
    samples = augment_audio(Audio(samples, SAMPLE_RATE), noise_bank, _MICROPHONE_OPTIONS, rng).audio.samples
    gain = _SPEECH_RMS * 10 ** (rng.uniform(-5, 5) / 20) / np.sqrt(compute_mean_power(samples) + 1)
    return samples * np.float32(gain)


def _interleave_turns(speech: list[Array], rng: Generator) -> tuple[Array, list[tuple[int, float, float]]]:
    """Cut each speaker's `speech` into turns, and return their mixture, with pauses and overlaps, and the turns."""
    max_sample_count = round(SAMPLE_RATE * np.exp(rng.uniform(np.log(3), np.log(60))))
    median_turn_seconds = np.exp(rng.uniform(np.log(1.5), np.log(8)))
    remaining_speech = list(speech)
    mixture = np.zeros(max_sample_count + sum(map(len, speech)), np.float32)
    turns = []
    speaker_index = start = end = 0
    while start < max_sample_count:
        turn_seconds = max(median_turn_seconds * rng.lognormal(0, 0.7), _MIN_TURN_SECONDS)
        turn, remaining_speech[speaker_index] = np.split(
            remaining_speech[speaker_index], [int(turn_seconds * SAMPLE_RATE)]
        )
        if len(turn) < _MIN_TURN_SECONDS * SAMPLE_RATE:
            break
        mixture[start : start + len(turn)] += turn
        turns.append((speaker_index, start / SAMPLE_RATE, (start + len(turn)) / SAMPLE_RATE))
        end = start + len(turn)
        if len(speech) > 1:
            speaker_index = (speaker_index + int(rng.integers(1, len(speech)))) % len(speech)
        start = end + round(SAMPLE_RATE * rng.uniform(-0.3 if len(speech) > 1 else 0, 1.2))
    return mixture[:end], turns
