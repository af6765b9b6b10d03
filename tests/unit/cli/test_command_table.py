"""The snrplda command's table of subcommands."""

import subprocess
import sys

from snrplda.cli.main import COMMANDS

import pytest
from helpers import ROOT, run_cli


@pytest.mark.parametrize("name", COMMANDS)
def test_subcommand_loads_a_documented_function(name):
    assert COMMANDS[name].load_function().__doc__


def test_help_lists_every_subcommand():
    summary_lines = [line for line in run_cli("--help").stdout.splitlines() if line.startswith("  ")]
    assert [line.split()[0] for line in summary_lines] == list(COMMANDS)


def test_unknown_subcommand_fails_with_the_usage():
    assert "usage: snrplda COMMAND" in run_cli("unknown", ok=False).stderr


def test_table_imports_no_subcommand():
    program = "import sys, snrplda.cli.main; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT / "steps", text=True)
    module_names = set(output.split())
    assert "snrplda.cli.main" in module_names
    assert module_names.isdisjoint({"numpy", *(command.module_name for command in COMMANDS.values())})
