"""Turns a step's `main` function into a command.

Its `str`, `Path` and `list[str]` parameters are the positional arguments. Every other parameter is a dataclass
of options, filled from the conf file and then the command line. A dataclass with a `SECTION` also reads that
section, which all steps share. A function `check_options` beside `main` gets such dataclasses before any work.
The usage line shows a positional parameter's name in capitals, or the text in `Annotated[Path, "NAME"]`.
"""

import argparse
import inspect
import logging
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NoReturn, get_args, get_origin

from snrplda.errors import InputError, UsageError, format_suggestion
from snrplda.input_guard import input_guard
from snrplda.ledger import ledger
from snrplda.options import TOKEN_SEPARATOR, describe_type, format_value, get_flag_name, option
from snrplda.runtime import log_output, machine
from snrplda.runtime.conf import COMMAND_LINE, INPUTS_FLAG, Conf, Setting, build_options, check_option_names
from snrplda.runtime.exit_status import run_and_report_errors
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.section_names import get_selectable_names

log = logging.getLogger(__name__)

_JSON_FLAG = re.compile(r"(^|\0)--json(?!\0false(\0|$))(=(true|t|1|))?(\0|$)", re.IGNORECASE)  # in joined arguments


@dataclass(frozen=True)
class ConfSelectionOptions:
    config: str = option("", "conf file; the command line overrides it")
    section: str = option("", "also apply the conf's [STEP:SECTION], which overrides [STEP]")


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        examples = [line for line in (self.description or "").splitlines() if line.startswith("Example: ")]
        raise UsageError("\n".join([f"{message}; usage: {self.usage} (see --help)", *examples]))


class _Parameter(NamedTuple):
    """A parameter of a step's `main`."""

    name: str
    value_type: Any
    metavar: str
    default: Any

    @classmethod
    def from_signature(cls, parameter: inspect.Parameter) -> _Parameter:
        if get_origin(parameter.annotation) is Annotated:
            value_type, metavar = get_args(parameter.annotation)
            return cls(parameter.name, value_type, metavar, parameter.default)
        return cls(parameter.name, parameter.annotation, parameter.name.upper(), parameter.default)

    @property
    def is_positional(self) -> bool:
        return not is_dataclass(self.value_type)

    @property
    def is_optional(self) -> bool:
        return self.default is not inspect.Parameter.empty

    @property
    def is_variadic(self) -> bool:
        return self.value_type == list[str]

    def format_usage(self) -> str:
        if self.is_optional:
            return f"[{self.metavar}]"
        return f"{self.metavar}..." if self.is_variadic else self.metavar


