"""Locating the entries of a Kaldi table, in an archive (.ark) or through a script file (.scp)."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, NamedTuple, NoReturn

from snrplda.arrays import Array
from snrplda.errors import InputError
from snrplda.io import matrices
from snrplda.io.files import read_table
from snrplda.io.input_files import open_seekable

import numpy as np

_KEY_PATTERN = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\S+)[ \t]")  # after an optional byte order mark
_RANGES_PATTERN = re.compile(r"(.*)\[(\d+:\d+|:?)(?:,(\d+:\d+|:?))?\]")  # LOCATION[ROWS] or LOCATION[ROWS,COLUMNS]
_LOOKAHEAD_BYTES = 1024  # must hold a key and the header after it
_BUFFER_BYTES = 1 << 17  # read at once from an archive of small entries
_MAX_SMALL_ENTRY_BYTES = _BUFFER_BYTES // 16
_NO_CACHED_HEADER = b"\0none"  # no valid entry starts with this
_ROW_RANGE_TOLERANCE = 3  # rows by which Kaldi lets a range overrun, since segment times are rounded


class Archive:
    """A file of entries. Each process opens it on demand, so that instances can be pickled.

    A stream is the exception: it is copied to a temporary file, which stays open.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._spool_file = None if os.path.isfile(name) else open_seekable(name)
        file_status = os.fstat(self._spool_file.fileno()) if self._spool_file else os.stat(name)
        self.byte_count = file_status.st_size
        self.version = (file_status.st_ino, file_status.st_mtime_ns)

    def get_descriptor(self) -> int:
        return (self._spool_file or _open_cached(self.name, self.version)).fileno()

    def __getstate__(self) -> object:
        if self._spool_file:
            raise InputError(f"a cluster job cannot read the stream `{self.name}`; write it to a file first")
        return vars(self)


@lru_cache(maxsize=64)
def _open_cached(name: str, version: object) -> IO[bytes]:
    """`version` is only part of the cache key, so that a replaced file is opened again."""
    return open(name, "rb", buffering=0)


