"""Importing and exporting Kaldi's models, against Kaldi's programs."""

from dataclasses import replace

from snrplda.io import kaldi_models, models, tables
from snrplda.ivector.extractor import Extractor
from snrplda.ivector.gmm import Gmm

import numpy as np
import pytest
from helpers import needs_kaldi, read_scores, run_step
from kaldi_helpers import make_random_gmm, run_kaldi_script
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from table_helpers import read_arrays

pytestmark = needs_kaldi

IMPORT_SCRIPT = "utils/import_kaldi.py"
EXPORT_SCRIPT = "utils/export_kaldi.py"

SUBTRACT_INPUT_MEAN = "ivector-subtract-global-mean mean.vec ark:- ark:-"
SUBTRACT_LDA_MEAN = "ivector-subtract-global-mean lda_mean.vec ark:- ark:-"
NORMALIZE_LENGTH = "ivector-normalize-length ark:- ark:-"
AFFINE_LDA = "ivector-transform affine.mat ark:- ark:-"
LINEAR_LDA = "ivector-transform linear.mat ark:- ark:-"


@pytest.fixture(scope="module")
def extractor_directory(tmp_path_factory):
    """Features, and the UBMs and the extractor that Kaldi trains on them."""
    directory = tmp_path_factory.mktemp("extractor")
    rng = np.random.default_rng(1)
    means = 2 * rng.normal(size=(8, 5)) + 3
    loadings = rng.normal(size=(8, 5, 4)) / 2
    noise_mixing = rng.normal(size=(5, 5))
    features = {}
    for index in range(60):
        utterance_means = means + loadings @ rng.normal(size=4)
        components = rng.integers(8, size=150)
        features[f"u{index:02}"] = utterance_means[components] + rng.normal(size=(150, 5)) @ noise_mixing / 2
    tables.write(f"ark:{directory}/feats.ark", features.items())
    script = """
        gmm-global-init-from-feats --num-gauss=8 --num-iters=5 --num-threads=1 ark:feats.ark ubm.diag
        gmm-global-to-fgmm ubm.diag ubm.full
        gmm-global-get-post --n=20 --min-post=0.025 ubm.diag ark:feats.ark ark:post
        ivector-extractor-init --ivector-dim=6 --use-weights=false ubm.full final.ie
        for _ in 1 2; do
          ivector-extractor-acc-stats final.ie ark:feats.ark ark:post acc
          ivector-extractor-est final.ie acc final.ie
        done
        ivector-extractor-copy --binary=false final.ie text.ie
        gmm-global-copy --binary=false ubm.diag text.diag
        gmm-global-to-fgmm --binary=false ubm.diag text.full"""
    run_kaldi_script(script, directory)
    return directory


