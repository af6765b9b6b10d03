"""A corrupt enrollment database gives the same result as an intact one, or an error."""

import json

from snrplda.errors import InputError

import numpy as np
import pytest
from enrollment_helpers import (
    DESCRIPTION,
    PAGE_BYTES,
    execute_sql,
    make_vectors,
    read_all_vectors,
    write_database,
)


def corrupt_content(content, offset, rng):
    """Flip a bit or replace a byte at `offset`, or zero, replace or truncate at its page."""
    corrupted = bytearray(content)
    page_offset = offset // PAGE_BYTES * PAGE_BYTES
    page = slice(page_offset, page_offset + PAGE_BYTES)
    match rng.integers(10):
        case 0:
            corrupted[page] = bytes(PAGE_BYTES)
        case 1:
            source_offset = rng.integers(len(content) // PAGE_BYTES) * PAGE_BYTES
            corrupted[page] = content[source_offset : source_offset + PAGE_BYTES]
        case 2:
            del corrupted[max(page_offset, PAGE_BYTES) :]
        case 3 | 4:
            corrupted[offset] = rng.integers(256)
        case _:
            corrupted[offset] ^= 1 << rng.integers(8)
    return corrupted


def find_nonzero_offsets(content, excluded_blobs):
    """Return the offsets of the nonzero bytes of `content` that are in no occurrence of `excluded_blobs`."""
    is_selected = np.frombuffer(content, np.uint8) != 0
    for blob in excluded_blobs:
        start = content.rfind(blob)
        while start >= 0:
            is_selected[start : start + len(blob)] = False
            start = content.rfind(blob, 0, start)
    return np.flatnonzero(is_selected)


@pytest.mark.parametrize("version", [1, 2])
def test_random_corruption_gives_the_same_result_or_an_input_error(tmp_path, version, trial_count=300, seed=0):
    rows = [(f"person {index:03d} of the database", make_vectors(index, 1 + index % 2)) for index in range(150)]
    database = write_database(tmp_path / "people.db", rows, version)
    content = database.path.read_bytes()
    unchecked_blobs = []
    if version == 1:  # it has no checksum of the values
        unchecked_blobs = [json.dumps(DESCRIPTION).encode(), *(vectors.tobytes() for _, vectors in rows)]
    data_offsets = find_nonzero_offsets(content, unchecked_blobs)
    header_offsets = np.add.outer(np.arange(0, len(content), PAGE_BYTES), np.arange(128)).ravel()

    def remove_and_inspect(name):
        database.remove_speaker(name)
        return name.encode() in database.path.read_bytes(), database.count_recordings()

    operations = [
        lambda name: database.get_model_description(DESCRIPTION),
        lambda name: database.count_recordings(),
        lambda name: read_all_vectors(database),
        lambda name: database.read_speaker(name).vectors.tobytes(),
        lambda name: database.add_recordings(name, make_vectors(999)),
        remove_and_inspect,
    ]

    def run_operation(operation, file_content, name):
        database.path.write_bytes(file_content)
        return operation(name)

    rng = np.random.default_rng(seed)
    names = [name for name, _ in rows[::37]]
    expected = {name: [run_operation(operation, content, name) for operation in operations] for name in names}
    error_count = 0
    for trial in range(trial_count):
        offset = rng.choice(header_offsets if trial % 2 else data_offsets)
        corrupted = corrupt_content(content, offset, rng)
        name = names[trial % len(names)]
        for operation, expected_result in zip(operations, expected[name]):
            try:
                assert run_operation(operation, corrupted, name) == expected_result, (trial, offset)
            except InputError:
                error_count += 1
    assert error_count > trial_count


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM people WHERE name = 'bob'",
        "UPDATE people SET name = 'rob' WHERE name = 'bob'",
        "UPDATE people SET recordings = 1",
        "UPDATE people SET numbers = (SELECT numbers FROM people WHERE name = 'alice')",
    ],
)
def test_changed_rows_are_detected(database, statement):
    database.add_recordings("alice", make_vectors(0, 2))
    database.add_recordings("bob", make_vectors(1, 2))
    execute_sql(database.path, statement)
    with pytest.raises(InputError, match="damaged"):
        read_all_vectors(database)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("statement", ["DELETE FROM model", "UPDATE model SET description = '[1]'"])
def test_corrupt_model_description_is_not_replaced(tmp_path, version, statement):
    database = write_database(tmp_path / "people.db", [("alice", make_vectors(0))], version)
    execute_sql(database.path, statement)
    with pytest.raises(InputError, match="model description"):
        database.get_model_description(DESCRIPTION)


def test_corrupt_index_does_not_create_a_second_row(database):
    database.add_recordings("alice", make_vectors(0))
    content = database.path.read_bytes()
    root_pages = execute_sql(database.path, "SELECT rootpage FROM sqlite_master WHERE tbl_name = 'people'")
    assert len(root_pages) == 3  # the table and its two indexes
    for (page_number,) in root_pages:
        offset = content.index(b"alice", (page_number - 1) * PAGE_BYTES)
        database.path.write_bytes(content[:offset] + b"c" + content[offset + 1 :])
        with pytest.raises(InputError, match=r"damaged|malformed"):
            database.add_recordings("alice", make_vectors(1))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e38])
def test_corrupt_speaker_is_named_and_can_be_removed(tmp_path, version, value):
    database = write_database(tmp_path / "people.db", [("alice", make_vectors(0)), ("bob", make_vectors(1))], version)
    corrupt_vectors = make_vectors(1)
    corrupt_vectors[0, 1] = value
    execute_sql(database.path, "UPDATE people SET numbers = ? WHERE name = 'bob'", corrupt_vectors.tobytes())
    for _ in range(2):  # before and after a migration
        with pytest.raises(InputError, match="damaged in the row of 'bob'"):
            read_all_vectors(database)
        database.add_recordings("carol", make_vectors(2))
    database.remove_speaker("bob")
    assert database.count_recordings() == {"alice": 1, "carol": 1}
    with pytest.raises(InputError, match="not finite"):
        database.add_recordings("bob", corrupt_vectors)
