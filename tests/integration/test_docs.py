"""The manual agrees with the code."""

import re

from snrplda.cli.main import COMMANDS

import pytest
from helpers import ROOT, run_step

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE_FILE_PATTERN = re.compile(r"^```python (\S+)", re.MULTILINE)  # a file that the reader is told to create
RELATIVE_LINK_PATTERN = re.compile(r"\]\((?!http)([^)#]+)")
RECIPE_FILE_PATTERN = re.compile(
    r"(?<![\w/])((?:steps|local|local/benchmarks|local/pretraining|utils)/\w+\.py|conf/\w+\.conf)"
)


@pytest.fixture(scope="module")
def generated_reference():
    return run_step("utils/write_reference.py").stdout


def test_reference_is_up_to_date(generated_reference):
    assert (ROOT / "docs/reference.md").read_text() == generated_reference


def test_reference_documents_every_subcommand(generated_reference):
    assert re.findall(r"^    snrplda (\w+) \[options\]", generated_reference, re.MULTILINE) == list(COMMANDS)
    assert "| `--candidates=5` |" in generated_reference


def test_reference_omits_the_maintainers_scripts(generated_reference):
    script_paths = [*ROOT.glob("local/benchmarks/*.py"), *ROOT.glob("local/pretraining/*.py")]
    documented_names = set(re.findall(r"^### (\w+)$", generated_reference, re.MULTILINE))
    assert script_paths
    assert "report" in documented_names
    assert documented_names.isdisjoint(path.stem for path in script_paths)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_linked_and_mentioned_files_exist(page):
    text = page.read_text()
    for example_name in EXAMPLE_FILE_PATTERN.findall(text):
        text = text.replace(example_name, "")
    paths = [page.parent / target for target in RELATIVE_LINK_PATTERN.findall(text)]
    paths += [ROOT / name for name in RECIPE_FILE_PATTERN.findall(text)]
    missing_paths = [path for path in paths if not path.exists() and path.stem != "mine"]
    assert missing_paths == []
