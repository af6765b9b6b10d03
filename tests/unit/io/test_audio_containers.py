"""Concatenated files, timestamps, codecs inside WAV, and audio input without temporary files or POSIX-only calls."""

import errno
import io
import os
import tempfile

from snrplda.errors import InputError
from snrplda.io import audio_decoder
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.audio_decoder import AudioHeader, read_samples
from snrplda.io.audio_input import read_audio_input
from snrplda.io.audio_tables import open_audio_table

import av
import numpy as np
import pytest
import soundfile
from data_helpers import make_tone

SAMPLE_RATE = 16000
FORMAT_OPTIONS = {
    "wav": {"format": "WAV"},
    "flac": {"format": "FLAC"},
    "vorbis": {"format": "OGG"},
    "opus": {"format": "OGG", "subtype": "OPUS"},
    "mp3": {"format": "MP3"},
}
ID3V1_TAG = b"TAG" + b"title".ljust(124, b"\0") + b"\xff"


def encode_with_soundfile(samples, format_name="wav", sample_rate=SAMPLE_RATE):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, sample_rate, **FORMAT_OPTIONS[format_name])
    return buffer.getvalue()


def encode_with_av(
    samples, muxer, codec, sample_rate=SAMPLE_RATE, delays=(0, 0), video_seconds=0, bit_rate=32000, **options
):
    """Return a file's content. `delays` are seconds added to the timestamps of the first and second half."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", muxer, options=options) as container:
        audio = container.add_stream(codec, rate=sample_rate, layout="mono", bit_rate=bit_rate)
        video = container.add_stream("libvpx", rate=1, width=16, height=16) if video_seconds else None
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
        frame.rate = sample_rate
        frame.pts = 0
        packets = [*audio.encode(frame), *audio.encode(None)]
        for index, packet in enumerate(packets):
            packet.pts += round(delays[2 * index // len(packets)] / packet.time_base)
            packet.dts = packet.pts
        container.mux(packets)
        if video:
            for _ in range(video_seconds):
                container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
            container.mux(video.encode(None))
    return buffer.getvalue()


def make_id3v2_tag(payload):
    size_field = bytes(len(payload) >> shift & 0x7F for shift in (21, 14, 7, 0))
    return b"ID3\x04\0\0" + size_field + payload


def find_peak_frequency(samples, sample_rate):
    return np.abs(np.fft.rfft(samples[:, 0])).argmax() * sample_rate / len(samples)


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="recording"):
        (tmp_path / name).write_bytes(content)
        return str(tmp_path / name)

    return write_content


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("format_name", FORMAT_OPTIONS)
def test_concatenation_decodes_to_its_concatenated_members(write_file, format_name, seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(8000, 24000, rng.integers(2, 5))
    members = [encode_with_soundfile(rng.uniform(-0.3, 0.3, length), format_name) for length in lengths]
    members.append(members[0])  # repeats an Ogg serial number
    expected = np.concatenate([soundfile.read(io.BytesIO(member), always_2d=True)[0] for member in members]) * 32768
    path = write_file(b"".join(members))

    samples, _ = read_samples(path)
    np.testing.assert_allclose(samples, expected, atol=0.02)
    assert Utterance("u", path).read_header() == AudioHeader(SAMPLE_RATE, 1, (lengths.sum() + lengths[0]) / SAMPLE_RATE)
    start = lengths[0] - 1000
    end = lengths[0] + 7000
    assert np.array_equal(read_samples(path, start / SAMPLE_RATE, end / SAMPLE_RATE)[0], samples[start:end])


@pytest.mark.parametrize("truncated_index", [0, 1])
@pytest.mark.parametrize("format_name", ["flac", "vorbis", "opus", "mp3"])
def test_concatenation_with_truncated_member_is_rejected(write_file, format_name, truncated_index):
    members = [encode_with_soundfile(np.random.default_rng(0).uniform(-0.3, 0.3, 48000), format_name)] * 2
    members[truncated_index] = members[0][: len(members[0]) * 7 // 10]
    with pytest.raises(InputError, match="truncated"):
        read_samples(write_file(b"".join(members)))


def test_large_file_is_scanned_again_after_append(write_file):
    member = encode_with_soundfile(np.random.default_rng(0).uniform(-0.9, 0.9, 40 * SAMPLE_RATE), "flac")
    assert len(member) > 1 << 20
    assert Utterance("u", write_file(member)).read_header().duration_seconds == 40
    assert Utterance("u", write_file(member * 2)).read_header().duration_seconds == 80


def test_tags_between_mp3_members_are_not_decoded(write_file):
    member = encode_with_soundfile(make_tone(1, SAMPLE_RATE), "mp3")
    tag = make_id3v2_tag(np.random.default_rng(0).bytes(5000) + member[:500])
    expected = np.tile(read_samples(write_file(member))[0], (2, 1))
    assert np.array_equal(read_samples(write_file((tag + member + ID3V1_TAG) * 2 + tag))[0], expected)


@pytest.mark.parametrize("separator", [b"", ID3V1_TAG], ids=["untagged", "ID3v1"])
@pytest.mark.parametrize("step", [1, -1])
def test_mp3_member_without_xing_header_is_decoded(write_file, separator, step):
    sized = encode_with_soundfile(make_tone(2, SAMPLE_RATE, 440), "mp3")
    unsized = encode_with_av(make_tone(2, SAMPLE_RATE, 880), "mp3", "libmp3lame", write_xing="0", id3v2_version="0")
    samples, _ = read_samples(write_file(separator.join([sized, unsized][::step])))
    assert len(samples) / SAMPLE_RATE == pytest.approx(4.1, abs=0.1)
    frequencies = [find_peak_frequency(half, SAMPLE_RATE) for half in (samples[:16000], samples[-16000:])]
    assert frequencies == [440, 880][::step]


def test_mp3_segment_equals_slice_of_whole_file(write_file):
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, 80000)
    path = write_file(encode_with_av(noise, "mp3", "libmp3lame", bit_rate=16000))
    samples, _ = read_samples(path)
    for start in range(4000, 72000, 4000):
        segment, _ = read_samples(path, start / SAMPLE_RATE, start / SAMPLE_RATE + 0.5)
        np.testing.assert_allclose(segment, samples[start : start + 8000], atol=0.05)


def test_members_are_converted_to_highest_rate_and_channel_count(write_file):
    stereo = np.c_[make_tone(1, SAMPLE_RATE, 880), np.zeros(SAMPLE_RATE)]
    path = write_file(encode_with_soundfile(make_tone(1, 8000), sample_rate=8000) + encode_with_soundfile(stereo))
    expected = np.r_[np.c_[make_tone(1, SAMPLE_RATE), make_tone(1, SAMPLE_RATE)], stereo] * 32768
    samples, _ = read_samples(path)
    assert Utterance("u", path).read_header() == AudioHeader(SAMPLE_RATE, 2, 2)
    np.testing.assert_allclose(samples[200:15800], expected[200:15800], atol=10)
    np.testing.assert_allclose(samples[16000:], expected[16000:], atol=1)


def test_incompatible_channel_counts_are_rejected(write_file):
    path = write_file(b"".join(encode_with_soundfile(np.zeros((100, channel_count))) for channel_count in (2, 3)))
    with pytest.raises(InputError, match="both 2 and 3 channels"):
        read_samples(path)


def test_sample_limit_applies_to_sum_of_members(write_file, monkeypatch):
    monkeypatch.setattr(audio_decoder, "MAX_SAMPLES", 20000)
    with pytest.raises(InputError, match="limit of 20000 samples"):
        read_samples(write_file(encode_with_soundfile(make_tone(1, SAMPLE_RATE), "opus") * 2))


@pytest.mark.parametrize("sample_rates", [(16000, 32000), (32000, 16000)])
def test_aac_rate_change_preserves_duration_and_pitch(write_file, sample_rates):
    members = [encode_with_av(make_tone(2, sample_rate), "adts", "aac", sample_rate) for sample_rate in sample_rates]
    path = write_file(b"".join(members))
    samples, sample_rate = read_samples(path)
    assert Utterance("u", path).read_header() == AudioHeader(32000, 1, pytest.approx(4.1, abs=0.1))
    assert find_peak_frequency(samples[:32000], sample_rate) == 440
    assert find_peak_frequency(samples[-32000:], sample_rate) == 440


@pytest.mark.parametrize(
    ("muxer", "codec", "options"),
    [
        ("webm", "libopus", {"video_seconds": 9}),
        ("matroska", "aac", {"video_seconds": 9}),
        ("webm", "libopus", {"delays": (7, 7)}),
        ("webm", "libopus", {"delays": (0, 3)}),
        ("mp4", "aac", {"delays": (0, 3), "movflags": "frag_keyframe+empty_moov"}),
        ("wav", "libmp3lame", {}),
        ("wav", "g722", {}),
        ("wav", "g726", {"sample_rate": 8000}),
    ],
)
def test_complete_file_is_decoded_and_its_prefix_rejected(write_file, muxer, codec, options):
    content = encode_with_av(make_tone(4, options.get("sample_rate", SAMPLE_RATE)), muxer, codec, **options)
    path = write_file(content)
    samples, sample_rate = read_samples(path)
    assert len(samples) / sample_rate == pytest.approx(4.05, abs=0.07)
    assert Utterance("u", path).read_header().duration_seconds == len(samples) / sample_rate
    assert find_peak_frequency(read_samples(path, 2.5, 3.5)[0], sample_rate) == 440
    for size in np.random.default_rng(0).integers(100, len(content) - 200, 10):
        with pytest.raises(InputError, match="truncated"):
            read_samples(write_file(content[:size]))


def test_streamed_webm_is_decoded(write_file):
    path = write_file(encode_with_av(make_tone(2, SAMPLE_RATE), "webm", "libopus", live="1"))
    assert Utterance("u", path).read_header().duration_seconds == pytest.approx(2, abs=0.03)


def test_mp4_truncated_at_packet_boundary_is_rejected(tmp_path, write_file):
    path = tmp_path / "complete.mov"
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("aac", rate=SAMPLE_RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(make_tone(10, SAMPLE_RATE).astype(np.float32)[None], "flt", "mono")
        frame.rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    with av.open(path) as container:
        packet_offsets = [packet.pos for packet in container.demux() if packet.size]
    with pytest.raises(InputError, match="truncated"):
        read_samples(write_file(path.read_bytes()[: packet_offsets[-3]]))


@pytest.mark.parametrize("suffix", [".raw", ".gsm", ".au", ".mp3", ".m3u8"])
def test_suffix_does_not_select_format(write_file, suffix):
    samples = np.arange(16000, dtype=np.int16)
    assert np.array_equal(read_samples(write_file(encode_with_soundfile(samples), f"a{suffix}"))[0][:, 0], samples)
    with pytest.raises(InputError, match="not readable as audio"):
        read_samples(write_file(b"<html>not found</html>" * 500, f"b{suffix}"))


@pytest.fixture
def full_temporary_directory(monkeypatch):
    def raise_no_space(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tempfile, "TemporaryFile", raise_no_space)
    monkeypatch.setattr(tempfile, "NamedTemporaryFile", raise_no_space)


@pytest.mark.usefixtures("full_temporary_directory")
@pytest.mark.parametrize("wrapper", [bytes, bytearray, memoryview, io.BytesIO])
def test_upload_needs_no_temporary_file(wrapper):
    samples = np.random.default_rng(0).integers(-9000, 9000, 100000, np.int16)
    assert np.array_equal(read_audio_input(wrapper(encode_with_soundfile(samples)), 0, -1).audio.samples, samples)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_upload_with_truncated_header_raises_only_input_error():
    buffer = io.BytesIO()
    soundfile.write(buffer, make_tone(), 8000, format="AIFF")
    for size in range(1, 54):
        with pytest.raises(InputError):
            read_audio_input(buffer.getvalue()[:size], 0, -1)


@pytest.mark.usefixtures("full_temporary_directory")
def test_archive_needs_no_temporary_file_or_pread(write_file, monkeypatch):
    monkeypatch.delattr(os, "pread")
    expected = np.random.default_rng(0).integers(-9000, 9000, (40, 800), np.int16)
    path = write_file(b"".join(b"u%d " % index + encode_with_soundfile(row) for index, row in enumerate(expected)))
    utterances = open_audio_table(f"ark:{path}", AudioOptions()).utterances
    assert np.array_equal([utterance.read().samples for utterance in utterances], expected)


@pytest.mark.usefixtures("full_temporary_directory")
def test_pipe_reports_full_temporary_directory():
    with pytest.raises(InputError, match=r"No space left.*TMPDIR"):
        read_samples("echo audio |")


@pytest.mark.parametrize("format_name", [*FORMAT_OPTIONS, "webm"])
def test_file_is_read_without_pread_or_dup(write_file, monkeypatch, format_name):
    samples = make_tone(1, SAMPLE_RATE)
    if format_name == "webm":
        path = write_file(encode_with_av(samples, "webm", "libopus"))
    else:
        path = write_file(encode_with_soundfile(samples, format_name))
    with monkeypatch.context() as patch:
        patch.delattr(os, "pread")
        patch.delattr(os, "dup")
        actual, sample_rate = read_samples(path)
    assert find_peak_frequency(actual[:sample_rate], sample_rate) == 440
