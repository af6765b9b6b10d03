"""Reading and writing Kaldi's GMMs, i-vector extractors and PLDA models.

A `name` is a file, `-`, or a command: `COMMAND |` to read, and `| COMMAND` to write.
"""

from snrplda.arrays import Array
from snrplda.backend.plda import Plda
from snrplda.errors import InputError
from snrplda.io.kaldi_objects import KaldiObjectReader, KaldiObjectWriter, open_object_reader
from snrplda.ivector.extractor import Extractor
from snrplda.ivector.gmm import Gmm
from snrplda.ivector.statistics import StatisticsOptions

import numpy as np

_MODEL_TYPE_BY_TOKEN = {"<DiagGMM>": "gmm", "<FullGMM>": "gmm", "<IvectorExtractor>": "extractor", "<Plda>": "plda"}
_MAX_CONDITION_NUMBER = 1e8
_NEGATIVE_VARIANCE_TOLERANCE = 1e-6


def read_gmm(name: str) -> Gmm:
    """Return a diagonal or full GMM. Kaldi stores the precisions, and the means multiplied by them."""
    with open_object_reader(name) as reader:
        is_full = _read_opening_token(reader, "gmm") == "<FullGMM>"
        if reader.peek_token() == "<GCONSTS>":  # redundant: they follow from the other parameters
            reader.expect_token("<GCONSTS>")
            reader.read_vector()

        reader.expect_token("<WEIGHTS>")
        weights = reader.read_vector()
        reader.expect_token("<MEANS_INVCOVARS>" if is_full else "<MEANS_INVVARS>")
        scaled_means = reader.read_matrix()
        if not scaled_means.size or len(scaled_means) != len(weights):
            raise _make_corrupt_model_error(f"it has {len(weights)} weights, and means of shape {scaled_means.shape}")
        if weights.min() < 0 or not weights.any():
            raise _make_corrupt_model_error("its weights are not positive")

        if is_full:
            reader.expect_token("<INV_COVARS>")
            precisions = np.array([reader.read_symmetric_matrix(scaled_means.shape[1]) for _ in weights])
            reader.expect_token("</FullGMM>")
        else:
            reader.expect_token("<INV_VARS>")
            precisions = reader.read_matrix()
            reader.expect_token("</DiagGMM>")
        if precisions.shape[:2] != scaled_means.shape:
            raise _make_corrupt_model_error(
                f"its means {scaled_means.shape} and variances {precisions.shape} differ in size"
            )
        covariances = _invert_precisions(precisions)
        return Gmm(weights / weights.sum(), _multiply_by_component(covariances, scaled_means), covariances)


def write_gmm(name: str, gmm: Gmm, is_binary: bool) -> None:
    if gmm.guide_dim or gmm.is_weighted:
        raise InputError("Kaldi has no counterpart of a UBM trained with --guide-dim or --weighted")
    precisions = np.linalg.inv(gmm.covariances) if gmm.is_full else 1 / gmm.covariances
    scaled_means = _multiply_by_component(precisions, gmm.means)
    writer = KaldiObjectWriter(is_binary)
    writer.write_token("<FullGMM>" if gmm.is_full else "<DiagGMM>")
    writer.write_token("<GCONSTS>")
    writer.write_vector(gmm.compute_log_peaks() - np.vecdot(scaled_means, gmm.means) / 2)
    writer.write_token("<WEIGHTS>")
    writer.write_vector(gmm.weights)
    writer.write_token("<MEANS_INVCOVARS>" if gmm.is_full else "<MEANS_INVVARS>")
    writer.write_matrix(scaled_means)
    if gmm.is_full:
        writer.write_token("<INV_COVARS>")
        for precision in precisions:
            writer.write_symmetric_matrix(precision)
        writer.write_token("</FullGMM>")
    else:
        writer.write_token("<INV_VARS>")
        writer.write_matrix(precisions)
        writer.write_token("</DiagGMM>")
    writer.save_file(name)


