"""Comparing paths after symbolic links are resolved."""

import os
from pathlib import Path


def is_inside_directory(path: Path, directory: Path) -> bool:
    """Whether the real path of `path` is that of `directory`, or lies below it."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(directory))
