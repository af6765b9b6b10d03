"""Synthetic non-speech audio, which adds variety to the user's training noise: music, tones, hiss and clicks.

The order of the random draws determines the samples, which on-the-fly sets and bundles must be able to reproduce.
"""

from collections.abc import Callable

from snrplda.arrays import Array, make_rng
from snrplda.dsp.filters import apply_fir, design_fir, draw_frequency_response
from snrplda.dsp.waveform import Audio, compute_mean_power

import numpy as np

SYNTHETIC_SAMPLE_RATE = 16_000
_RMS_LEVEL = 2000.0
_WAVETABLE_LENGTH = 1024  # samples in one period


def synthesize_noise(noise_type: str, index: int, seconds: float = 10.0) -> Audio:
    """Return a noise of a type in NOISE_GENERATORS, over a low noise floor. `noise_type` and `index` are its seed."""
    rng = make_rng("sound", noise_type, index)
    sample_count = round(seconds * SYNTHETIC_SAMPLE_RATE)
    samples = _normalize_power(NOISE_GENERATORS[noise_type](sample_count, rng))
    floor_gain = 10 ** rng.uniform(-3.5, -1)
    samples += floor_gain * _normalize_power(_generate_hiss(sample_count, rng))
    return Audio((_RMS_LEVEL * samples).astype(np.float32), SYNTHETIC_SAMPLE_RATE)


def _normalize_power(samples: Array) -> Array:
    return samples / np.sqrt(max(compute_mean_power(samples), 1e-20))


def _draw_random_curve(sample_count: int, knots_per_second: float, rng: np.random.Generator) -> Array:
    """Return the linear interpolation of evenly spaced standard normal knots."""
    knots = rng.standard_normal(round(sample_count / SYNTHETIC_SAMPLE_RATE * knots_per_second) + 2)
    return np.interp(np.linspace(0, len(knots) - 1, sample_count), np.arange(len(knots)), knots)


def _apply_random_response(samples: Array, rng: np.random.Generator) -> Array:
    """Return `samples` filtered with random ripples and a random spectral slope."""
    compute_ripple_gain = draw_frequency_response(SYNTHETIC_SAMPLE_RATE, 8 / np.arange(1, 13), rng)
    slope = rng.uniform(-1.2, 0.2)

    def compute_gain(frequencies_hz: Array) -> Array:
        return compute_ripple_gain(frequencies_hz) * (1 + frequencies_hz / 100) ** slope

    return apply_fir(samples, design_fir(compute_gain, SYNTHETIC_SAMPLE_RATE, 0.032))


def _generate_hiss(sample_count: int, rng: np.random.Generator) -> Array:
    """Return stationary or fluctuating colored noise, which may be gated on and off."""
    fluctuation = _draw_random_curve(sample_count, 10 ** rng.uniform(-0.5, 1), rng)
    fluctuation_depth = max(rng.uniform(-0.5, 0.8), 0)
    gain = np.exp(fluctuation * fluctuation_depth)
    if rng.random() < 0.2:
        gate_curve = _draw_random_curve(sample_count, rng.uniform(0.5, 3), rng)
        gate_threshold = rng.uniform(-1, 0)
        gain *= gate_curve > gate_threshold
    return _apply_random_response(rng.standard_normal(sample_count), rng) * gain


