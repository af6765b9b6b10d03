"""Shell commands: exit statuses of pipelines, and log output."""

import sys

from snrplda.errors import InputError
from snrplda.io.input_files import open_seekable
from snrplda.io.shell import run_shell

import pytest


@pytest.mark.parametrize(
    "command",
    [
        "yes | head -n 1",
        "yes | cat | head -n 1 && true",
        "(yes | head -n 1) | cat",
        f"{sys.executable} -c 'while 1: print(\"y\")' | head -n 1",
    ],
)
def test_broken_pipe_in_producer_is_not_an_error(command):
    with open_seekable(f"{command} |") as output:
        assert output.read() == b"y\n"


@pytest.mark.parametrize(
    "command", ["(exit 3) | cat", "(exit 3) | yes | head -n 1", "echo y; exit 3", "yes | (exit 3)"]
)
def test_failure_anywhere_in_pipeline_is_an_error(command):
    with pytest.raises(InputError, match="status 3"):
        open_seekable(f"{command} |")


def test_log_lines_are_delivered_while_command_runs(tmp_path):
    log_lines = []

    def record_line(line):
        log_lines.append(line)
        (tmp_path / line).touch()

    # The command prints its second line only after the callback has received the first.
    is_acknowledged = f"[ -e '{tmp_path}/one' ]"
    wait_loop = f"for _ in $(seq 200); do {is_acknowledged} && break; sleep 0.05; done"
    run_shell(f"echo one; {wait_loop}; {is_acknowledged} && echo two >&2", None, record_line)
    assert log_lines == ["one", "two"]
