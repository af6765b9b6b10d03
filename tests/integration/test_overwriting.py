"""No command writes over one of its inputs, and `snrplda` over no file of another type than its output."""

import shutil
from pathlib import Path

from snrplda.io import tables

import numpy as np
import pytest
from data_helpers import make_data_dir, take_snapshot, write_speech
from helpers import ROOT, read_scores, run_cli, run_step

MODEL = ROOT / "tests/format_2"


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """The working directory, with two recordings, a list of pairs, a data directory, vectors and a conf."""
    monkeypatch.chdir(tmp_path)
    for name in ("enroll.flac", "test.flac"):
        shutil.copy(ROOT / "tests/format_1" / name, name)
    for source in (MODEL / "people.db", MODEL / "system.mdl", ROOT / "tests/format_1/plda.mdl"):
        shutil.copy(source, source.name)
    Path("pairs").write_text("enroll.flac test.flac\n")
    Path("key").write_text("a b 1\na c 0\n")
    Path("trials").write_text("a b target\na c nontarget\n")
    Path("mfcc.conf").write_text("--num-ceps=10\n")
    make_data_dir(tmp_path / "data", wav_scp="a enroll.flac\nb test.flac\n", utt2spk="a a\nb b\n")
    tables.write("ark,scp:v.ark,v.scp", [("a", np.ones(3))])
    Path("link.ark").symlink_to("v.ark")
    return tmp_path


@pytest.mark.parametrize("output", ["pairs", "enroll.flac", "./test.flac", "system.mdl"])
def test_score_refuses_its_input_as_output(workspace, output):
    before = take_snapshot(workspace)
    assert "is also an input" in run_cli("score", "system.mdl", "pairs", output, ok=False).stderr
    assert take_snapshot(workspace) == before


@pytest.mark.parametrize("output", ["people.db", "key", "trials", "plda.mdl", "mfcc.conf", "data/wav.scp"])
def test_score_refuses_file_of_another_type(workspace, output):
    before = take_snapshot(workspace)
    assert "is not a score file" in run_cli("score", MODEL, "pairs", output, ok=False).stderr
    assert take_snapshot(workspace) == before


@pytest.mark.parametrize("old_content", ["", "a b -1.5\na c 2\n", "a b 0e0\n", '"a 1" b 1e-3\n', "a b 0.25\n" * 9999])
def test_score_replaces_score_file(workspace, old_content):
    Path("scores").write_text(old_content)
    run_cli("score", MODEL, "pairs", "scores")
    assert list(read_scores("scores")) == [("enroll.flac", "test.flac")]


@pytest.mark.parametrize(
    "command",
    [
        ("steps/paste_vectors.py", "ark:v.ark", "ark:v.ark"),
        ("steps/paste_vectors.py", "scp:v.scp", "ark:link.ark"),
        ("steps/paste_vectors.py", "scp:v.scp", "ark,scp:new.ark,v.scp"),
        ("steps/paste_vectors.py", "ark:cat v.ark |", "ark:v.ark"),
        ("steps/compute_mfcc.py", "--config=mfcc.conf", "data", "ark:mfcc.conf"),
        ("steps/compute_mfcc.py", "scp:data/wav.scp", "ark:test.flac"),
        ("steps/measure_snr.py", "data", "data/wav.scp"),
        ("steps/measure_snr.py", "data", "data/utt2spk"),
        ("steps/compute_vad.py", "data", "ark:data/utt2spk"),
        ("steps/measure_snr.py", "--nj=2", "data", "test.flac"),
        ("utils/export_kaldi.py", "plda", "plda.mdl", "plda.mdl"),
        ("local/restrict_trials.py", "trials", "data", "data", "trials"),
    ],
    ids=" ".join,
)
def test_step_refuses_its_input_as_output(workspace, command):
    before = take_snapshot(workspace)
    assert "is also an input" in run_step(*command, ok=False).stderr
    assert take_snapshot(workspace).items() >= before.items()


def test_step_replaces_its_earlier_output(workspace):
    Path("data/utt2snr").write_text("old 0\n")
    run_step("steps/measure_snr.py", "data", "data/utt2snr")
    assert [line.split()[0] for line in Path("data/utt2snr").read_text().splitlines()] == ["a", "b"]


def test_data_directory_keeps_audio_that_its_source_reads(workspace):
    noise = write_speech(workspace / "noise/n.wav").parent
    run_step("steps/add_noise.py", "--snr=6", "data", noise, "noisy")
    run_step("utils/subset_data_dir.py", "--count=1", "noisy", "part")
    before = take_snapshot(workspace / "noisy")
    assert "is also an input" in run_step("steps/add_noise.py", "--snr=0", "part", noise, "noisy", ok=False).stderr
    assert take_snapshot(workspace / "noisy") == before


@pytest.mark.parametrize("name", ["pretrained", "./pretrained/"])
def test_new_model_cannot_take_builtin_name(workspace, name):
    assert "built-in model" in run_cli("calibrate", MODEL, "data", name, ok=False).stderr
    assert not Path("pretrained").exists()


def test_bundle_with_builtin_name_is_never_passed_over(workspace):
    shutil.copytree(MODEL, "pretrained")
    files = ("--enroll", "enroll.flac", "--test", "test.flac")
    assert "write ./pretrained" in run_cli("verify", "pretrained", *files, ok=False).stderr
    expected_output = run_cli("verify", MODEL, *files).stdout.replace(str(MODEL), "./pretrained")
    assert run_cli("verify", "./pretrained", *files).stdout == expected_output


def test_detector_with_builtin_name_is_never_passed_over(workspace):
    shutil.copy(ROOT / "steps/snrplda/pretrained/detector.mdl", "pretrained")
    assert "rename that file" in run_step("steps/keep_speech.py", "data", "speech", ok=False).stderr
