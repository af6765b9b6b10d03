"""Test signals whose levels and pitch are known."""

from snrplda.dsp.waveform import Audio

import numpy as np


def make_voice(seconds=6.0, sample_rate=8000, f0=140.0, seed=0):
    """Return harmonic bursts of 0.6 s between pauses of 0.6 s, and the mask of the bursts' samples."""
    rng = np.random.default_rng(seed)
    time = np.arange(round(seconds * sample_rate)) / sample_rate
    harmonics = np.arange(1, int(3400 / f0))
    amplitudes = 0.1 + sum(np.exp(-(((harmonics * f0 - formant) / 200) ** 2)) for formant in (600, 1400, 2500))
    phases = 2 * np.pi * f0 * np.outer(time, harmonics) + rng.uniform(0, 7, len(harmonics))
    samples = np.sin(phases) @ amplitudes
    is_active = time % 1.2 >= 0.6
    return Audio((1000 * samples * is_active).astype(np.float32), sample_rate), is_active


def make_white_noise(sample_count, std=100.0, sample_rate=8000, seed=1):
    samples = std * np.random.default_rng(seed).standard_normal(sample_count)
    return Audio(samples.astype(np.float32), sample_rate)


def make_sine(frequency_hz, seconds=2.0, sample_rate=8000):
    """Return a sine with an amplitude of 1000 on the 16-bit scale."""
    samples = 1000 * np.sin(2 * np.pi * frequency_hz * np.arange(round(seconds * sample_rate)) / sample_rate)
    return Audio(samples.astype(np.float32), sample_rate)


def mix_signals(first, second):
    return Audio(first.samples + second.samples, first.sample_rate)


def to_decibels(power):
    return 10 * np.log10(power)


def measure_level_db(samples):
    return to_decibels(np.mean(np.square(samples, dtype=float)))
