"""Model files: stored ones keep their meaning, and corrupt or foreign ones are rejected."""

import io
import json
import pickle
import shutil
import zipfile
from contextlib import suppress

import snrplda
from snrplda import InputError
from snrplda.backend.plda import Plda
from snrplda.io import models
from snrplda.ivector.gmm import Gmm

import numpy as np
import pytest
from helpers import ROOT, read_scores, run_step

FORMAT_1_DIRECTORY = ROOT / "tests/format_1"
FORMAT_2_DIRECTORY = ROOT / "tests/format_2"
PLDA_PATH = FORMAT_1_DIRECTORY / "plda.mdl"
ENROLLMENT_AUDIO = FORMAT_1_DIRECTORY / "enroll.flac"
TEST_AUDIO = FORMAT_1_DIRECTORY / "test.flac"


class FileCreatingPickle:
    """Creates the file `path` when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def write_modified_plda(directory, member_name, content):
    """Copy the stored PLDA with `content` in one zip member, and return the path of the copy."""
    path = directory / "modified.mdl"
    with zipfile.ZipFile(PLDA_PATH) as original, zipfile.ZipFile(path, "w") as modified:
        for name in original.namelist():
            modified.writestr(name, content if name == member_name else original.read(name))
    return path


def encode_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def generate_bit_flips(content, stride):
    """Yield `content` with one bit flipped, for every `stride`th byte."""
    for offset in range(0, len(content), stride):
        corrupted = bytearray(content)
        corrupted[offset] ^= 1 << (offset % 8)
        yield bytes(corrupted)


def test_format_1_bundle_gives_stored_score():
    verifier = snrplda.load(FORMAT_1_DIRECTORY / "system.mdl")
    score = verifier.score(verifier.enroll(ENROLLMENT_AUDIO), TEST_AUDIO)
    expected = float((FORMAT_1_DIRECTORY / "final_score").read_text())
    assert score == pytest.approx(expected, abs=5e-3)


def test_format_2_bundle_and_database_give_stored_result(tmp_path):
    verifier = snrplda.load(FORMAT_2_DIRECTORY)
    database = snrplda.people(shutil.copy(FORMAT_2_DIRECTORY / "people.db", tmp_path), verifier)
    expected = json.loads((FORMAT_2_DIRECTORY / "verdict.json").read_text())
    assert expected.pop("reason") == ""  # that release gave no reason for a calibrated rejection
    for result in (verifier.verify(ENROLLMENT_AUDIO, TEST_AUDIO), database.verify("ann", TEST_AUDIO)):
        assert {key: getattr(result, key) for key in expected} == pytest.approx(expected, abs=0.03)
        assert result.reason.startswith(f"the LLR is {result.llr:.2f}")


def test_format_1_plda_gives_stored_scores(tmp_path):
    vectors = f"ark:{FORMAT_1_DIRECTORY}/vectors.txt"
    (tmp_path / "utt2spk").write_text("enroll claimed\n")
    (tmp_path / "trials").write_text("claimed test\n")
    run_step("steps/score_plda.py", PLDA_PATH, vectors, "utt2spk", vectors, "trials", "scores", cwd=tmp_path)
    expected = read_scores(FORMAT_1_DIRECTORY / "plda_scores")
    assert read_scores(tmp_path / "scores") == pytest.approx(expected, abs=1e-4)


def test_load_and_save_reproduce_the_file(tmp_path):
    models.save(tmp_path / "first", models.load(PLDA_PATH, Plda))
    models.save(tmp_path / "second", models.load(tmp_path / "first", Plda))
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_pickle_is_rejected_and_not_executed(tmp_path):
    payload = FileCreatingPickle(tmp_path / "executed")
    pickle_path = tmp_path / "pickle"
    pickle_path.write_bytes(pickle.dumps(payload))
    object_array_path = write_modified_plda(tmp_path, "0.npy", encode_npy(np.array([payload], object)))
    for path in (pickle_path, object_array_path):
        with pytest.raises(InputError, match="Pickles are never loaded"):
            models.load(path, Plda)
    assert not payload.path.exists()


@pytest.mark.parametrize("shape", [(1 << 40,), (50,), (-1,)])
def test_array_header_with_wrong_shape_is_rejected(tmp_path, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with pytest.raises(InputError, match="not a whole snrplda model"):
        models.load(write_modified_plda(tmp_path, "0.npy", header.getvalue()), Plda)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"format_version": 99}, "upgrade"),
        ({"model": {"type": "Plda", "mean": {"type": "Popen", "args": "true"}}}, "not a whole.*Popen"),
        ({"model": {"type": "Plda", "mean": {"items": 3}}}, "not a whole.*items"),
    ],
)
def test_invalid_tree_is_rejected(tmp_path, overrides, message):
    with zipfile.ZipFile(PLDA_PATH) as archive:
        tree = json.loads(archive.read("model.json"))
    with pytest.raises(InputError, match=message):
        models.load(write_modified_plda(tmp_path, "model.json", json.dumps(tree | overrides)), Plda)


def test_any_bit_flip_or_truncation_is_detected(tmp_path):
    path = tmp_path / "gmm.mdl"
    models.save(path, Gmm(np.ones(2), np.ones((2, 3)), np.ones((2, 3))))
    assert models.load(path, Gmm).means.shape == (2, 3)
    content = path.read_bytes()
    truncations = [content[:length] for length in range(0, len(content), 7)]
    for corrupted in (*generate_bit_flips(content, stride=1), *truncations):
        path.write_bytes(corrupted)
        with pytest.raises(InputError):
            models.load(path, Gmm)


def test_corrupt_format_1_file_is_rejected_or_loads_unchanged(tmp_path):
    models.save(tmp_path / "expected", models.load(PLDA_PATH, Plda))
    large_array = encode_npy(np.ones((99, 99)))  # longer than zipfile's read-ahead
    content = write_modified_plda(tmp_path, "0.npy", large_array).read_bytes()
    with_wrong_shape = content.replace(b"(99, 99)", b"(19, 99)")
    for corrupted in (with_wrong_shape, *generate_bit_flips(PLDA_PATH.read_bytes(), stride=5)):
        (tmp_path / "corrupted").write_bytes(corrupted)
        with suppress(InputError):
            models.save(tmp_path / "actual", models.load(tmp_path / "corrupted", Plda))
            assert (tmp_path / "actual").read_bytes() == (tmp_path / "expected").read_bytes()


def test_wrong_model_type_error_names_both_types():
    with pytest.raises(InputError, match="Plda, where Gmm is expected"):
        models.load(PLDA_PATH, Gmm)
