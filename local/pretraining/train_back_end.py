#!/usr/bin/env python3
"""Fit the back end of `pretrained`, and write projection.mdl, calibration.mdl and signatures.mdl to MODELS.

WORK is the directory that build_pretrained.sh fills. The log has the errors on each corpus and on each distortion when
it is left out of the fit, by which to choose the options.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, NamedTuple

from snrplda.arrays import Array, normalize_rows
from snrplda.augmentation.distortions import DISTORTIONS
from snrplda.augmentation.synthetic_noise import NOISE_GENERATORS, synthesize_noise
from snrplda.backend.cosine import Cosine, make_nuisance_projection
from snrplda.calibration.population import Population
from snrplda.calibration.quality_aware import MIN_SPEECH_SECONDS, Calibration
from snrplda.calibration.training import CalibrationOptions, train_calibration
from snrplda.corpora.synthetic import make_speaker_voice, synthesize_utterance
from snrplda.data.noise_sources import list_noises
from snrplda.data.shared_audio import compute_training_signatures
from snrplda.data.trial_quality import UNDISTORTED_LABEL
from snrplda.dsp.waveform import TELEPHONE_SAMPLE_RATE, Audio
from snrplda.embeddings import has_speech
from snrplda.evaluation.metrics import compute_metrics
from snrplda.io import models, tables
from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import DataDir
from snrplda.neural.embedding_network import NetworkEmbedder, NetworkOptions
from snrplda.options import option
from snrplda.pretrained.shipped_models import (
    PRETRAINED,
    PRETRAINED_SCORE_OPTIONS,
    make_network_id,
    make_system_id,
    open_detector,
    open_network,
)
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run

import numpy as np
from simulated_sets import CORPUS_PREFIX_LENGTH, ScoredTrials, SimulatedSet, score_sets

log = logging.getLogger("snrplda")

_SYNTHETIC_NOISE_COUNT = 25  # of each type
_SYNTHETIC_VOICE_COUNT = 200
_SYNTHETIC_VOICE_WEIGHT = 10
_NOISE_SECONDS = 3
_DISTORTION_FOLD_COUNT = 3


@dataclass(frozen=True)
class BackEndOptions:
    nuisance_strength: float = option(0.3, "strength of the projection against what groups of recordings share", low=0)
    is_validation_only: bool = option(
        False, "log the errors on what is left out, and write nothing", flag="validate-only"
    )


class BackEnd(NamedTuple):
    projection: Cosine
    calibration: Calibration

    def compute_llrs(self, sets: Sequence[SimulatedSet]) -> ScoredTrials:
        assert self.calibration.population
        trials = score_sets(sets, self.projection, self.calibration.population)
        return trials._replace(scores=self.calibration.compute_llrs(trials.scores, trials.quality))


class BackEndTrainer(NamedTuple):
    speaker_vectors: dict[str, Array]  # by corpus: one vector of each speaker
    sets: Sequence[SimulatedSet]
    options: BackEndOptions
    calibration_options: CalibrationOptions

    def fit_back_end(self, excluded_groups: Collection[str] = ()) -> BackEnd:
        """Fit without the corpora and distortions in `excluded_groups`. The largest corpus stays in the population."""
        main_corpus = max(self.speaker_vectors, key=lambda corpus: len(self.speaker_vectors[corpus]))
        speaker_vectors = {
            name: vectors
            for name, vectors in self.speaker_vectors.items()
            if name == main_corpus or name not in excluded_groups
        }
        sets = [simulated for simulated in self.sets if simulated.corpus not in excluded_groups]
        center = np.mean([normalize_rows(vectors).mean(axis=0) for vectors in speaker_vectors.values()], axis=0)
        covariance = _compute_condition_covariance(sets, center, excluded_groups)
        projection = make_nuisance_projection(center, covariance, self.options.nuisance_strength)

        # The other corpora have too few speakers for their simulated recordings to describe voices in general.
        main_sets = [simulated for simulated in self.sets if simulated.corpus == main_corpus]
        familiar_vectors = np.vstack([s.tests.vectors[s.test_distortions == UNDISTORTED_LABEL] for s in main_sets])
        groups = list(
            (speaker_vectors | {main_corpus: np.vstack((speaker_vectors[main_corpus], familiar_vectors))}).values()
        )
        weights = np.concatenate([np.full(len(group), len(group) ** -0.5) for group in groups])
        population = Population.from_vectors(np.vstack(groups), weights, familiar_vectors)

        trials = score_sets(sets, projection, population)
        rows = ~np.isin(trials.distortions, list(excluded_groups))
        speaker_count = len(set().union(*(simulated.speakers for simulated in sets)))
        pair_count = len(set().union(*(simulated.speaker_pairs for simulated in sets)))
        calibration = train_calibration(
            trials.scores[rows],
            trials.quality.select_rows(rows),
            trials.is_target[rows],
            (speaker_count, pair_count),
            self.calibration_options,
            is_distorted=trials.distortions[rows] != UNDISTORTED_LABEL,
            population=population,
        )
        return BackEnd(projection, calibration)

    def validate_back_end(self) -> Iterator[tuple[str, dict[str, float]]]:
        """Yield the metrics of each corpus's undistorted trials, and of each distortion, when it is left out."""
        for corpus in self.speaker_vectors:
            excluded_sets = [simulated for simulated in self.sets if simulated.corpus == corpus]
            yield corpus, _compute_metrics(self.fit_back_end([corpus]).compute_llrs(excluded_sets), UNDISTORTED_LABEL)
        for fold in range(_DISTORTION_FOLD_COUNT):
            distortions = list(DISTORTIONS)[fold::_DISTORTION_FOLD_COUNT]
            trials = self.fit_back_end(distortions).compute_llrs(self.sets)
            for distortion in distortions:
                yield distortion, _compute_metrics(trials, distortion)


