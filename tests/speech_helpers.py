"""Speech signals and a reference level meter, for the tests of levels, VADs and quality measures."""

from snrplda.corpora.synthetic import make_speaker_voice, synthesize_utterance
from snrplda.dsp.waveform import Audio, find_nonsilent_spans

import numpy as np
from scipy import signal
from signals import make_voice, make_white_noise, measure_level_db, mix_signals, to_decibels


def synthesize_speech(speaker_index=0, seconds=4):
    """Return a synthetic utterance without digital silence. Even indices are female speakers."""
    voice = make_speaker_voice(f"s{speaker_index}", "fm"[speaker_index % 2])
    speech = synthesize_utterance(voice, str(speaker_index), seconds)
    return speech.select_spans(find_nonsilent_spans(speech))


def make_noisy_voice(snr):
    """Return harmonic bursts in white noise at 8 kHz, and a per-sample mask of the bursts."""
    speech, is_voiced = make_voice()
    noise_std = 10 ** ((measure_level_db(speech.samples[is_voiced]) - snr) / 20)
    return mix_signals(speech, make_white_noise(len(is_voiced), noise_std)), is_voiced


def to_frame_mask(sample_mask, frame_count, sample_rate=8000):
    """Return `sample_mask` at the centers of the default frames: 25 ms long, every 10 ms."""
    return sample_mask[sample_rate // 80 :: sample_rate // 100][:frame_count]


def pad_with_silence(audio, seconds=3):
    return Audio(np.pad(audio.samples, seconds * audio.sample_rate), audio.sample_rate)


def measure_p56_level_db(samples, sample_rate):
    """Return the active level by P.56 method B as specified: per sample, with thresholds a factor of two apart."""
    pole = np.exp(-1 / (0.03 * sample_rate))
    envelope = signal.lfilter([(1 - pole) ** 2], [1, -2 * pole, pole**2], np.abs(samples))
    thresholds = 2.0 ** np.arange(15)
    indices = np.arange(len(samples))
    active_counts = np.zeros(len(thresholds))
    for threshold_index, threshold in enumerate(thresholds):
        last_active_indices = np.maximum.accumulate(np.where(envelope >= threshold, indices, -(10**9)))
        active_counts[threshold_index] = (indices - last_active_indices <= 0.2 * sample_rate).sum()
    is_reached = active_counts > 0
    levels_db = to_decibels(np.sum(samples.astype(float) ** 2) / active_counts[is_reached])
    margins_db = levels_db - 20 * np.log10(thresholds[is_reached])
    crossing_index = np.argmax(margins_db <= 15.9)
    bracket = [crossing_index, crossing_index - 1]
    return np.interp(15.9, margins_db[bracket], levels_db[bracket])
