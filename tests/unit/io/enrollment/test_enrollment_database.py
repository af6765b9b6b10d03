"""The enrollment database: transactions, erasure, names and migration."""

import multiprocessing
import shutil
import sqlite3
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import snrplda
from snrplda.errors import InputError
from snrplda.io.enrollment_database import EnrollmentFile

import numpy as np
import pytest
from enrollment_helpers import (
    BUNDLE_DIRECTORY,
    DESCRIPTION,
    ENROLLMENT_AUDIO,
    FORMAT_1_DATABASE,
    FORMAT_2_DATABASE,
    TEST_AUDIO,
    execute_sql,
    make_vectors,
    read_directory_bytes,
    write_database,
    write_format_1_database,
)

EQUIVALENT_NAMES = [
    ("Jos\xe9", "Jose\u0301"),
    ("alice", "alice "),
    ("mary ann", " mary  ann"),
    ("山田\u3000太郎", "山田 太郎"),
    ("علی\u200cرضا", "علیرضا"),
    ("bob", "\ufeffbob\xa0"),
]


def test_file_is_accessible_only_to_its_owner(database):
    database.add_recordings("alice", make_vectors(0))
    assert stat.S_IMODE(database.path.stat().st_mode) == 0o600


def test_repeated_recording_is_stored_once(database):
    name = "Zoë'; DROP TABLE recordings"
    assert database.add_recordings(name, make_vectors(0, 2)) == 2
    assert database.add_recordings(name, make_vectors(0)) == 2
    assert database.add_recordings(name, make_vectors(1)) == 3
    assert database.count_recordings() == {name: 3}


def test_remove_erases_name_and_vectors_of_one_speaker(database):
    database.add_recordings("alice", make_vectors(0))
    database.add_recordings("bob", make_vectors(1))
    assert make_vectors(0).tobytes() in database.path.read_bytes()
    database.remove_speaker("alice")
    content = database.path.read_bytes()
    assert b"alice" not in content
    assert make_vectors(0).tobytes() not in content
    assert np.array_equal(database.read_speaker("bob").vectors, make_vectors(1))
    with pytest.raises(InputError, match="alice is not enrolled"):
        database.read_speaker("alice")


@pytest.mark.parametrize("version", [1, 2])
def test_remove_erases_one_recording(tmp_path, version):
    vectors = make_vectors(0, 3)
    database = write_database(tmp_path / "people.db", [("alice", vectors)], version)
    for invalid_number in (0, 4):
        with pytest.raises(InputError, match=f"no recording {invalid_number}; the numbers are 1 to 3"):
            database.remove_speaker("alice", invalid_number)
    database.remove_speaker("alice", 2)
    assert np.array_equal(database.read_speaker("alice").vectors, vectors[[0, 2]])
    assert vectors[1].tobytes() not in database.path.read_bytes()
    database.remove_speaker("alice", 2)
    database.remove_speaker("alice", 1)
    assert database.count_recordings() == {}


def test_concurrent_writers_lose_no_recording(database):
    def add_recording(index):
        EnrollmentFile(database.path).add_recordings(f"p{index % 2}", make_vectors(index))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_recording, range(20)))
    assert database.count_recordings() == {"p0": 10, "p1": 10}


def test_foreign_file_is_rejected_and_unchanged(tmp_path):
    text_path = tmp_path / "notes.txt"
    text_path.write_text("my notes " * 50)
    foreign_database_path = tmp_path / "foreign.db"
    execute_sql(foreign_database_path, "CREATE TABLE mine (x)")
    for path in (text_path, foreign_database_path):
        original_content = path.read_bytes()
        with pytest.raises(InputError, match=path.name):
            EnrollmentFile(path).get_model_description(DESCRIPTION)
        assert path.read_bytes() == original_content


def test_killed_writer_loses_no_committed_speaker(database):
    context = multiprocessing.get_context("fork")
    committed_count = context.RawValue("i", 0)

    def add_speakers():
        for index in range(10**6):
            database.add_recordings(f"p{index}", make_vectors(index, 2000))
            committed_count.value = index + 1

    writer = context.Process(target=add_speakers)
    writer.start()
    while committed_count.value < 5 and writer.is_alive():
        time.sleep(0.003)
    writer.kill()
    writer.join()

    names = list(database.count_recordings())
    assert committed_count.value >= 5
    assert len(names) - committed_count.value in (0, 1)  # the kill may fall between a commit and its count
    for name in names:
        assert np.array_equal(database.read_speaker(name).vectors, make_vectors(int(name.removeprefix("p")), 2000))
    assert database.add_recordings("later", make_vectors(0)) == 1


@pytest.mark.parametrize("version", [1, 2])
def test_removed_names_and_vectors_are_in_no_page(tmp_path, version):
    rng = np.random.default_rng(0)  # with this seed, secure_delete alone leaves a name in an index page
    rows = [(rng.bytes(8).hex(), make_vectors(index)) for index in range(900)]
    database = write_database(tmp_path / "people.db", rows, version)
    rng.shuffle(rows)
    for name, vectors in rows[:600]:
        database.remove_speaker(name)
        content = read_directory_bytes(tmp_path)
        assert name.encode() not in content
        assert vectors.tobytes() not in content
    assert set(database.count_recordings()) == {name for name, _ in rows[600:]}