@pytest.fixture(scope="module")
def plda_directory(tmp_path_factory):
    """Vectors, models of one to four recordings, and the PLDAs that Kaldi trains with and without LDA."""
    directory = tmp_path_factory.mktemp("plda")
    rng = np.random.default_rng(2)
    speaker_means = rng.normal(size=(60, 10))
    mixing = np.eye(10) + rng.normal(size=(10, 10)) / 4

    def write_vector_set(name, recording_counts):
        """Write NAME.ark, NAME.utt2spk and NAME.spk2utt, and return the utterance ids."""
        vectors = {}
        utt2spk_lines = []
        spk2utt_lines = []
        for speaker_index, recording_count in enumerate(recording_counts):
            speaker = f"s{speaker_index:02}"
            keys = [f"{speaker}-{name}{index}" for index in range(recording_count)]
            spk2utt_lines.append(f"{speaker} {' '.join(keys)}\n")
            for key in keys:
                vectors[key] = (speaker_means[speaker_index] + rng.normal(size=10)) @ mixing + 1
                utt2spk_lines.append(f"{key} {speaker}\n")
        tables.write(f"ark:{directory}/{name}.ark", vectors.items())
        (directory / f"{name}.utt2spk").write_text("".join(utt2spk_lines))
        (directory / f"{name}.spk2utt").write_text("".join(spk2utt_lines))
        return list(vectors)

    write_vector_set("train", [5] * 60)
    write_vector_set("enroll", [1, 1, 2, 3, 4, 1])
    test_ids = write_vector_set("test", [2] * 10)
    (directory / "trials").write_text("".join(f"s{index:02} {test_id}\n" for index in range(6) for test_id in test_ids))
    domain_vectors = {f"d{index}": rng.normal(1, np.linspace(0.3, 4, 10)) for index in range(80)}
    tables.write(f"ark:{directory}/domain.ark", domain_vectors.items())
    script = """
        cp enroll.spk2utt spk2utt
        ivector-compute-plda ark:train.spk2utt ark:train.ark plain.plda
        ivector-copy-plda --binary=false plain.plda text.plda
        ivector-mean ark:train.ark mean.vec
        ivector-subtract-global-mean mean.vec ark:train.ark ark:centered.ark
        ivector-compute-lda --dim=6 ark:train.ark ark:train.utt2spk affine.mat
        ivector-transform affine.mat ark:enroll.ark ark:- | ivector-mean ark:- lda_mean.vec
        ivector-transform affine.mat ark:centered.ark ark:- | ivector-normalize-length ark:- ark:- |
          ivector-compute-plda ark:train.spk2utt ark:- lda.plda"""
    run_kaldi_script(script, directory)
    matrix_text = "\n".join(" ".join(map(str, row)) for row in rng.normal(size=(6, 10)))
    (directory / "linear.mat").write_text(f" [\n{matrix_text} ]\n")
    return directory


def compute_component_log_densities(gmm, frames):
    """Return (frame_count, component_count) weighted log densities, computed by SciPy."""
    components = zip(gmm.weights, gmm.means, gmm.to_full().covariances)
    columns = [np.log(weight) + multivariate_normal(mean, cov).logpdf(frames) for weight, mean, cov in components]
    return np.column_stack(columns)


def format_posteriors(posteriors):
    """Return (frame_count, component_count) `posteriors` in the text form of Kaldi's Posterior."""
    frame_texts = []
    for frame_posteriors in posteriors:
        pairs = " ".join(f"{component} {posterior:.7f}" for component, posterior in enumerate(frame_posteriors))
        frame_texts.append(f"[ {pairs} ]")
    return " ".join(frame_texts)


def score_with_kaldi(directory, plda_name, projection_commands=("cat",), scoring_options=""):
    script = f"""
        project() {{ {" | ".join(projection_commands)}; }}
        project <enroll.ark | ivector-mean ark:spk2utt ark:- ark:models.ark ark,t:counts
        project <test.ark | ivector-plda-scoring {scoring_options} --num-utts=ark:counts \\
          {plda_name} ark:models.ark ark:- trials expected"""
    run_kaldi_script(script, directory)
    return read_scores(directory / "expected")


def score_with_snrplda(directory, plda_name):
    inputs = ("ark:enroll.ark", "enroll.utt2spk", "ark:test.ark", "trials")
    run_step("steps/score_plda.py", plda_name, *inputs, "actual", cwd=directory)
    return read_scores(directory / "actual")


def assert_gmms_close(actual, expected):
    for name in ("weights", "means", "covariances"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-4, atol=1e-5)


def assert_scores_close(actual, expected):
    assert actual.keys() == expected.keys()
    assert np.std(list(actual.values())) > 1  # far above the tolerance
    np.testing.assert_allclose([actual[trial] for trial in expected], list(expected.values()), rtol=0, atol=1e-3)


def assert_imported_extractor_matches(directory, extractor_name, *import_options):
    """Import an extractor, and check that it gives the i-vectors in expected.ark."""
    run_step(IMPORT_SCRIPT, *import_options, "extractor", extractor_name, "imported", cwd=directory)
    run_step("steps/extract_ivectors.py", "--nj=1", "imported", "ark:feats.ark", "ark:actual.ark", cwd=directory)
    keys, expected = tables.read_vectors(f"ark:{directory}/expected.ark")
    _, actual = tables.read_vectors(f"ark:{directory}/actual.ark", keys)
    # This bounds the error of the length, and keeps the cosine above 0.9999.
    assert (np.linalg.norm(actual - expected, axis=1) < 0.01 * np.linalg.norm(expected, axis=1)).all()


