"""Enrollment databases of each format version, with known rows."""

import json
import shutil
import sqlite3
from contextlib import closing

from snrplda.io.enrollment_database import EnrollmentFile

import numpy as np
from helpers import ROOT

BUNDLE_DIRECTORY = ROOT / "tests/format_2"
FORMAT_1_DATABASE = BUNDLE_DIRECTORY / "people.db"  # the directory is named after the format of the bundle
FORMAT_2_DATABASE = ROOT / "tests/people_format_2/people.db"
ENROLLMENT_AUDIO = ROOT / "tests/format_1/enroll.flac"
TEST_AUDIO = ROOT / "tests/format_1/test.flac"
DESCRIPTION = {"copies": ["clean"], "streams": {"mfcc": [0.25, -1.5, 2.0]}}  # 8 values for each recording
PAGE_BYTES = 4096


def make_vectors(seed, recording_count=1):
    return np.random.default_rng(seed).normal(size=(recording_count, 8)).astype(np.float32)


def write_format_1_database(path, rows):
    """Write (name, vectors) rows as release 0.2 did."""
    shutil.copyfile(FORMAT_1_DATABASE, path)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("UPDATE model SET description = ?", (json.dumps(DESCRIPTION),))
        connection.execute("DELETE FROM people")
        for name, vectors in rows:
            connection.execute("INSERT INTO people VALUES (?, ?, ?)", (name, len(vectors), vectors.tobytes()))
    return EnrollmentFile(path)


def write_database(path, rows, version):
    """Write (name, vectors) rows in the format `version`."""
    if version == 1:
        return write_format_1_database(path, rows)
    database = EnrollmentFile(path)
    database.get_model_description(DESCRIPTION)
    for name, vectors in rows:
        database.add_recordings(name, vectors)
    return database


def execute_sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def read_directory_bytes(directory):
    return b"".join(path.read_bytes() for path in directory.iterdir())


def read_all_vectors(database):
    blocks = database.read_all_speakers()
    return [(block.names, block.recording_counts.tolist(), block.vectors.tobytes()) for block in blocks]
