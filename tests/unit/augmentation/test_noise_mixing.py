"""Adding noise at a target SNR."""

from snrplda.augmentation.additive_noise import NoiseBank, add_noise
from snrplda.dsp.waveform import Audio
from snrplda.errors import InputError

import numpy as np
import pytest
import soundfile
from data_helpers import make_data_dir, read_rows
from helpers import run_step
from signals import make_sine, make_voice, make_white_noise, measure_level_db, mix_signals
from speech_helpers import measure_p56_level_db

SILENCE = Audio(np.zeros(8000, np.float32), 8000)


def apply_ideal_bandpass(samples, sample_rate):
    frequencies_hz = np.fft.rfftfreq(len(samples), 1 / sample_rate)
    is_in_band = (frequencies_hz > 240) & (frequencies_hz < 3500)
    return np.fft.irfft(np.fft.rfft(samples) * is_in_band, len(samples))


def mix_at_snr(speech, noise, snr):
    return add_noise(speech, NoiseBank.from_audio({"noise7": noise}), (snr,), np.random.default_rng(0))


@pytest.mark.parametrize("snr", [-5, 0, 6, 15])
@pytest.mark.parametrize(
    ("sample_rate", "noise_sample_rate", "noise_seconds"), [(8000, 8000, 20), (8000, 44100, 0.7), (16000, 8000, 3)]
)
def test_mixture_has_target_snr(snr, sample_rate, noise_sample_rate, noise_seconds):
    speech, _ = make_voice(sample_rate=sample_rate, f0=200)
    white_noise = make_white_noise(round(noise_seconds * noise_sample_rate), sample_rate=noise_sample_rate)
    rumble = make_sine(30, noise_seconds, noise_sample_rate)  # loud, but outside the measurement band
    mixture = mix_at_snr(speech, mix_signals(white_noise, rumble), snr).audio

    speech_db = measure_p56_level_db(apply_ideal_bandpass(speech.samples, sample_rate), sample_rate)
    noise_db = measure_level_db(apply_ideal_bandpass(mixture.samples - speech.samples, sample_rate))
    assert speech_db - noise_db == pytest.approx(snr, abs=0.2)


def test_clipping_mixture_is_attenuated_uniformly():
    speech, _ = make_voice()
    mixture = mix_at_snr(Audio(speech.samples * 5, 8000), make_white_noise(60_000), -5)
    gain = float(mixture.description.rpartition("scale=")[2])
    assert gain < 0.9
    np.testing.assert_allclose(mixture.audio.to_pcm16(), mixture.audio.samples * gain, atol=0.6)


def test_silent_noise_is_rejected():
    speech, _ = make_voice()
    with pytest.raises(InputError, match="noise7 is silent"):
        mix_at_snr(speech, SILENCE, 6)


def test_silent_speech_gets_no_noise():
    assert not mix_at_snr(SILENCE, make_white_noise(9000), 6).audio.samples.any()


def test_noise_choice_is_independent_of_other_utterances(tmp_path):
    (tmp_path / "noise").mkdir()
    for seed in range(3):
        soundfile.write(tmp_path / f"noise/{seed}.wav", make_white_noise(80_000, 0.1, seed=seed).samples, 8000)
    speech, _ = make_voice()
    soundfile.write(tmp_path / "voice.wav", speech.to_pcm16(), 8000)

    def read_noise_choices(name, utterance_ids):
        wav_scp = "".join(f"{utterance_id} {tmp_path}/voice.wav\n" for utterance_id in utterance_ids)
        data_dir = make_data_dir(tmp_path / name, wav_scp=wav_scp)
        run_step("steps/add_noise.py", "--snr", "-3", data_dir, tmp_path / "noise", tmp_path / f"{name}-noisy")
        return list(read_rows(tmp_path / f"{name}-noisy/utt2noise").items())

    subset_choices = read_noise_choices("subset", ["c"])
    all_choices = read_noise_choices("all", ["a", "b", "c", "d"])
    assert subset_choices == [all_choices[2]]
    assert len({description for _, description in all_choices}) == 4
