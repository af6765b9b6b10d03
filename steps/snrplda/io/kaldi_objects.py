"""The objects in Kaldi's model files, in binary or text form: tokens, numbers, vectors and matrices."""

import mmap
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NoReturn

from snrplda.arrays import Array
from snrplda.errors import InputError, prefix_errors
from snrplda.io.input_files import open_seekable
from snrplda.io.matrices import BINARY_MARKER
from snrplda.io.output_files import open_output

import numpy as np

type _ArrayType = Literal["V", "M", "P"]  # Kaldi's letters for a vector, a matrix and a packed symmetric matrix

_TOKEN_PATTERN = re.compile(rb"\s*(\S{0,40})\s?")
_SIZE_STRUCT = struct.Struct("<bi")  # the byte count of the integer, and the integer
_SIZE_BYTES = 4


class KaldiObjectReader:
    """Reads objects in order. Arrays are float64 and finite.

    A declared size is checked against the remaining bytes before any memory is allocated for it.
    """

    def __init__(self, content: bytes | mmap.mmap) -> None:
        self._content = content
        self._is_binary = content[: len(BINARY_MARKER)] == BINARY_MARKER
        self._offset = len(BINARY_MARKER) if self._is_binary else 0

    def raise_format_error(self, reason: str) -> NoReturn:
        raise InputError(f"truncated or damaged at byte {self._offset}: {reason}; copy or write the file again")

    def peek_token(self) -> str:
        """Return the next token without consuming it. It is empty at the end of the file."""
        start_offset = self._offset
        token = self._read_token()
        self._offset = start_offset
        return token

    def expect_token(self, expected: str) -> None:
        """Consume the next token, which must be `expected`."""
        actual = self.peek_token()
        if actual != expected:
            self.raise_format_error(f"expected {expected}, found {ascii(actual) if actual else 'the end of the file'}")
        self._read_token()

    def read_float(self) -> float:
        if not self._is_binary:
            return float(self._parse_values([self._read_token().encode()])[0])
        item_size = self._read_bytes(1)[0]
        if item_size not in (4, 8):
            self.raise_format_error(f"expected a number of 4 or 8 bytes, found one of {item_size}")
        return float(self._read_binary_values(1, item_size)[0])

    def read_size(self) -> int:
        """Return a non-negative integer."""
        if self._is_binary:
            byte_count, size = _SIZE_STRUCT.unpack(self._read_bytes(_SIZE_STRUCT.size))
            if byte_count == _SIZE_BYTES and size >= 0:
                return size
        elif (token := self._read_token()).isdecimal():
            return int(token)
        self.raise_format_error("expected a size, which is a non-negative integer")

    def read_vector(self) -> Array:
        if not self._is_binary:
            return self._parse_values(self._read_bracketed_text().split())
        item_size = self._read_item_size("V")
        return self._read_binary_values(self.read_size(), item_size)

    def read_matrix(self) -> Array:
        if self._is_binary:
            item_size = self._read_item_size("M")
            row_count = self.read_size()
            column_count = self.read_size()
            return self._read_binary_values(row_count * column_count, item_size).reshape(row_count, column_count)
        rows = [row for row in map(bytes.split, self._read_bracketed_text().splitlines()) if row]
        if len(set(map(len, rows))) > 1:
            self.raise_format_error("a matrix has rows of unequal length")
        column_count = len(rows[0]) if rows else 0
        return self._parse_values([token for row in rows for token in row]).reshape(len(rows), column_count)

    def read_symmetric_matrix(self, dim: int) -> Array:
        """Return a (dim, dim) matrix, which is stored as the rows of its lower triangle."""
        if self._is_binary:
            item_size = self._read_item_size("P")
            row_count = self.read_size()
            values = self._read_binary_values(row_count * (row_count + 1) // 2, item_size)
        else:
            values = self.read_vector()
        if len(values) != dim * (dim + 1) // 2:
            self.raise_format_error(f"a symmetric matrix has {len(values)} values, which does not fit {dim} dimensions")
        matrix = np.empty((dim, dim))
        row_indices, column_indices = np.tril_indices(dim)
        matrix[row_indices, column_indices] = values
        matrix[column_indices, row_indices] = values
        return matrix

    def _read_token(self) -> str:
        token_match = _TOKEN_PATTERN.match(self._content, self._offset)
        assert token_match
        self._offset = token_match.end()
        return token_match[1].decode("ascii", errors="replace")

    def _read_bytes(self, byte_count: int) -> bytes:
        remaining_byte_count = len(self._content) - self._offset
        if byte_count > remaining_byte_count:
            self.raise_format_error(f"expected {byte_count} more bytes, and {remaining_byte_count} remain")
        start_offset = self._offset
        self._offset += byte_count
        return self._content[start_offset : self._offset]

    def _read_item_size(self, array_type: _ArrayType) -> int:
        """Consume the type token of a binary array, such as FV or DM, and return the bytes per value."""
        token = self.peek_token()
        if token.startswith("CM"):
            raise InputError("the matrix is compressed; decompress it with Kaldi's copy-matrix")
        is_double = token.startswith("D")
        self.expect_token(f"D{array_type}" if is_double else f"F{array_type}")
        return 8 if is_double else 4

    def _read_binary_values(self, value_count: int, item_size: int) -> Array:
        values = np.frombuffer(self._read_bytes(value_count * item_size), f"<f{item_size}")
        self._check_finite(values)
        return values.astype(np.float64)

    def _read_bracketed_text(self) -> bytes:
        """Consume `[ ... ]`, and return the text between the brackets."""
        if not self.peek_token().startswith("["):
            self.expect_token("[")  # raises the error
        self._offset = self._content.find(b"[", self._offset) + 1
        closing_offset = self._content.find(b"]", self._offset)
        if closing_offset < 0:
            self.raise_format_error("a [ is never closed")
        text = self._read_bytes(closing_offset - self._offset)
        self._offset += len(b"]")
        return text

    def _parse_values(self, tokens: list[bytes]) -> Array:
        try:
            values = np.array(list(map(float, tokens)))
        except ValueError:
            self.raise_format_error("expected numbers")
        self._check_finite(values)
        return values

    def _check_finite(self, values: Array) -> None:
        if not np.isfinite(values).all():
            self.raise_format_error("a value is NaN or infinite")


@contextmanager
def open_object_reader(name: str) -> Iterator[KaldiObjectReader]:
    """Open a file, `-` or `COMMAND |`. An InputError from the `with` block gets `name` as its prefix."""
    with open_seekable(name) as file, prefix_errors(name):
        if not os.fstat(file.fileno()).st_size:
            raise InputError("the file is empty; copy or write it again")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            yield KaldiObjectReader(content)


class KaldiObjectWriter:
    """Collects objects in order. Kaldi stores GMMs and transforms in single precision, and PLDA in double."""

    def __init__(self, is_binary: bool, is_double: bool = False) -> None:
        self._is_binary = is_binary
        self._precision_letter = "D" if is_double else "F"
        self._dtype = "<f8" if is_double else "<f4"
        self._chunks = [BINARY_MARKER] if is_binary else []

    def write_token(self, token: str) -> None:
        self._chunks.append(f"{token} ".encode())

    def write_vector(self, vector: Array) -> None:
        self._write_array("V", vector.shape, [vector])

    def write_matrix(self, matrix: Array) -> None:
        self._write_array("M", matrix.shape, list(matrix))

    def write_symmetric_matrix(self, matrix: Array) -> None:
        lower_triangle = [row[:length] for length, row in enumerate(matrix, 1)]
        self._write_array("P", matrix.shape[:1], lower_triangle)

    def save_file(self, name: str) -> None:
        """Write the collected objects to a file, `-` or `| COMMAND`."""
        with open_output(name) as file:
            file.writelines(self._chunks)

    def _write_array(self, array_type: _ArrayType, sizes: tuple[int, ...], rows: list[Array]) -> None:
        if self._is_binary:
            self.write_token(self._precision_letter + array_type)
            self._chunks.extend(_SIZE_STRUCT.pack(_SIZE_BYTES, size) for size in sizes)
            self._chunks.append(np.concatenate(rows).astype(self._dtype).tobytes())
        else:
            indent = " " if array_type == "V" else "\n  "
            body = "".join(indent + " ".join(map(str, row.astype(self._dtype))) for row in rows)
            self._chunks.append(f" [{body} ]\n".encode())
