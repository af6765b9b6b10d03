"""Installation, and the choice of Python environment. Only the build of the wheel downloads anything: setuptools."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from helpers import read_scores
from recipe_helpers import approximate_scores


def run_command(*command, **subprocess_options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **subprocess_options)
    assert result.returncode == 0, result.stdout[-1000:] + result.stderr
    return result.stdout


def share_test_packages(environment):
    """Let a new environment see the packages that the tests run with."""
    (next(environment.glob("lib/*/site-packages")) / "lent.pth").write_text("\n".join(site.getsitepackages()))


def get_install_record(checkout):
    """Return the name of the file by which path.sh knows that it has installed the requirements."""
    checksum = run_command("bash", "-c", "cat .python-version requirements.txt | cksum", cwd=checkout)
    return "snrplda-" + "-".join(checksum.split())


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def get_prefix_after_path_sh(checkout, environment):
    script = "source path.sh && python3 -c 'import sys; print(sys.prefix, sys.version_info[:2])'"
    return run_command("bash", "-c", script, cwd=checkout, env=environment).strip()


@pytest.fixture
def other_python():
    """The interpreter of another version than the one that runs the tests."""
    for minor in (15, 14, 13, 12, 11):
        command = [shutil.which(f"python3.{minor}") or "false", "-c", "import sys; print(sys.executable)"]
        result = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | {"PYENV_VERSION": f"3.{minor}"}
        )
        if minor != sys.version_info.minor and not result.returncode:
            return result.stdout.strip()
    pytest.skip("there is no second Python version")


@pytest.fixture
def bare_environment(tmp_path):
    """The variables of a shell whose python3 has no packages."""
    venv.create(tmp_path / "bare", symlinks=True)
    return os.environ | {"PATH": f"{tmp_path}/bare/bin:{os.environ['PATH']}", "PYTHONPATH": ""}


def test_init_from_wheel_writes_runnable_recipe(checkout, bare_environment, small_run, tmp_path):
    run_command(sys.executable, "-m", "build", "--wheel", checkout)
    environment = tmp_path / "environment"
    recipe = tmp_path / "my recipe"
    venv.create(environment, symlinks=True)
    wheel = next(checkout.glob("dist/*.whl"))
    run_command(sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "--no-deps", wheel)
    share_test_packages(environment)
    source_paths = {
        path.relative_to(checkout) for path in checkout.glob("*/**/*") if path.suffix in (".py", ".sh", ".conf")
    }
    shutil.rmtree(checkout)
    run_command(environment / "bin/snrplda", "init", recipe, env=bare_environment)
    for path in source_paths:
        if path.parts[0] not in ("build", "docs"):
            is_for_maintainers = path.parts[1] in ("benchmarks", "pretraining")
            assert (recipe / path).is_file() != is_for_maintainers, path
    run_command("./run.sh", "--data", small_run.data, "--conf", small_run.conf, cwd=recipe, env=bare_environment)
    assert read_scores(recipe / "exp/exp/scores/final") == approximate_scores(small_run.read_scores())
    trial_inputs = (small_run.data / name for name in ("enroll", "test", "trials"))
    run_command(
        environment / "bin/snrplda",
        "score",
        recipe / "exp/exp/model",
        *trial_inputs,
        tmp_path / "scores",
        env=bare_environment,
    )
    assert read_scores(tmp_path / "scores") == approximate_scores(small_run.read_scores())


def test_standalone_step_uses_recipe_venv(checkout, bare_environment):
    step = checkout / "steps/compute_mfcc.py"
    failure = subprocess.run([step, "--help"], env=bare_environment, capture_output=True, text=True)
    assert failure.returncode and "source" in failure.stderr and "Traceback" not in failure.stderr
    venv.create(checkout / ".venv", symlinks=True)
    share_test_packages(checkout / ".venv")
    assert "--num-ceps" in run_command(step, "--help", env=bare_environment)
    assert "--enroll" in run_command(
        "bash", "-c", "source path.sh && snrplda verify --help", cwd=checkout, env=bare_environment
    )


def test_packages_unused_by_conf_may_be_missing(checkout, small_run, tmp_path):
    venv.create(checkout / ".venv", symlinks=True)
    packages = next(checkout.glob(".venv/lib/*/site-packages"))
    for entry in (entry for directory in site.getsitepackages() for entry in Path(directory).glob("*")):
        if not entry.name.startswith(("kaldiio", "python_speech_features", "submitit", "onnx", "huggingface")):
            (packages / entry.name).symlink_to(entry)
    (checkout / ".venv" / get_install_record(checkout)).touch()
    step = checkout / "steps/transmit.py"
    step.write_text(step.read_text().replace("from pathlib", "import no_such_package\nfrom pathlib"))
    run_command(
        "./run.sh",
        "--data",
        small_run.data,
        "--conf",
        small_run.conf,
        cwd=checkout,
        env=os.environ | {"PIP_NO_INDEX": "1"},
    )
    assert read_scores(checkout / "exp/exp/scores/final") == approximate_scores(small_run.read_scores())
    assert not list(packages.glob("kaldiio*"))


def test_import_does_not_restart_script_with_side_effects(checkout, bare_environment):
    venv.create(checkout / ".venv", symlinks=True)
    share_test_packages(checkout / ".venv")
    (checkout / "local/mine.py").write_text("print('once', flush=True)\nimport snrplda, numpy\n")
    assert run_command("python3", checkout / "local/mine.py", env=bare_environment) == "once\n"


def test_venv_of_another_version_is_replaced_and_its_target_kept(checkout, other_python, tmp_path):
    (checkout / "requirements.txt").write_text("pip\n")
    run_command(other_python, "-m", "venv", "--without-pip", tmp_path / "other")
    (checkout / ".venv").symlink_to(tmp_path / "other")
    environment = os.environ | {"PATH": f"{tmp_path}/other/bin:{os.environ['PATH']}"}
    assert get_prefix_after_path_sh(checkout, environment) == f"{checkout}/.venv {sys.version_info[:2]}"
    assert (tmp_path / "other/bin/python3").exists()


def test_changed_requirements_are_installed_once(checkout, bare_environment):
    (checkout / "requirements.txt").write_text("pip\n")
    source = ["bash", "-c", "source path.sh 2>&1"]
    assert "Installing" in run_command(*source, cwd=checkout, env=bare_environment)
    assert run_command(*source, cwd=checkout, env=bare_environment) == ""
    (checkout / "requirements.txt").write_text("pip>=20\n")
    assert "Installing" in run_command(*source, cwd=checkout, env=bare_environment)


def test_suitable_python3_needs_no_venv(checkout):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert get_prefix_after_path_sh(checkout, environment) == f"{sys.prefix} {sys.version_info[:2]}"
    assert not (checkout / ".venv").exists()


def test_uv_supplies_missing_interpreter(checkout, bare_environment, tmp_path):
    (checkout / "requirements.txt").write_text("pip\n")
    version = (checkout / ".python-version").read_text().strip()
    write_script(tmp_path / f"mocks/python{version}", "exit 127")
    write_script(
        tmp_path / "mocks/uv", f'echo "$@" >{tmp_path}/uv-arguments; {sys.executable} -m venv {checkout}/.venv'
    )
    bare_environment["PATH"] = f"{tmp_path}/mocks:{bare_environment['PATH']}"
    assert get_prefix_after_path_sh(checkout, bare_environment) == f"{checkout}/.venv {sys.version_info[:2]}"
    assert f"--python {version} {checkout}/.venv" in (tmp_path / "uv-arguments").read_text()


@pytest.mark.parametrize(("pinned_version", "is_usable"), [("3.1", True), ("3.99", False)])
def test_unavailable_version_yields_only_to_newer_python3(
    checkout, bare_environment, tmp_path, pinned_version, is_usable
):
    (checkout / "requirements.txt").write_text("pip\n")
    (checkout / ".python-version").write_text(pinned_version)
    write_script(tmp_path / "mocks/uv", "exit 2")
    bare_environment["PATH"] = f"{tmp_path}/mocks:{bare_environment['PATH']}"
    result = subprocess.run(
        ["bash", "-c", "source path.sh"], cwd=checkout, env=bare_environment, capture_output=True, text=True
    )
    assert (result.returncode == 0) == is_usable
    assert (
        f"Python {pinned_version} is unavailable" if is_usable else f"needs Python {pinned_version}"
    ) in result.stderr


def test_step_restarts_in_venv_of_another_version(checkout, other_python):
    venv.create(checkout / ".venv", symlinks=True)
    share_test_packages(checkout / ".venv")
    assert "--num-ceps" in run_command(other_python, "-S", checkout / "steps/compute_mfcc.py", "--help")
    (checkout / "local/mine.py").write_text("print('once', flush=True)\nimport snrplda, numpy\n")
    result = subprocess.run([other_python, "-S", checkout / "local/mine.py"], capture_output=True, text=True)
    assert result.stdout == "once\n" and "source" in result.stderr
