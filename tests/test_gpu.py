"""The GPU's results match the CPU's. Tests that need CuPy and a GPU are skipped without them."""

from snrplda.errors import InputError
from snrplda.io import tables
from snrplda.ivector.device import CPU, CudaDevice, get_packing_indices

import numpy as np
import pytest
from helpers import run_step


def has_gpu():
    try:
        return bool(CudaDevice().xp)
    except InputError:
        return False


needs_gpu = pytest.mark.skipif(not has_gpu(), reason="no CUDA GPU")


@pytest.fixture(scope="module")
def feats(tmp_path_factory):
    """The specifier of 300 utterances from a total variability model. One of them has no frames."""
    rng = np.random.default_rng(0)
    ubm_means = 3 * rng.standard_normal((32, 12))
    loadings = 0.3 * rng.standard_normal((32, 12, 10))

    def draw_frames(frame_count):
        means = ubm_means + loadings @ rng.standard_normal(10)
        return means[rng.integers(32, size=frame_count)] + rng.standard_normal((frame_count, 12))

    frame_counts = [200 + index for index in range(300)]
    frame_counts[7] = 0
    specifier = f"ark:{tmp_path_factory.mktemp('gpu')}/feats.ark"
    tables.write(specifier, ((f"u{index:03d}", draw_frames(count)) for index, count in enumerate(frame_counts)))
    return specifier


@needs_gpu
@pytest.mark.parametrize(
    ("covariance", "options"),
    [("diag", []), ("full", ["--min-post=0.025"]), ("diag", ["--method=pca", "--variance-weight=0.5"])],
)
def test_training_and_extraction_match_cpu(tmp_path, feats, covariance, options):
    ubm = tmp_path / "ubm"
    run_step("steps/train_ubm.py", "--num-gauss=32", f"--covariance={covariance}", feats, ubm)
    inner_products = {}
    for device in ("cpu", "cuda"):
        extractor = tmp_path / device
        vector_specifier = f"ark:{tmp_path}/{device}.ark"
        run_step("steps/train_extractor.py", "--device", device, "--ivector-dim=10", *options, ubm, feats, extractor)
        run_step("steps/extract_ivectors.py", "--device", device, extractor, feats, vector_specifier)
        _, vectors = tables.read_vectors(vector_specifier)
        inner_products[device] = vectors @ vectors.T  # the sign of a direction is arbitrary
    expected = inner_products["cpu"]
    np.testing.assert_allclose(inner_products["cuda"], expected, atol=2e-3 * expected.max())


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
def test_missing_gpu_error_names_requirements(tmp_path, feats):
    ubm = tmp_path / "ubm"
    run_step("steps/train_ubm.py", "--num-gauss=2", feats, ubm)
    process = run_step("steps/train_extractor.py", "--device=cuda", ubm, feats, tmp_path / "extractor", ok=False)
    assert "needs a GPU and CuPy" in process.stderr


@pytest.mark.parametrize(
    "device", [pytest.param(CPU, id="cpu"), pytest.param(CudaDevice(), id="cuda", marks=needs_gpu)]
)
def test_indefinite_matrix_is_rejected(device):
    packed = np.array([[1.0, 2], [2, 1]]).ravel()[get_packing_indices(2).flat]
    matrices = device.to_device(np.tile(packed, (3, 1)))
    with pytest.raises(InputError, match="not positive definite"):
        device.solve_packed_systems(matrices, device.to_device(np.ones((3, 1, 2))))
