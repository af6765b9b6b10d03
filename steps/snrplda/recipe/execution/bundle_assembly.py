"""Assembling a finished experiment's final system into a bundle."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from snrplda.arrays import Mapper
from snrplda.augmentation.pipeline import AugmentOptions
from snrplda.backend.cosine import Cosine
from snrplda.data.noise_sources import open_noise_bank
from snrplda.data.shared_audio import compute_training_signatures
from snrplda.dsp.audio_signature import AudioSignatures
from snrplda.inference.system import Bundle, CalibrationNode, FusionNode, NoiseExcerpt, ScoringNode, System
from snrplda.io.audio import AudioOptions
from snrplda.io.datadir import DataDir
from snrplda.pretrained.shipped_models import (
    has_shipped_adapter,
    open_diarization_model,
    open_snr_estimator,
    open_training_signatures,
)
from snrplda.quality.measures import QualityMeasureOptions
from snrplda.recipe.plan import Plan
from snrplda.recipe.planning.builder import PlanBuilder
from snrplda.recipe.planning.calibration_rule import discount_synthetic_speakers
from snrplda.recipe.planning.job import is_nonempty_file
from snrplda.recipe.planning.layout import MAIN_TRIALS
from snrplda.streams.interface import Stream
from snrplda.streams.ivectors import IvectorStream
from snrplda.streams.network import NetworkStream
from snrplda.vad.speech_detector import SpeechDetector


def assemble_bundle(plan: Plan, noise_dir: Path, mapper: Mapper) -> Bundle:
    """Return the final system for each gender that has trials. Enrollment augmentations draw on `noise_dir`."""
    systems = {}
    for builder in plan.get_builders_with_trials():
        system = assemble_system(plan, builder.gender, noise_dir)
        signatures = AudioSignatures.concatenate(_list_training_signatures(builder, system, mapper))
        systems[builder.gender] = replace(system, training_signatures=signatures)
    return Bundle(systems)


def _list_training_signatures(builder: PlanBuilder, system: System, mapper: Mapper) -> Iterator[AudioSignatures]:
    """Yield the signatures of the audio that `system` was trained on: the shipped adapter's, and the user's."""
    fine_tuned_streams = [
        name for name in system.streams if builder.conf.has_section(NetworkStream.TRAINING_STEP, name)
    ]
    networks = [stream.network for stream in system.streams.values() if isinstance(stream, NetworkStream)]
    if fine_tuned_streams or any(map(has_shipped_adapter, networks)):
        yield open_training_signatures()
    back_ends = [node.scorer.back_end for node in system.nodes.values() if isinstance(node, ScoringNode)]
    has_ivectors = any(isinstance(stream, IvectorStream) for stream in system.streams.values())
    is_trained = has_ivectors or fine_tuned_streams or not all(isinstance(back_end, Cosine) for back_end in back_ends)
    train_dir = builder.input_root / "train"
    if is_trained and is_nonempty_file(train_dir / "wav.scp"):
        yield compute_training_signatures(DataDir(train_dir), builder.conf.options(AudioOptions, "audio"), mapper)


def assemble_system(plan: Plan, gender: str, noise_dir: Path) -> System:
    [builder] = [builder for builder in plan.builders if builder.gender == gender]
    components = _load_components(plan, builder.get_scores_path(MAIN_TRIALS, plan.recipe.final_system))

    def select_components(component_type: Any) -> dict[str, Any]:
        return {name: component for name, component in components if isinstance(component, component_type)}

    nodes = select_components(ScoringNode | FusionNode | CalibrationNode)
    for name, node in select_components(CalibrationNode).items():
        nodes[name] = replace(node, calibration=discount_synthetic_speakers(node.calibration, plan.data_root))
    augmentations = _select_used_augmentations(
        select_components(AugmentOptions), select_components(ScoringNode).values()
    )
    noises = {}
    if any(options.snr for options in augmentations.values()):
        noises = {name: NoiseExcerpt(*audio) for name, audio in open_noise_bank(noise_dir).extract_excerpts().items()}
    detector = next(iter(select_components(SpeechDetector).values()), None)
    quality_options = plan.conf.options(QualityMeasureOptions, "measure_snr")
    streams = select_components(Stream)
    networks = [stream.network for stream in select_components(NetworkStream).values()]
    speaker_handling = plan.recipe.speaker_handling
    return System(
        streams,
        augmentations,
        noises,
        quality_options,
        nodes,
        detector,
        open_snr_estimator(),
        diarization=open_diarization_model(networks) if speaker_handling == "diarize" else None,
        assumes_one_speaker=speaker_handling == "one",
    )


def _load_components(plan: Plan, scores_path: Path) -> list[tuple[str, object]]:
    """Return (section name, component) for the jobs that `scores_path` depends on, in topological order.

    Jobs of the same step and section, such as a stream's jobs for each speech set, share one component.
    """
    jobs = plan.get_upstream_jobs(scores_path)
    loaders = {(job.step_name, job.section): job.load_component for job in jobs if job.load_component}
    return [(section, load_component()) for (_, section), load_component in loaders.items()]


def _select_used_augmentations(
    augmentations: Mapping[str, AugmentOptions], scoring_nodes: Iterable[ScoringNode]
) -> dict[str, AugmentOptions]:
    """Return the enrollment augmentations that some node uses. A node that names none uses all."""
    used_names: set[str] = set()
    for node in scoring_nodes:
        used_names.update(node.scorer.options.enrollment_augmentations or augmentations)
    return {name: options for name, options in augmentations.items() if name in used_names}
