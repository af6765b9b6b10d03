"""Archives and script files, against Kaldi's programs."""

from snrplda.io import tables

import numpy as np
import pytest
from helpers import needs_kaldi
from kaldi_helpers import run_kaldi_script
from table_helpers import MATRICES, assert_tables_equal, read_arrays, write_range_script

pytestmark = needs_kaldi


@pytest.mark.parametrize("method", [1, 2, 3, 5])
def test_compressed_archive_decodes_as_in_kaldi(tmp_path, method):
    tables.write(f"ark,scp:{tmp_path}/x.ark,{tmp_path}/x.scp", MATRICES.items())
    script = f"""
        copy-feats --compress=true --compression-method={method} scp:x.scp ark:compressed.ark
        copy-feats ark:compressed.ark ark:decompressed.ark"""
    run_kaldi_script(script, tmp_path)
    assert b"\0BCM" in (tmp_path / "compressed.ark").read_bytes()
    expected = read_arrays(f"ark:{tmp_path}/decompressed.ark")
    assert_tables_equal(read_arrays(f"ark:{tmp_path}/compressed.ark"), expected, tolerance=1e-5)


@pytest.mark.parametrize("flags", ["ark", "ark,t"])
@pytest.mark.parametrize(
    ("program", "table"),
    [
        ("copy-feats", MATRICES | {"empty": np.zeros((0, 0))}),
        ("copy-vector", {key: matrix[0] for key, matrix in MATRICES.items()}),
    ],
)
def test_table_round_trips_through_kaldi(tmp_path, flags, program, table):
    tables.write(f"{flags},scp:{tmp_path}/x.ark,{tmp_path}/x.scp", table.items())
    copied = read_arrays(f"ark:{program} scp:{tmp_path}/x.scp {flags}:- |")
    # As text, an empty matrix cannot be told from an empty vector.
    actual = {key: array.reshape(table[key].shape) for key, array in copied.items()}
    assert_tables_equal(actual, table, tolerance=1e-5)


def test_kaldi_ranges_include_their_last_index(tmp_path):
    script_path, expected = write_range_script(tmp_path)
    assert_tables_equal(read_arrays(f"ark:copy-feats scp:{script_path} ark:- |"), expected)
