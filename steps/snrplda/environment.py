"""Gives a recipe script the packages of .venv when it is started by a Python that lacks them.

This module must also load in a Python that is too old for the rest of the library.
"""

import os
import site
import sys
from importlib.util import find_spec
from pathlib import Path

MIN_PYTHON_VERSION = (3, 14)
_SCRIPT_DIRECTORIES = ("steps", "utils", "local", "local/benchmarks", "local/pretraining")
_CORE_PACKAGES = ("filelock", "numpy", "pyarrow", "scipy", "soundfile", "soxr", "threadpoolctl")
_LAZY_PACKAGES = ("kaldiio", "matplotlib", "onnxruntime", "python_speech_features", "tqdm")


def ensure_recipe_environment(root: Path) -> None:
    """Do nothing unless the main program is a script of the recipe directory `root`."""
    script_path = Path(sys.argv[0]).resolve()
    venv = root / ".venv"
    if script_path.parent not in (root / name for name in _SCRIPT_DIRECTORIES):
        return
    if not _has_packages(_CORE_PACKAGES + _LAZY_PACKAGES) and Path(sys.prefix).resolve() != venv.resolve():
        _enter_venv(venv, script_path)
    if not _has_packages(_CORE_PACKAGES):
        sys.exit(f"{sys.argv[0]}: this Python lacks the recipe's packages. Get them with: source {root}/path.sh")


def _has_packages(names: tuple[str, ...]) -> bool:
    return sys.version_info >= MIN_PYTHON_VERSION and all(map(find_spec, names))


def _enter_venv(venv: Path, script_path: Path) -> None:
    """Add the packages of a `venv` of this Python version to sys.path, or restart the script with its interpreter."""
    site_packages = venv / f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    interpreter = venv / "bin/python3"
    if not interpreter.exists():
        return
    os.environ["PATH"] = f"{venv}/bin:{os.environ.get('PATH', os.defpath)}"  # for external commands
    if site_packages.is_dir():
        original_paths = list(sys.path)
        site.addsitedir(str(site_packages))
        added_paths = sys.path[len(original_paths) :]
        sys.path[:] = [original_paths[0], *added_paths, *original_paths[1:]]
    elif _is_restartable(script_path):
        os.execv(interpreter, [str(interpreter), *sys.argv])


def _is_restartable(script_path: Path) -> bool:
    """Whether only a docstring and imports precede the script's import of snrplda, so that nothing would run twice."""
    import ast

    module = ast.parse(script_path.read_bytes())
    statements = module.body[1:] if ast.get_docstring(module) else module.body
    for statement in statements:
        if not isinstance(statement, (ast.Import, ast.ImportFrom)):
            return False
        if ast.unparse(statement).split()[1].partition(".")[0] == "snrplda":
            return True
    return False
