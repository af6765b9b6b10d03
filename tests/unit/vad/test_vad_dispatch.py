"""--method selects the VAD and its input."""

from snrplda.dsp.waveform import ChannelPair
from snrplda.errors import InputError
from snrplda.features.mfcc import Mfcc, MfccOptions
from snrplda.vad.dispatch import VadOptions, compute_vad
from snrplda.vad.energy import compute_energy_vad, compute_soft_vad
from snrplda.vad.spectral import compute_spectral_vad

import numpy as np
import pytest
from speech_helpers import make_noisy_voice


@pytest.mark.parametrize("method", ["auto", "energy", "soft", "spectral"])
def test_method_selects_vad(method):
    options = VadOptions(method=method)
    audio, _ = make_noisy_voice(snr=6)
    features = Mfcc(MfccOptions(sample_frequency=8000))(audio)
    expected_by_method = {
        "auto": compute_energy_vad(features, options),
        "energy": compute_energy_vad(features, options),
        "soft": compute_soft_vad(features[:, 0], options.soft_range),
        "spectral": compute_spectral_vad(audio, None, options),
    }
    np.testing.assert_array_equal(compute_vad(ChannelPair(audio), features, options), expected_by_method[method])


@pytest.mark.parametrize("method", ["auto", "spectral"])
def test_data_dir_resolves_to_spectral_method(method):
    assert VadOptions(method=method, smoothing=50).resolve_for_data_dir() == VadOptions(method="spectral", smoothing=50)


@pytest.mark.parametrize("method", ["energy", "soft"])
def test_data_dir_is_rejected_by_feature_methods(method):
    with pytest.raises(InputError, match=f"--method={method} reads features"):
        VadOptions(method=method).resolve_for_data_dir()
