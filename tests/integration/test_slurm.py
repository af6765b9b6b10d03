"""Parallel maps on a real Slurm: the one that `tests/slurm.sh start` runs, and never any other."""

import logging
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from snrplda.errors import InputError, TooLittleSpeech
from snrplda.io import models, tables
from snrplda.ivector.extractor import Extractor
from snrplda.ivector.gmm import Gmm
from snrplda.runtime.jobs import Jobs

import numpy as np
import pytest
import soundfile
from campplus_helpers import require_networks
from data_helpers import make_data_dir
from helpers import ROOT, read_scores, run_step
from threadpoolctl import threadpool_info

SLURM_CONF = Path(os.environ.get("TMPDIR") or "/tmp", f"snrplda-slurm-{os.getuid()}", "slurm.conf")
SLURM_DIRECTORY = Path(".slurm")  # the default of --slurm-folder, relative to each test's working directory
WAIT_TIMEOUT_SECONDS = 60
SMALL_RECIPE = """
[recipe]
--train-copies=varied
--systems=pooled
--final=pooled
[augment:varied]
[train_ubm]
--num-gauss=8
--iterations=1
[train_extractor]
--ivector-dim=8
--iterations=1
[train_plda:pooled]
"""


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    """Options for the test cluster. The working directory becomes `tmp_path`."""
    if not SLURM_CONF.exists():
        pytest.skip("Slurm is not running; start it with tests/slurm.sh start")
    monkeypatch.setenv("SLURM_CONF", str(SLURM_CONF))
    monkeypatch.chdir(tmp_path)
    return Jobs(nj=2, cluster="slurm", slurm_memory=1)


def get_queued_states():
    """Return the states of the unfinished jobs that were submitted from the working directory."""
    output = subprocess.check_output(["squeue", "--noheader", "--array", "--format=%T %Z"], text=True)
    return [line.split()[0] for line in output.splitlines() if line.endswith(os.getcwd())]


def is_queue_empty():
    return not get_queued_states()


def wait_until(condition):
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def list_slurm_files():
    return list(SLURM_DIRECTORY.rglob("*"))


def test_tasks_run_as_one_array_with_requested_resources(jobs, caplog):
    def describe_environment(task):
        if task == 4:
            logging.getLogger("snrplda.io").warning("a warning from task %d", task)
        thread_counts = {library["num_threads"] for library in threadpool_info()}
        job_details = subprocess.check_output(["scontrol", "show", "job", os.environ["SLURM_JOB_ID"]], text=True)
        return task, os.environ["SLURM_ARRAY_TASK_ID"], os.getcwd(), thread_counts, set(job_details.split())

    jobs = replace(jobs, nj=3, slurm_partition="short", slurm_minutes=7, slurm_memory=0.5, slurm_directory=".slurm/a b")
    tasks, array_indices, directories, thread_counts, job_fields = zip(*jobs.map(describe_environment, range(20)))
    assert tasks == tuple(range(20))
    assert set(array_indices) == {"0", "1", "2"}
    assert set(directories) == {os.getcwd()}
    assert set.union(*thread_counts) == {1}
    assert {"Partition=short", "TimeLimit=00:07:00", "MinMemoryNode=477M"} <= job_fields[0]
    assert caplog.messages.count("a warning from task 4") == 1
    assert list_slurm_files() == [Path(".slurm/a b")]


def test_result_arrives_while_its_job_is_running(jobs):
    def wait_for_release(task):
        wait_until(Path(f"release{task}").exists)
        return task

    Path("release0").touch()
    results = replace(jobs, nj=1).map(wait_for_release, range(2))
    assert next(results) == 0
    assert not list(SLURM_DIRECTORY.rglob("result.*"))
    Path("release1").touch()
    assert list(results) == [1]


@pytest.mark.parametrize("kill_command", ["kill -KILL $PPID", "scancel $SLURM_JOB_ID; sleep 60"])
def test_killed_job_is_resubmitted_with_its_remaining_tasks(jobs, caplog, kill_command):
    def kill_job_once(task):
        with open("started_tasks", "a") as file:
            print(task, file=file)
        if task == 3 and not Path("killed").exists():
            Path("killed").touch()
            subprocess.run(["bash", "-c", kill_command])
        return task**2

    assert list(jobs.map(kill_job_once, range(7))) == [task**2 for task in range(7)]
    assert sorted(map(int, Path("started_tasks").read_text().split())) == [0, 1, 2, 3, 3, 4, 5, 6]
    assert "submitted again" in caplog.text
    assert not list_slurm_files()