def _generate_clicks(sample_count: int, rng: np.random.Generator) -> Array:
    """Return regular or random impulses, which range from ticks and knocks to rain."""
    clicks_per_second = 10 ** rng.uniform(0, 2.5)
    click_count = max(round(sample_count / SYNTHETIC_SAMPLE_RATE * clicks_per_second), 2)
    if rng.random() < 0.4:
        click_indices = np.linspace(0, sample_count - 1, click_count).astype(int)
    else:
        click_indices = rng.integers(sample_count, size=click_count)
    impulses = np.zeros(sample_count)
    log_amplitude_std = rng.uniform(0, 1)
    impulses[click_indices] = rng.lognormal(0, log_amplitude_std, click_count)

    times = np.arange(SYNTHETIC_SAMPLE_RATE // 4) / SYNTHETIC_SAMPLE_RATE
    resonance_hz = rng.uniform(60, 4000)
    resonance_amplitude = rng.uniform(0, 3)
    click = np.sin(2 * np.pi * resonance_hz * times) * resonance_amplitude + rng.standard_normal(len(times))
    decay_seconds = 10 ** rng.uniform(-3.3, -1.2)
    click *= np.exp(-times / decay_seconds)
    return _apply_random_response(apply_fir(impulses, click, delay=0), rng)


def _synthesize_harmonics(pitch_hz: Array, amplitudes: Array) -> Array:
    """Return a wave with the fundamental `pitch_hz` at each sample, and the harmonic `amplitudes` below Nyquist."""
    harmonic_count = max(int(SYNTHETIC_SAMPLE_RATE / 2 / pitch_hz.max()), 1)
    amplitudes = amplitudes[:harmonic_count]
    spectrum = amplitudes * np.exp(2j * np.arange(len(amplitudes)) ** 2)
    wavetable = np.fft.irfft(np.r_[0, spectrum], _WAVETABLE_LENGTH)
    table_indices = (np.cumsum(pitch_hz) * (_WAVETABLE_LENGTH / SYNTHETIC_SAMPLE_RATE)).astype(int)
    return wavetable[table_indices % _WAVETABLE_LENGTH]


def _generate_tones(sample_count: int, rng: np.random.Generator) -> Array:
    """Return one to three simultaneous tones, which resemble beeps, telephone signals, sirens or hum."""
    sample_indices = np.arange(sample_count)
    period_seconds = 10 ** rng.uniform(-1, 0.6)
    cycles = sample_indices / SYNTHETIC_SAMPLE_RATE / period_seconds + rng.random()
    pulsed_duty_cycle = rng.uniform(0.15, 0.8)
    duty_cycle = rng.choice((pulsed_duty_cycle, 1), p=(0.75, 0.25))
    is_on = cycles % 1 < duty_cycle

    sweep_hz = rng.uniform(0.2, 20)
    sweep_depth = rng.uniform(0, 0.3)
    if rng.random() >= 0.3:
        sweep_depth = 0.0
    log_pitch_sweep = np.sin(2 * np.pi * sweep_hz * sample_indices / SYNTHETIC_SAMPLE_RATE) * sweep_depth

    samples = np.zeros(sample_count)
    for _ in range(rng.integers(1, 4)):
        step_std = 0.2 if rng.random() < 0.3 else 0.0
        log_pitch_steps = rng.normal(0, step_std, int(cycles[-1]) + 1)[cycles.astype(int)]
        amplitudes = np.arange(1.0, 30) ** -rng.choice((1, 2, 9, 9))
        pitch_hz = 10 ** rng.uniform(1.8, 3.5) * np.exp(log_pitch_steps + log_pitch_sweep)
        samples += _normalize_power(_synthesize_harmonics(pitch_hz, amplitudes))
    return samples * is_on if is_on.any() else samples


def _generate_music(sample_count: int, rng: np.random.Generator) -> Array:
    """Return one to five melodies with a common key and tempo, with reverberation and often with percussion."""
    samples_per_beat = rng.uniform(0.1, 0.4) * SYNTHETIC_SAMPLE_RATE
    key_semitones = rng.uniform(0, 12)
    samples = np.zeros(sample_count)
    for _ in range(rng.integers(1, 6)):
        melody = _generate_melody(sample_count, samples_per_beat, key_semitones, rng)
        samples += _normalize_power(melody) * rng.lognormal(0, 0.5)
    samples = _normalize_power(samples)
    if rng.random() < 0.5:
        percussion_gain = rng.uniform(0, 0.8)
        samples = samples + percussion_gain * _normalize_power(_generate_clicks(sample_count, rng))

    tail_length = SYNTHETIC_SAMPLE_RATE // 2
    tail_envelope = np.exp(-np.arange(tail_length) / SYNTHETIC_SAMPLE_RATE / 0.15)
    reverb_tail = rng.standard_normal(tail_length) * tail_envelope
    reverb_tail *= rng.uniform(0, 0.04)
    return apply_fir(samples, np.r_[1, reverb_tail], delay=0)


def _generate_melody(
    sample_count: int, samples_per_beat: float, key_semitones: float, rng: np.random.Generator
) -> Array:
    """Return a random walk on a seven-note scale, played by a plucked, bowed or blown instrument."""
    note_count = int(sample_count / samples_per_beat) + 1
    note_beats = rng.choice((1, 1, 2, 2, 3, 4, 8), note_count)
    note_beats *= rng.integers(1, 3)
    note_ends = np.cumsum(note_beats * samples_per_beat)
    sample_indices = np.arange(sample_count)
    note_indices = np.searchsorted(note_ends, sample_indices, side="right")
    seconds_since_onset = (sample_indices - np.r_[0, note_ends][note_indices]) / SYNTHETIC_SAMPLE_RATE

    scale_degrees = np.cumsum(rng.integers(-3, 4, note_count)) % 12
    scale_degrees += rng.integers(0, 22)
    vibrato_hz = rng.uniform(4, 7)
    vibrato_semitones = np.sin(2 * np.pi * vibrato_hz * seconds_since_onset) * rng.uniform(0, 0.3)
    semitones = np.round(scale_degrees * 12 / 7)[note_indices] + key_semitones + vibrato_semitones
    pitch_hz = 55 * 2 ** (semitones / 12)

    amplitudes = rng.lognormal(0, 0.7, 40)
    amplitudes *= np.arange(1.0, 41) ** -rng.uniform(0.3, 2.2)
    unison_count = rng.integers(1, 4)  # slightly detuned instances of the instrument
    wave = sum(_synthesize_harmonics(pitch_hz * rng.lognormal(0, 0.003), amplitudes) for _ in range(unison_count))

    attack_seconds = 10 ** rng.uniform(-2.7, -1)
    decay_seconds = 10 ** rng.uniform(-1, 0.7)
    envelope = (1 - np.exp(-seconds_since_onset / attack_seconds)) * np.exp(-seconds_since_onset / decay_seconds)
    note_gains = rng.lognormal(0, 0.3, note_count)
    note_gains *= rng.random(note_count) > 0.15  # the other notes are rests
    return wave * envelope * note_gains[note_indices]


NOISE_GENERATORS: dict[str, Callable[[int, np.random.Generator], Array]] = {
    "music": _generate_music,
    "tones": _generate_tones,
    "hiss": _generate_hiss,
    "clicks": _generate_clicks,
}
