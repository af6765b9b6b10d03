"""The examples of docs/extending.md, added to a copy of the project."""

import re
import subprocess
import sys

import numpy as np
from helpers import ROOT, read_scores
from recipe_helpers import ENV, Run, approximate_scores

# By the label of the code block: a file name, or where the lines belong.
EXAMPLES = dict(re.findall(r"^```\w+ (.+?)\n(.*?)^```", (ROOT / "docs/extending.md").read_text(), re.M | re.S))

# A further method for the page's stream, which plans a training job that the extraction jobs depend on.
PLAN_OVERRIDE = """
    @classmethod
    def plan(cls, part, name):
        model = part.get_stream_model_path(name, "bands")
        part.add("train_bands", name, {"data": part.get_data_dir("train")}, {"model": model}, section=name)
        part.add_extraction_jobs(cls, name, {"model": model})
"""

OPEN_FILE_IN_WORKER = """

def _open_file_and_compute(self, audio, compute=Mfcc.__call__):
    open({path!r}).close()
    return compute(self, audio)


Mfcc.__call__ = _open_file_and_compute
"""


def replace_match(path, pattern, replace):
    """Replace the first match of `pattern` in a file by `replace(matched_text)`."""
    text, count = re.subn(pattern, lambda match: replace(match[0]), path.read_text(), count=1, flags=re.M | re.S)
    assert count, f"{path} has no match for {pattern}"
    path.write_text(text)


def append_text(path, text):
    path.write_text(path.read_text() + text)


def register_class(root, package, module, class_name):
    """Add a class to the union AnyStream or AnyBackEnd."""
    import_line = f"from snrplda.{package}.{module} import {class_name}"
    registry_path = root / f"steps/snrplda/{package}/kinds.py"
    replace_match(registry_path, r"^Any[^\n#]*", lambda union: f"{import_line}\n{union} | {class_name}")


def add_to_stage(root, stage, lines):
    replace_match(root / "run.sh", rf"^while stage {stage} .*?\n", lambda header: header + lines)


def install_examples(root):
    for label, code in EXAMPLES.items():
        if label.endswith(".py"):
            (root / label).write_text(code)
    register_class(root, "streams", "bands", "BandStream")
    register_class(root, "backend", "distance", "Distance")
    add_to_stage(root, 6, EXAMPLES["run.sh, stage 6"])
    add_to_stage(root, 7, EXAMPLES["run.sh, stage 7"])
    new_stage = EXAMPLES["run.sh, before finish_experiment"]
    replace_match(root / "run.sh", "^finish_experiment", lambda last_line: new_stage + last_line)
    plan_path = root / "steps/snrplda/recipe/plan.py"
    replace_match(plan_path, r"def _result_jobs\(.*?\n(?= {8}return )", lambda body: body + EXAMPLES["plan"])


def test_example_stream_back_end_and_stage_work(checkout, tiny_corpus, tmp_path):
    install_examples(checkout)
    rng = np.random.default_rng(0)
    weights_path = tmp_path / "weights.npy"
    np.save(weights_path, rng.standard_normal((12, 8)))
    conf = f"[recipe]\n--streams=b\n--systems=d\n[extract_bands:b]\n--weights={weights_path}\n[train_distance:d]"
    run = Run(tiny_corpus, tmp_path / "exp", f"{conf}\n[score_plda]\n--norm=snorm", checkout)()
    recipe_scores = run.read_scores()
    assert (run.exp / "count.txt").read_text() == f"{len(recipe_scores)}\n"

    inputs = [tiny_corpus / name for name in ("enroll", "test", "trials")]
    command = [sys.executable, checkout / "steps/score_bundle.py", run.exp / "model", *inputs, tmp_path / "scores"]
    subprocess.run(command, env=ENV, check=True)
    assert read_scores(tmp_path / "scores") == approximate_scores(recipe_scores)

    assert not run().executed_jobs
    np.save(weights_path, rng.standard_normal((12, 8)))
    assert run().read_scores() != approximate_scores(recipe_scores)


def test_stream_that_overrides_plan_is_trained_before_extraction(checkout, tiny_corpus, tmp_path):
    install_examples(checkout)
    append_text(checkout / "steps/snrplda/streams/bands.py", PLAN_OVERRIDE)
    add_to_stage(checkout, 5, '  job train_bands data model && step steps/train_bands.py "$data" "$model"\n')
    conf = "[recipe]\n--streams=b\n--systems=d\n[extract_bands:b]\n[train_distance:d]"
    commands = Run(tiny_corpus, tmp_path / "exp", conf, checkout)("--dry-run").stdout
    assert re.findall(r"(\w+_bands)\.py", commands) == ["train_bands"] + ["extract_bands"] * 3


def test_files_that_workers_open_and_source_files_are_dependencies(checkout, tiny_corpus, tmp_path):
    undeclared_path = tmp_path / "undeclared"
    undeclared_path.write_text("1")
    append_text(checkout / "steps/snrplda/features/mfcc.py", OPEN_FILE_IN_WORKER.format(path=str(undeclared_path)))
    run = Run(tiny_corpus, tmp_path / "exp", root=checkout)("--nj", 2, "--stop-stage", 3)
    assert not run("--stop-stage", 3).executed_jobs

    undeclared_path.write_text("2")
    assert run("--stop-stage", 3).executed_jobs == {f"compute_mfcc.mfcc.{name}" for name in ("train", "enroll", "test")}

    append_text(checkout / "steps/snrplda/vad/energy.py", "# edited\n")
    executed_steps = {name.split(".")[0] for name in run("--stop-stage", 3).executed_jobs}
    assert executed_steps == {"compute_mfcc", "compute_vad"}

    append_text(checkout / "steps/snrplda/data/on_the_fly.py", "# edited\n")  # which is imported by name
    assert "compute_mfcc.mfcc.train" in run("--stop-stage", 3).executed_jobs
