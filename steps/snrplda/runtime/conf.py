"""Conf files: Kaldi's `--name=value` lines under `[step]` and `[step:name]` section headings.

`--name:f=value` and `--name:m=value` are for one gender. The recipe passes them to its jobs, and a step ignores them.

This module knows no particular option. An options dataclass may declare two members that it looks for:

- `derive_defaults(get_stated_values)`, a static method that returns {flag: value} for the options whose defaults follow
  from another step's settings. `get_stated_values(step)` returns {flag: text} as the conf states them for that step.
- `UNSUPPORTED_KALDI_FLAGS`, the flags of the corresponding Kaldi program that are rejected by name.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from snrplda.errors import InputError, format_suggestion, prefix_errors
from snrplda.ledger import ledger
from snrplda.options import format_value, get_flag_name, parse_value

NAME_PATTERN = r"\w[\w.-]*"  # safe in ids, paths and the shell
COMMAND_LINE = "command line"  # the location of a setting that is in no conf file
INPUTS_FLAG = "inputs"  # names what feeds a step; the recipe reads it, the step does not

_ALL_NAMES = "*"  # in a job record, stands for all named sections of a step
_HEADING = re.compile(rf"\[\s*(\w+)\s*(?::\s*({NAME_PATTERN})\s*)?\]", re.ASCII)
_SETTING = re.compile(r"--([\w-]+(?::[fm])?)(?:\s*=\s*|\s+|$)(.*)")
# A quoted value may contain a #.
_QUOTED_SETTING = re.compile(r"""--([\w-]+(?::[fm])?)(?:\s*=\s*|\s+)(?:"([^"]*)"|'([^']*)')(?:\s+#.*)?""")
_COMMENT = re.compile(r"(^|\s)#.*")


class Setting(NamedTuple):
    text: str
    location: str  # for error messages, such as FILE:LINE


@dataclass
class Conf:
    sections: dict[str, dict[str, Setting]] = field(default_factory=dict)  # by heading; "" if the file has none
    selected_name: str = ""  # the value of --section

    @classmethod
    def from_file(cls, path: str | Path, text: str | None = None) -> Conf:
        """Parse the file at `path`, or `text` as if it were that file's content."""
        conf = cls()
        conf._parse_file(Path(path), "", (), text)
        if "" in conf.sections and len(conf.sections) > 1:
            flag, setting = next(iter(conf.sections[""].items()))
            raise InputError(f"{setting.location}: --{flag} stands before the first [heading]; move it under one")
        return conf

    def _parse_file(self, path: Path, heading: str, include_stack: tuple[Path, ...], text: str | None = None) -> None:
        """Add a file's settings to `sections`. Those before its first heading go under `heading`."""
        if path.resolve() in include_stack:
            raise InputError(f"{path} includes itself")
        lines = (text or _read_conf_text(path)).split("\n")
        for line_number, line in enumerate(map(str.strip, lines), 1):
            location = f"{path}:{line_number}"
            uncommented = _strip_comment(line)
            if match := _HEADING.fullmatch(uncommented):
                heading = ":".join(filter(None, match.groups()))
                self.sections.setdefault(heading, {})
            elif parsed := _parse_setting(line):
                flag, value = parsed
                if flag == "include":
                    included_path = _find_included_file(path, value, location)
                    self._parse_file(included_path, heading, (*include_stack, path.resolve()))
                else:
                    self.add_setting(heading, flag, Setting(value, location))
            elif uncommented:
                raise InputError(f"{location}: expected --name=value, [step] or [step:name], found: {line}")

    def add_setting(self, heading: str, flag: str, setting: Setting) -> None:
        self.sections[heading] = _override_settings(self.sections.get(heading, {}), {flag: setting})

    def has_section(self, step: str, name: str) -> bool:
        return f"{step}:{name}" in self.sections

    def get_section_names(self, step: str) -> list[str]:
        """Return NAME for each [step:NAME] heading, in file order."""
        prefix = f"{step}:"
        return [heading.removeprefix(prefix) for heading in self.sections if heading.startswith(prefix)]

    def get_settings(self, step: str, name: str = "", option_classes: Sequence[Any] = ()) -> dict[str, Setting]:
        """Return the settings by flag: [step:name] overrides [step], which overrides what `option_classes` derive."""
        step_settings = self.derive_settings(step, name, option_classes) | self.sections.get(step, {})
        return _override_settings(step_settings, self.sections.get(f"{step}:{name}", {}))

    def derive_settings(self, step: str, name: str, option_classes: Sequence[Any]) -> dict[str, Setting]:
        """Return the defaults that `option_classes` derive from other steps' settings for the same `name`."""
        values: dict[str, object] = {}
        for options_class in option_classes:
            if hasattr(options_class, "derive_defaults"):
                values |= options_class.derive_defaults(lambda other_step: self.compute_fingerprint(other_step, name))
        return {flag: Setting(format_value(value), f"[{step}]") for flag, value in values.items()}

    def track_settings(self, step: str, name: str = "", option_classes: Sequence[Any] = ()) -> dict[str, Setting]:
        """Return what `get_settings` does, and record it as a dependency of the running job."""
        tracked = ledger.conf_sections.setdefault(f"{step}:{name}", {})
        tracked |= self.compute_fingerprint(step, name, option_classes)
        return self.get_settings(step, name, option_classes)

    def track_section_names(self, step: str) -> list[str]:
        """Return the names of the step's sections, and record their order and settings as a dependency."""
        ledger.conf_sections[f"{step}:{_ALL_NAMES}"] = self.compute_fingerprint(step, _ALL_NAMES)
        return self.get_section_names(step)

    def compute_fingerprint(self, step: str, name: str, option_classes: Sequence[Any] = ()) -> dict[str, str]:
        """Return {flag: text} for a section, in the form that job records store."""
        if name == _ALL_NAMES:
            return {
                f"{index} {section_name}": repr(self.compute_fingerprint(step, section_name))
                for index, section_name in enumerate(self.get_section_names(step))
            }
        return {flag: setting.text for flag, setting in self.get_settings(step, name, option_classes).items()}

    def options[Options](self, options_class: type[Options], step: str, name: str = "") -> Options:
        """Return `options_class` filled from [step] and [step:name], which become a dependency of the running job."""
        return build_options(options_class, self.track_settings(step, name, [options_class]))


