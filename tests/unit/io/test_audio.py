"""Reading audio: formats, pipes, segments and channels, both valid and corrupt."""

import os
import shlex
import struct
import threading

from snrplda.data.noise_sources import list_noises
from snrplda.errors import InputError
from snrplda.io import audio_decoder
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.datadir import DataDir
from snrplda.runtime.jobs import Jobs

import av
import numpy as np
import pytest
from data_helpers import make_data_dir, make_tone, write_audio

# name: (suffix, soundfile's options, maximum error relative to the peak)
FORMATS = {
    "16-bit": ("wav", {"subtype": "PCM_16"}, 2e-4),
    "24-bit": ("wav", {"subtype": "PCM_24"}, 1e-6),
    "extensible": ("wav", {"subtype": "PCM_24", "format": "WAVEX"}, 1e-6),
    "float": ("wav", {"subtype": "FLOAT"}, 1e-6),
    "mu-law": ("wav", {"subtype": "ULAW"}, 0.04),
    "A-law": ("wav", {"subtype": "ALAW"}, 0.04),
    "FLAC": ("flac", {}, 2e-4),
    "Vorbis": ("ogg", {}, 0.1),
    "Opus": ("opus", {"format": "OGG", "subtype": "OPUS"}, 0.2),
    "MP3": ("mp3", {}, 0.2),
    "SPHERE": ("sph", {"format": "NIST", "subtype": "PCM_16"}, 2e-4),
    "mu-law SPHERE": ("sph", {"format": "NIST", "subtype": "ULAW"}, 0.04),
}
RAMP = np.arange(16000, dtype=np.int16)  # two seconds, in which each sample equals its index


def read_audio(source, start=0.0, end=-1.0, channel=-1):
    return Utterance("utt7", str(source), start, end, channel).read()


def make_cat_pipe(path):
    return f"cat {shlex.quote(str(path))} |"


def truncate_file(path, size):
    path.write_bytes(path.read_bytes()[:size])


