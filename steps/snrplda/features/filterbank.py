"""Mel filterbank energies in float32, with the options and the results of Kaldi's compute-fbank-feats."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

from snrplda.arrays import Array, make_rng, split_range
from snrplda.dsp.framing import FrameOptions, compute_spectra
from snrplda.dsp.waveform import Audio
from snrplda.errors import InputError
from snrplda.features.compression import ENERGY_FLOOR
from snrplda.options import option

import numpy as np

_VALUES_PER_BLOCK = 1 << 17  # so that a block of frames fits in the CPU cache
_DITHER_PERIOD = 1 << 17  # samples


@dataclass(frozen=True)
class MelOptions(FrameOptions):
    sample_frequency: float = option(0.0, "sample rate in Hz that audio is resampled to; 0 uses the data's", low=0)
    dither: float = option(1.0, "standard deviation of the noise added to each sample; the same on every run", low=0)
    remove_dc_offset: bool = option(True, "subtract each frame's mean")
    preemphasis_coefficient: float = option(0.97, "pre-emphasis coefficient", low=0, high=1)
    window_type: Literal["povey", "hamming", "hanning", "rectangular", "sine", "blackman"] = option(
        "povey", "window function"
    )
    blackman_coeff: float = option(0.42, "constant of the Blackman window")
    round_to_power_of_two: bool = option(True, "pad frames to a power of two for the FFT")
    num_mel_bins: int = option(23, "number of triangular filters", low=3, high=1024)
    low_freq: float = option(20.0, "low edge of the filters in Hz", low=0)
    high_freq: float = option(0.0, "high edge of the filters in Hz; 0 or less is an offset from the Nyquist frequency")
    filters: Literal["kaldi", "snapped"] = option("kaldi", "snapped: python_speech_features' filters, on FFT bins")
    raw_energy: bool = option(True, "compute the energy before pre-emphasis and windowing")
    energy_floor: float = option(0.0, "floor on the energy", low=0)
    subtract_mean: bool = option(False, "subtract each utterance's mean from its features")
    allow_downsample: bool = option(True, "resample audio of a higher sample rate; false makes it an error")
    allow_upsample: bool = option(True, "resample audio of a lower sample rate; false makes it an error")

    def apply_mean_subtraction(self, features: Array) -> Array:
        """Return `features` minus their mean with --subtract-mean, and otherwise `features` itself."""
        if self.subtract_mean and len(features):
            return features - features.mean(axis=0)
        return features


@dataclass(frozen=True)
class FbankOptions(MelOptions):
    use_energy: bool = option(False, "add a first column with the log energy")
    htk_compat: bool = option(False, "put the energy last")
    use_log_fbank: bool = option(True, "take the logarithm")
    use_power: bool = option(True, "filter the power spectrum; false filters magnitudes")


class Filterbank:
    """The analysis that MFCCs and fbank features share: dither, framing, pre-emphasis, window, FFT and mel filters."""

    def __init__(self, options: MelOptions, use_power: bool = True) -> None:
        self.options = options
        self.use_power = use_power
        self.sample_rate = round(options.sample_frequency)
        self.frame_length, _ = options.get_frame_geometry(self.sample_rate)
        self.fft_size = self.frame_length
        if options.round_to_power_of_two:
            self.fft_size = 1 << (self.frame_length - 1).bit_length()
        self.window = _build_window(options, self.frame_length).astype(np.float32)

        weights = _build_mel_filters(options, self.sample_rate, self.fft_size).T
        self.filter_widths = np.maximum(weights.sum(axis=0), ENERGY_FLOOR).astype(np.float32)  # in FFT bins
        if use_power:
            # A bin's real and imaginary components each get a row, so the matrix product also sums their squares.
            self.filter_weights = np.ascontiguousarray(np.repeat(weights * self.fft_size, 2, axis=0), np.float32)
        else:
            self.filter_weights = np.ascontiguousarray(weights * np.sqrt(self.fft_size), np.float32)

    def __call__(self, audio: Audio) -> tuple[Array, Array]:
        """Return (frame_count, num_mel_bins) filter outputs and (frame_count,) log energies."""
        self._check_sample_rate(audio.sample_rate)
        samples = self._add_dither(audio.to_sample_rate(self.sample_rate).samples)
        band_energies, frame_energies = self._compute_energies(samples)
        return band_energies, np.log(np.maximum(frame_energies, max(ENERGY_FLOOR, self.options.energy_floor)))

    def _check_sample_rate(self, sample_rate: int) -> None:
        if sample_rate > self.sample_rate and not self.options.allow_downsample:
            flag = "--allow-downsample"
        elif sample_rate < self.sample_rate and not self.options.allow_upsample:
            flag = "--allow-upsample"
        else:
            return
        raise InputError(f"the audio has {sample_rate} Hz, not {self.sample_rate}; set {flag}=true to resample it")

    def _add_dither(self, samples: Array) -> Array:
        if not self.options.dither:
            return samples
        dithered = samples.copy()
        noise = _generate_dither_noise(self.options.dither)
        for start in range(0, len(dithered), len(noise)):
            dithered[start : start + len(noise)] += noise[: len(dithered) - start]
        return dithered

    def _compute_energies(self, samples: Array) -> tuple[Array, Array]:
        options = self.options
        frames = options.extract_frames(samples, self.sample_rate)
        band_energies = np.empty((len(frames), options.num_mel_bins), np.float32)
        frame_energies = np.empty(len(frames), np.float32)
        dc_weights = np.full(self.frame_length, 1 if options.remove_dc_offset else 0, np.float32)
        for block in split_range(len(frames), _VALUES_PER_BLOCK // self.fft_size):
            raw_frames = frames[block].copy()
            raw_frames -= (raw_frames @ dc_weights / self.frame_length)[:, None]
            emphasized = _apply_preemphasis(raw_frames, options.preemphasis_coefficient)
            windowed = np.zeros((len(raw_frames), self.fft_size), np.float32)
            np.multiply(emphasized, self.window, out=windowed[:, : self.frame_length])

            energy_source = raw_frames if options.raw_energy else windowed
            frame_energies[block] = np.vecdot(energy_source, energy_source)
            if self.use_power:
                components = compute_spectra(windowed).view(np.float32)  # real and imaginary, interleaved
                band_energies[block] = np.square(components, out=components) @ self.filter_weights
            else:
                band_energies[block] = np.abs(compute_spectra(windowed)) @ self.filter_weights
        return band_energies, frame_energies


class Fbank:
    def __init__(self, options: FbankOptions) -> None:
        self.options = options
        self.filterbank = Filterbank(options, options.use_power)

    def __call__(self, audio: Audio) -> Array:
        """Return (frame_count, num_mel_bins) features, with one more column for --use-energy."""
        features, log_energy = self.filterbank(audio)
        if self.options.use_log_fbank:
            np.log(np.maximum(features, ENERGY_FLOOR, out=features), out=features)
        if self.options.use_energy:
            columns = (features, log_energy) if self.options.htk_compat else (log_energy, features)
            features = np.column_stack(columns)
        return self.options.apply_mean_subtraction(features)


def _apply_preemphasis(frames: Array, coefficient: float) -> Array:
    """Return the filtered rows of the contiguous array `frames`. As in Kaldi, a first sample is its own predecessor."""
    emphasized = np.empty_like(frames)
    np.multiply(frames.ravel()[:-1], -coefficient, out=emphasized.ravel()[1:])
    emphasized[:, 0] = -coefficient * frames[:, 0]
    emphasized += frames
    return emphasized


@cache
def _generate_dither_noise(std: float) -> Array:
    return std * make_rng("dither").standard_normal(_DITHER_PERIOD, np.float32)


def _build_window(options: MelOptions, length: int) -> Array:
    phase = np.linspace(0, 2 * np.pi, length)
    hanning = 0.5 - 0.5 * np.cos(phase)
    windows = {
        "povey": hanning**0.85,
        "hamming": 0.08 + 0.92 * hanning,
        "hanning": hanning,
        "rectangular": np.ones(length),
        "sine": np.sin(phase / 2),
        "blackman": options.blackman_coeff - 0.5 * np.cos(phase) + (0.5 - options.blackman_coeff) * np.cos(2 * phase),
    }
    return windows[options.window_type]


def _build_mel_filters(options: MelOptions, sample_rate: int, fft_size: int) -> Array:
    """Return (num_mel_bins, fft_size // 2 + 1) triangular filters."""
    nyquist_hz = sample_rate / 2
    low_hz = options.low_freq
    high_hz = options.high_freq if options.high_freq > 0 else nyquist_hz + options.high_freq
    if not low_hz < high_hz <= nyquist_hz:
        raise InputError(
            f"--low-freq and --high-freq give {low_hz:g} to {high_hz:g} Hz, which audio at {sample_rate} Hz does not "
            f"hold; choose a range within 0 to {nyquist_hz:g} Hz"
        )
    if options.filters == "snapped":
        from python_speech_features import get_filterbanks

        return get_filterbanks(options.num_mel_bins, fft_size, sample_rate, low_hz, high_hz)

    edges, spacing = np.linspace(_to_mel(low_hz), _to_mel(high_hz), options.num_mel_bins + 2, retstep=True)
    bin_mels = _to_mel(np.fft.rfftfreq(fft_size, 1 / sample_rate))
    weights = np.maximum(1 - np.abs(bin_mels - edges[1:-1, None]) / spacing, 0)
    if not weights.any(axis=1).all():
        raise InputError(
            f"--num-mel-bins={options.num_mel_bins} leaves a filter empty; lower it, or raise --frame-length"
        )
    return weights


def _to_mel(frequency_hz: Array | float) -> Array:
    return 1127 * np.log1p(np.asarray(frequency_hz) / 700)
