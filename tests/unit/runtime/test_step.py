"""From a command line and a conf file to a step's arguments."""

from dataclasses import dataclass
from pathlib import Path

from snrplda import InputError
from snrplda.options import option
from snrplda.runtime.step import Step

import pytest


@dataclass(frozen=True)
class DemoOptions:
    count: int = option(1, "item count", low=1)
    level: float = option(0.0, "level in dB")
    snrs: tuple[float, ...] = option((), "target SNRs")
    is_enabled: bool = option(False, "enable the feature")


def run_demo_step(*argv):
    """Return the arguments that the step's main function receives."""
    received_arguments = []

    def main(inputs: list[str], output: Path, options: DemoOptions) -> None:
        """Record the arguments."""
        received_arguments.extend((inputs, output, options))

    Step(main, "demo")(list(map(str, argv)))
    return received_arguments


def test_kaldi_style_options_mix_with_positional_arguments():
    actual = run_demo_step("a", "--is_enabled", "b", "--level", "-3", "--snrs", "-6,15", "out")
    assert actual == [["a", "b"], Path("out"), DemoOptions(level=-3, snrs=(-6, 15), is_enabled=True)]


def test_command_line_overrides_named_section_which_overrides_step_section(tmp_path):
    conf_path = tmp_path / "demo.conf"
    conf_path.write_text("[demo]\n--count=2\n--level=2\n--snrs=2\n[demo:x]\n--count=3\n--level=3\n[other]\n--y=1")
    _, _, options = run_demo_step("--count=4", "--config", conf_path, "--section=x", "a", "b")
    assert options == DemoOptions(count=4, level=3, snrs=(2,))


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("--cont=2 a b", "Did you mean --count?"),
        ("--count=0 a b", "expected integer from 1"),
        ("--level=nan a b", "expected number"),
        ("a b --level", "expected one argument"),
        ("--section=x a b", r"no \[demo:x\]"),
        ("a", r"usage: demo.py \[options\] INPUTS... OUTPUT"),
    ],
)
def test_invalid_command_line_raises_specific_error(command_line, message):
    with pytest.raises(InputError, match=message):
        run_demo_step(*command_line.split())


def test_help_shows_docstring_and_declared_options(capsys):
    with pytest.raises(SystemExit):
        run_demo_step("--help")
    help_text = capsys.readouterr().out
    for expected in ("Record the arguments.", "--count 1", "item count (integer from 1)", "--nj"):
        assert expected in help_text
