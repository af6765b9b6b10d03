"""Encoding and decoding one Kaldi matrix or vector: binary, text or compressed.

This is the only module that imports kaldiio, for the two rare compression formats CM2 and CM3.
"""

import io
import os
import struct
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from snrplda.arrays import Array
from snrplda.errors import InputError

import numpy as np

BINARY_MARKER = b"\0B"
MAX_HEADER_BYTES = 32
VECTOR_HEADER_BYTES = 10  # the marker, a token and one size
_MATRIX_HEADER_BYTES = 15  # the marker, a token and two sizes
_MIN_TEXT_READ_BYTES = 1 << 13
_DTYPE_BY_LETTER: dict[bytes, np.dtype[Any]] = {b"F": np.dtype("<f4"), b"D": np.dtype("<f8")}

# token: (bytes per column header, bytes per value)
_COMPRESSION_FORMATS = {b"CM ": (8, 1), b"CM2 ": (0, 2), b"CM3 ": (0, 1)}
_CM_PREFIX = BINARY_MARKER + b"CM "
_GLOBAL_HEADER = struct.Struct("<ffii")  # minimum, range, row count, column count
_MAX_UINT16 = 65535
# In the CM format a value is a one-byte code. Each column stores the values of four codes, its knots, as uint16
# fractions of the global range. The other codes are interpolated linearly.
_KNOT_CODES = np.array([0, 64, 192, 255], np.float32)
_KNOT_WEIGHTS = np.array([np.interp(np.arange(256), _KNOT_CODES, row) for row in np.eye(4)], np.float32)  # (4, 256)

TableValue = Array | bytes | float  # bytes are a compressed matrix


class EntryLayout(NamedTuple):
    """How one matrix or vector is stored."""

    shape: tuple[int, ...]
    byte_count: int  # including the header
    encoding: Literal["plain", "compressed", "text"]


def make_float_vector_layout(length: int) -> EntryLayout:
    """Return the layout of a binary float32 vector of `length` values."""
    return _parse_binary_header(b"\0BFV \4" + struct.pack("<i", length))


def read_layout(descriptor: int, offset: int, leading_bytes: bytes, file_size: int) -> EntryLayout:
    """Return the layout of the entry that starts with `leading_bytes`, at `offset` in the file `descriptor`.

    The size in a binary header is checked against `file_size`, so a corrupt header causes no large allocation.
    """
    if leading_bytes[:2] != BINARY_MARKER:
        text = _read_text_entry(descriptor, offset, leading_bytes)
        return EntryLayout(_parse_text_entry(text).shape, len(text), "text")
    is_vector = leading_bytes[3:4] == b"V"
    try:
        layout = _parse_binary_header(leading_bytes[: VECTOR_HEADER_BYTES if is_vector else MAX_HEADER_BYTES])
    except struct.error:
        raise InputError("the archive ends inside this entry's header; write it again") from None
    remaining_byte_count = file_size - offset
    if min(layout.shape) < 0 or layout.byte_count > remaining_byte_count:
        shape_text = " x ".join(map(str, layout.shape))
        raise InputError(
            f"truncated or damaged: the header claims {shape_text} values, and {remaining_byte_count} bytes follow; "
            "write it again"
        )
    return layout


@lru_cache(maxsize=1)  # all vectors of a table have the same header
def _parse_binary_header(header: bytes) -> EntryLayout:
    token = header[2:5]
    if token in (b"FV ", b"DV "):
        (length,) = struct.unpack_from("<i", header, 6)
        byte_count = VECTOR_HEADER_BYTES + length * _DTYPE_BY_LETTER[token[:1]].itemsize
        return EntryLayout((length,), byte_count, "plain")
    if token in (b"FM ", b"DM "):
        row_count, column_count = struct.unpack_from("<ixi", header, 6)
        byte_count = _MATRIX_HEADER_BYTES + row_count * column_count * _DTYPE_BY_LETTER[token[:1]].itemsize
        return EntryLayout((row_count, column_count), byte_count, "plain")
    for token, (bytes_per_column, bytes_per_value) in _COMPRESSION_FORMATS.items():
        if header.startswith(token, len(BINARY_MARKER)):
            prefix_length = len(BINARY_MARKER) + len(token)
            _, _, row_count, column_count = _GLOBAL_HEADER.unpack_from(header, prefix_length)
            body_byte_count = column_count * bytes_per_column + row_count * column_count * bytes_per_value
            byte_count = prefix_length + _GLOBAL_HEADER.size + body_byte_count
            return EntryLayout((row_count, column_count), byte_count, "compressed")
    raise InputError("not a whole Kaldi matrix or vector of floats")


def _read_text_entry(descriptor: int, offset: int, leading_bytes: bytes) -> bytes:
    """Return the bytes from `offset` up to and including the closing bracket."""
    if not leading_bytes.lstrip().startswith(b"["):
        is_pickle = leading_bytes.startswith(b"PKL")
        description = "a Python pickle, which is never loaded" if is_pickle else "not a Kaldi matrix or vector"
        raise InputError(
            f"the entry is {description}; check the specifier (ark: or scp:) and how the table was written"
        )
    text = b""
    while (bracket_index := text.find(b"]")) < 0:
        chunk = os.pread(descriptor, max(len(text), _MIN_TEXT_READ_BYTES), offset + len(text))
        if not chunk:
            raise InputError("truncated: the entry has no closing ]; write it again")
        text += chunk
    return text[: bracket_index + 1]