def main(
    work_directory: Annotated[Path, "WORK"],
    model_directory: Annotated[Path, "MODELS"],
    options: BackEndOptions,
    calibration_options: CalibrationOptions,
    jobs: Jobs,
) -> None:
    keys, vectors = tables.read_vectors(f"ark:{work_directory}/population/vectors.ark")
    corpora = np.array([key[:CORPUS_PREFIX_LENGTH] for key in keys])
    speaker_vectors = {
        corpus: vectors[(corpora == corpus) & has_speech(vectors)] for corpus in sorted(set(corpora.tolist()))
    }
    sets = [SimulatedSet.from_directory(path) for path in sorted((work_directory / "scenes").iterdir())]
    trainer = BackEndTrainer(speaker_vectors, sets, options, calibration_options)
    for name, metrics in trainer.validate_back_end():
        values = [metrics[key] for key in ("false_accept", "miss", "act_dcf", "min_dcf")]
        log.info("without %s: %.2f%% of impostors accepted, %.0f%% missed, actDCF %.2f, minDCF %.2f", name, *values)
    if options.is_validation_only:
        return

    projection, calibration = trainer.fit_back_end()
    models.save(model_directory / "projection.mdl", projection)
    network_options = NetworkOptions(adapter=PRETRAINED)
    speech_vectors = np.vstack([*speaker_vectors.values(), *(simulated.tests.vectors for simulated in sets)])
    embedder = NetworkEmbedder(open_network(network_options))
    speech_vectors = np.vstack((speech_vectors, *_SYNTHETIC_VOICE_WEIGHT * [_embed_synthetic_speech(embedder)]))
    noise_vectors = _embed_noises(embedder, work_directory / "noise.scp", jobs)
    assert calibration.population
    calibration = replace(
        calibration,
        population=calibration.population.fit_non_speech(speech_vectors, noise_vectors),
        system_id=make_system_id(Cosine.STEP, PRETRAINED_SCORE_OPTIONS, [make_network_id(network_options)]),
    )
    models.save(model_directory / "calibration.mdl", calibration)
    signatures = compute_training_signatures(DataDir(work_directory / "speech"), AudioOptions(), jobs.each)
    models.save(model_directory / "signatures.mdl", signatures)


def _compute_condition_covariance(
    sets: Sequence[SimulatedSet], center: Array, excluded_groups: Collection[str]
) -> Array:
    """Return the second moment about `center` of each condition's mean test direction. All corpora weigh the same."""
    moments = []
    for corpus in dict.fromkeys(simulated.corpus for simulated in sets):
        means = []
        for simulated in (simulated for simulated in sets if simulated.corpus == corpus):
            tests = simulated.tests.select_rows(~np.isin(simulated.test_distortions, list(excluded_groups)))
            means.append(tests.replace_vectors(normalize_rows(tests.vectors)).averaged().vectors)
        offsets = np.vstack(means) - center
        moments.append(offsets.T @ offsets / len(offsets))
    return np.mean(moments, axis=0)


def _embed_synthetic_speech(embedder: NetworkEmbedder) -> Array:
    """Return vectors of the demonstration corpus's voices, which would otherwise count as synthetic music."""
    voices = [make_speaker_voice(f"population-{index}", "fm"[index % 2]) for index in range(_SYNTHETIC_VOICE_COUNT)]
    return np.array([embedder(open_detector()(synthesize_utterance(voice, "0", _NOISE_SECONDS))) for voice in voices])


def _embed_noises(embedder: NetworkEmbedder, noise_path: Path, jobs: Jobs) -> Array:
    """Return a wideband and a narrowband vector of each noise without speech: of what the detector passes, if any."""
    noises = [noise.read() for noise in list_noises(noise_path) if "babble" not in noise.id]
    noises += [
        synthesize_noise(name, -1 - index) for name in NOISE_GENERATORS for index in range(_SYNTHETIC_NOISE_COUNT)
    ]
    noises += [noise.to_sample_rate(TELEPHONE_SAMPLE_RATE) for noise in noises]

    def embed_noise(noise: Audio) -> Array:
        detected = open_detector()(noise)
        if len(detected.samples) < MIN_SPEECH_SECONDS * noise.sample_rate:
            detected = noise.select_spans([slice(0, _NOISE_SECONDS * noise.sample_rate)])
        return embedder(detected.quantize_to_16_bits())

    vectors = np.array(list(jobs.each(embed_noise, noises, "noises")))
    return vectors[has_speech(vectors)]


def _compute_metrics(trials: ScoredTrials, distortion: str) -> dict[str, float]:
    rows = trials.distortions == distortion
    return compute_metrics(trials.scores[rows], trials.is_target[rows].astype(np.int8))


if __name__ == "__main__":
    run(main)
