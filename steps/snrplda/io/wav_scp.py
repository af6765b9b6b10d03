"""The forms of a wav.scp entry: a path, an archive location, a shell command, or a render command."""

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from snrplda.installation import ROOT

RENDER_SCRIPT_NAME = "render_copy.py"
_RENDER_COMMAND_PATTERN = re.compile(rf"(?:\S*|'[^']*)/{re.escape(RENDER_SCRIPT_NAME)}'? (\S+|'.*') (\S+) \|")
_ARCHIVE_LOCATION_PATTERN = re.compile(r"(.+):(\d+)")


class RenderCommand(NamedTuple):
    """The arguments of the command that renders one on-the-fly augmentation."""

    spec_directory: str
    original_id: str


def format_render_command(spec_directory: Path, original_id: str) -> str:
    """Return the wav.scp entry that applies the spec in `spec_directory` to the utterance `original_id`."""
    script_path = ROOT / "utils" / RENDER_SCRIPT_NAME
    return f"{shlex.join((str(script_path), str(spec_directory), original_id))} |"


def parse_render_command(source: str) -> RenderCommand | None:
    """Return the arguments of `source`, or None if it is not a render command."""
    if RENDER_SCRIPT_NAME not in source or not (match := _RENDER_COMMAND_PATTERN.fullmatch(source)):
        return None
    arguments = shlex.split(f"{match[1]} {match[2]}") if "'" in source else match.groups()
    return RenderCommand(*arguments) if len(arguments) == 2 else None


def describe_missing_spec(spec_directory: str) -> str:
    """Return the error message for a render command whose `spec_directory` is gone."""
    return f"its augmentation spec is no longer in {spec_directory}; restore it, or create the augmented set again"


def parse_archive_location(source: str) -> tuple[str, int] | None:
    """Return the path and byte offset of an entry such as `w.ark:2`, which Kaldi's wav-copy writes; otherwise None."""
    match = _ARCHIVE_LOCATION_PATTERN.fullmatch(source)
    if not match or os.path.exists(source):
        return None
    return match[1], int(match[2])


def list_source_files(source: str) -> list[str]:
    """Return the file that the entry `source` names, or the existing files among the arguments of its command."""
    if not source.endswith("|"):
        location = parse_archive_location(source)
        return [location[0] if location else source]
    try:
        tokens = shlex.split(source[:-1])
    except ValueError:  # an unclosed quote, which the shell will report
        return []
    paths: list[str] = []
    for token in tokens:
        candidates = {token, *re.split("[=:]", token)}  # Kaldi's arguments include --name=FILE and ark:FILE
        paths.extend(filter(os.path.isfile, candidates))
    return paths
