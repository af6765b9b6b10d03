"""The choice of VAD, shared by compute_vad.py, the recipe's plan and inference."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from snrplda.arrays import Array
from snrplda.dsp.waveform import ChannelPair
from snrplda.errors import InputError
from snrplda.options import option
from snrplda.vad.energy import DEFAULT_SOFT_RANGE_DB, EnergyVadOptions, compute_energy_vad, compute_soft_vad
from snrplda.vad.spectral import SpectralVadOptions, compute_spectral_vad


@dataclass(frozen=True)
class VadOptions(SpectralVadOptions, EnergyVadOptions):
    method: Literal["auto", "energy", "soft", "spectral"] = option(
        "auto", "auto is spectral for a data directory and energy for features; in the recipe it is energy"
    )
    soft_range: float = option(
        DEFAULT_SOFT_RANGE_DB, "dB above the noise floor at which --method=soft gives full weight", low=0.1
    )

    @property
    def reads_audio(self) -> bool:
        """Whether the method's input is audio. Otherwise it is features."""
        return self.method == "spectral"

    def resolve_for_data_dir(self) -> Self:
        """Return the options to use when the input is a data directory, which provides audio but no features."""
        options = replace(self, method="spectral") if self.method == "auto" else self
        if not options.reads_audio:
            raise InputError(f"--method={self.method} reads features, such as scp:feats.scp, and not a data directory")
        return options


def compute_vad(recording: ChannelPair, features: Array, options: VadOptions) -> Array:
    """Return (frame_count,) speech decisions or weights, from whichever input `options.method` reads."""
    if options.reads_audio:
        return compute_vad_from_audio(recording, options)
    return compute_vad_from_features(features, options)


def compute_vad_from_audio(recording: ChannelPair, options: VadOptions) -> Array:
    """Return (frame_count,) booleans that are true for speech."""
    return compute_spectral_vad(recording.audio, recording.other_channel, options)


def compute_vad_from_features(features: Array, options: VadOptions) -> Array:
    """Return (frame_count,) booleans, or weights for --method=soft. Column 0 of `features` is the log energy."""
    if options.method == "soft" and len(features):
        return compute_soft_vad(features[:, 0], options.soft_range)
    return compute_energy_vad(features, options)
