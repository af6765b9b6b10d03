"""`snrplda init`, which creates a recipe directory from an installed package or a clone."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

from snrplda.errors import InputError
from snrplda.installation import ROOT

_RECIPE_ENTRIES = (".python-version", "run.sh", "path.sh", "requirements.txt", "conf", "steps", "local", "utils")
# The library is copied separately, and the maintainers' scripts not at all.
_IGNORED_NAMES = ("__pycache__", "snrplda", "template", "benchmarks", "pretraining")


def run_init(recipe_dir: Annotated[Path, "DIR"]) -> None:
    """Create a recipe directory, in which ./run.sh runs. It holds its own copy of the steps and the library."""
    if recipe_dir.exists() and any(recipe_dir.iterdir()):
        raise InputError(f"{recipe_dir} is not empty; give a new or empty directory as DIR")
    _copy_recipe(recipe_dir)
    _make_scripts_executable(recipe_dir)
    for script_directory in ("local", "utils"):
        (recipe_dir / script_directory / "snrplda").symlink_to("../steps/snrplda")
    if sys.prefix != sys.base_prefix:  # this virtual environment has the packages already
        (recipe_dir / ".venv").symlink_to(sys.prefix)
    print(f"Created a recipe directory. Try it: cd {recipe_dir} && ./run.sh")


def _copy_recipe(recipe_dir: Path) -> None:
    library_dir = Path(__file__).resolve().parents[1]
    packaged_template_dir = library_dir / "template"  # exists in an installed package, and not in a clone
    template_dir = packaged_template_dir if packaged_template_dir.is_dir() else ROOT
    ignore = shutil.ignore_patterns(*_IGNORED_NAMES)
    shutil.copytree(library_dir, recipe_dir / "steps/snrplda", ignore=ignore)
    for name in _RECIPE_ENTRIES:
        if (template_dir / name).is_dir():
            shutil.copytree(template_dir / name, recipe_dir / name, ignore=ignore, dirs_exist_ok=True)
        else:
            shutil.copy(template_dir / name, recipe_dir / name)


def _make_scripts_executable(recipe_dir: Path) -> None:
    for path in (recipe_dir / "run.sh", *recipe_dir.glob("*/*.py"), *recipe_dir.glob("*/*.sh")):
        if path.read_bytes().startswith(b"#!"):
            path.chmod(0o755)
