"""A rerun executes the jobs that a change affects, and no others."""

import shlex
import shutil
import subprocess
from itertools import product

import pytest
import soundfile
from data_helpers import read_rows, read_trial_lines, take_snapshot, write_audio, write_speech
from helpers import run_step
from recipe_helpers import ENV, SMALL_CONF, Run, copy_tables, write_rows

LAST_STEPS = {"publish_scores", "report", "make_bundle"}


@pytest.fixture
def run(small_run, tmp_path):
    """An experiment with stages 0 to 6 reused from small_run, which a test may modify."""
    return Run(small_run.data, tmp_path / "exp")("--reuse", small_run.exp, "--stop-stage", 0)


def get_executed_steps(run):
    return {name.split(".")[0] for name in run.executed_jobs}


def test_conf_change_reruns_only_dependent_jobs(run, small_run):
    assert get_executed_steps(run()) == {"train_plda", "score_plda", *LAST_STEPS}
    assert run.read_scores() == small_run.read_scores()
    assert not run.append_to_conf("# a comment\n[jobs]\n--max-memory=3")("--nj", 1).executed_jobs
    (run.exp / "scores/mine").write_text("the user's own")
    run.append_to_conf("[train_plda:pooled]\n--iterations=1\n[recipe]\n--systems=pooled")()
    assert run.executed_jobs == {"train_plda.pooled", "score_plda.pooled.main", *LAST_STEPS}
    assert run.read_scores() != small_run.read_scores()
    assert run.systems == {"pooled", "final", "mine"}
    assert "--iterations=1" in (run.exp / "settings.conf").read_text().partition("[train_plda:pooled]")[2]


def test_data_change_reruns_only_dependent_jobs(tiny_corpus, tmp_path):
    data = copy_tables(tiny_corpus, tmp_path / "data")
    audio = read_rows(data / "test/wav.scp")
    key = next(iter(audio))
    audio[key] = shutil.copy(audio[key], tmp_path / "test.wav")
    write_rows(data / "test/wav.scp", audio)
    write_rows(data / "test/utt2snr", dict.fromkeys(audio, 99))  # the recipe measures its own in the copy
    run = Run(data, tmp_path / "exp").append_to_conf("[recipe]\n--systems=pooled\n--train-copies=\n--measure-snr=true")
    before = run("--stop-stage", 8).read_back_end_scores()
    assert "99" not in read_rows(run.exp / "data/test/utt2snr").values()

    samples, sample_rate = soundfile.read(audio[key])
    write_audio(audio[key], samples[: len(samples) // 2], sample_rate)
    after = run("--stop-stage", 8).read_back_end_scores()
    front_end = {f"{step}.mfcc.test" for step in ("compute_mfcc", "compute_vad", "extract_ivectors")}
    assert run.executed_jobs - {"check_data"} == {"measure_snr.test", *front_end, "score_plda.pooled.main"}
    assert {test for (model, test), score in after.items() if abs(score - before[model, test]) > 1e-3} == {key}

    speakers = read_rows(data / "train/utt2spk")
    write_rows(data / "train/utt2spk", speakers | {"train000-s1-01": "train002"})
    (data / "train/spk2utt").unlink()
    assert run("--stop-stage", 8).read_back_end_scores() != after
    assert not get_executed_steps(run) & {"compute_mfcc", "extract_ivectors"}

    pairs = [trial[:2] for trial in read_trial_lines(data / "trials")[:10]]
    (data / "trials").write_text("".join(f"{model} {test}\n" for model, test in pairs))
    assert run().executed_jobs == {"check_data", "score_plda.pooled.main", *LAST_STEPS}
    assert list(run.read_scores()) == pairs
    assert run.results["systems"] == {}  # without labels there are scores, and no metrics


def test_removed_dev_set_is_removed_from_gender_splits(tiny_corpus, tmp_path):
    data = copy_tables(tiny_corpus, tmp_path / "data")
    shutil.copytree(data / "train", data / "dev")
    run_step("local/split_by_gender.py", data, tmp_path / "gender")
    assert (tmp_path / "gender/f/input/dev").exists()
    shutil.rmtree(data / "dev")
    run_step("local/split_by_gender.py", data, tmp_path / "gender")
    assert not (tmp_path / "gender/f/input/dev").exists()


def test_requested_stage_reruns_unless_inputs_are_stale(run):
    run("--stage", 8, ok=False)
    assert "train_plda.clean of stage 7, but it has not run" in run.stderr
    assert get_executed_steps(run("--stage", 6, "--stop-stage", 7)) == {"extract_ivectors", "train_plda"}
    (run.exp / "streams/mfcc/test.vectors.ark").unlink()
    assert run("--stage", 7, ok=False).stderr.endswith("--stage 6\n")
    run.append_to_conf("[train_ubm]\n--num-gauss=4")("--stage", 7, ok=False)
    assert "[train_ubm:mfcc] changed" in run.stderr and run.stderr.endswith("--stage 4\n")


def test_corrupt_output_is_rebuilt(run):
    ubm = run.exp / "streams/mfcc/ubm.mdl"
    ubm.unlink()  # it is a link to the shared run's
    ubm.write_bytes(b"damaged")
    assert run("--stop-stage", 6).executed_jobs == {"train_ubm.mfcc"}


def test_failure_prints_cause_and_resume_command(run):
    run.append_to_conf("[train_plda:pooled]\n--min-recordings=99")("--stop-stage", 7, ok=False)
    assert "have 99 recordings or more" in run.stderr
    assert "have 99 recordings or more" in (run.exp / "log/train_plda.pooled.log").read_text()
    resume = run.stderr.partition("Resume with: ")[2]
    assert shlex.split(resume)[-2:] == ["--stage", "7"]
    run.append_to_conf("--min-recordings=2")
    subprocess.run(["bash", "-c", resume], env=ENV, check=True)
    assert (run.exp / "plda/pooled.mdl").exists()


def test_reused_outputs_survive_deletion_of_source_experiment(run, small_run, tmp_path):
    new = Run(run.data, tmp_path / "new")("--reuse", run.exp, "--stop-stage", 0)
    shutil.rmtree(run.exp)
    assert not new("--stop-stage", 6).executed_jobs
    assert new("--stage", 3, "--stop-stage", 8).read_back_end_scores() == pytest.approx(
        small_run.read_scores(), abs=1e-3
    )
    for table in new.exp.rglob("*.scp"):
        assert str(run.exp) + "/" not in table.read_text() and str(small_run.exp) not in table.read_text()


def test_copied_experiment_is_not_reused(small_run, tmp_path):
    copied_exp = shutil.copytree(small_run.exp, tmp_path / "copy")
    assert "took 0 steps" in Run(small_run.data, tmp_path / "exp")("--reuse", copied_exp, "--stop-stage", 0).stderr


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("[train_ubm]\n--num-gaus=4", "Did you mean --num-gauss?"),
        ("[train_pdla]", "Did you mean train_plda?"),
        ("[recipe]\n--systems=poled", "Did you mean pooled?"),
        ("[recipe]\n--final=poled", "Did you mean pooled?"),
        ("[recipe]\n--train-copies=nosy", "Did you mean noisy?"),
        ("[recipe]\n--train-copies=noisy,noisy", "twice"),
        ("[recipe]\n--test-variants=main\n[add_noise:main]", "uses itself"),
        ("[train_plda:pooled]\n--iterations=many", "expected integer"),
    ],
)
def test_conf_error_stops_run_before_first_stage(tiny_corpus, tmp_path, lines, message):
    run = Run(tiny_corpus, tmp_path / "exp").append_to_conf(lines)(ok=False)
    assert message in run.stderr and "Stage" not in run.stdout


