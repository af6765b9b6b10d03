"""Container structure that the decoders do not report: truncation, and files that are concatenations of files."""

import io
import mmap
import os
import re
import shlex
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise
from typing import IO

from snrplda.errors import InputError

Content = bytes | mmap.mmap

HEAD_BYTES = 1024
MAX_MISSING_SECONDS = 0.25  # by which an Ogg file may fall short of the length that it states
_UNKNOWN_LENGTH = 0x7FFF0000  # streaming writers put 0, or at least this value, in a size field
_SIZE_TOLERANCE_BYTES = 64  # some writers count the header as data
_SIZE_MISMATCH = re.compile(r"^ *(?:Riff size|riff|SSND|Data Size) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
_MIN_CACHED_BYTES = 1 << 20  # a larger file is scanned once, not once per segment
_FLAC_HEADER = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22")  # the signature, then a STREAMINFO block
_SPHERE_HEADER_BYTES = 1024
_OGG_TAIL_BYTES = 1 << 16  # exceeds the maximum page size
_MATROSKA_SEGMENT_ID = b"\x18\x53\x80\x67"
_OGG_FIRST_PAGE = re.compile(rb"OggS\x00\x02\x00{8}")  # the beginning-of-stream flag, and granule position 0
_MPEG_SYNC = re.compile(rb"\xff[\xe0-\xff]")
_ID3V1_TAG = rb"TAG[^\x01-\x1f]{93}.{32}(?=\xff[\xe0-\xff])"
_ID3V2_HEADER = rb"ID3[\x02-\x04]\x00.[\x00-\x7f]{4}"
_XING_HEADER = rb"\xff[\xe0-\xff].{2,4}\x00{7,32}(?:Xing|Info)"
_MP3_BOUNDARY = re.compile(b"|".join([_ID3V1_TAG, _ID3V2_HEADER, _XING_HEADER]), re.DOTALL)
_XING_BYTE_COUNT = re.compile(_XING_HEADER + rb"\x00{3}[\x03\x07\x0b\x0f].{4}(.{4})", re.DOTALL)


def read_range(file: IO[bytes], offset: int, byte_count: int = -1) -> bytes:
    file.seek(offset)
    return file.read(byte_count)


@contextmanager
def map_file(path: str) -> Iterator[Content]:
    """Yield the content of `path`. A memory map has no file position, which forked workers could share."""
    with open(path, "rb", buffering=0) as file:
        if not os.fstat(file.fileno()).st_size:  # mmap rejects an empty file
            yield b""
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            yield content


def make_truncation_error(detail: str) -> InputError:
    return InputError(f"the audio is truncated ({detail}); copy or convert it again")


def split_concatenation(file: IO[bytes], head: bytes, file_size: int, path: str | None) -> list[bytes]:
    """Return the members of a concatenation of WAV, FLAC, Ogg or MP3 files, or [] for a single file.

    libsndfile decodes only the first member. `head` is the first HEAD_BYTES of `file`, and `path` its path, if any.
    """
    if head.startswith(b"RIFF"):
        offsets = _find_wav_offsets(file, head, file_size)
    elif not head.startswith((b"OggS", b"fLaC")):
        members = _split_mp3(read_range(file, 0)) if is_unsized_mpeg(file, head) else []
        return members if len(members) > 1 else []
    elif path and file_size >= _MIN_CACHED_BYTES:
        offsets = _find_cached_offsets(path, (file_size, os.stat(path).st_mtime_ns))
    else:
        offsets = _find_xiph_offsets(read_range(file, 0))
    if not offsets:
        return []
    return [read_range(file, start, end - start) for start, end in pairwise([0, *offsets, file_size])]


def is_unsized_mpeg(file: IO[bytes], head: bytes) -> bool:
    """Return whether `file` is MPEG audio without a Xing header that covers all its frames."""
    if not head.startswith((b"ID3", b"\xff")):
        return False
    start = _get_tag_size(head)
    first_frame = read_range(file, start, 64)
    if xing := _XING_BYTE_COUNT.match(first_frame):
        trailer = read_range(file, start + int.from_bytes(xing[1]))
        return bool(_MPEG_SYNC.search(trailer))
    return not first_frame.startswith((b"fLaC", b"RIFF"))


def check_container(file: IO[bytes], head: bytes, file_size: int, source: str) -> IO[bytes]:
    """Reject truncation that the decoders ignore. Return `file`, or a copy with a corrected WAV header."""
    if head.startswith(b"RIFF"):
        return _check_wav(file, head, file_size)
    if head.startswith(b"NIST_1A"):
        _check_sphere(head, file_size, source)
    elif head.startswith(b"OggS"):
        _check_ogg(read_range(file, max(file_size - _OGG_TAIL_BYTES, 0)))
    elif head.startswith(b"\x1a\x45\xdf\xa3"):
        _check_matroska(head, file_size)
    elif head.startswith(b"RF64") and not any(head[28:36]) and file_size > len(head):
        raise InputError("this RF64 file was streamed and states no length; write it as plain WAV")
    return file


def check_sndfile_log(log: str) -> None:
    """Raise InputError if libsndfile's `log` reports a header that states more bytes than the file has."""
    for match in _SIZE_MISMATCH.finditer(log):
        stated_size, actual_size = map(int, match.groups())
        is_placeholder = _UNKNOWN_LENGTH <= stated_size < 1 << 32
        if actual_size + _SIZE_TOLERANCE_BYTES < stated_size and not is_placeholder:
            raise make_truncation_error(f"{actual_size} of {stated_size} bytes")


def _check_wav(file: IO[bytes], head: bytes, file_size: int) -> IO[bytes]:
    """Return `file`, or a corrected copy in memory if the size of its data chunk is a placeholder or slightly high."""
    offset = 12
    while offset + 8 <= file_size:
        chunk_header = head[offset : offset + 8] if offset + 8 <= len(head) else read_range(file, offset, 8)
        chunk_id, stated_size = struct.unpack("<4sI", chunk_header)
        offset += 8
        if chunk_id != b"data":
            offset += stated_size + stated_size % 2
            continue
        actual_size = file_size - offset
        if 0 < stated_size <= actual_size or stated_size == actual_size:
            return file
        if actual_size + _SIZE_TOLERANCE_BYTES < stated_size < _UNKNOWN_LENGTH:
            raise make_truncation_error(f"{actual_size} of {stated_size} bytes")
        data = bytearray(read_range(file, 0))
        struct.pack_into("<I", data, 4, file_size - 8)
        struct.pack_into("<I", data, offset - 4, actual_size)
        return io.BytesIO(data)
    raise make_truncation_error("the file ends inside its header")


def _check_sphere(head: bytes, file_size: int, source: str) -> None:
    if b"shorten" in head:
        entry = f"ID sph2pipe -f wav -p -c 1 {shlex.quote(source)} |"
        raise InputError(f"shorten-coded SPHERE needs sph2pipe; write this in wav.scp (-c 2 for channel B): {entry}")
    fields = dict(re.findall(rb"(\w+) -\w+ (\d+)", head))
    sample_count = int(fields.get(b"sample_count", 0))
    bytes_per_sample = int(fields.get(b"sample_n_bytes", 1))
    channel_count = int(fields.get(b"channel_count", 1))
    stated_size = sample_count * bytes_per_sample * channel_count
    actual_size = file_size - _SPHERE_HEADER_BYTES
    if actual_size < stated_size:
        raise make_truncation_error(f"{actual_size} of {stated_size} bytes")


def _check_ogg(tail: bytes) -> None:
    # Voice notes often lack the flag that marks the last page, so only an incomplete page indicates truncation.
    offset = tail.rfind(b"OggS\0")
    if offset < 0 or _find_page_end(tail, offset) > len(tail):
        raise make_truncation_error("its last page is incomplete")


def _check_matroska(head: bytes, file_size: int) -> None:
    """Compare `file_size` with the Segment's size: a variable-length integer, with all value bits set if streamed."""
    field = head.partition(_MATROSKA_SEGMENT_ID)[2]
    if not field:
        raise make_truncation_error("the file ends inside its header")
    field_width = 9 - field[0].bit_length()
    value_mask = (1 << 7 * field_width) - 1
    segment_size = int.from_bytes(field[:field_width]) & value_mask
    expected_size = len(head) - len(field) + field_width + segment_size
    if segment_size != value_mask and file_size < expected_size:
        raise make_truncation_error(f"{file_size} of {expected_size} bytes")


def _find_page_end(data: Content, page_offset: int) -> int:
    """Return the offset that follows the Ogg page at `page_offset`."""
    table_offset = page_offset + 27
    segment_count = int.from_bytes(data[table_offset - 1 : table_offset])
    return table_offset + segment_count + sum(data[table_offset : table_offset + segment_count])


def _get_tag_size(header: bytes) -> int:
    """Return the size in bytes of the ID3 tag that starts with `header`, or 0 if there is no tag."""
    if header.startswith(b"ID3"):
        return 10 + sum(byte << 7 * index for index, byte in enumerate(reversed(header[6:10])))
    return 128 if header.startswith(b"TAG") else 0


def _find_wav_offsets(file: IO[bytes], header: bytes, file_size: int) -> list[int]:
    """Return the offset of each member but the first."""
    offsets = []
    offset = 0
    while (offset := offset + 8 + int.from_bytes(header[4:8], "little")) < file_size:
        header = read_range(file, offset, 8)
        if not header.startswith(b"RIFF"):
            break
        offsets.append(offset)
    return offsets


def _find_xiph_offsets(data: Content) -> list[int]:
    """Return the offset of each member but the first, in FLAC or Ogg `data`."""
    if data[:4] == b"fLaC":
        return [match.start() for match in _FLAC_HEADER.finditer(data, 1)]
    first_pages = [match.start() for match in _OGG_FIRST_PAGE.finditer(data)]
    # Adjacent first pages belong to multiplexed streams of one member.
    return [offset for previous, offset in pairwise(first_pages) if offset != _find_page_end(data, previous)]


@lru_cache(maxsize=4096)
def _find_cached_offsets(path: str, version: tuple[int, int]) -> list[int]:
    """Return the member offsets in a FLAC or Ogg file. `version`, its size and mtime, is only a cache key."""
    with map_file(path) as data:
        return _find_xiph_offsets(data)


def _split_mp3(data: bytes) -> list[bytes]:
    """Split at each ID3 tag, which is dropped, and before each Xing header."""
    members = []
    start = 0
    for match in _MP3_BOUNDARY.finditer(data):
        if match.start() >= start:
            members.append(data[start : match.start()])
            start = match.start() + _get_tag_size(match[0])
    members.append(data[start:])
    return [member for member in members if _MPEG_SYNC.search(member)]
