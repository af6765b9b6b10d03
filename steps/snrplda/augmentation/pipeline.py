"""The augmentation pipeline: cropping, speed perturbation, reverberation, noise, and microphone and channel effects."""

from dataclasses import dataclass

from snrplda.arrays import Array
from snrplda.augmentation.additive_noise import AugmentedAudio, NoiseBank, NoiseOptions, add_noise
from snrplda.dsp.filters import apply_fir, compute_bandpass_gain, design_fir, draw_frequency_response
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio, ChannelPair, compute_mean_power, resample_signal
from snrplda.options import option
from snrplda.vad.crosstalk import detect_crosstalk

import numpy as np

_RIPPLE_ORDERS = np.arange(1, 25)
_FILTER_SECONDS = 0.032
_UNBOUNDED_CUTOFF_HZ = 1e9


@dataclass(frozen=True)
class AugmentOptions(NoiseOptions):
    crop: tuple[float, ...] = option((), "MIN,MAX: keep a random segment with a random duration in seconds", low=0.1)
    speed: float = option(1.0, "speed perturbation factor; any value but 1 creates new speakers", low=0.5, high=2)
    reverb_probability: float = option(
        0.0, "probability of near-field reverberation with a random impulse response", low=0, high=1, flag="reverb"
    )
    equalizer_std: float = option(
        0.0, "standard deviation in dB of the tilt of a random smooth response", low=0, high=30, flag="equaliser"
    )
    ripple_std: float = option(
        0.0, "standard deviation in dB of each of 24 response ripples, after the noise", low=0, high=30, flag="ripple"
    )
    band_limit_probability: float = option(
        0.0, "probability of a band-pass filter with random edges, after the noise", low=0, high=1, flag="band-limit"
    )
    handset_probability: float = option(
        0.0, "probability of a random handset-like filter, after the noise", low=0, high=1, flag="handset"
    )
    far_field_probability: float = option(
        0.0, "probability of far-field reverberation, which replaces that of --reverb", low=0, high=1, flag="echo"
    )
    clipping_probability: float = option(
        0.0, "probability of peak clipping, after the noise", low=0, high=1, flag="clipping"
    )
    telephone_probability: float = option(
        0.0, "probability of a final 8 kHz telephone channel with a coarse codec", low=0, high=1, flag="telephone"
    )


def apply_augmentation(
    recording: ChannelPair, noise_bank: NoiseBank, options: AugmentOptions, augmentation_name: str, utterance_id: str
) -> tuple[ChannelPair, str]:
    """Return the augmented `recording`, quantized as in a WAV file, and its row of utt2noise.

    Stored sets, on-the-fly sets and a bundle's enrollment all call this, so that they get the same samples.
    `augmentation_name` and `utterance_id` seed the random choices. The other channel becomes a crosstalk mask.
    """
    rng = options.make_utterance_rng(augmentation_name, utterance_id, recording.audio)
    audio, description, start_sample = augment_audio(recording.audio, noise_bank, options, rng)
    crosstalk = detect_crosstalk(recording)
    if crosstalk:
        original_indices = start_sample + (np.arange(len(audio.samples)) * options.speed).astype(np.intp)
        crosstalk = crosstalk._replace(samples=crosstalk.samples.take(original_indices, mode="clip"))
    return ChannelPair(audio.quantize_to_16_bits(), crosstalk), description


