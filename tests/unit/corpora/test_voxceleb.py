"""Preparing a miniature VoxCeleb1."""

from snrplda.data.experiment_data import check_experiment_data

import pytest
from data_helpers import read_rows, read_trial_lines, write_speech
from helpers import run_step

TRIAL_LINES = "1 id3/-aB_c/00001.wav id3/x-y-z/00001.wav\n0 id3/-aB_c/00001.wav id4/x-y-z/00001.wav\n"


@pytest.fixture(scope="module")
def voxceleb(tmp_path_factory):
    root = tmp_path_factory.mktemp("vox")
    metadata_lines = ["VoxCeleb1 ID\tVGGFace1 ID\tGender\n"]
    for set_name, speaker, gender in (
        ("dev", "id1", "m"),
        ("dev", "id2", "f"),
        ("test", "id3", "m"),
        ("test", "id4", "f"),
    ):
        metadata_lines.append(f"{speaker}\tA_B\t{gender}\n")
        for video in ("-aB_c", "x-y-z"):
            write_speech(root / set_name / "wav" / speaker / video / "00001.wav", sample_rate=16000)
    (root / "vox1_meta.csv").write_text("".join(metadata_lines))
    return root


def test_official_trials_are_kept_and_unlisted_speakers_train(voxceleb, tmp_path):
    output_directory = tmp_path / "out"
    (tmp_path / "trials").write_text(TRIAL_LINES)
    run_step("local/prepare_voxceleb1.py", voxceleb, tmp_path / "trials", output_directory)
    model_id = "id3--aB_c-00001"
    assert read_trial_lines(output_directory / "trials") == [
        (model_id, "id3-x-y-z-00001", "target"),
        (model_id, "id4-x-y-z-00001", "nontarget"),
    ]
    assert read_rows(output_directory / "enroll/wav.scp") == {model_id: f"{voxceleb}/test/wav/id3/-aB_c/00001.wav"}
    assert read_rows(output_directory / "train/spk2gender") == {"id1": "m", "id2": "f"}
    assert check_experiment_data(output_directory) == ([], False)


def test_listed_file_without_audio_is_reported(voxceleb, tmp_path):
    (tmp_path / "trials").write_text(TRIAL_LINES + "0 id3/-aB_c/00001.wav id9/v/00001.wav\n")
    process = run_step("local/prepare_voxceleb1.py", voxceleb, tmp_path / "trials", tmp_path / "out", ok=False)
    assert "id9/v/00001.wav" in process.stderr