def _parse_text_entry(text: bytes) -> Array:
    """Return the values in brackets. A single row is a vector, unless a line break precedes it."""
    body = text[text.index(b"[") + 1 : -1]
    rows = [row for row in map(bytes.split, body.splitlines()) if row]
    try:
        values = np.array([list(map(float, row)) for row in rows])
    except ValueError:
        raise InputError("the entry has something other than numbers, or rows of unequal length") from None
    leading_whitespace = body[: len(body) - len(body.lstrip())]
    is_matrix = len(rows) > 1 or (rows and b"\n" in leading_whitespace)
    return values if is_matrix else values.ravel()


def decode_array(content: bytes, layout: EntryLayout) -> Array:
    """Return the array in `content`, which is one whole entry. A plain entry gives a read-only view of `content`."""
    if layout.encoding == "text":
        return _parse_text_entry(content)
    if 0 in layout.shape:
        return np.zeros(layout.shape, np.float32)
    if layout.encoding == "plain":
        header_byte_count = VECTOR_HEADER_BYTES if len(layout.shape) == 1 else _MATRIX_HEADER_BYTES
        return np.frombuffer(content, _DTYPE_BY_LETTER[content[2:3]], offset=header_byte_count).reshape(layout.shape)
    if content.startswith(_CM_PREFIX):
        return _decompress_matrix(content)
    from kaldiio.matio import read_matrix_or_vector  # parses only numbers, unlike kaldiio's general readers

    return np.ascontiguousarray(read_matrix_or_vector(io.BytesIO(content)), np.float32)


def compress_matrix(matrix: Array) -> Array | bytes:
    """Return `matrix` in Kaldi's CM format, with one byte per value. An empty matrix is returned as it is.

    Kaldi puts the knots at percentiles. These knots give each column a uniform quantization step instead.
    """
    if not matrix.size:
        return matrix
    columns = np.array(matrix.T, np.float32, order="C")
    column_minima = columns.min(axis=1)
    column_maxima = columns.max(axis=1)
    global_minimum = column_minima.min()
    knot_step = np.maximum(column_maxima.max() - global_minimum, np.float32(1e-10)) / _MAX_UINT16
    first_knots = np.floor((column_minima - global_minimum) / knot_step)
    knot_spans = np.minimum(np.ceil((column_maxima - global_minimum) / knot_step), _MAX_UINT16) - first_knots
    knots = np.rint(first_knots[:, None] + knot_spans[:, None] * (_KNOT_CODES / 255)).astype("<u2")

    columns -= (global_minimum + first_knots * knot_step)[:, None]
    columns *= (255 / (np.maximum(knot_spans, 1) * knot_step))[:, None]
    columns.clip(0, 255, out=columns)
    codes = np.rint(columns).astype(np.uint8)

    header = _CM_PREFIX + _GLOBAL_HEADER.pack(global_minimum, knot_step * _MAX_UINT16, *matrix.shape)
    return header + knots.tobytes() + codes.tobytes()


def _decompress_matrix(content: bytes) -> Array:
    """Return the float32 matrix of an entry in the CM format."""
    global_minimum, global_range, row_count, column_count = _GLOBAL_HEADER.unpack_from(content, len(_CM_PREFIX))
    knots_offset = len(_CM_PREFIX) + _GLOBAL_HEADER.size
    knots = np.frombuffer(content, "<u2", 4 * column_count, knots_offset).reshape(column_count, 4)
    codes_offset = knots_offset + knots.nbytes
    codes = np.frombuffer(content, np.uint8, row_count * column_count, codes_offset).reshape(column_count, row_count)

    knot_values = knots * np.float32(global_range / _MAX_UINT16) + global_minimum
    codebooks = knot_values @ _KNOT_WEIGHTS  # (column_count, 256)
    codebook_offsets = np.arange(0, 256 * column_count, 256)
    return codebooks.take(np.add(codes.T, codebook_offsets, order="C"))


def decompress_if_needed(value: Array | bytes) -> Array:
    """Return the array that a reader would get for `value`, which is an array or a result of `compress_matrix`."""
    return _decompress_matrix(value) if isinstance(value, bytes) else value


def encode_value(value: TableValue, is_text: bool) -> tuple[bytes, memoryview | bytes]:
    """Return the header and the body of an entry. They are separate so that the body need not be copied.

    Arrays are stored in single precision.
    """
    if isinstance(value, float):
        body = f"{value:g} \n".encode() if is_text else BINARY_MARKER + struct.pack("<bd", 8, value)
        return b"", body
    if isinstance(value, bytes) and not is_text:
        return b"", value
    array = np.ascontiguousarray(decompress_if_needed(value), "<f4")
    if not array.size:
        array = array.reshape((0,) * array.ndim)  # Kaldi's empty matrix has no columns either
    if is_text:
        return b" [", _format_text_body(array).encode()
    token = b"FM " if array.ndim == 2 else b"FV "
    sizes = b"".join(struct.pack("<bi", 4, size) for size in array.shape)
    return BINARY_MARKER + token + sizes, array.ravel().view(np.uint8).data


def _format_text_body(array: Array) -> str:
    """Return the text after the opening bracket. Nine significant digits represent any float32 exactly."""
    rows = np.atleast_2d(array).tolist()
    lines = (" ".join(f"{value:.9g}" for value in row) for row in rows)
    indent = "\n  " if array.ndim == 2 and array.size else " "
    return indent + " \n  ".join(lines) + " ]\n"
