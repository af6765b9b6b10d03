"""Fine-tuning the pretrained network on a data directory."""

import hashlib
import logging
from dataclasses import dataclass, replace
from pathlib import Path

from snrplda.arrays import Array, Mapper, encode_labels
from snrplda.augmentation.training_data import TrainingData
from snrplda.data.fine_tuning_data import FineTuningDataOptions, read_fine_tuning_data
from snrplda.errors import InputError, prefix_errors
from snrplda.io import models
from snrplda.io.audio import AudioOptions
from snrplda.io.checkpoint import CheckpointFile, open_work_directory
from snrplda.io.datadir import DataDir
from snrplda.neural.campplus import Adapter, CamPlusPlus
from snrplda.neural.distillation_batches import BatchSampler
from snrplda.neural.distillation_state import AdapterCheckpoint, DistillationOptions
from snrplda.neural.distillation_targets import DistillationTargets, compute_targets, select_reference_recordings
from snrplda.neural.embedding_network import DEFAULT_NETWORK, NetworkEmbedder, NetworkOptions
from snrplda.options import option
from snrplda.pretrained.hub import find_network_file
from snrplda.pretrained.shipped_models import (
    PRETRAINED,
    open_detector,
    open_network,
    open_snr_estimator,
    resolve_model_path,
)
from snrplda.runtime.jobs import Jobs

import numpy as np

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InitialModelOptions:
    network: str = option(DEFAULT_NETWORK, "campplus, or another ONNX export of CAM++")
    initial_adapter: str = option(
        PRETRAINED, "initial adapter: `pretrained`, a file, or empty for the unchanged network", flag="start"
    )


def fine_tune_network(
    data_dir: DataDir,
    noise_path: Path,
    adapter_path: Path,
    model_options: InitialModelOptions,
    data_options: FineTuningDataOptions,
    options: DistillationOptions,
    audio_options: AudioOptions,
    jobs: Jobs,
) -> None:
    """Train an adapter and write it to `adapter_path`. An interrupted run resumes from its last checkpoint."""
    from snrplda.neural.distillation import AdapterTrainer  # imports PyTorch

    network = _read_campplus(model_options.network)
    adapter_name = model_options.initial_adapter
    initial = models.load(resolve_model_path(adapter_name, "adapter"), Adapter) if adapter_name else None
    teacher = NetworkEmbedder(open_network(NetworkOptions(model_options.network)))
    adapted_teacher = NetworkEmbedder(open_network(NetworkOptions(model_options.network, adapter_name)))
    with open_work_directory(adapter_path) as work_directory:
        data, is_clean = read_fine_tuning_data(
            data_dir, noise_path, open_detector(), open_snr_estimator(), data_options, audio_options, jobs
        )
        with prefix_errors(data_dir.path):
            sampler = BatchSampler(data, teacher.compute_features, options.seed)
        log.info("%d recordings, of which %d are clean and wideband", len(is_clean), is_clean.sum())
        targets = _embed_targets(data, is_clean, teacher, adapted_teacher, jobs.each)
        source_indices = encode_labels(recording.key for recording in data.recordings)
        trainer = AdapterTrainer(network, initial, sampler, targets, source_indices, options)
        fingerprint = _compute_fingerprint(data, adapted_teacher, data_options, options)
        store = CheckpointFile(work_directory, fingerprint, AdapterCheckpoint)
        batch_jobs = replace(jobs.local, nj=1)
        models.save(adapter_path, trainer.train_adapter(store, jobs.core_count, batch_jobs.map))


def _read_campplus(name: str) -> CamPlusPlus:
    import onnx

    if network := CamPlusPlus.from_graph(onnx.load(find_network_file(name)).graph):
        return network
    raise InputError(f"--network={name} is not CAM++, the only network that can have an adapter")


def _embed_targets(
    data: TrainingData, is_clean: Array, teacher: NetworkEmbedder, adapted_teacher: NetworkEmbedder, mapper: Mapper
) -> DistillationTargets:
    """Embed clean recordings with the unchanged network, and others with the initial adapter, which resists noise."""
    is_reference = select_reference_recordings(data.recordings, is_clean)

    def embed_recording(index: int) -> Array:
        return (teacher if is_clean[index] else adapted_teacher)(data.recordings[index].to_audio())

    embeddings = list(mapper(embed_recording, np.flatnonzero(is_reference).tolist(), "targets"))
    return compute_targets(data.recordings, is_clean, is_reference, np.array(embeddings))


def _compute_fingerprint(data: TrainingData, initial_embedder: NetworkEmbedder, *options: object) -> str:
    """Return a hash of everything that determines the result of training."""
    digest = hashlib.sha1(repr(options).encode())
    digest.update(initial_embedder.network.graph)
    for recording in data.recordings:
        digest.update(repr((recording.key, recording.speaker, recording.sample_rate)).encode())
        digest.update(recording.samples)
    for noise in data.noises_by_type["recorded"]:
        digest.update(noise.samples.tobytes())
    return digest.hexdigest()
