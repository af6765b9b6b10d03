"""Kaldi archives and script files. tests/kaldi_parity/test_kaldi_tables.py compares them with Kaldi's programs."""

import pickle
import struct
import tracemalloc

from snrplda.errors import InputError
from snrplda.io import tables

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from table_helpers import MATRICES, assert_tables_equal, read_arrays, write_range_script

HYPOTHESIS_SETTINGS = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.fixture
def table_stem(tmp_path):
    """The path, without .ark or .scp, of a table of MATRICES."""
    tables.write(f"ark,scp:{tmp_path}/x.ark,{tmp_path}/x.scp", MATRICES.items())
    return tmp_path / "x"


@pytest.fixture(scope="module")
def module_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@HYPOTHESIS_SETTINGS
@given(
    table=st.dictionaries(
        st.text("aé:[]$(')/.\"", min_size=1, max_size=6),
        arrays(np.float32, array_shapes(max_dims=2), elements=st.floats(-(2.0**100), 2.0**100, width=32)),
    ),
    flags=st.sampled_from(["ark,scp", "ark,scp,t"]),
)
def test_written_table_is_read_back_exactly(module_directory, table, flags):
    tables.write(f"{flags}:{module_directory}/x.ark,{module_directory}/x.scp", table.items())
    assert_tables_equal(read_arrays(f"ark:{module_directory}/x.ark"), table)
    assert_tables_equal(read_arrays(f"scp:{module_directory}/x.scp"), table)


@HYPOTHESIS_SETTINGS
@given(prefix=st.sampled_from([b"", b"u [", b"u \0BFM ", b"u \0BDV ", b"u \0BCM ", b"u \0BCM2 "]), suffix=st.binary())
def test_arbitrary_bytes_give_finite_arrays_or_input_error(tmp_path_factory, prefix, suffix):
    path = tmp_path_factory.mktemp("bytes") / "x.ark"
    path.write_bytes(prefix + suffix)
    try:
        table = read_arrays(f"ark:{path}")
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert all(np.isfinite(array).all() for array in table.values())


@pytest.mark.parametrize("flags", ["ark", "ark,t"])
def test_archive_truncated_inside_an_entry_is_rejected(tmp_path, flags):
    tables.write(f"{flags}:{tmp_path}/complete.ark", [("utt7", np.ones((2, 2)))])
    content = (tmp_path / "complete.ark").read_bytes().removesuffix(b"\n")
    for length in range(len("utt7 "), len(content)):
        (tmp_path / f"{length}.ark").write_bytes(content[:length])
        with pytest.raises(InputError, match="utt7"):
            read_arrays(f"ark:{tmp_path}/{length}.ark")


def test_script_error_names_entry_of_truncated_or_missing_archive(table_stem):
    archive_path = table_stem.with_suffix(".ark")
    archive_path.write_bytes(archive_path.read_bytes()[:-4])
    with pytest.raises(InputError, match=r"x\.scp: a .*truncated"):
        read_arrays(f"scp:{table_stem}.scp")
    archive_path.unlink()
    with pytest.raises(InputError, match=r"x\.scp: b .*No such file"):
        read_arrays(f"scp:{table_stem}.scp")


def test_text_double_and_compressed_entries_are_decoded(tmp_path):
    (tmp_path / "x.ark").write_bytes(
        b"\xef\xbb\xbftext\t[\r\n 1 2\r\n 3 4e0 ]\r\n\r\n"
        + (b"vector \0BDV \4" + struct.pack("<i2d", 2, 0.5, -1))
        + (b"matrix \0BDM " + struct.pack("<bibi2d", 4, 2, 4, 1, 7, 8))
        + (b"bytes \0BCM3 " + struct.pack("<ffii2B", -1, 2, 1, 2, 0, 255))
    )
    actual = {key: array.tolist() for key, array in read_arrays(f"ark:{tmp_path}/x.ark").items()}
    assert actual == {"text": [[1, 2], [3, 4]], "vector": [0.5, -1], "matrix": [[7], [8]], "bytes": [[-1, 1]]}


def test_ranges_include_their_last_index(tmp_path):
    script_path, expected = write_range_script(tmp_path)
    assert_tables_equal(read_arrays(f"scp:{script_path}"), expected)


@pytest.mark.parametrize("range_text", ["5:3", "40:41", "0:50", "0:1,0:5"])
def test_range_outside_matrix_is_rejected(table_stem, tmp_path, range_text):
    first_location = table_stem.with_suffix(".scp").read_text().split()[1]
    (tmp_path / "x2.scp").write_text(f"utt7 {first_location}[{range_text}]\n")
    with pytest.raises(InputError, match=r"utt7.*the range \d+:\d+ does not lie within"):
        read_arrays(f"scp:{tmp_path}/x2.scp")


def test_pickle_is_rejected_and_not_executed(tmp_path):
    marker_path = tmp_path / "executed"

    class FileCreatingPickle:
        def __reduce__(self):
            return marker_path.touch, ()

    (tmp_path / "x.ark").write_bytes(b"utt7 PKL" + pickle.dumps(FileCreatingPickle()))
    (tmp_path / "x.scp").write_text(f"utt7 {tmp_path}/x.ark:5\n")
    for specifier in (f"ark:{tmp_path}/x.ark", f"scp:{tmp_path}/x.scp"):
        with pytest.raises(InputError, match=r"utt7.*a Python pickle"):
            read_arrays(specifier)
    assert not marker_path.exists()