def augment_audio(
    audio: Audio, noise_bank: NoiseBank, options: AugmentOptions, rng: np.random.Generator
) -> AugmentedAudio:
    """Return `audio` with the effects that `options` enable. A disabled effect draws nothing from `rng`."""
    samples, sample_rate = audio
    descriptions = []
    start_sample = 0
    if options.crop:
        log_duration = rng.uniform(np.log(min(options.crop)), np.log(max(options.crop)))
        crop_length = round(sample_rate * np.exp(log_duration))
        start_sample = int(rng.integers(max(len(samples) - crop_length, 0) + 1))
        samples = samples[start_sample : start_sample + crop_length]
        descriptions.append(f"start={start_sample / sample_rate:.6f} seconds={len(samples) / sample_rate:.6f}")
    if options.speed != 1:
        samples = resample_signal(samples, sample_rate * options.speed, sample_rate)
        descriptions.append(f"speed={options.speed:g}")
    is_far_field = _draw_bernoulli(options.far_field_probability, rng)
    if is_far_field or _draw_bernoulli(options.reverb_probability, rng):
        rt60 = rng.uniform(0.2, 1.0) if is_far_field else rng.uniform(0.1, 0.6)
        direct_ratio_range_db = (-8, 6) if is_far_field else (3, 18)
        impulse_response = _draw_impulse_response(sample_rate, rt60, direct_ratio_range_db, rng)
        samples = _filter_at_same_level(samples, impulse_response, delay=0)
        descriptions.append(f"rt60={rt60:.2f}")
    if options.equalizer_std:
        ripple_stds = _compute_smooth_ripple_stds(options.equalizer_std)
        samples = _filter_at_same_level(samples, _draw_equalizer_taps(sample_rate, ripple_stds, rng))
        descriptions.append(f"equaliser={options.equalizer_std:g}")
    if options.snr:
        (samples, _), noise_description, _ = add_noise(
            Audio(samples, sample_rate), noise_bank, options.snr, rng, options.synthetic_noise_probability
        )
        descriptions.append(noise_description)
    if options.ripple_std:
        ripple_stds = np.full(len(_RIPPLE_ORDERS), options.ripple_std)
        samples = _filter_at_same_level(samples, _draw_equalizer_taps(sample_rate, ripple_stds, rng))
        descriptions.append(f"ripple={options.ripple_std:g}")
    if _draw_bernoulli(options.band_limit_probability, rng):
        samples = _filter_at_same_level(samples, _draw_band_limit_taps(sample_rate, rng))
        descriptions.append("band=random")
    if _draw_bernoulli(options.handset_probability, rng):
        samples = _filter_at_same_level(samples, _draw_handset_taps(sample_rate, rng))
        descriptions.append("handset=random")
    if _draw_bernoulli(options.clipping_probability, rng):
        clip_level = np.float32(np.sqrt(compute_mean_power(samples)) * rng.uniform(0.7, 4))
        samples = np.clip(samples, -clip_level, clip_level)
        descriptions.append("clipped")
    if _draw_bernoulli(options.telephone_probability, rng):
        samples = _simulate_telephone_channel(Audio(samples, sample_rate), rng).to_sample_rate(sample_rate).samples
        descriptions.append("line=telephone")
    return AugmentedAudio(Audio(samples, sample_rate), " ".join(descriptions) or "unchanged", start_sample)


def _draw_bernoulli(probability: float, rng: np.random.Generator) -> bool:
    """Return True with `probability`. If that is 0, `rng` does not advance."""
    return bool(probability) and rng.random() < probability


def _filter_at_same_level(samples: Array, taps: Array, delay: int | None = None) -> Array:
    """Return `samples` filtered with `taps`, and scaled back to their original mean power."""
    filtered = apply_fir(samples, taps, delay)
    return filtered * np.float32(np.sqrt(compute_mean_power(samples) / max(compute_mean_power(filtered), 1e-20)))