def test_resubmissions_are_limited_by_slurm_retries(jobs):
    def kill_job(task):
        Path(f"attempt{os.environ['SLURM_JOB_ID']}").touch()
        print("final log line", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(InputError, match=r"(?s)on attempt 2.*final log line"):
        list(replace(jobs, slurm_retries=1).map(kill_job, [0]))
    assert len(list(Path().glob("attempt*"))) == 2


def map_with_failing_task(jobs, error):
    """Run four jobs, of which one raises `error` and the others sleep. Return the error that the map raises."""

    def fail_one_task(task):
        if task == 1:
            raise error
        time.sleep(600)

    with pytest.raises(InputError) as exception_info:
        list(replace(jobs, nj=4).map(fail_one_task, range(4)))
    return exception_info.value


def test_input_error_is_reraised_and_cancels_other_jobs(jobs):
    error = TooLittleSpeech("utt7 is silent")
    assert repr(map_with_failing_task(jobs, error)) == repr(error)
    assert not list_slurm_files()
    wait_until(is_queue_empty)


def test_unexpected_exception_quotes_log_and_cancels_other_jobs(jobs):
    message = str(map_with_failing_task(jobs, KeyError("a bug")))
    (log_path,) = (path for path in list_slurm_files() if f"{path}, ends:" in message)
    assert "in fail_one_task" in message
    assert "KeyError: 'a bug'" in message
    assert "a bug" in log_path.read_text()
    wait_until(is_queue_empty)


@pytest.mark.parametrize(("partition", "message"), [("absent", "partition"), ("short", "TimeLimit")])
def test_unsatisfiable_request_raises_error_and_cancels_jobs(jobs, partition, message):
    with pytest.raises(InputError, match=message):
        list(replace(jobs, slurm_partition=partition).map(abs, range(2)))
    wait_until(is_queue_empty)


def test_pending_reason_is_logged_and_scripts_have_no_wckey(jobs, caplog):
    with caplog.at_level(logging.INFO, "snrplda"):
        results = replace(jobs, nj=4).map(time.sleep, [3, 3, 0, 0])
        next(results)
        scripts = [path.read_text() for path in SLURM_DIRECTORY.rglob("*.sh")]
        list(results)
    assert "Slurm jobs are pending: " in caplog.text
    assert scripts
    assert not any("wckey" in script for script in scripts)


def test_discarding_iterator_cancels_remaining_jobs(jobs):
    results = jobs.map(time.sleep, [0, 600, 600])
    next(results)
    assert not is_queue_empty()
    del results
    wait_until(is_queue_empty)
    assert not list_slurm_files()


@pytest.mark.usefixtures("jobs")
def test_features_from_pipe_are_rejected():
    tables.write("ark:feats", [("u", np.ones((20, 2)))])
    tables.write("ark:vad", [("u", np.ones(20))])
    process = run_step("steps/prepare_feats.py", "--cluster=slurm", "ark:cat feats |", "ark:vad", "ark:out", ok=False)
    assert "write it to a file" in process.stderr
    assert not list_slurm_files()


@pytest.mark.usefixtures("jobs")
def test_sigint_cancels_running_and_pending_jobs():
    make_data_dir(Path("data"), wav_scp="".join(f"u{index:03} sleep 600 |\n" for index in range(160)))
    options = "--cluster=slurm", "--nj=5", "--sample-frequency=8000"
    command = [sys.executable, ROOT / "steps/compute_mfcc.py", *options, "data", "ark:feats.ark"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: set(get_queued_states()) == {"RUNNING", "PENDING"})
        finally:
            process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=30)
    error_lines = [line for line in stderr.splitlines() if "jobs are pending" not in line]
    assert error_lines == ["compute_mfcc: error: interrupted"]
    wait_until(is_queue_empty)
    assert process.returncode == 130
    assert not Path("feats.ark").exists()
    assert not list_slurm_files()


