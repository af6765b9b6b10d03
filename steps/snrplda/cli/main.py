"""The entry point of the snrplda command, and its table of subcommands."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from snrplda.errors import UsageError, format_suggestion
from snrplda.installation import VERSION


class Command(NamedTuple):
    """A subcommand. Its module is imported only when it runs, so that `snrplda --help` starts at once."""

    module_name: str
    function_name: str
    summary: str

    def load_function(self) -> Callable[..., None]:
        return getattr(import_module(self.module_name), self.function_name)


COMMANDS = {
    "verify": Command(
        "snrplda.cli.verify_command",
        "run_verify",
        "compare a test recording with enrollment recordings, or with an enrolled speaker",
    ),
    "enroll": Command("snrplda.cli.people_commands", "run_enroll", "add a speaker's recordings to a database"),
    "identify": Command("snrplda.cli.identify_command", "run_identify", "find which enrolled speaker speaks, if any"),
    "diarize": Command("snrplda.cli.diarize_command", "run_diarize", "print who speaks when, as RTTM"),
    "embed": Command("snrplda.cli.embed_command", "run_embed", "write the vectors of recordings"),
    "people": Command("snrplda.cli.people_commands", "run_people", "list the enrolled speakers"),
    "remove": Command("snrplda.cli.people_commands", "run_remove", "remove an enrolled speaker, or one recording"),
    "score": Command("snrplda.cli.score_command", "run_score", "score a trial list, or a list of file pairs"),
    "calibrate": Command("snrplda.cli.domain_commands", "run_calibrate", "adapt a model's calibration to a new domain"),
    "evaluate": Command("snrplda.cli.domain_commands", "run_evaluate", "report a model's errors on labeled speech"),
    "init": Command("snrplda.cli.init_command", "run_init", "create a recipe directory"),
}


def main() -> None:
    name = sys.argv[1] if len(sys.argv) > 1 else ""
    if name in COMMANDS:
        from snrplda.runtime.step import run

        run(COMMANDS[name].load_function(), f"snrplda {name}", sys.argv[2:])
    elif name == "--version":
        print(VERSION)
    elif name in ("--help", "-h", "help"):
        print(_format_usage())
    else:
        if name:
            print(f"snrplda: error: there is no command {name}.{format_suggestion(name, COMMANDS)}", file=sys.stderr)
        print(_format_usage(), file=sys.stderr)
        sys.exit(UsageError.exit_status)


def _format_usage() -> str:
    summaries = "\n".join(f"  {name:<10} {command.summary}" for name, command in COMMANDS.items())
    return (
        f"usage: snrplda COMMAND ...\n\n{summaries}\n\n"
        "Each command has --help. A MODEL is the EXP/model of a run, or `pretrained`.\n"
    )