def _draw_impulse_response(
    sample_rate: int, rt60: float, direct_ratio_range_db: tuple[float, float], rng: np.random.Generator
) -> Array:
    """Return a unit impulse followed by noise that decays by 60 dB in `rt60` seconds.

    The direct-to-reverberant energy ratio is drawn uniformly from `direct_ratio_range_db`.
    """
    times = np.arange(round(0.7 * rt60 * sample_rate)) / sample_rate
    response = rng.standard_normal(len(times)) * 10 ** (-3 * times / rt60) * (times > 0.003)
    direct_ratio_db = rng.uniform(*direct_ratio_range_db)
    response *= 10 ** (-direct_ratio_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return response


def _compute_smooth_ripple_stds(tilt_std: float) -> Array:
    """Return the standard deviation in dB of each ripple of a microphone-like response: 8 orders, in decline."""
    return tilt_std / np.sqrt(_RIPPLE_ORDERS) * (_RIPPLE_ORDERS <= 8)


def _draw_equalizer_taps(sample_rate: int, ripple_stds: Array, rng: np.random.Generator) -> Array:
    return design_fir(draw_frequency_response(sample_rate, ripple_stds, rng), sample_rate, _FILTER_SECONDS)


def _compute_highpass_gain(frequencies_hz: Array, cutoff_hz: float, order: int) -> Array:
    return compute_bandpass_gain(frequencies_hz, cutoff_hz, _UNBOUNDED_CUTOFF_HZ, order)


def _compute_lowpass_gain(frequencies_hz: Array, cutoff_hz: float, order: int) -> Array:
    return compute_bandpass_gain(frequencies_hz, 0, cutoff_hz, order)


def _draw_band_limit_taps(sample_rate: int, rng: np.random.Generator) -> Array:
    """Return a filter with a smooth random response, and band edges that range from negligible to a telephone's."""
    low_cutoff_hz = rng.uniform(50, 450)
    high_cutoff_hz = rng.uniform(2800, max(sample_rate / 2, 2800))
    compute_smooth_gain = draw_frequency_response(sample_rate, _compute_smooth_ripple_stds(3), rng)
    highpass_order = int(rng.integers(2, 6))
    lowpass_order = int(rng.integers(4, 11))

    def compute_gain(frequencies_hz: Array) -> Array:
        highpass_gain = _compute_highpass_gain(frequencies_hz, low_cutoff_hz, highpass_order)
        lowpass_gain = _compute_lowpass_gain(frequencies_hz, high_cutoff_hz, lowpass_order)
        return compute_smooth_gain(frequencies_hz) * highpass_gain * lowpass_gain

    return design_fir(compute_gain, sample_rate, _FILTER_SECONDS)


def _draw_handset_taps(sample_rate: int, rng: np.random.Generator) -> Array:
    """Return a telephone-band filter with random edges, a spectral tilt, and three resonances or notches."""
    low_cutoff_hz = rng.uniform(100, 400)
    high_cutoff_hz = rng.uniform(3000, 3800)
    tilt_db_per_octave = rng.uniform(-3, 3)
    peak_centers_hz = rng.uniform(400, 3200, 3)
    peak_widths_hz = rng.uniform(150, 500, 3)
    peak_gains_db = rng.uniform(-6, 6, 3)

    def compute_gain(frequencies_hz: Array) -> Array:
        gain_db = tilt_db_per_octave * np.log2(np.maximum(frequencies_hz, 100) / 1000)
        gain_db += np.exp(-0.5 * ((frequencies_hz[:, None] - peak_centers_hz) / peak_widths_hz) ** 2) @ peak_gains_db
        highpass_gain = _compute_highpass_gain(frequencies_hz, low_cutoff_hz, 4)
        lowpass_gain = _compute_lowpass_gain(frequencies_hz, high_cutoff_hz, 8)
        return 10 ** (gain_db / 20) * highpass_gain * lowpass_gain

    return design_fir(compute_gain, sample_rate)


def _simulate_telephone_channel(audio: Audio, rng: np.random.Generator) -> Audio:
    """Return `audio` at 8 kHz, after a flat telephone band and mu-law quantization to between 5 and 8 bits."""
    low_cutoff_hz = rng.uniform(100, 400)
    high_cutoff_hz = rng.uniform(3200, 3900)
    level_count = 2 ** rng.uniform(4, 7)  # for each sign
    highpass_order = int(rng.integers(2, 7))

    def compute_gain(frequencies_hz: Array) -> Array:
        highpass_gain = _compute_highpass_gain(frequencies_hz, low_cutoff_hz, highpass_order)
        return highpass_gain * _compute_lowpass_gain(frequencies_hz, high_cutoff_hz, 12)

    taps = design_fir(compute_gain, TELEPHONE_SAMPLE_RATE, _FILTER_SECONDS)
    samples = apply_fir(audio.to_sample_rate(TELEPHONE_SAMPLE_RATE).samples, taps)
    full_scale = np.abs(samples).max(initial=1e-3) * rng.uniform(1, 4)
    linear_step = np.float32(full_scale / 255)
    codes = np.rint(np.log1p(np.abs(samples) / linear_step) * np.float32(level_count / np.log(256)))
    magnitudes = np.expm1(codes * np.float32(np.log(256) / level_count)) * linear_step
    return Audio(np.copysign(magnitudes, samples), TELEPHONE_SAMPLE_RATE)