@pytest.mark.parametrize(
    "header",
    [
        b"FV \4" + struct.pack("<i", 2**31 - 1),
        b"FM " + struct.pack("<bibi", 4, 2**30, 4, 2**30),
        b"DM " + struct.pack("<bibi", 4, -1, 4, -1),
        b"CM " + struct.pack("<ffii", 0, 1, 2**20, 2**12),
    ],
)
def test_header_with_wrong_size_is_rejected_before_allocation(tmp_path, header):
    (tmp_path / "x.ark").write_bytes(b"utt7 \0B" + header + bytes(64))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"utt7.*header claims"):
            read_arrays(f"ark:{tmp_path}/x.ark")
        _, peak_byte_count = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_byte_count < 1 << 20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a [ 1 2 ]\nutt7 [ 1 nan ]\n", "utt7 holds NaN"),
        ("a [ 1 2 ]\nutt7 [ 1 1e99 ]\n", "utt7 holds NaN or infinity"),
        ("a [ 1 2 ]\nutt7 [ 1 ]\n", "utt7 has 1 dimensions, and a has 2"),
        ("utt7 [ 1 2 ]\nutt7 [ 1 2 ]\n", "utt7 is repeated"),
        ("utt7 [\n 1 2\n 3 4 ]\n", "utt7 has the shape"),
        ("utt7 [ 1,5 ]\n", "utt7.*other than numbers"),
        ("", "no vector"),
    ],
)
def test_invalid_vector_error_names_key_and_cause(tmp_path, text, message):
    (tmp_path / "x.ark").write_text(text)
    with pytest.raises(InputError, match=message):
        tables.read_vectors(f"ark:{tmp_path}/x.ark")


def test_vectors_are_returned_in_order_of_requested_keys(tmp_path):
    (tmp_path / "x.ark").write_text("id1-v-1 [ 1 ]\nid2-v-1 [ 2 ]\n")
    _, vectors = tables.read_vectors(f"ark:{tmp_path}/x.ark", ["id2-v-1", "id1-v-1"])
    assert vectors.tolist() == [[2], [1]]


def test_missing_key_error_shows_similar_key(tmp_path):
    (tmp_path / "x.ark").write_text("id1-v-1 [ 1 ]\nid2-v-1 [ 2 ]\n")
    with pytest.raises(InputError, match=r"id2-v-1 for id2/v/1\.wav"):
        tables.read_vectors(f"ark:{tmp_path}/x.ark", ["id2/v/1.wav"])


def test_table_round_trips_through_pipes(tmp_path):
    tables.write(f"ark:| gzip > {tmp_path}/x.gz", MATRICES.items())
    assert_tables_equal(read_arrays(f"ark:gunzip < {tmp_path}/x.gz |"), MATRICES)


def test_failing_input_or_output_pipe_is_an_error(table_stem):
    with pytest.raises(InputError, match="status 3"):
        read_arrays(f"ark:cat {table_stem}.ark; exit 3 |")
    with pytest.raises(InputError, match="status 3"):
        tables.write("ark:| cat > /dev/null; exit 3", MATRICES.items())


def test_directory_name_may_contain_spaces_and_commas(tmp_path):
    stem = tmp_path / "run 1, again" / "x"
    tables.write(f"ark,scp:{stem}.ark,{stem}.scp", MATRICES.items())
    assert_tables_equal(read_arrays(f"scp:{stem}.scp"), MATRICES)


def test_failed_write_leaves_only_the_old_table(table_stem):
    def generate_items_then_fail():
        yield "new", np.ones((2, 2))
        raise InputError("simulated failure")

    with pytest.raises(InputError, match="simulated failure"):
        tables.write(f"ark,scp:{table_stem}.ark,{table_stem}.scp", generate_items_then_fail())
    assert_tables_equal(read_arrays(f"scp:{table_stem}.scp"), MATRICES)
    assert sorted(path.name for path in table_stem.parent.iterdir()) == ["x.ark", "x.scp"]


def test_bare_path_error_suggests_specifier():
    with pytest.raises(InputError, match=r"write scp:feats\.scp"):
        tables.index_table("feats.scp")


@pytest.mark.parametrize("seed", range(3))
def test_entries_are_indexed_across_read_buffer_boundaries(tmp_path, seed):
    rng = np.random.default_rng(seed)
    lengths = rng.choice([0, 3, 3, 3, 200, 200, 5000, 40_000], 40).repeat(rng.integers(1, 25, 40))
    expected = {}
    for index, length in enumerate(lengths):
        key = "k" * rng.integers(900) + str(index)
        expected[key] = rng.random(length, np.float32)
    tables.write(f"ark:{tmp_path}/x.ark", expected.items())
    assert_tables_equal(read_arrays(f"ark:{tmp_path}/x.ark"), expected)
