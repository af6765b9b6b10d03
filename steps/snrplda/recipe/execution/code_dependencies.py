"""The source files that a job's program depends on, so that editing one of them makes the job run again."""

import re
from functools import cache
from pathlib import Path

from snrplda.installation import ROOT
from snrplda.io.renderers import list_renderer_modules
from snrplda.ledger import compute_fingerprint

_IMPORT_STATEMENT = re.compile(r"^ *(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
# Taken at startup: jobs are forks of the scheduler, so they run the library as it was then, even after an edit.
_LIBRARY_FINGERPRINTS = {path: compute_fingerprint(path) for path in ROOT.glob("steps/snrplda/**/*.py")}


def compute_code_fingerprints(program_path: Path) -> dict[str, str]:
    """Return {path: fingerprint} for a program and the project's files that it imports, directly or not."""
    source_paths = set()
    pending = [program_path]
    while pending:
        path = pending.pop()
        if path not in source_paths:
            source_paths.add(path)
            pending += _find_imported_files(path)
    return {str(path): _LIBRARY_FINGERPRINTS.get(path) or compute_fingerprint(path) for path in sorted(source_paths)}


@cache
def _find_imported_files(path: Path) -> list[Path]:
    """Return the library's files that `path` imports; for a script, also those in its own directory."""
    module_names = []
    for package, imported_names in _IMPORT_STATEMENT.findall(path.read_text()):
        module_names.append(package)
        module_names += [f"{package}.{name}".strip(".") for name in re.findall(r"[\w.]+", imported_names)]
    if path == ROOT / "steps/snrplda/io/renderers.py":  # it imports the registered modules by name
        module_names += list_renderer_modules()
    search_dirs = [ROOT / "steps"]
    if path not in _LIBRARY_FINGERPRINTS:
        search_dirs.append(path.parent)
    candidates = (directory / f"{name.replace('.', '/')}.py" for name in module_names for directory in search_dirs)
    return list(filter(Path.is_file, candidates))
