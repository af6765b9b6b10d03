"""Example matrices, and reading and comparing whole Kaldi tables."""

from snrplda.io import tables

import numpy as np

_RNG = np.random.default_rng(0)
_ROW_COUNTS = {"b": 40, "é": 1, "a": 12}  # deliberately not sorted
MATRICES = {key: _RNG.normal(size=(row_count, 5)).astype(np.float32) for key, row_count in _ROW_COUNTS.items()}


def read_arrays(specifier):
    return {key: entry.read_array() for key, entry in tables.index_table(specifier).items()}


def assert_tables_equal(actual, expected, tolerance=0.0):
    """Check the order of the keys, and the shapes and values of the arrays."""
    assert list(actual) == list(expected), f"the keys are {list(actual)}, not {list(expected)}"
    for key, expected_array in expected.items():
        assert actual[key].shape == expected_array.shape, f"{key} is {actual[key].shape}, not {expected_array.shape}"
        np.testing.assert_allclose(actual[key], expected_array, rtol=0, atol=tolerance, err_msg=key)


def write_range_script(directory):
    """Write a script file that selects ranges of one matrix. Return its path, and the table that it stands for."""
    matrix = MATRICES["b"]
    tables.write(f"ark,scp:{directory}/matrix.ark,{directory}/matrix.scp", [("b", matrix)])
    _, location = (directory / "matrix.scp").read_text().split()
    expected = {"3:5": matrix[3:6], "0:0,1:2": matrix[:1, 1:3], ":,4:4": matrix[:, 4:], "38:41": matrix[38:]}
    script_path = directory / "ranges.scp"
    script_path.write_text("".join(f"{range_text} {location}[{range_text}]\n" for range_text in expected))
    return script_path, expected
