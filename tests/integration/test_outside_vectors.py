"""The recipe on external vectors: precomputed ones, and those of a command."""

import json
import shutil

from snrplda.io import tables
from snrplda.io.wav_scp import list_source_files

import numpy as np
import pytest
from data_helpers import read_rows
from helpers import ROOT, read_scores, run_step
from recipe_helpers import ENV, Run, approximate_scores, assert_complete, make_shipped_conf, write_rows

TRAIN_SPEAKERS = range(60)
EVAL_SPEAKERS = range(60, 80)
DIM = 12


@pytest.fixture(scope="module")
def vector_corpus(tmp_path_factory):
    """A corpus without audio. The vectors' bias and variance grow as the SNR falls, and two dimensions are zero."""
    corpus = tmp_path_factory.mktemp("vectors")
    rng = np.random.default_rng(0)
    speaker_means = rng.standard_normal((len(TRAIN_SPEAKERS) + len(EVAL_SPEAKERS), DIM))
    for name, speakers, utterance_count in (
        ("train", TRAIN_SPEAKERS, 12),
        ("enroll", EVAL_SPEAKERS, 2),
        ("test", EVAL_SPEAKERS, 4),
    ):
        directory = corpus / name
        speaker_by_key = {f"s{speaker}-{name}{i}": speaker for speaker in speakers for i in range(utterance_count)}
        utt2snr = dict(zip(speaker_by_key, rng.uniform(0, 30, len(speaker_by_key))))
        vectors = {}
        for key, speaker in speaker_by_key.items():
            noise = (1.2 - utt2snr[key] / 40) * rng.normal(2, 1, DIM)
            vectors[key] = np.r_[speaker_means[speaker] + noise, 0, 0].astype(np.float32)
        write_rows(directory / "utt2spk", {key: f"s{speaker}" for key, speaker in speaker_by_key.items()})
        if name != "enroll":
            write_rows(directory / "utt2snr", utt2snr)
        tables.write(f"ark,scp:{directory}/xvector.ark,{directory}/xvector.scp", vectors.items())
    trial_lines = []
    for model_id in (f"s{speaker}" for speaker in EVAL_SPEAKERS):
        for test_id, test_speaker in read_rows(corpus / "test/utt2spk").items():
            label = "target" if test_speaker == model_id else "nontarget"
            trial_lines.append(f"{model_id} {test_id} {label}\n")
    (corpus / "trials").write_text("".join(trial_lines))
    return corpus


def test_recipe_runs_on_precomputed_vectors_without_audio(vector_corpus, tmp_path):
    run = Run(vector_corpus, tmp_path / "exp", make_shipped_conf("vectors"))()
    systems = ("cosine", "pooled", "snorm", "cl-plda", "hard", "soft", "final")
    assert_complete(run, systems)
    metrics = {name: run.results["systems"][name]["all"] for name in systems}
    assert all(metrics[name]["eer"] < 25 for name in systems)
    assert metrics["final"]["cllr"] < 0.8 * metrics["soft"]["cllr"]  # the latter is not calibrated

    utt2snr = read_rows(vector_corpus / "test/utt2snr")
    routed_scores = run.read_scores("hard")
    for system, min_snr, max_snr in (("low", -np.inf, 5), ("high", 25, np.inf)):
        system_scores = run.read_back_end_scores(system)
        trials = [trial for trial in system_scores if min_snr < float(utt2snr[trial[1]]) < max_snr]
        assert trials
        assert [routed_scores[trial] for trial in trials] == [system_scores[trial] for trial in trials]


def test_external_command_serves_recipe_and_bundle(tiny_corpus, tmp_path):
    script = shutil.copy(ROOT / "tests/band_embedding.py", tmp_path / "my #1 model.py")
    command = f"python3 '{script}'"
    run = Run(tiny_corpus, tmp_path / "exp").append_to_conf(f"""
        [recipe]
        --streams=bands
        --enroll-copies=noisy
        [embed:bands]
        --command="{command}"  # quotes keep the first # from starting a comment
    """)()
    assert_complete(run, ("clean", "pooled"))
    inputs = [tiny_corpus / name for name in ("enroll", "test", "trials")]
    arguments = (run.exp / "model", *inputs, tmp_path / "scores")
    assert "come from outside" in run_step("steps/score_bundle.py", *arguments, ok=False).stderr
    run_step("steps/score_bundle.py", f"--extractor={command}", *arguments, env=ENV)
    assert read_scores(tmp_path / "scores") == approximate_scores(run.read_scores())
    script.write_text("raise SystemExit('no weights')")
    assert "no weights" in run(ok=False).stderr


def test_files_in_command_options_and_specifiers_are_inputs(tmp_path):
    weights_path = tmp_path / "w.txt"
    weights_path.touch()
    for argument in (f"--weights={weights_path}", f"ark:{weights_path}", weights_path):
        assert list_source_files(f"python3 embed.py {argument} |") == [str(weights_path)]


def test_command_that_omits_utterance_fails_without_output(tiny_corpus, tmp_path):
    command_option = """--command=sh -c 'echo "eval000-s1-01 [ 1 2 ]" > "${1#ark:}"'"""
    process = run_step("steps/embed.py", command_option, tiny_corpus / "enroll", f"ark:{tmp_path}/x.ark", ok=False)
    assert "eval000-s2-01" in process.stderr
    assert not (tmp_path / "x.ark").exists()


def test_documented_conf_needs_no_snr_and_scenes_need_audio(vector_corpus, tmp_path):
    corpus = shutil.copytree(vector_corpus, tmp_path / "data", ignore=shutil.ignore_patterns("utt2snr"))
    code_blocks = (ROOT / "docs/embeddings.md").read_text().split("```")
    conf_text = next(block for block in code_blocks if "--table=xvector.scp" in block)
    conf_path = tmp_path / "plain.conf"
    conf_path.write_text(conf_text)
    run_step("run.sh", "--data", corpus, "--conf", conf_path, "--exp", tmp_path / "exp", env=ENV)
    metrics = json.loads((tmp_path / "exp/results.json").read_text())["systems"]["final"]["all"]
    assert metrics["eer"] < 25
    assert metrics["cllr"] < 0.8

    conf_path.write_text(conf_text.replace("train_fusion", "train_calibration") + "[recipe]\n--scenes=true\n")
    process = run_step("run.sh", "--data", corpus, "--conf", conf_path, "--exp", tmp_path / "other", env=ENV, ok=False)
    assert "--scenes needs audio" in process.stderr
