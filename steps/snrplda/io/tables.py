"""Kaldi tables of matrices and vectors, named by specifiers such as `scp:x.scp` and `ark,scp:x.ark,x.scp`.

A table is first indexed and then read entry by entry, so each worker reads only its shard and holds no other values.
"""

import logging
import mmap
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from snrplda.arrays import Array, split_range
from snrplda.errors import InputError, format_truncated_list, make_missing_ids_error, prefix_errors
from snrplda.io import matrices
from snrplda.io.output_files import open_output
from snrplda.io.table_entries import Archive, TableEntry, scan_archive, scan_script

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

log = logging.getLogger(__name__)

_READ_FLAGS = {"ark", "scp", "t", "b", "s", "ns", "cs", "ncs", "o", "no", "p", "np", "bg"}
_WRITE_FLAGS = {"ark", "scp", "t", "b", "f", "nf", "p"}
_VECTORS_PER_BLOCK = 1024


def is_specifier(name: str) -> bool:
    return bool(re.match(r"(\w+,)*(ark|scp)(,\w+)*:", name))


def parse_specifier(specifier: str, allowed_flags: set[str] = _READ_FLAGS) -> tuple[list[str], str]:
    """Return the flags before the colon, and the file name or command after it."""
    flags_text, colon, name = specifier.partition(":")
    flags = flags_text.split(",")
    if not colon:
        table_type = "scp" if specifier.endswith(".scp") else "ark"
        raise InputError(f"{specifier} is not a Kaldi table specifier; write {table_type}:{specifier}")
    if {"ark", "scp"}.isdisjoint(flags) or not allowed_flags.issuperset(flags):
        raise InputError(
            f"{specifier} is not a Kaldi table specifier; write scp:x.scp, ark:x.ark or, to write, ark,scp:x.ark,x.scp"
        )
    return flags, name.strip()


def index_table(specifier: str) -> dict[str, TableEntry]:
    """Return the entries by key, in table order. With Kaldi's permissive flag `p`, invalid entries are skipped."""
    flags, name = parse_specifier(specifier)
    scan_entries = scan_script if "scp" in flags else scan_archive
    entries: dict[str, TableEntry] = {}
    errors = []
    for entry in scan_entries(name):
        if isinstance(entry, InputError):
            if "p" not in flags:
                raise entry
            errors.append(entry)
        elif entries.setdefault(entry.key, entry) is not entry:
            entry.raise_input_error("is repeated; keep one of its entries")
    if errors:
        log.warning("%d entries are bad and skipped: %s", len(errors), format_truncated_list(errors))
    return entries


def index_features(specifier: str) -> tuple[list[TableEntry], int]:
    """Return the entries of a table of matrices, and their common column count, which is 0 if none has a frame."""
    entries = list(index_table(specifier).values())
    if not entries:
        raise InputError(f"{specifier} is empty")
    nonempty_entries = [entry for entry in entries if entry.shape[0]]
    if not nonempty_entries:
        return entries, 0
    first_entry = nonempty_entries[0]
    feature_dim = first_entry.shape[-1]
    for entry in nonempty_entries:
        if len(entry.shape) != 2:
            entry.raise_input_error("is a vector, where features are expected; check the order of the arguments")
        if entry.shape[1] != feature_dim:
            entry.raise_input_error(f"has {entry.shape[1]} dimensions, and {first_entry.key} has {feature_dim}")
    return entries, feature_dim


def read_vectors(specifier: str, keys: Sequence[str] | None = None, role: str = "utterance") -> tuple[list[str], Array]:
    """Return the keys and the float32 (key_count, dim) matrix of a table of vectors.

    `keys` selects and orders the vectors; the default is all of them. `role` says what a key is, in error messages.
    """
    return read_indexed_vectors(index_table(specifier), specifier, keys, role)


@np.errstate(over="ignore")  # a double that overflows float32 is rejected as infinite
def read_indexed_vectors(
    entries: dict[str, TableEntry], specifier: str, keys: Sequence[str] | None = None, role: str = "utterance"
) -> tuple[list[str], Array]:
    """Return the keys and the float32 (key_count, dim) matrix of the `entries` that `keys` selects, by default all.

    `entries` is the index of the table `specifier`. `role` says what a key is, in error messages.
    """
    keys = list(entries if keys is None else keys)
    if missing_keys := [key for key in keys if key not in entries]:
        raise make_missing_ids_error(role, missing_keys, specifier, entries)
    if not keys:
        raise InputError(f"{specifier}: there is no vector to read")
    selected_entries = [entries[key] for key in keys]
    first_entry = selected_entries[0]
    dim = first_entry.shape[-1]
    vectors = np.empty((len(keys), dim), np.float32)

    float32_layout = matrices.make_float_vector_layout(dim)
    float32_rows_by_archive = defaultdict(list)  # these need no decoding, and are copied in blocks
    for row, entry in enumerate(selected_entries):
        if entry.layout == float32_layout and dim and not entry.ranges:
            float32_rows_by_archive[entry.archive].append(row)
        else:
            vectors[row] = _decode_vector(entry, dim, first_entry.key)
    value_offsets = np.array([entry.offset for entry in selected_entries]) + matrices.VECTOR_HEADER_BYTES
    for archive, rows in float32_rows_by_archive.items():
        _copy_float32_vectors(archive, rows, value_offsets, vectors)

    for row in np.flatnonzero(~np.isfinite(vectors).all(axis=1)).tolist():
        selected_entries[row].read_array()  # raises the error that names the entry
    return keys, vectors


