"""Trials among training speakers must not be easier than real ones."""

import itertools
import re

import pytest
from data_helpers import read_rows, read_trial_lines
from helpers import run_step

IDENTITY_COUNT = 12


def write_label_tables(directory, session_count, recording_count=4):
    """Write and return the tables. Each recording has a noisy version, and a speed-perturbed one as a new speaker."""
    tables = {name: {} for name in ("utt2spk", "utt2uniq", "utt2session", "spk2gender")}
    for identity, index in itertools.product(range(IDENTITY_COUNT), range(recording_count)):
        source_id = f"p{identity}-{index}"
        for prefix, suffix in (("", ""), ("", "-noisy"), ("sp1.1-", "")):
            utterance_id = prefix + source_id + suffix
            speaker_id = f"{prefix}p{identity}"
            tables["utt2spk"][utterance_id] = speaker_id
            tables["utt2uniq"][utterance_id] = source_id
            tables["utt2session"][utterance_id] = f"p{identity}-s{index % session_count}"
            tables["spk2gender"][speaker_id] = "fm"[identity % 2]
    directory.mkdir()
    for name, table in tables.items():
        (directory / name).write_text("".join(f"{key} {value}\n" for key, value in table.items()))
    return tables


def parse_identity(speaker_or_utterance_id):
    return int(re.search(r"(?:^|-)p(\d+)", speaker_or_utterance_id)[1])


@pytest.mark.parametrize("session_count", [1, 2])
@pytest.mark.parametrize("hold_out_fraction", [0, 0.5])
def test_trials_leak_no_source_session_or_held_out_speaker(tmp_path, session_count, hold_out_fraction):
    tables = write_label_tables(tmp_path / "data", session_count)
    output_directory = tmp_path / "out"
    run_step("steps/make_trials.py", f"--hold-out={hold_out_fraction}", tmp_path / "data", output_directory)

    trials = read_trial_lines(output_directory / "trials")
    utt2model = read_rows(output_directory / "enroll/utt2spk")
    disjoint_tables = ["utt2uniq", "utt2session"] if session_count > 1 else ["utt2uniq"]
    assert {label for _, _, label in trials} == {"target", "nontarget"}
    for model_id, test_id, label in trials:
        is_target = label == "target"
        assert is_target == (parse_identity(model_id) == parse_identity(test_id))
        assert is_target == (model_id == tables["utt2spk"][test_id])
        enrollment_ids = [key for key in utt2model if utt2model[key] == model_id]
        for name in disjoint_tables:
            assert tables[name][test_id] not in {tables[name][key] for key in enrollment_ids}

    all_identities = set(range(IDENTITY_COUNT))
    test_identities = {parse_identity(test_id) for _, test_id, _ in trials}
    training_identities = set(map(parse_identity, read_rows(output_directory / "fit/utt2spk")))
    if hold_out_fraction:
        assert len(test_identities) == IDENTITY_COUNT // 2
        assert training_identities == all_identities - test_identities
    else:
        assert training_identities == test_identities == all_identities


def test_impostors_match_test_gender_within_count_limits(tmp_path):
    write_label_tables(tmp_path / "data", session_count=2)
    options = ["--hold-out=0", "--impostors=3", "--max-tests=10"]
    run_step("steps/make_trials.py", *options, tmp_path / "data", tmp_path / "out")
    trials = read_trial_lines(tmp_path / "out/trials")
    assert len(set(trials)) == 40
    assert all(parse_identity(model_id) % 2 == parse_identity(test_id) % 2 for model_id, test_id, _ in trials)


def test_augmentations_of_single_recording_are_rejected(tmp_path):
    write_label_tables(tmp_path / "data", session_count=1, recording_count=1)
    assert "two recordings" in run_step("steps/make_trials.py", tmp_path / "data", tmp_path / "out", ok=False).stderr
