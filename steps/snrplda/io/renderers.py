"""A registry of in-process renderers for wav.scp commands, so that `io` need not import the code that they run.

snrplda/__init__.py fills the registry, so this module must import quickly, and on Python 3.9. A renderer's module is
imported when the first matching command is read.
"""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

    from snrplda.io.audio import Renderer

_MODULE_NAME_BY_SCRIPT: dict[str, str] = {}


def register_renderer(script_name: str, module_name: str) -> None:
    """Render the commands that contain `script_name` with the function `create_renderer(command)` of `module_name`.

    That function returns a Renderer, or None for a command that the shell must run.
    """
    _MODULE_NAME_BY_SCRIPT[script_name] = module_name


def list_renderer_modules() -> list[str]:
    """Return the names of the registered modules, which are code dependencies that no import statement shows."""
    return sorted(_MODULE_NAME_BY_SCRIPT.values())


def find_renderer(source: str) -> Renderer | None:
    """Return the renderer for the wav.scp entry `source`, or None if it is a file or an ordinary command."""
    for script_name, module_name in _MODULE_NAME_BY_SCRIPT.items():
        if script_name in source and (renderer := _import_factory(module_name)(source)):
            return renderer
    return None


@cache
def _import_factory(module_name: str) -> Callable[[str], Renderer | None]:
    return import_module(module_name).create_renderer