def write_with_av(path, codec, samples, sample_rate=16000, **muxer_options):
    with av.open(str(path), "w", options=muxer_options) as container:
        stream = container.add_stream(codec, rate=sample_rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
        frame.rate = sample_rate
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.fixture
def ramp_path(tmp_path):
    return write_audio(tmp_path / "ramp.wav", RAMP)


@pytest.mark.parametrize("format_name", FORMATS)
def test_every_format_is_read_on_16_bit_scale(tmp_path, format_name):
    suffix, options, tolerance = FORMATS[format_name]
    samples, sample_rate = read_audio(write_audio(tmp_path / f"a.{suffix}", make_tone(), **options))
    assert (sample_rate, len(samples), samples.dtype) == (8000, 8000, np.float32)
    assert np.abs(samples - 32768 * make_tone())[1000:-1000].max() < tolerance * 8192


@pytest.mark.parametrize("format_name", FORMATS)
def test_truncation_error_names_utterance_id(tmp_path, format_name):
    suffix, options, _ = FORMATS[format_name]
    path = write_audio(tmp_path / f"a.{suffix}", np.random.default_rng(0).uniform(-0.3, 0.3, 40000), **options)
    truncate_file(path, path.stat().st_size * 7 // 10)
    with pytest.raises(InputError, match=r"utt7.*truncated"):
        read_audio(path)


@pytest.mark.parametrize("format_name", ["RF64", "W64", "AIFF", "AU"])
def test_truncation_in_uncommon_container_is_rejected(tmp_path, format_name):
    path = write_audio(tmp_path / "a", make_tone(), format=format_name)
    assert len(read_audio(path).samples) == 8000
    truncate_file(path, 8000)
    with pytest.raises(InputError, match="truncated"):
        read_audio(path)


@pytest.mark.parametrize("placeholder_size", [0, 0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_streamed_wav_is_read_completely(ramp_path, placeholder_size):
    content = bytearray(ramp_path.read_bytes())
    for offset in (4, content.index(b"data") + 4):
        struct.pack_into("<I", content, offset, placeholder_size)
    ramp_path.write_bytes(content)
    for source in (ramp_path, make_cat_pipe(ramp_path)):
        assert np.array_equal(read_audio(source).samples, RAMP)


def test_streamed_flac_is_read_completely(tmp_path):
    path = write_audio(tmp_path / "a.flac", RAMP)
    content = bytearray(path.read_bytes())
    content[22:26] = bytes(4)  # the sample count, which an encoder that writes to a pipe leaves at zero
    path.write_bytes(content)
    assert np.array_equal(read_audio(path).samples, RAMP)
    assert np.array_equal(read_audio(path, 1, 1.5).samples, RAMP[8000:12000])
    assert Utterance("u", str(path)).read_header().duration_seconds == 2
    with pytest.raises(InputError, match="lies past"):
        read_audio(path, 3, 4)


@pytest.mark.parametrize("step", [1, -1])
def test_variable_bit_rate_mp3_without_xing_header_is_read_completely(tmp_path, step):
    samples = np.r_[np.random.default_rng(0).uniform(-0.5, 0.5, 16000), np.zeros(16000)][::step]
    path = write_audio(tmp_path / "a.mp3", samples)
    content = path.read_bytes()
    second_frame_offset = content.index(content[:2], content.index(b"Xing"))
    path.write_bytes(content[second_frame_offset:])
    assert 32000 <= len(read_audio(path).samples) < 34000


def test_wav_with_slightly_overstated_size_is_read(ramp_path):
    content = bytearray(ramp_path.read_bytes())
    struct.pack_into("<I", content, content.index(b"data") + 4, RAMP.nbytes + 8)
    ramp_path.write_bytes(content)
    assert np.array_equal(read_audio(ramp_path).samples, RAMP)


def test_ogg_without_end_of_stream_flag_is_read(tmp_path):
    path = write_audio(tmp_path / "a.opus", make_tone(8, 16000), 16000, format="OGG", subtype="OPUS")
    truncate_file(path, path.read_bytes().rindex(b"OggS\0"))  # drops the page that has the flag
    assert len(read_audio(path).samples) > 6 * 16000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"RIFF\x24\0\0\0WAVEfmt ", "ends inside its header"),
        (b"<html>not found</html>", "not readable as audio"),
        (b"\xff" * 200000, "not readable as audio"),
        (b"NIST_1A\n 1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\n".ljust(2000), "sph2pipe -f wav -p -c 1 /"),
    ],
    ids=["header", "html", "false MP3", "shorten"],
)
def test_undecodable_file_raises_specific_error(tmp_path, content, message):
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(InputError, match=f"utt7.*{message}"):
        read_audio(tmp_path / "a.wav")


def test_invalid_source_raises_specific_error(tmp_path):
    nan_path = write_audio(tmp_path / "nan.wav", np.array([0, np.nan]), subtype="FLOAT")
    messages_by_source = {tmp_path / "absent.wav": "No such file", tmp_path: "not an audio file", nan_path: "NaN"}
    for source, message in messages_by_source.items():
        with pytest.raises(InputError, match=f"utt7.*{message}"):
            read_audio(source)


def test_sample_rate_below_minimum_is_rejected(tmp_path):
    with pytest.raises(InputError, match="1 Hz cannot hold speech"):
        read_audio(write_audio(tmp_path / "a.wav", make_tone(), 1))


def test_empty_file_has_no_samples(tmp_path):
    (tmp_path / "empty.wav").touch()
    assert len(read_audio(tmp_path / "empty.wav").samples) == 0
    assert len(read_audio(write_audio(tmp_path / "header_only.wav", np.zeros(0))).samples) == 0


@pytest.mark.parametrize(
    "command_suffix", ["; echo disk on fire >&2; exit 3 |", "| (cat; echo disk on fire >&2; exit 3) | cat |"]
)
def test_pipe_that_fails_after_its_output_is_rejected(ramp_path, command_suffix):
    with pytest.raises(InputError, match=r"utt7.*status 3: disk on fire"):
        read_audio(make_cat_pipe(ramp_path).removesuffix("|") + command_suffix)


def test_pipe_without_output_is_rejected():
    with pytest.raises(InputError, match=r"utt7.*wrote no audio"):
        read_audio("true |")


def test_named_pipe_is_read(ramp_path, tmp_path):
    fifo_path = tmp_path / "fifo"
    os.mkfifo(fifo_path)
    threading.Thread(target=fifo_path.write_bytes, args=[ramp_path.read_bytes()], daemon=True).start()
    assert np.array_equal(read_audio(fifo_path).samples, RAMP)


def test_path_and_id_are_not_evaluated_by_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_audio(tmp_path / 'it\'s "a" $(touch ran) `touch ran`.wav', make_tone())
    (utterance,) = DataDir(make_data_dir(tmp_path / "data", wav_scp=f"$(touch${{IFS}}ran) {path}\n")).utterances()
    assert len(utterance.read().samples) == 8000
    assert not (tmp_path / "ran").exists()


def test_segments_of_one_recording_run_its_pipe_once(tmp_path, ramp_path):
    source = f"echo run >> {tmp_path}/run_log; {make_cat_pipe(ramp_path)}"
    segments = "c r 1.5 2.2\na r 0.25 0.5\nb r 1 -1\n"
    data_dir = DataDir(make_data_dir(tmp_path / "data", wav_scp=f"r {source}\n", segments=segments))
    segment_samples = [utterance.read().samples for utterance in data_dir.utterances()]
    spans = [(samples[0], samples[-1] + 1) for samples in segment_samples]
    assert spans == [(2000, 4000), (8000, 16000), (12000, 16000)]
    assert (tmp_path / "run_log").read_text() == "run\n"


def test_workers_do_not_share_file_position_of_cached_pipe(ramp_path):
    def read_first_sample(utterance):
        return int(utterance.read().samples[0])

    utterances = [Utterance(f"u{index}", make_cat_pipe(ramp_path), index / 1000, 2) for index in range(1000)]
    utterances[0].read_header()  # caches the pipe's output before the fork
    assert list(Jobs(nj=2).each(read_first_sample, utterances, max_batch_size=500)) == list(range(0, 8000, 8))
    assert np.array_equal(utterances[0].read().samples, RAMP)


@pytest.mark.parametrize(
    ("row", "message"), [("r 1 3", "lies past"), ("r 1 1", "START < END"), ("q 0 1", "recording q")]
)
def test_invalid_segment_is_rejected(tmp_path, ramp_path, row, message):
    path = make_data_dir(tmp_path / "data", wav_scp=f"r {ramp_path}\n", segments=f"u {row}\n")
    with pytest.raises(InputError, match=message):
        DataDir(path).utterances()[0].read()


def test_sample_limit_applies_to_segment_not_recording(ramp_path, monkeypatch):
    monkeypatch.setattr(audio_decoder, "MAX_SAMPLES", 10000)
    with pytest.raises(InputError, match="segments file"):
        read_audio(ramp_path)
    assert len(read_audio(ramp_path, 0, 1).samples) == 8000


def test_stereo_requires_channel_and_table_overrides_option(tmp_path):
    path = write_audio(tmp_path / "call.wav", np.tile(np.array([100, -200], np.int16), (800, 1)))
    wav_scp = f"a {path}\nb {path}\n"
    data_dir = DataDir(make_data_dir(tmp_path / "data", wav_scp=wav_scp, reco2file_and_channel="b call B\n"))
    with pytest.raises(InputError, match=r"2 channels.*--channel"):
        data_dir.utterances()[0].read()
    first, second = data_dir.utterances(AudioOptions(channel=0))
    assert first.read().samples.tolist() == [100] * 800
    assert [channel.samples.tolist() for channel in second.read_channel_pair()] == [[-200] * 800, [100] * 800]
    with pytest.raises(InputError, match="2 channels"):
        read_audio(path, channel=2)


def test_mixed_sample_rates_resample_to_most_common(tmp_path):
    wav_scp = ""
    for index, sample_rate in enumerate((44100, 8000, 8000)):
        path = write_audio(tmp_path / f"{index}.wav", make_tone(1, sample_rate), sample_rate)
        wav_scp += f"{index} {path}\n"
    data_dir = DataDir(make_data_dir(tmp_path / "data", wav_scp=wav_scp))
    assert data_dir.estimate_sample_rate() == 8000
    samples = data_dir.utterances()[0].read().to_sample_rate(8000).samples
    assert np.abs(samples - 32768 * make_tone())[200:-200].max() < 10


def test_noise_listing_skips_hidden_files_and_symlink_cycles(tmp_path):
    for name in ("b/two words.WAV", "a.flac", "._a.flac", ".git/c.wav"):
        write_audio(tmp_path / name, make_tone(0.1))
    (tmp_path / "b" / "up").symlink_to(tmp_path)
    assert [noise.id for noise in list_noises(tmp_path)] == ["a.flac", "b/two words.WAV"]


@pytest.mark.parametrize(
    ("filename", "codec", "muxer_options"),
    [("a.m4a", "aac", {"movflags": "faststart"}), ("a.m4a", "aac", {}), ("a.webm", "libopus", {})],
)
def test_m4a_and_webm_are_decoded_only_if_complete(tmp_path, filename, codec, muxer_options):
    path = write_with_av(tmp_path / filename, codec, make_tone(4, 16000), **muxer_options)
    samples = read_audio(path).to_sample_rate(16000).samples
    assert abs(len(samples) - 64000) < 2000
    assert np.abs(np.fft.rfft(samples[:16000])).argmax() == 440
    assert samples[8000:-8000].std() == pytest.approx(32768 * 0.25 / np.sqrt(2), rel=0.05)
    truncate_file(path, path.stat().st_size // 2)
    with pytest.raises(InputError, match="truncated"):
        read_audio(path)


def test_amr_is_decoded(tmp_path):
    frames = [b"\x3c" + np.random.default_rng(seed).bytes(31) for seed in range(50)]  # 20 ms each, at 12.2 kbit/s
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + b"".join(frames))
    samples, sample_rate = read_audio(tmp_path / "a.amr")
    assert (len(samples), sample_rate) == (8000, 8000)


def test_playlist_is_not_followed(tmp_path):
    write_with_av(tmp_path / "a.m4a", "aac", make_tone(1, 16000))
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile a.m4a\n")
    with pytest.raises(InputError, match="not readable as audio"):
        read_audio(tmp_path / "list.wav")
