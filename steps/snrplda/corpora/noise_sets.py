"""Training noise and test noise, which never have a recording or a speaker in common."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from snrplda.arrays import Array, make_rng
from snrplda.augmentation.additive_noise import SILENT_POWER
from snrplda.data.noise_sources import list_noises
from snrplda.data.recordings import Recording, group_by_speaker
from snrplda.dsp.waveform import Audio, compute_mean_power
from snrplda.errors import InputError
from snrplda.io.audio import Utterance
from snrplda.io.datadir_writer import make_audio_filename, open_data_dir_writer
from snrplda.io.wav_writer import write_wav
from snrplda.ledger import PathLike

import numpy as np

log = logging.getLogger(__name__)

type NoiseSet = dict[str, Audio | str]  # by noise id: audio that is not yet written, or a wav.scp entry

SPEAKERS_PER_BABBLE = 6
_BABBLES_PER_SET = 3
_BABBLE_SECONDS = 20
_MAX_SAMPLED_HEADERS = 25  # read to choose the sample rate of babble
_NOISE_RMS = 2000.0
_TEST_FRACTION = 1 / 3


class NoiseSplit(NamedTuple):
    train: NoiseSet
    test: NoiseSet


def split_noises(noise_path: PathLike) -> NoiseSplit:
    """Split a noise directory or wav.scp by file. A single file is split in time."""
    noises = list_noises(noise_path)
    if len(noises) == 1:
        log.warning("%s is the only noise, so training has its start and the tests have its end", noises[0].id)
        samples, sample_rate = noises[0].read()
        boundary = round(len(samples) * (1 - _TEST_FRACTION))
        return NoiseSplit(
            train={"noise-start": Audio(samples[:boundary], sample_rate)},
            test={"noise-end": Audio(samples[boundary:], sample_rate)},
        )
    noises.sort(key=lambda noise: make_rng("noise", noise.id).random())
    test_count = max(round(len(noises) * _TEST_FRACTION), 1)
    return NoiseSplit(train=_make_wav_scp(noises[test_count:]), test=_make_wav_scp(noises[:test_count]))


def _make_wav_scp(noises: Sequence[Utterance]) -> NoiseSet:
    """Return the entries of `noises`, with absolute paths and with whitespace in the ids percent-encoded."""
    entries: NoiseSet = {}
    for noise in noises:
        noise_id = re.sub(r"[\s%]", lambda match: f"%{ord(match[0]):02X}", noise.id)
        is_command = noise.source.endswith("|")
        entries[noise_id] = noise.source if is_command else os.path.abspath(noise.source)
    return entries


def make_babble_sets(train: Sequence[Recording]) -> NoiseSplit:
    """Return training babble from half of the speakers of `train`, and test babble from the other half."""
    speakers = list(group_by_speaker(train).values())
    order = make_rng("babble").permutation(len(speakers))
    sampled_recordings = train[:: len(train) // _MAX_SAMPLED_HEADERS + 1]
    sample_rate = max(recording.utterance.read_header().sample_rate for recording in sampled_recordings)

    def make_set(set_name: str, speaker_indices: Array) -> NoiseSet:
        set_speakers = [speakers[index] for index in speaker_indices]
        noise_ids = [f"{set_name}-babble-{index + 1}" for index in range(_BABBLES_PER_SET)]
        return {noise_id: mix_babble(set_speakers, sample_rate, make_rng(noise_id)) for noise_id in noise_ids}

    return NoiseSplit(train=make_set("train", order[0::2]), test=make_set("test", order[1::2]))


def mix_babble(speakers: Sequence[Sequence[Recording]], sample_rate: int, rng: np.random.Generator) -> Audio:
    """Return the sum of six random speakers at equal levels. `speakers` has the recordings of each candidate.

    Speakers are repeated if there are fewer than six, and their speech is looped if it is too short.
    """
    mixture = np.zeros(_BABBLE_SECONDS * sample_rate, np.float32)
    for index in np.resize(rng.permutation(len(speakers)), SPEAKERS_PER_BABBLE).tolist():
        speech = _concatenate_speech(speakers[index], len(mixture), sample_rate, rng)
        if compute_mean_power(speech) > SILENT_POWER:
            shifted_speech = np.roll(speech, rng.integers(len(speech)))
            mixture += normalize_noise_level(np.resize(shifted_speech, len(mixture)))
    if not mixture.any():
        raise InputError(f"cannot make babble from silent recordings such as {speakers[0][0].source}; check the audio")
    return Audio(normalize_noise_level(mixture), sample_rate)


def _concatenate_speech(
    recordings: Sequence[Recording], min_sample_count: int, sample_rate: int, rng: np.random.Generator
) -> Array:
    """Return the samples of `recordings` in random order, until there are `min_sample_count` or none is left."""
    chunks: list[Array] = []
    for index in rng.permutation(len(recordings)).tolist():
        if sum(map(len, chunks)) >= min_sample_count:
            break
        chunks.append(recordings[index].utterance.read().to_sample_rate(sample_rate).samples)
    return np.concatenate(chunks)


def normalize_noise_level(samples: Array) -> Array:
    """Return `samples` as float32, scaled to the RMS level that all generated noise has."""
    rms = max(compute_mean_power(samples), SILENT_POWER) ** 0.5
    return (samples * (_NOISE_RMS / rms)).astype(np.float32)


def write_noise_set(output_directory: Path, noises: NoiseSet) -> None:
    """Write `noises` as a data directory, in which each noise is its own speaker."""
    with open_data_dir_writer(output_directory) as writer:
        for noise_id, noise in noises.items():
            if isinstance(noise, Audio):
                write_wav(writer.create_audio_directory() / make_audio_filename(noise_id), noise)
                writer.tables["wav.scp"][noise_id] = writer.get_audio_path(noise_id)
            else:
                writer.tables["wav.scp"][noise_id] = noise
            writer.tables["utt2spk"][noise_id] = noise_id
