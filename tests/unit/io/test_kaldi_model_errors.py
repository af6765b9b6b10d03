"""Invalid Kaldi models and import options. These tests need none of Kaldi's programs."""

import struct

from snrplda.backend.plda import Plda
from snrplda.errors import InputError
from snrplda.io import kaldi_models

import numpy as np
import pytest
from helpers import run_step
from kaldi_helpers import make_random_gmm

IMPORT_SCRIPT = "utils/import_kaldi.py"
PLDA = Plda(np.arange(2.0), np.array([[1.0], [2.0]]), np.array([[2.0, 0.5], [0.5, 1.0]]))


def encode_size(size):
    return struct.pack("<bi", 4, size)


@pytest.mark.parametrize("is_binary", [True, False])
@pytest.mark.parametrize(
    ("model", "write_model", "read_model"),
    [
        (make_random_gmm(is_full=False), kaldi_models.write_gmm, kaldi_models.read_gmm),
        (make_random_gmm(is_full=True), kaldi_models.write_gmm, kaldi_models.read_gmm),
        (PLDA, kaldi_models.write_plda, kaldi_models.read_plda),
    ],
)
def test_model_truncated_at_any_byte_is_rejected(tmp_path, model, write_model, read_model, is_binary):
    path = tmp_path / "model"
    write_model(str(path), model, is_binary)
    assert type(read_model(str(path))) is type(model)
    content = path.read_bytes()
    for length in range(len(content) - 1):  # the last byte is a space
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=str(path)):
            read_model(str(path))


@pytest.mark.parametrize(
    ("model_type", "content", "message"),
    [
        ("plda", b"\0B<Plda> DV " + encode_size(2**31 - 1) + bytes(64), "expected 17179869176 more bytes"),
        ("plda", b"\0B<Plda> DV " + encode_size(-5) + bytes(64), "expected a size"),
        ("plda", b"<Plda> [ 0 nan ] [ 1 0 \n 0 1 ] [ 1 1 ] </Plda>", "NaN"),
        ("plda", b"<Plda> [ 0 0 ] [ 1 1 \n 1 1 ] [ 1 1 ] </Plda>", "singular"),
        ("plda", b"<Plda> [ 0 0 0 ] [ 1 0 \n 0 1 ] [ 1 1 ] </Plda>", "differ in size"),
        ("plda", b"<DiagGMM> ", "KIND must be gmm"),
        ("gmm", b"<DiagGMM> <WEIGHTS> [ 1 ] <MEANS_INVVARS> [ 1 ] <INV_VARS> [ 0 ] </DiagGMM>", "not positive"),
        ("gmm", b"PK\3\4", "not a Kaldi gmm"),
        ("extractor", b"<IvectorExtractor> <w> [ ] <w_vec> [ 1 ] <M> 2000000000 [ 1 ]", "the end of the file"),
    ],
)
def test_corrupt_model_error_names_file_and_cause(tmp_path, model_type, content, message):
    (tmp_path / "corrupt.mdl").write_bytes(content)
    kaldi_models.write_gmm(str(tmp_path / "ubm"), make_random_gmm(is_full=False), is_binary=True)
    options = ["--ubm=ubm"] if model_type == "extractor" else []
    result = run_step(IMPORT_SCRIPT, *options, model_type, "corrupt.mdl", "out", cwd=tmp_path, ok=False, timeout=30)
    assert "corrupt.mdl: " in result.stderr
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--mean=three", "name the matrix between them with --lda"),
        ("--mean=three --lda=three", "1 x 3 matrix"),
        ("--ubm=three", "do not apply"),
    ],
)
def test_options_that_do_not_fit_the_plda_are_rejected(tmp_path, options, message):
    kaldi_models.write_plda(str(tmp_path / "plda"), PLDA, is_binary=True)
    (tmp_path / "three").write_text(" [ 1 2 3 ]\n")
    result = run_step(IMPORT_SCRIPT, *options.split(), "plda", "plda", "out", cwd=tmp_path, ok=False)
    assert message in result.stderr
