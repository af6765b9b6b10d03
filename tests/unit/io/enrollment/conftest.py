"""Fixtures for the tests of the enrollment database."""

import sqlite3

import pytest
from enrollment_helpers import write_database


@pytest.fixture(autouse=True)
def disable_fsync(monkeypatch):
    """Several tests commit hundreds of transactions."""
    connect = sqlite3.connect

    class UnsyncedConnection(sqlite3.Connection):
        def execute(self, statement, *parameters):
            if "secure_delete" in statement:
                super().execute("PRAGMA synchronous = OFF")
            return super().execute(statement, *parameters)

    monkeypatch.setattr(
        sqlite3, "connect", lambda *args, **kwargs: connect(*args, factory=UnsyncedConnection, **kwargs)
    )


@pytest.fixture
def database(tmp_path):
    """An empty database, whose file name is not a valid URI path."""
    return write_database(tmp_path / "our people?.db", [], version=2)