def test_imported_gmm_gives_kaldi_likelihoods_in_every_format(extractor_directory):
    run_step(IMPORT_SCRIPT, "gmm", "ubm.diag", "ubm", cwd=extractor_directory)
    gmm = models.load(extractor_directory / "ubm", Gmm)
    run_kaldi_script("gmm-global-get-frame-likes ubm.diag ark:feats.ark ark:likelihoods.ark", extractor_directory)
    frames = read_arrays(f"ark:{extractor_directory}/feats.ark")["u07"]
    expected = read_arrays(f"ark:{extractor_directory}/likelihoods.ark")["u07"]
    np.testing.assert_allclose(logsumexp(compute_component_log_densities(gmm, frames), axis=1), expected, atol=1e-3)
    for name, expected_gmm in (("text.diag", gmm), ("ubm.full", gmm.to_full()), ("text.full", gmm.to_full())):
        assert_gmms_close(kaldi_models.read_gmm(str(extractor_directory / name)), expected_gmm)


@pytest.mark.parametrize("extractor_name", ["final.ie", "text.ie"])
def test_imported_extractor_gives_kaldi_ivectors(extractor_directory, extractor_name):
    run_kaldi_script("ivector-extract final.ie ark:feats.ark ark:post ark:expected.ark", extractor_directory)
    assert_imported_extractor_matches(extractor_directory, extractor_name, "--ubm=ubm.diag")


def test_imported_extractor_uses_full_ubm_and_posterior_options(extractor_directory):
    ubm = kaldi_models.read_gmm(str(extractor_directory / "ubm.diag")).to_full()
    ubm = replace(ubm, covariances=ubm.covariances + 0.3)
    kaldi_models.write_gmm(str(extractor_directory / "correlated.full"), ubm, is_binary=True)
    # The conda package has no fgmm-global-gselect-to-post, so the posteriors are computed here.
    with open(extractor_directory / "full.post", "w") as file:
        for key, frames in read_arrays(f"ark:{extractor_directory}/feats.ark").items():
            log_densities = compute_component_log_densities(ubm, frames)
            posteriors = np.exp(log_densities - logsumexp(log_densities, axis=1, keepdims=True))
            print(key, format_posteriors(0.5 * posteriors), file=file)
    run_kaldi_script("ivector-extract final.ie ark:feats.ark ark:full.post ark:expected.ark", extractor_directory)
    import_options = ("--ubm=correlated.full", "--min-post=0", "--posterior-scale=0.5")
    assert_imported_extractor_matches(extractor_directory, "final.ie", *import_options)


def test_unsupported_extractor_or_wrong_ubm_is_rejected(extractor_directory):
    script = "ivector-extractor-init --ivector-dim=6 --use-weights=true ubm.full weights.ie"
    run_kaldi_script(script, extractor_directory)
    kaldi_models.write_gmm(str(extractor_directory / "other.diag"), make_random_gmm(is_full=False), is_binary=True)
    for arguments, message in (
        (["weights.ie", "--ubm=ubm.diag"], "--use-weights=false"),
        (["final.ie", "--ubm=other.diag"], "8 components in 5 dimensions, and the UBM 4 in 3"),
        (["final.ie"], "--ubm="),
    ):
        result = run_step(IMPORT_SCRIPT, "extractor", *arguments, "rejected", cwd=extractor_directory, ok=False)
        assert message in result.stderr
    assert not (extractor_directory / "rejected").exists()


