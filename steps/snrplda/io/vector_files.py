"""Vectors as users store them: the rows of a .npy file, or a Kaldi table."""

from collections.abc import Sequence

from snrplda.arrays import Array
from snrplda.errors import InputError, UsageError
from snrplda.input_guard import input_guard
from snrplda.io import tables
from snrplda.io.enrollment_database import is_database_file
from snrplda.io.output_files import open_output

import numpy as np


def check_vector_output(name: str) -> None:
    """Raise InputError, before any work, if `name` is malformed, or is an input or a database."""
    if not is_npy(name) and not tables.is_specifier(name):
        raise UsageError(f"{name} is neither a .npy file nor a Kaldi specifier such as ark:vectors.ark")
    for path in [name] if is_npy(name) else tables.parse_output_specifier(name)[1:]:
        input_guard.check_output(path)
        with input_guard.suspend():
            if is_database_file(path):
                raise InputError(f"the output {path} is a database, and would be lost; name another output")


def write_vectors(name: str, keys: Sequence[str], vectors: Array) -> None:
    if is_npy(name):
        with open_output(name) as file:
            np.save(file, vectors)
    else:
        tables.write(name, zip(keys, vectors))


def read_vectors(name: str, keys: Sequence[str]) -> Array:
    """Return the (key_count, dim) vectors of `keys`. A .npy file must have one row for each, in this order."""
    if not is_npy(name):
        return tables.read_vectors(name, keys)[1]
    try:
        vectors = np.load(name)
    except (ValueError, EOFError) as error:
        raise InputError(f"{name} is not a whole .npy file of numbers: {error}") from None
    if np.shape(vectors)[:-1] != (len(keys),):
        raise InputError(f"{name} has the shape {np.shape(vectors)}; expected a row for each of {len(keys)} recordings")
    return vectors


def is_npy(name: str) -> bool:
    return name.lower().endswith(".npy") and not tables.is_specifier(name)