def split_gender(flag: str) -> tuple[str, str]:
    """Return the option's name, and the gender that `flag` is limited to, or ""."""
    name, _, gender = flag.partition(":")
    return name, gender


def _override_settings(settings: Mapping[str, Setting], overrides: Mapping[str, Setting]) -> dict[str, Setting]:
    """Return `settings` updated with `overrides`, in which a value for both genders also replaces those for one."""
    retained_settings = {
        flag: setting
        for flag, setting in settings.items()
        if flag in overrides or split_gender(flag)[0] not in overrides
    }
    return retained_settings | dict(overrides)


def _read_conf_text(path: Path) -> str:
    ledger.ignore_path(path)  # a job depends on the sections that it tracks, not on the whole file
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; check the path, or save the file as UTF-8") from None


def _strip_comment(line: str) -> str:
    return _COMMENT.sub("", line).strip()


def _parse_setting(line: str) -> tuple[str, str] | None:
    """Return the normalized flag and the unquoted text, or None if `line` is not a setting."""
    if match := _QUOTED_SETTING.fullmatch(line):
        text = match[2] or match[3] or ""
    elif match := _SETTING.fullmatch(_strip_comment(line)):
        text = match[2]
    else:
        return None
    return match[1].replace("_", "-").lower(), text


def format_setting(flag: str, text: str) -> str:
    """Return the line that parses back to this setting, with quotes only where they are needed."""
    for quote in ("", '"', "'"):
        line = f"--{flag}={quote}{text}{quote}"
        if _parse_setting(line) == (flag, text):
            return line
    return f"--{flag}={text}"


def split_list(text: str) -> list[str]:
    """Return the items of a list value, which commas or spaces separate."""
    return text.replace(",", " ").split()


def _find_included_file(including_path: Path, name: str, location: str) -> Path:
    """Return the file `name` beside the including file, or else relative to the working directory."""
    directory = including_path.parent
    for path in (directory / name, Path(name)):
        if path.is_file():
            return path
    raise InputError(f"{location}: cannot include {name}: no such file in {directory} or the working directory")


def build_options(options_class: Any, settings: Mapping[str, Setting]) -> Any:
    """Return an instance of the dataclass `options_class`, filled from those `settings` that it declares."""
    values = {}
    for option_field in fields(options_class):
        if setting := settings.get(get_flag_name(option_field)):
            with prefix_errors(setting.location):
                values[option_field.name] = parse_value(option_field, setting.text)
    return options_class(**values)


def check_option_names(
    settings: Mapping[str, Setting], option_classes: Iterable[Any], also: Iterable[str] = ()
) -> None:
    """Raise InputError for a flag in `settings` that is neither declared by `option_classes` nor listed in `also`."""
    known_flags = list(also)
    unsupported_flags: list[str] = []
    for options_class in option_classes:
        known_flags += map(get_flag_name, fields(options_class))
        unsupported_flags += getattr(options_class, "UNSUPPORTED_KALDI_FLAGS", ())
    for flag, setting in settings.items():
        if flag in known_flags or (setting.location != COMMAND_LINE and split_gender(flag)[0] in known_flags):
            continue
        if flag in unsupported_flags:
            raise InputError(
                f"{setting.location}: Kaldi's --{flag} is not implemented here; remove it, or use Kaldi's program"
            )
        hint = format_suggestion(flag, known_flags, "--") or " --help lists the options."
        raise InputError(f"{setting.location}: unknown option --{flag}.{hint}")