def write_noise_corpus(utterance_ids):
    """Write the directories data and noise. The paths in wav.scp are relative to the working directory."""
    make_data_dir(
        Path("data"),
        wav_scp="".join(f"{utterance_id} {utterance_id}.wav\n" for utterance_id in utterance_ids),
        utt2spk="".join(f"{utterance_id} {utterance_id}\n" for utterance_id in utterance_ids),
    )
    Path("noise").mkdir()
    rng = np.random.default_rng(0)
    for name in (*utterance_ids, "noise/hum"):
        samples = np.convolve(rng.normal(size=4000) * np.hanning(4000), rng.normal(size=6) / 50)
        soundfile.write(f"{name}.wav", samples, 8000, "PCM_16")


def run_ivector_steps(cluster, utterance_ids):
    """Run the steps from noise to i-vectors with --cluster=`cluster`, and return an array from each output."""
    Path("conf").write_text(f"[jobs]\n--cluster={cluster}\n--nj=2\n--slurm-memory=1\n")
    feats = f"ark:{cluster}/feats"
    vectors = f"ark:{cluster}/vectors"
    for command_line in (
        f"add_noise.py --snr=10 data noise {cluster}/noisy",
        f"compute_mfcc.py {cluster}/noisy {feats}",
        f"train_ubm.py --num-gauss=4 --iterations=1 {feats} {cluster}/ubm",
        f"train_extractor.py --ivector-dim=5 --iterations=1 {cluster}/ubm {feats} {cluster}/extractor",
        f"extract_ivectors.py {cluster}/extractor {feats} {vectors}",
    ):
        program, *arguments = command_line.split()
        run_step(f"steps/{program}", "--config=conf", *arguments)
        assert SLURM_DIRECTORY.exists() == (cluster == "slurm")
        if cluster == "slurm":
            SLURM_DIRECTORY.rmdir()
    return [
        np.concatenate([entry.read_array() for entry in tables.index_table(feats).values()]),
        models.load(f"{cluster}/ubm", Gmm).means,
        models.load(f"{cluster}/extractor", Extractor).loadings,
        tables.read_vectors(vectors, utterance_ids)[1],
    ]


@pytest.mark.usefixtures("jobs")
def test_steps_on_slurm_reproduce_local_results():
    utterance_ids = [f"u{index:02}" for index in range(70)]
    write_noise_corpus(utterance_ids)
    local_outputs = run_ivector_steps("none", utterance_ids)
    slurm_outputs = run_ivector_steps("slurm", utterance_ids)
    for actual, expected in zip(slurm_outputs, local_outputs):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.usefixtures("jobs")
def test_diarization_on_slurm_reproduces_local_turns(monkeypatch):
    require_networks(monkeypatch)
    wav_scp = "".join(f"{name} {ROOT}/tests/format_1/{name}.flac\n" for name in ("enroll", "test"))
    make_data_dir(Path("data"), wav_scp=wav_scp)
    local_rttm = run_step("steps/diarize.py", "data", "-").stdout
    assert local_rttm.startswith("SPEAKER enroll 1 ")
    assert (
        run_step("steps/diarize.py", "--cluster=slurm", "--slurm-memory=1", "--nj=2", "data", "-").stdout == local_rttm
    )


@pytest.mark.usefixtures("jobs")
def test_cluster_setting_runs_recipe_on_slurm():
    corpus_options = "--train-speakers=10", "--eval-speakers=4", "--sessions=2", "--seconds=1.5"
    run_step("local/make_synthetic_corpus.py", *corpus_options, "corpus")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for cluster in ("none", "slurm"):
        Path("conf").write_text(f"{SMALL_RECIPE}[jobs]\n--cluster={cluster}\n")
        run_step("run.sh", "--data=corpus", "--conf=conf", f"--exp={cluster} run", "--nj=2", env=environment)
        assert SLURM_DIRECTORY.exists() == (cluster == "slurm")
    assert read_scores("slurm run/scores/final") == pytest.approx(read_scores("none run/scores/final"), abs=1e-2)


def test_error_names_missing_slurm_program_or_submitit(tmp_path, monkeypatch):
    jobs = Jobs(cluster="slurm", slurm_directory=str(tmp_path / "jobs"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="needs sbatch"):
        list(jobs.map(abs, [1]))
    for program in ("sbatch", "squeue", "scancel", "srun"):
        (tmp_path / program).touch(0o755)
    monkeypatch.setitem(sys.modules, "submitit", None)
    with pytest.raises(InputError, match="pip install submitit"):
        list(jobs.map(abs, [1]))
