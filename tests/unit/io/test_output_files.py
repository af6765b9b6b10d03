"""Atomic replacement and locking of output files."""

from snrplda.errors import InputError
from snrplda.io.output_files import open_output, write_bytes

import pytest


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_interrupted_write_leaves_only_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), open_output(tmp_path / "out") as file:
        file.write(b"new")
        file.flush()
        raise KeyboardInterrupt
    assert read_directory(tmp_path) == {"out": "old"}


def test_partial_file_of_killed_run_is_reused(tmp_path):
    (tmp_path / ".out.partial").write_text("a long, half-written file")
    write_bytes(tmp_path / "out", b"new")
    assert read_directory(tmp_path) == {"out": "new"}


def test_second_writer_of_an_output_is_rejected(tmp_path):
    with open_output(tmp_path / "out") as file:
        file.write(b"first")
        with pytest.raises(InputError, match="another process is writing"):
            write_bytes(tmp_path / "out", b"second")
    assert read_directory(tmp_path) == {"out": "first"}
