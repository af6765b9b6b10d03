"""One run of one program, with all that it reads and writes."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from snrplda.ledger import ledger


@dataclass(frozen=True)
class Table:
    """Kaldi tables STEM.ark and STEM.scp. Several stems are read as one table."""

    stems: tuple[Path, ...]

    def __str__(self) -> str:
        """Return the rspecifier."""
        scripts = [f"{stem}.scp" for stem in self.stems]
        if len(scripts) == 1:
            return f"scp:{scripts[0]}"
        return f"scp:cat {shlex.join(scripts)} |"

    @property
    def wspecifier(self) -> str:
        return f"ark,scp:{self.stems[0]}.ark,{self.stems[0]}.scp"

    @property
    def files(self) -> list[Path]:
        return [Path(f"{stem}.{suffix}") for stem in self.stems for suffix in ("ark", "scp")]


Argument = Path | Table | str  # a str is passed on unchanged, and is not a dependency
# By field name. run.sh passes some fields to the program; the others, such as "made", only declare dependencies.
Fields = Mapping[str, Argument | Sequence[Argument]]


@dataclass(frozen=True, eq=False)
class Job:
    step_name: str  # the program's name, and the heading of its options
    name: str  # unique in a plan; names the log and the record
    inputs: Fields
    outputs: Fields
    section: str = ""  # the value of --section
    planned_options: Mapping[str, str] = field(default_factory=dict)  # by flag; the conf may not set these
    adjusted_options: Mapping[str, str] = field(
        default_factory=dict
    )  # by flag: the conf's options, adjusted to this job's data
    consulted_steps: tuple[str, ...] = ()  # other steps whose sections it reads
    required_trial_lists: frozenset[Path] = frozenset()  # the job is skipped if one of these is empty
    load_component: Callable[[], object] | None = None  # returns what a bundle stores of this job

    @property
    def input_paths(self) -> list[Path]:
        return [*list_paths(self.inputs), *self.required_trial_lists]

    @property
    def output_paths(self) -> list[Path]:
        return list_paths(self.outputs)

    @property
    def arguments(self) -> dict[str, list[str]]:
        """The command-line tokens of each field, and under "options" the flags that the plan adds."""
        arguments = {name: list(map(str, _to_sequence(value))) for name, value in self.inputs.items()}
        for name, value in self.outputs.items():
            arguments[name] = list(map(_format_output, _to_sequence(value)))
        options = {"section": self.section} if self.section else {}
        options |= self.planned_options
        options |= self.adjusted_options
        arguments["options"] = [f"--{flag}={text}" for flag, text in options.items()]
        return arguments


def _to_sequence(value: Argument | Sequence[Argument]) -> Sequence[Argument]:
    return [value] if isinstance(value, Argument) else value


def _format_output(argument: Argument) -> str:
    return argument.wspecifier if isinstance(argument, Table) else str(argument)


def list_paths(fields: Fields) -> list[Path]:
    """Return the files and directories that `fields` refer to, in order."""
    paths = []
    for value in fields.values():
        for argument in _to_sequence(value):
            if isinstance(argument, Table):
                paths += argument.files
            elif not isinstance(argument, str):
                paths.append(argument)
    return paths


def is_nonempty_file(path: Path) -> bool:
    ledger.read([path])  # the file is not opened, so the dependency must be declared
    return path.is_file() and path.stat().st_size > 0