def _decode_vector(entry: TableEntry, expected_dim: int, first_key: str) -> Array:
    """Return the values of a vector or a one-row matrix. `first_key` names the entry that set `expected_dim`."""
    vector = entry.read_unchecked_array()
    if not vector.size or vector.size != vector.shape[-1]:
        entry.raise_input_error(f"has the shape {vector.shape}, where a vector is expected")
    if vector.size != expected_dim:
        entry.raise_input_error(f"has {vector.size} dimensions, and {first_key} has {expected_dim}")
    return vector


def _copy_float32_vectors(archive: Archive, rows: list[int], value_offsets: Array, vectors: Array) -> None:
    """Fill `vectors[row]`, for each of `rows`, with the bytes at `value_offsets[row]` in `archive`."""
    memory_map = mmap.mmap(archive.get_descriptor(), archive.byte_count, access=mmap.ACCESS_READ)
    bytes_at_offset = sliding_window_view(np.frombuffer(memory_map, np.uint8), vectors[0].nbytes)
    for block in split_range(len(rows), _VECTORS_PER_BLOCK):
        block_rows = rows[block]
        vectors[block_rows] = bytes_at_offset[value_offsets[block_rows]].view("<f4")


def write(specifier: str, items: Iterable[tuple[str, Array]]) -> None:
    """Write (key, array) pairs as a table, in single precision."""
    with open_writer(specifier) as write_entry:
        for key, array in items:
            write_entry(key, array)


@contextmanager
def open_writer(specifier: str) -> Iterator[Callable[[str, matrices.TableValue], None]]:
    """Yield a function `write_entry(key, value)`. The table's files are replaced only if the `with` block succeeds."""
    flags, archive_name, script_name = parse_output_specifier(specifier)
    is_text = "t" in flags
    entry_offsets: list[tuple[str, int]] = []
    written_byte_count = 0

    def write_entry(key: str, value: matrices.TableValue) -> None:
        nonlocal written_byte_count
        encoded_key = f"{key} ".encode()
        header, body = matrices.encode_value(value, is_text)
        archive_file.write(encoded_key + header)
        archive_file.write(body)
        entry_offsets.append((key, written_byte_count + len(encoded_key)))
        written_byte_count += len(encoded_key) + len(header) + len(body)

    with ExitStack() as stack:
        # The script file is opened first, so that it is replaced last.
        script_file = stack.enter_context(open_output(script_name)) if script_name else None
        archive_file = stack.enter_context(open_output(archive_name))
        yield write_entry
        if script_file:
            archive_path = os.path.abspath(archive_name)
            script_file.write("".join(f"{key} {archive_path}:{offset}\n" for key, offset in entry_offsets).encode())
            script_file.flush()
            archive_file.flush()
            old_script_path = Path(script_name)
            if old_script_path.is_file() and not old_script_path.is_symlink():
                old_script_path.unlink()  # its offsets must never be applied to the new archive


def parse_output_specifier(specifier: str) -> tuple[list[str], str, str]:
    """Return the flags, the archive's name, and the script file's name or ""."""
    flags, names = parse_specifier(specifier, _WRITE_FLAGS)
    with prefix_errors(specifier):
        return flags, *_split_output_names(flags, names)


def _split_output_names(flags: list[str], names: str) -> tuple[str, str]:
    """Return the archive's name and the script file's, which is empty if `flags` lacks scp."""
    if "ark" not in flags:
        raise InputError("a script file needs an archive; write ark,scp:x.ark,x.scp")
    if "scp" not in flags:
        return names, ""
    # A directory name may contain commas too, so split after ".ark", or else at the first comma.
    names_match = re.fullmatch(r"(.*?\.ark),(.+)", names) or re.fullmatch(r"([^,]+),(.+)", names)
    if names_match and flags.index("ark") < flags.index("scp"):
        archive_name, script_name = names_match.groups()
        if archive_name != "-" and not archive_name.startswith("|"):
            return archive_name, script_name
    raise InputError("write ark,scp:x.ark,x.scp, with the archive first and in a file")