@pytest.mark.parametrize("is_enrolled", [True, False])
def test_remove_erases_names_that_an_earlier_release_left(tmp_path, is_enrolled):
    rng = np.random.default_rng(0)
    names = [rng.bytes(int(rng.integers(8, 60))).hex() for _ in range(900)]
    database = write_format_1_database(tmp_path / "people.db", [(name, make_vectors(0)) for name in names])
    with closing(sqlite3.connect(database.path)) as connection, connection:
        connection.execute("PRAGMA secure_delete = OFF")  # leaves stale names with any version of SQLite
        connection.executemany("DELETE FROM people WHERE name = ?", zip(names[:600]))
    content = database.path.read_bytes()
    leaked_names = [name for name in names[:600] if name.encode() in content]
    assert leaked_names
    if is_enrolled:
        database.remove_speaker(names[-1])
    else:
        with pytest.raises(InputError, match="not enrolled"):
            database.remove_speaker(leaked_names[0])
    content = read_directory_bytes(tmp_path)
    assert not [name for name in leaked_names if name.encode() in content]
    assert len(database.count_recordings()) == (299 if is_enrolled else 300)
    assert execute_sql(database.path, "PRAGMA user_version") == [(2 if is_enrolled else 1,)]


@pytest.mark.parametrize("journal_mode", ["WAL", "PERSIST"])
def test_remove_erases_the_journal_of_another_connection(database, journal_mode):
    database.add_recordings("alice", make_vectors(0))
    with closing(sqlite3.connect(database.path, isolation_level=None)) as connection:
        connection.execute(f"PRAGMA journal_mode = {journal_mode}")
        connection.execute("VACUUM")
        assert any(b"alice" in path.read_bytes() for path in database.path.parent.glob("*.db-*"))
        database.remove_speaker("alice")
        assert b"alice" not in read_directory_bytes(database.path.parent)


@pytest.mark.parametrize(("name", "variant"), EQUIVALENT_NAMES)
def test_equivalent_names_are_one_speaker(database, name, variant):
    assert database.add_recordings(name, make_vectors(0)) == 1
    assert database.add_recordings(variant, make_vectors(1)) == 2
    assert database.count_recordings() == {name: 2}
    assert database.read_speaker(variant).names == [name]
    database.remove_speaker(variant)
    assert database.count_recordings() == {}


def test_case_and_accents_distinguish_names(database):
    for seed, name in enumerate(["Jose", "José", "jose"]):
        assert database.add_recordings(name, make_vectors(seed)) == 1


@pytest.mark.parametrize("name", ["", " \u3000", "\u200c", "a\nb", "a\tb", "a\0", "a\udcff", "a\u202eb"])
def test_invalid_name_is_rejected(database, name):
    with pytest.raises(InputError, match="cannot be a name"):
        database.read_speaker(name)
    with pytest.raises(InputError, match="cannot be a name"):
        database.remove_speaker(name)
    with pytest.raises(InputError, match="cannot be a name"):
        database.add_recordings(name, make_vectors(0))


@pytest.mark.parametrize("is_migrated", [False, True])
@pytest.mark.parametrize(("name", "variant"), EQUIVALENT_NAMES[:3])
def test_equivalent_names_of_format_1_are_merged(tmp_path, name, variant, is_migrated):
    vectors = make_vectors(0, 3)
    rows = [(name, vectors[:2]), ("zoe ", make_vectors(1)), (variant, vectors[1:])]
    database = write_format_1_database(tmp_path / "people.db", rows)
    if is_migrated:
        database.add_recordings("zoe", make_vectors(1))
    assert database.count_recordings() == {name: 3, "zoe": 1}
    assert np.array_equal(database.read_speaker(variant).vectors, vectors)
    database.remove_speaker(name)
    assert database.count_recordings() == {"zoe": 1}
    content = read_directory_bytes(tmp_path)
    for removed_bytes in (name.encode(), variant.encode(), *(vector.tobytes() for vector in vectors)):
        assert removed_bytes not in content


def test_format_1_is_read_unchanged_and_migrated_by_a_write(tmp_path, monkeypatch):
    path = shutil.copy(FORMAT_1_DATABASE, tmp_path)
    database = snrplda.people(path, snrplda.load(BUNDLE_DIRECTORY))
    connect = sqlite3.connect

    def connect_read_only(database_path, **kwargs):
        return connect(f"{database_path.as_uri()}?mode=ro", uri=True, **kwargs)

    with monkeypatch.context() as patch:  # file permissions do not restrict root
        patch.setattr(sqlite3, "connect", connect_read_only)
        assert database.names() == {"ann": 1}
        expected = database.verify("ann", TEST_AUDIO)
        assert database.identify(TEST_AUDIO).candidates[0].llr == expected.llr == pytest.approx(-0.302, abs=0.03)
        with pytest.raises(InputError, match="readonly"):
            database.remove("ann")
    description = EnrollmentFile(path).get_model_description()
    assert database.add("bob", TEST_AUDIO) == 1
    assert execute_sql(path, "PRAGMA user_version") == [(2,)]
    assert EnrollmentFile(path).get_model_description() == description
    assert database.verify("ann", TEST_AUDIO) == expected


def test_stored_format_2_database_gives_stored_results(tmp_path):
    database = snrplda.people(shutil.copy(FORMAT_2_DATABASE, tmp_path), snrplda.load(BUNDLE_DIRECTORY))
    assert database.names() == {"José\u3000Ruiz": 2, "ann": 1}
    scores = [candidate.llr for candidate in database.identify(TEST_AUDIO).candidates]
    assert scores == pytest.approx([0.222, -0.302], abs=0.03)
    assert database.add("Jose\u0301 Ruiz", ENROLLMENT_AUDIO) == 2
    with pytest.raises(InputError, match="prior"):  # its threshold would be infinite, and the probabilities NaN
        database.identify(TEST_AUDIO, prior=1e-320)


def test_later_format_version_is_rejected(tmp_path):
    path = shutil.copy(FORMAT_2_DATABASE, tmp_path)
    execute_sql(path, "PRAGMA user_version = 3")
    with pytest.raises(InputError, match="later snrplda"):
        EnrollmentFile(path).count_recordings()
