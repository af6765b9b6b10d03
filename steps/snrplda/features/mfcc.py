"""Mel cepstra in float32, with the options and the results of Kaldi's compute-mfcc-feats."""

from dataclasses import dataclass

from snrplda.arrays import Array
from snrplda.dsp.waveform import Audio
from snrplda.errors import InputError
from snrplda.features.compression import CompressionOptions, compress_energies
from snrplda.features.filterbank import Filterbank, MelOptions
from snrplda.features.pitch import compute_pitch_features
from snrplda.options import option

import numpy as np


@dataclass(frozen=True)
class MfccOptions(CompressionOptions, MelOptions):
    num_ceps: int = option(13, "number of cepstra, c0 included", low=1)
    cepstral_lifter: float = option(22.0, "liftering constant; 0 for none", low=0)
    use_energy: bool = option(True, "replace c0 with the log energy")
    htk_compat: bool = option(False, "put c0 or the energy last, and scale c0 as HTK does")
    use_power: bool = option(True, "filter the power spectrum; false filters magnitudes, and squares the result")
    keep_c0: bool = option(False, "with --use-energy, insert the energy before c0 instead of replacing c0")
    pitch: bool = option(False, "append log F0 and the voicing strength")

    def __post_init__(self) -> None:
        if self.num_ceps > self.num_mel_bins:
            raise InputError(f"--num-ceps={self.num_ceps} needs at least as many --num-mel-bins ({self.num_mel_bins})")


class Mfcc:
    def __init__(self, options: MfccOptions) -> None:
        self.options = options
        self.filterbank = Filterbank(options, options.use_power)
        self.dct_matrix = _build_dct_matrix(options).astype(np.float32)

    def __call__(self, audio: Audio) -> Array:
        """Return (frame_count, num_ceps) cepstra, with one more column for --keep-c0 and two for --pitch."""
        options = self.options
        band_energies, log_energy = self.filterbank(audio)
        if not options.use_power:
            band_energies = np.square(band_energies / self.filterbank.filter_widths)
        features = compress_energies(band_energies, log_energy, options) @ self.dct_matrix

        if options.use_energy and options.keep_c0:
            features = np.column_stack((log_energy, features))
        elif options.use_energy:
            features[:, 0] = log_energy
        elif options.htk_compat:
            features[:, 0] *= np.sqrt(2)
        if options.htk_compat:
            features = np.roll(features, -1, axis=1)
        if options.pitch:
            features = np.hstack((features, compute_pitch_features(audio, options, len(features), options.denoise)))
        return options.apply_mean_subtraction(features)


def _build_dct_matrix(options: MfccOptions) -> Array:
    """Return the (num_mel_bins, num_ceps) orthonormal DCT-II, with its columns scaled by the lifter."""
    bin_count = options.num_mel_bins
    orders = np.arange(options.num_ceps)
    cosines = np.cos(np.pi / bin_count * np.outer(np.arange(bin_count) + 0.5, orders))
    dct_matrix = cosines * np.sqrt(np.where(orders, 2, 1) / bin_count)
    if lifter := options.cepstral_lifter:
        return dct_matrix * (1 + lifter / 2 * np.sin(np.pi * orders / lifter))
    return dct_matrix