@pytest.mark.parametrize(
    ("plda_name", "options", "projection_commands"),
    [
        ("plain.plda", "", ["cat"]),
        ("text.plda", "--normalize-length=false", ["cat"]),
        (
            "lda.plda",
            "--mean=lda_mean.vec --lda=affine.mat --length-norm=after",
            [AFFINE_LDA, SUBTRACT_LDA_MEAN, NORMALIZE_LENGTH],
        ),
        (
            "lda.plda",
            "--mean=lda_mean.vec --lda=linear.mat --input-dim=10 --length-norm=between",
            [LINEAR_LDA, NORMALIZE_LENGTH, SUBTRACT_LDA_MEAN],
        ),
        (
            "lda.plda",
            "--mean=mean.vec --lda=affine.mat --length-norm=after",
            [SUBTRACT_INPUT_MEAN, AFFINE_LDA, NORMALIZE_LENGTH],
        ),
        ("lda.plda", "--lda=affine.mat --length-norm=before", [NORMALIZE_LENGTH, AFFINE_LDA]),
        (
            "lda.plda",
            "--lda=linear.mat --input-dim=10 --length-norm=both",
            [NORMALIZE_LENGTH, LINEAR_LDA, NORMALIZE_LENGTH],
        ),
    ],
)
def test_imported_plda_gives_kaldi_scores(plda_directory, plda_name, options, projection_commands):
    run_step(IMPORT_SCRIPT, "plda", *options.split(), plda_name, "imported", cwd=plda_directory)
    scoring_options = options if options.startswith("--normalize-length") else ""
    expected = score_with_kaldi(plda_directory, plda_name, projection_commands, scoring_options)
    assert_scores_close(score_with_snrplda(plda_directory, "imported"), expected)


@pytest.mark.parametrize("options", ["", "--within-covar-scale=0.75 --between-covar-scale=0.25 --mean-diff-scale=0.5"])
def test_plda_adaptation_matches_kaldi(plda_directory, options):
    run_kaldi_script(f"ivector-adapt-plda {options} plain.plda ark:domain.ark adapted.plda", plda_directory)
    run_step(IMPORT_SCRIPT, "plda", "ivector-copy-plda plain.plda - |", "imported", cwd=plda_directory)
    run_step("steps/adapt_plda.py", *options.split(), "imported", "ark:domain.ark", "adapted", cwd=plda_directory)
    expected = score_with_kaldi(plda_directory, "adapted.plda")
    assert_scores_close(score_with_snrplda(plda_directory, "adapted"), expected)


@pytest.mark.parametrize(
    ("options", "is_binary"),
    [("--projections=", True), ("--projections=center,wccn,length-norm,lda,wccn --lda-dim=7 --speaker-dim=4", False)],
)
def test_exported_plda_and_printed_script_reproduce_our_scores(plda_directory, options, is_binary):
    run_step("steps/train_plda.py", *options.split(), "ark:train.ark", "train.utt2spk", "trained", cwd=plda_directory)
    result = run_step(EXPORT_SCRIPT, f"--binary={is_binary}", "plda", "trained", "for kaldi", cwd=plda_directory)
    run_kaldi_script(result.stdout, plda_directory)
    assert_scores_close(score_with_snrplda(plda_directory, "trained"), read_scores(plda_directory / "scores"))


@pytest.mark.parametrize("is_binary", [True, False])
def test_kaldi_reads_exported_ubm(tmp_path, is_binary):
    gmm = make_random_gmm(is_full=True)
    frames = np.random.default_rng(3).normal(size=(50, 3))
    models.save(tmp_path / "ubm", gmm)
    tables.write(f"ark:{tmp_path}/feats.ark", [("u", frames)])
    run_step(EXPORT_SCRIPT, f"--binary={is_binary}", "gmm", "ubm", "ubm.full", cwd=tmp_path)
    run_step(EXPORT_SCRIPT, f"--binary={is_binary}", "--covariance=diag", "gmm", "ubm", "ubm.diag", cwd=tmp_path)
    script = """
        gmm-global-get-frame-likes ubm.diag ark:feats.ark ark:likelihoods.ark
        ivector-extractor-init --ivector-dim=2 --use-weights=false ubm.full final.ie"""
    run_kaldi_script(script, tmp_path)
    expected = logsumexp(compute_component_log_densities(gmm.to_diagonal(), frames), axis=1)
    np.testing.assert_allclose(read_arrays(f"ark:{tmp_path}/likelihoods.ark")["u"], expected, atol=1e-3)
    # An untrained extractor holds the means and the covariances that Kaldi read.
    run_step(IMPORT_SCRIPT, "--ubm=ubm.full", "extractor", "final.ie", "extractor", cwd=tmp_path)
    assert_gmms_close(models.load(tmp_path / "extractor", Extractor).residual_gmm, gmm)