class Step:
    """The command-line interface that the signature of `main` declares."""

    def __init__(self, main: Callable[..., None], name: str = "", description: str = "") -> None:
        self.main = main
        self.name = name or Path(main.__code__.co_filename).stem
        self.description = inspect.cleandoc(description or main.__doc__ or main.__globals__["__doc__"])
        self.parameters = list(map(_Parameter.from_signature, inspect.signature(main).parameters.values()))
        self.positionals = [parameter for parameter in self.parameters if parameter.is_positional]
        self.option_classes: list[Any] = [
            parameter.value_type
            for parameter in self.parameters
            if not parameter.is_positional and parameter.value_type not in (Conf, Jobs)
        ]
        self.option_classes.append(Jobs)  # every step accepts its flags, even if `main` does not use them
        self.fields_by_flag = {
            get_flag_name(field): field
            for options_class in (*self.option_classes, ConfSelectionOptions)
            for field in fields(options_class)
        }

    @property
    def is_subcommand(self) -> bool:
        return " " in self.name

    @property
    def usage(self) -> str:
        command = self.name if self.is_subcommand else f"{self.name}.py"
        return " ".join([command, "[options]", *(parameter.format_usage() for parameter in self.positionals)])

    def __call__(self, argv: Sequence[str]) -> None:
        """Parse `argv`, read the conf file that it names, and call `main`."""
        try:
            main_arguments = self._parse_arguments(argv)
        except InputError as error:
            raise UsageError(*error.args) from None
        machine.raise_malloc_thresholds()
        machine.raise_gc_threshold()
        machine.use_one_blas_thread()
        self.main(**main_arguments)

    def has_json_flag(self, argv: Sequence[str]) -> bool:
        """Return whether `argv` asks for JSON, even if it is otherwise invalid."""
        return "json" in self.fields_by_flag and bool(_JSON_FLAG.search(TOKEN_SEPARATOR.join(argv)))

    def _parse_arguments(self, argv: Sequence[str]) -> dict[str, Any]:
        """Return the arguments of `main` by name."""
        arguments = vars(self._build_parser().parse_intermixed_args(list(self._normalize_argv(argv))))
        overrides = self._extract_settings(arguments)
        conf = self._load_conf(build_options(ConfSelectionOptions, overrides))
        options_by_class = self.build_options(conf, conf.selected_name, overrides)
        return {
            parameter.name: arguments[parameter.name]
            if parameter.is_positional
            else options_by_class[parameter.value_type]
            for parameter in self.parameters
        }

    def build_options(self, conf: Conf, section: str, overrides: Mapping[str, Setting]) -> dict[Any, Any]:
        """Return a validated instance of each options class, by class, and `conf` under the key Conf.

        In rising priority, values come from the class's shared SECTION, [STEP], [STEP:section] and `overrides`.
        """
        step_settings = {**conf.track_settings(self.name, section, self.option_classes), **conf.sections.get("", {})}
        check_option_names(step_settings, self.option_classes, also=[INPUTS_FLAG])
        step_settings.update(overrides)
        options_by_class: dict[Any, Any] = {Conf: conf}
        for options_class in self.option_classes:
            shared_settings = _get_shared_settings(conf, options_class)
            options_by_class[options_class] = build_options(options_class, shared_settings | step_settings)
        ledger.read(setting.text for setting in step_settings.values() if os.path.isfile(setting.text))

        if check_options := self.main.__globals__.get("check_options"):
            checked_parameters = inspect.signature(check_options).parameters.values()
            check_options(*(options_by_class[parameter.annotation] for parameter in checked_parameters))
        return options_by_class

    def _extract_settings(self, arguments: Mapping[str, Any]) -> dict[str, Setting]:
        """Return the options that are present in the parsed `arguments`, by flag."""
        settings = {}
        for flag in self.fields_by_flag:
            value = arguments[f"--{flag}"]
            if isinstance(value, list):
                value = TOKEN_SEPARATOR.join(value)
            if value is not None:
                settings[flag] = Setting(value, COMMAND_LINE)
        return settings

    def _load_conf(self, selection: ConfSelectionOptions) -> Conf:
        conf = Conf.from_file(selection.config) if selection.config else Conf()
        section = selection.section
        if section and section not in get_selectable_names(conf):
            suggestion = format_suggestion(section, get_selectable_names(conf))
            raise InputError(f"--section={section}: the conf has no [{self.name}:{section}].{suggestion}")
        conf.selected_name = section
        return conf

    def _build_parser(self) -> _ArgumentParser:
        parser = _ArgumentParser(
            prog=self.name,
            usage=self.usage,
            description=self.description.replace("%", "%%"),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        for parameter in self.positionals:
            keywords: dict[str, Any] = {"nargs": "+"} if parameter.is_variadic else {"type": parameter.value_type}
            if parameter.is_optional:
                keywords |= {"nargs": "?", "default": parameter.default}
            parser.add_argument(parameter.name, metavar=parameter.metavar, help=argparse.SUPPRESS, **keywords)
        hidden_flags = self._list_unused_flags()
        for flag, field in self.fields_by_flag.items():
            keywords = {"nargs": "+", "action": "extend"} if field.type == Sequence[str] else {}
            help_text = f"{field.metadata['help']} ({describe_type(field)})".replace("%", "%%")
            keywords["help"] = argparse.SUPPRESS if flag in hidden_flags else help_text
            parser.add_argument(f"--{flag}", dest=f"--{flag}", metavar=self._format_metavar(field), **keywords)
        return parser

    def _list_unused_flags(self) -> list[str]:
        """Return the flags that a subcommand accepts only because every program does, and omits from its help."""
        if not self.is_subcommand:
            return []
        if any(parameter.value_type is Jobs for parameter in self.parameters):
            return ["max-memory", "section"]
        return [get_flag_name(field) for field in (*fields(Jobs), *fields(ConfSelectionOptions))]

    def _format_metavar(self, field: Field[Any]) -> str:
        """Return the option's default, or a placeholder if a subcommand's option has none."""
        if not self.is_subcommand:
            return format_value(field.default) or '""'
        return format_value(field.default) or ("FILE" if field.name.endswith(("path", "paths")) else "VALUE")

    def _normalize_argv(self, argv: Sequence[str]) -> Iterator[str]:
        """Yield `argv` with the Kaldi syntax that argparse lacks rewritten.

        That syntax is _ for - in a flag, a boolean flag without a value, and a value that starts with -, such as -3,5.
        """
        remaining = deque(argv)
        while remaining:
            token = remaining.popleft()
            if not token.startswith("--") or token == "--help":
                yield token
                continue
            flag, equals_sign, value = token.removeprefix("--").partition("=")
            flag = flag.replace("_", "-")
            if flag not in self.fields_by_flag and flag.upper() in (
                parameter.metavar for parameter in self.positionals
            ):
                raise InputError(f"{flag.upper()} is an argument, so omit --{flag}; usage: {self.usage}")
            check_option_names({flag: Setting(value, COMMAND_LINE)}, (*self.option_classes, ConfSelectionOptions))
            value_type = self.fields_by_flag[flag].type
            if value_type == Sequence[str]:  # argparse collects the tokens that follow
                yield f"--{flag}"
                if value:
                    yield value
            elif equals_sign:
                yield f"--{flag}={value}"
            elif value_type is bool and not (remaining and remaining[0].lower() in ("true", "false")):
                yield f"--{flag}=true"
            elif remaining:
                yield f"--{flag}={remaining.popleft()}"
            else:
                yield f"--{flag}"  # argparse reports the missing value


def _get_shared_settings(conf: Conf, options_class: Any) -> dict[str, Setting]:
    """Return the settings in the SECTION of `options_class`, or none if it declares no SECTION."""
    if not hasattr(options_class, "SECTION"):
        return {}
    # The options of Jobs change no result, so they are not tracked as a dependency.
    read_settings = conf.get_settings if options_class is Jobs else conf.track_settings
    settings = read_settings(options_class.SECTION)
    check_option_names(settings, [options_class])
    return settings


def run(main: Callable[..., None], name: str = "", argv: Sequence[str] | None = None) -> NoReturn:
    """Run `main` as a command with the arguments `argv` (by default, those of the process), and exit."""
    step = Step(main, name)
    if not ledger.tracking_pid:  # the recipe sets up logging itself, and has already checked its plan's outputs
        log_output.log_to_stderr(step.name)
        input_guard.activate()
    arguments = sys.argv[1:] if argv is None else argv
    sys.exit(run_and_report_errors(lambda: step(arguments), step.has_json_flag(arguments)))