def read_extractor(name: str, ubm: Gmm, options: StatisticsOptions) -> Extractor:
    """Return an i-vector extractor that aligns frames with `ubm`, which Kaldi stores in a separate file.

    In Kaldi, component c has the mean M_c w, and the prior of w is centered on (offset, 0, ..., 0). That is our model
    with the means offset × M_c[:, 0], since ivector-extract subtracts the offset from its output.
    """
    with open_object_reader(name) as reader:
        _read_opening_token(reader, "extractor")
        reader.expect_token("<w>")
        if reader.read_matrix().size:
            raise InputError(
                "its weights depend on the i-vector, which our extractor cannot express; train it with "
                "--use-weights=false, as the speaker recipes do, or use Kaldi's ivector-extract and our back end"
            )
        reader.expect_token("<w_vec>")
        reader.read_vector()

        reader.expect_token("<M>")
        component_count = reader.read_size()
        mean_projections = [reader.read_matrix() for _ in range(component_count)]  # M_c: (feature_dim, ivector_dim)
        if len({projection.shape for projection in mean_projections}) != 1 or not mean_projections[0].size:
            raise _make_corrupt_model_error("the matrices of <M> are empty or differ in size")
        feature_dim, ivector_dim = mean_projections[0].shape

        reader.expect_token("<SigmaInv>")
        precisions = np.array([reader.read_symmetric_matrix(feature_dim) for _ in range(component_count)])
        covariances = _invert_precisions(precisions)
        del precisions
        reader.expect_token("<IvectorOffset>")
        prior_offset = reader.read_float()
        reader.expect_token("</IvectorExtractor>")
        if (component_count, feature_dim) != ubm.means.shape:
            raise InputError(
                f"it has {component_count} components in {feature_dim} dimensions, and the UBM {ubm.component_count} "
                f"in {ubm.dim}; give the UBM that it was trained with"
            )
    means = prior_offset * np.array([projection[:, 0] for projection in mean_projections])
    residual_gmm = Gmm(ubm.weights, means, covariances)
    loadings = np.empty((component_count, feature_dim, ivector_dim), np.float32)
    for component, whitener in enumerate(residual_gmm.compute_whiteners()):
        loadings[component] = whitener.T @ mean_projections[component]
    return Extractor(ubm, loadings, options, residual_gmm)


def read_plda(name: str) -> Plda:
    """Return a PLDA without projections. Kaldi stores the transform that makes Σ the identity and ΦΦᵀ diag(ψ)."""
    with open_object_reader(name) as reader:
        _read_opening_token(reader, "plda")
        mean = reader.read_vector()
        transform = reader.read_matrix()
        psi = reader.read_vector()
        reader.expect_token("</Plda>")
        dim = len(mean)
        if not dim or transform.shape != (dim, dim) or len(psi) != dim:
            raise _make_corrupt_model_error(
                f"its mean {mean.shape}, transform {transform.shape} and psi {psi.shape} are empty or differ in size"
            )
        if not np.linalg.cond(transform) < _MAX_CONDITION_NUMBER:
            raise _make_corrupt_model_error("its transform is singular")
        if psi.min() <= -_NEGATIVE_VARIANCE_TOLERANCE:
            raise _make_corrupt_model_error(f"the variance {psi.min():g} in psi is negative")
    inverse_transform = np.linalg.inv(transform)
    speaker_loadings = inverse_transform * np.sqrt(np.maximum(psi, 0))
    residual_cov = inverse_transform @ inverse_transform.T
    return Plda(mean, speaker_loadings, residual_cov, input_dim=dim)


def write_plda(name: str, plda: Plda, is_binary: bool) -> None:
    """Write `plda` without its projections, which `kaldi_projections.write_projections` writes."""
    basis, psi = plda.diagonal_form
    writer = KaldiObjectWriter(is_binary, is_double=True)
    writer.write_token("<Plda>")
    writer.write_vector(plda.mean)
    writer.write_matrix(basis.T)
    writer.write_vector(psi)
    writer.write_token("</Plda>")
    writer.save_file(name)


def _read_opening_token(reader: KaldiObjectReader, expected_type: str) -> str:
    """Consume and return the first token of a model, which must be one of `expected_type`."""
    token = reader.peek_token()
    actual_type = _MODEL_TYPE_BY_TOKEN.get(token)
    if actual_type is None:
        expected_tokens = [key for key, model_type in _MODEL_TYPE_BY_TOKEN.items() if model_type == expected_type]
        raise InputError(
            f"not a Kaldi {expected_type}, which starts with {' or '.join(expected_tokens)}; "
            "check the path and the order of arguments"
        )
    if actual_type != expected_type:
        raise InputError(f"this is Kaldi's {token}, so KIND must be {actual_type}, not {expected_type}")
    reader.expect_token(token)
    return token


def _make_corrupt_model_error(reason: str) -> InputError:
    return InputError(f"the model is damaged: {reason}; copy or train it again")


def _invert_precisions(precisions: Array) -> Array:
    """Return the covariances of diagonal (components, dim) or full (components, dim, dim) `precisions`."""
    is_full = precisions.ndim == 3
    eigenvalues = np.linalg.eigvalsh(precisions) if is_full else precisions
    if not (eigenvalues > 0).all():
        raise _make_corrupt_model_error("a variance is not positive")
    return np.linalg.inv(precisions) if is_full else 1 / precisions


def _multiply_by_component(matrices: Array, vectors: Array) -> Array:
    """Return (components, dim): each component's full or diagonal matrix times its vector."""
    return np.einsum("cij,cj->ci", matrices, vectors) if matrices.ndim == 3 else matrices * vectors
