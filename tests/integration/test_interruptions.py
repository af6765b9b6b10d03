"""Runs that are interrupted by signals, a full disk or a second run."""

import os
import re
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from helpers import ROOT, run_step
from recipe_helpers import ENV, Run, approximate_scores

LONG_EM = "[train_extractor]\n--iterations=60"


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def list_live_processes(process_group):
    listing = subprocess.run(["ps", "-A", "-o", "pgid=,stat="], capture_output=True, text=True, check=True).stdout
    return [
        state for pgid, state in map(str.split, listing.splitlines()) if int(pgid) == process_group and state[0] != "Z"
    ]


@contextmanager
def start_run(run, *options):
    """Start run.sh in a new process group, with the default SIGINT handler even in a background test run."""
    with open(run.exp.with_name("output"), "w") as output:
        process = subprocess.Popen(
            run.build_command("--nj", 2, *options),
            env=ENV,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def kill_run(run, process, send_signal, signal_number):
    send_signal(process.pid, signal_number)
    assert process.wait(30)
    wait_until(lambda: not list_live_processes(process.pid), 10)
    assert "Traceback" not in run.exp.with_name("output").read_text()


def test_rerun_completes_after_kills_in_each_stage(small_run, tmp_path):
    run = Run(small_run.data, tmp_path / "exp")
    for step, marker_path, send_signal, signal_number in (
        ("check_data", "log/check_data.log", os.killpg, signal.SIGINT),
        ("add_noise.train.noisy", "copies/train.noisy/.partial/audio", os.killpg, signal.SIGKILL),
        ("compute_mfcc.mfcc.train", "streams/mfcc/.train.mfcc.ark.partial", os.kill, signal.SIGKILL),
        ("train_ubm.mfcc", "log/train_ubm.mfcc.log", os.kill, signal.SIGTERM),
        ("train_extractor.mfcc", "streams/mfcc/.extractor.mdl.work", os.killpg, signal.SIGINT),
        ("extract_ivectors.mfcc.train", "streams/mfcc/.train.vectors.ark.partial", os.killpg, signal.SIGKILL),
        ("report", "log/report.log", os.kill, signal.SIGKILL),
    ):

        def has_started(marker_path=run.exp / marker_path, log=run.exp / f"log/{step}.log"):
            return marker_path.exists() or (
                log.exists() and "done in" in log.read_text()
            )  # a busy machine may miss the marker

        with start_run(run) as process:
            wait_until(lambda: has_started() or process.poll() is not None)
            kill_run(run, process, send_signal, signal_number)
    assert run("--nj", 2).read_scores() == small_run.read_scores()
    assert not [*run.exp.rglob("*.partial"), *run.exp.rglob("*.work")]


def test_external_command_ends_when_shell_is_killed(tiny_corpus, tmp_path):
    run = Run(tiny_corpus, tmp_path / "exp")
    run.append_to_conf(
        f"[recipe]\n--train-copies=\n[embed:mfcc]\n--command=touch '{run.exp}/on'; exec sh -c 'exec sleep 60'"
    )
    with start_run(run) as process:
        wait_until((run.exp / "on").exists)
        kill_run(run, process, os.kill, signal.SIGKILL)


def test_scheduler_writes_nothing_if_shell_died_during_startup(small_run, tmp_path):
    with subprocess.Popen(["true"]) as shell:
        pass
    arguments = shell.pid, "run.sh", 11, "--data", small_run.data, "--exp", tmp_path / "exp"
    assert "interrupted" in run_step("utils/conduct.py", *arguments, ok=False).stderr
    assert not (tmp_path / "exp").exists()


def test_concurrent_run_is_rejected(tiny_corpus, tmp_path):
    run = Run(tiny_corpus, tmp_path / "exp").append_to_conf("[embed:mfcc]\n--command=sh -c 'exec sleep 60'")
    with start_run(run) as process:
        wait_until((run.exp / "settings.conf").exists)
        settings = (run.exp / "settings.conf").read_text()
        assert "another run is using" in run.append_to_conf(LONG_EM)(ok=False).stderr
        assert process.poll() is None and (run.exp / "settings.conf").read_text() == settings


def test_extractor_resumes_from_last_iteration(small_run, tmp_path):
    uninterrupted, killed = (
        Run(small_run.data, tmp_path / name).append_to_conf(LONG_EM) for name in ("whole", "killed")
    )
    options = ("--reuse", small_run.exp, "--stop-stage", 8)
    log = killed.exp / "log/train_extractor.mfcc.log"
    with start_run(killed, *options) as process:
        wait_until(lambda: log.exists() and "iteration 3:" in log.read_text())
        kill_run(killed, process, os.killpg, signal.SIGKILL)
    last_iteration = int(re.findall(r"iteration (\d+):", log.read_text())[-1])
    assert killed(*options).read_back_end_scores() == approximate_scores(uninterrupted(*options).read_back_end_scores())
    assert int(re.search(r"resuming after iteration (\d+)", log.read_text())[1]) >= last_iteration
    assert "iteration 1:" not in log.read_text()


def test_full_disk_gives_one_error_and_no_partial_output(small_run, tmp_path):
    run = Run(small_run.data, tmp_path / "exp")
    for size in (100, 8_000, 20_000, 200_000):  # the settings, a record, a copy's audio, the features
        run(ok=False, preexec_fn=lambda size=size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
        assert "File too large" in run.stderr
    assert not list(run.exp.glob("streams/mfcc/*"))
    assert run("--stop-stage", 8).read_back_end_scores() == approximate_scores(small_run.read_scores())


def test_signal_during_fork_is_not_lost(tmp_path):
    (tmp_path / "step.py").write_text(
        "import os, signal, time\n"
        "from snrplda.runtime.step import run\n"
        "def main():\n"
        "    'Fork, and wait.'\n"
        "    os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGTERM))\n"
        "    os.fork() or os._exit(0)\n"
        "    time.sleep(20)\n"
        "run(main)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT / "steps")}
    result = subprocess.run([sys.executable, tmp_path / "step.py"], capture_output=True, text=True, env=environment)
    assert (result.returncode, result.stderr) == (130, "step: error: interrupted\n")