class TableEntry(NamedTuple):
    """The location of one matrix or vector, whose values are read on demand."""

    key: str
    archive: Archive
    offset: int  # of the header, in bytes
    layout: matrices.EntryLayout
    ranges: tuple[slice, ...] = ()  # the rows and columns that a script file selects

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape after `ranges` are applied."""
        if not self.ranges:
            return self.layout.shape
        sliced_shape = tuple(len(range(size)[axis_slice]) for size, axis_slice in zip(self.layout.shape, self.ranges))
        return sliced_shape + self.layout.shape[len(sliced_shape) :]

    def read_unchecked_array(self) -> Array:
        """Return the values in their stored precision, which may include NaN and infinity."""
        content = os.pread(self.archive.get_descriptor(), self.layout.byte_count, self.offset)
        return matrices.decode_array(content, self.layout)[self.ranges]

    @np.errstate(over="ignore")  # a double that overflows float32 is rejected as infinite
    def read_array(self) -> Array:
        """Return the values as float32. Raise InputError unless all are finite."""
        array = self.read_unchecked_array().astype(np.float32, copy=False)
        if not np.isfinite(array).all():
            self.raise_input_error("holds NaN or infinity; compute it again or remove it")
        return array

    def raise_input_error(self, reason: str) -> NoReturn:
        """`reason` continues a sentence whose subject is the key."""
        raise InputError(f"{self.archive.name}: {self.key} {reason}")


def scan_archive(archive_name: str) -> Iterator[TableEntry | InputError]:
    """Yield the entries of an archive in order.

    An invalid entry yields an error and ends the scan, since the offset of the next entry is then unknown.
    """
    archive = Archive(archive_name)
    descriptor = archive.get_descriptor()
    buffer = b""
    buffer_offset = 0  # of `buffer` in the file
    key_start = 0  # of the next entry in `buffer`
    # These describe the previous entry.
    key = "the start"
    layout = matrices.make_float_vector_layout(0)
    cached_header = _NO_CACHED_HEADER
    while True:
        if key_start + _LOOKAHEAD_BYTES > len(buffer):
            buffer_offset += key_start
            key_start = 0
            read_size = _BUFFER_BYTES if layout.byte_count < _MAX_SMALL_ENTRY_BYTES else _LOOKAHEAD_BYTES
            buffer = os.pread(descriptor, read_size, buffer_offset)
        lookahead_end = key_start + _LOOKAHEAD_BYTES
        key_match = _KEY_PATTERN.match(buffer, key_start, lookahead_end)
        if not key_match:
            if buffer[key_start:lookahead_end].strip():
                yield InputError(f"{archive.name}: truncated or damaged after {key}; write the archive again")
            return
        key = key_match[1].decode("utf-8", "replace")
        header_start = key_match.end()
        offset = buffer_offset + header_start
        if not buffer.startswith(cached_header, header_start) or offset + layout.byte_count > archive.byte_count:
            leading_bytes = buffer[header_start:lookahead_end]
            try:
                layout = matrices.read_layout(descriptor, offset, leading_bytes, archive.byte_count)
            except InputError as error:
                yield InputError(f"{archive.name}: {key}: {error}")
                return
            # All vectors of a table have the same header, which need not be parsed again.
            is_binary_vector = layout.encoding == "plain" and len(layout.shape) == 1
            cached_header = leading_bytes[: matrices.VECTOR_HEADER_BYTES] if is_binary_vector else _NO_CACHED_HEADER
        yield TableEntry(key, archive, offset, layout)
        key_start = header_start + layout.byte_count


def scan_script(script_name: str) -> Iterator[TableEntry | InputError]:
    """Yield an entry or an error for each line of a script file: `KEY ARCHIVE[:OFFSET][RANGES]`."""
    archives: dict[str, Archive] = {}
    for key, location in read_table(script_name).items():
        ranges_match = _RANGES_PATTERN.fullmatch(location) if location.endswith("]") else None
        address = ranges_match[1] if ranges_match else location
        archive_name, colon, offset_text = address.rpartition(":")
        if colon and offset_text.isdecimal():
            offset = int(offset_text)
        else:
            archive_name = address
            offset = 0
        try:
            if archive_name not in archives:
                archives[archive_name] = Archive(archive_name)
            archive = archives[archive_name]
            descriptor = archive.get_descriptor()
            leading_bytes = os.pread(descriptor, matrices.MAX_HEADER_BYTES, min(offset, archive.byte_count))
            if not leading_bytes:
                raise InputError("truncated: the file ends before this entry; write it again")
            layout = matrices.read_layout(descriptor, offset, leading_bytes, archive.byte_count)
            ranges = _parse_ranges(ranges_match[2], ranges_match[3], layout.shape) if ranges_match else ()
        except (InputError, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            yield InputError(f"{script_name}: {key} ({location}): {reason}")
        else:
            yield TableEntry(key, archive, offset, layout, ranges)


def _parse_ranges(row_range: str, column_range: str | None, shape: tuple[int, ...]) -> tuple[slice, ...]:
    """Return one slice for each axis of `shape`."""
    row_slice = _parse_range(row_range, shape[0], _ROW_RANGE_TOLERANCE)
    if len(shape) == 1:
        return (row_slice,)
    return row_slice, _parse_range(column_range, shape[1], tolerance=0)


def _parse_range(text: str | None, size: int, tolerance: int) -> slice:
    """Convert Kaldi's `FIRST:LAST`, which includes LAST, to a slice. LAST may overrun `size` by `tolerance`."""
    if not text or text == ":":
        return slice(None)
    first, last = map(int, text.split(":"))
    if first > last or first >= size or last >= size + tolerance:
        raise InputError(f"the range {text} does not lie within 0:{size - 1}")
    return slice(first, last + 1)
