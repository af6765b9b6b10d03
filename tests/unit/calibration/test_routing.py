"""The hard and soft decisions of Pang and Mak, Eq. 7 to 9."""

from itertools import product

from snrplda.calibration.fusion import fuse_scores
from snrplda.calibration.routing import Router, RouterOptions, train_router
from snrplda.errors import InputError
from snrplda.io import models

import numpy as np
import pytest
from helpers import ROOT, make_scores, run_step
from recipe_helpers import write_rows
from scipy.stats import norm

RNG = np.random.default_rng(0)
CLASSES = ("6dB", "15dB", "clean")
MEANS = np.array([4, 12, 33])
STDS = np.array([1.5, 2, 7])
COUNTS = np.array([3000, 2000, 5000])
CLASS_SNRS = [RNG.normal(mean, std, count) for mean, std, count in zip(MEANS, STDS, COUNTS)]


def route_tests(router, snrs):
    """Return the fused score of a test at each of `snrs`, where the three systems always score 1, 2 and 3."""
    system_scores = [make_scores([score] * len(snrs)) for score in (1, 2, 3)]
    return fuse_scores(router, system_scores, np.arange(len(snrs)), {"utt2snr": np.array(snrs, float)}).values


@pytest.mark.parametrize(
    ("thresholds", "expected"),
    [
        ((3, 20), [1, 1, 2, 2, 3, 3]),
        ((-np.inf, 20), [2, 2, 2, 2, 3, 3]),
        ((-np.inf, -np.inf), [3] * 6),
        ((3, 3), [1, 1, 3, 3, 3, 3]),
    ],
)
def test_hard_decision_assigns_threshold_snr_to_noisier_system(thresholds, expected, tmp_path):
    models.save(tmp_path / "router", train_router(CLASS_SNRS, RouterOptions(CLASSES, "hard", thresholds)))
    router = models.load(tmp_path / "router", Router)
    assert route_tests(router, [-50, 3, 3.001, 20, 20.001, 90]).tolist() == expected


def test_soft_decision_weights_systems_by_mixture_posteriors():
    router = train_router(CLASS_SNRS, RouterOptions(CLASSES))
    np.testing.assert_allclose(router.means, MEANS, atol=0.3)
    np.testing.assert_allclose(np.sqrt(router.variances), STDS, rtol=0.05)
    np.testing.assert_allclose(router.weights, COUNTS / COUNTS.sum(), atol=0.01)
    snrs = np.linspace(4.5, 32, 50)
    joint_densities = router.weights * norm.pdf(snrs[:, None], router.means, np.sqrt(router.variances))
    np.testing.assert_allclose(route_tests(router, snrs), joint_densities @ [1, 2, 3] / joint_densities.sum(axis=1))


def test_very_low_snr_is_not_routed_to_wide_clean_component():
    assert norm.logpdf(-10, MEANS, STDS).argmax() == 2
    router = train_router(CLASS_SNRS, RouterOptions(CLASSES))
    np.testing.assert_allclose(route_tests(router, [-1000, -10, 0, 1000]), [1, 1, 1, 3], atol=0.01)


def test_em_stops_before_component_leaves_its_class():
    rng = np.random.default_rng(1)
    class_snrs = [
        rng.normal(4, 2, 500),
        rng.normal(7, 2, 500),
        np.r_[rng.normal(15, 1, 250), rng.normal(45, 1, 250)],  # bimodal, so it attracts the second component
    ]
    router = train_router(class_snrs, RouterOptions(CLASSES, iterations=200))
    class_means = [snrs.mean() for snrs in class_snrs]
    assert np.abs(router.means[:, None] - class_means).argmin(axis=1).tolist() == [0, 1, 2]


def test_default_thresholds_equalize_adjacent_posteriors():
    router = train_router(CLASS_SNRS, RouterOptions(CLASSES, "hard"))
    lower_posteriors, upper_posteriors = router.compute_posteriors(np.array(router.thresholds))
    assert lower_posteriors[0] == pytest.approx(lower_posteriors[1], abs=0.02)
    assert upper_posteriors[1] == pytest.approx(upper_posteriors[2], abs=0.02)
    assert MEANS[0] < router.thresholds[0] < MEANS[1] < router.thresholds[1] < MEANS[2]


def test_classes_with_zero_variance_are_routed():
    router = train_router([np.full(5, snr) for snr in (6.0, 15.0, 40.0)], RouterOptions(CLASSES))
    np.testing.assert_allclose(route_tests(router, [6, 10.5, 15, 27, 28]), [1, 1.5, 2, 2, 3], atol=1e-6)


@pytest.mark.parametrize(
    ("class_snrs", "thresholds", "message"),
    [(CLASS_SNRS[::-1], (), "noisiest to the cleanest"), (CLASS_SNRS, (20, 3), "rising"), (CLASS_SNRS, (3,), "need 2")],
)
def test_misordered_classes_and_invalid_thresholds_are_rejected(class_snrs, thresholds, message):
    with pytest.raises(InputError, match=message):
        train_router(class_snrs, RouterOptions(CLASSES, "hard", thresholds))


def test_paper_conf_fits_mixture_on_telephone_speech_if_labeled(tmp_path):
    source_offsets_db = {"tel": 0, "mic": 20}
    class_snrs_db = {"6dB": 4, "15dB": 12, "clean": 30}
    tables = {"utt2snr": {}, "utt2source": {}, "utt2copy": {}, "utt2spk": {}}
    for source, label, speaker in product(source_offsets_db, class_snrs_db, range(3)):
        key = f"{source}-{label}-{speaker}"
        tables["utt2snr"][key] = class_snrs_db[label] + source_offsets_db[source] + speaker
        tables["utt2source"][key] = source
        tables["utt2copy"][key] = label
        tables["utt2spk"][key] = speaker
    for name, rows in tables.items():
        write_rows(tmp_path / name, rows)

    def train_means():
        conf_option = f"--config={ROOT}/conf/snr_fusion.conf"
        run_step("steps/train_router.py", conf_option, "--iterations=0", tmp_path, tmp_path / "router")
        return models.load(tmp_path / "router", Router).means

    assert train_means() == pytest.approx([5, 13, 31])
    (tmp_path / "utt2source").unlink()
    assert train_means() == pytest.approx([15, 23, 41])