def test_misspelled_stream_section_gets_warning(tiny_corpus, tmp_path):
    run = Run(tiny_corpus, tmp_path / "exp").append_to_conf("[train_ubm:mfc]")("--stop-stage", 0)
    assert "nothing uses [train_ubm:mfc]. Did you mean mfcc?" in run.stderr


def test_augmentation_specs_are_reused_with_quotes_and_spaces_in_paths(tiny_corpus, tmp_path):
    conf = SMALL_CONF + "[recipe]\n--store-copies=recipe\n"
    old = Run(tiny_corpus, tmp_path / "it's old", conf)("--stop-stage", 1)
    new = Run(tiny_corpus, tmp_path / "a new one", conf)("--stop-stage", 1, "--reuse", old.exp)
    assert "add_noise.train.noisy" not in new.executed_jobs
    old.exp.rename(tmp_path / "gone")
    assert "compute_mfcc.mfcc.train" in new("--stop-stage", 3).executed_jobs


def run_with_exp_only(run, *options, ok=True):
    return run_step("run.sh", "--exp", run.exp, *options, ok=ok, env=ENV)


@pytest.mark.parametrize("missing", ["nothing", "conf file", "record of sources"])
def test_experiment_keeps_its_data_and_conf(run, small_run, missing):
    run()
    if missing != "nothing":
        (run.conf if missing == "conf file" else run.exp / "log/sources").unlink()
    result = run_with_exp_only(run, "--stage", 9)
    assert f"keeps its --data {small_run.data}" in result.stderr
    assert run.read_scores() == small_run.read_scores() and run.systems == small_run.systems
    assert not (run.exp / "corpus").exists()


def test_experiment_follows_edits_to_its_conf(run):
    run().append_to_conf("[recipe]\n--systems=pooled")
    run_with_exp_only(run)
    assert run.systems == {"pooled", "final"}


def test_experiment_keeps_its_corpus(tmp_path):
    for speaker, index in product(range(12), range(4)):
        write_speech(tmp_path / f"voices/speaker{speaker}/{index}.wav")
    run = Run(None, tmp_path / "exp")("--corpus", tmp_path / "voices", "--stop-stage", 0)
    before = take_snapshot(run.exp / "corpus")
    run_with_exp_only(run, "--stop-stage", 0)
    assert take_snapshot(run.exp / "corpus") == before
    (tmp_path / "voices").rename(tmp_path / "moved")
    assert "voices, which no longer exists" in run_with_exp_only(run, ok=False).stderr
    assert take_snapshot(run.exp / "corpus") == before
