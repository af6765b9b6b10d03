"""Fine-tuning CAM++ by distillation, so that degraded speech gets the embedding of its clean wideband original.

The loss is the cosine distance to the recording's target, plus a cross-entropy over all speakers' targets, which keeps
noisy recordings of different speakers apart. Importing this module requires PyTorch.
"""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from snrplda.arrays import Array, Mapper, make_rng
from snrplda.errors import InputError
from snrplda.neural.campplus import Adapter, CamPlusPlus
from snrplda.neural.campplus_torch import TrainableCamPlusPlus
from snrplda.neural.distillation_batches import Batch, BatchSampler
from snrplda.neural.distillation_state import AdapterCheckpoint, CheckpointStore, DistillationOptions, ValidationResult
from snrplda.neural.distillation_targets import DistillationTargets

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

log = logging.getLogger(__name__)

_WARMUP_STEP_COUNT = 30
_MAX_GRADIENT_NORM = 1e-2  # so small that all steps count equally; narrowband speech gives very large gradients
_LOGIT_SCALE = 15  # of the cosines in the cross-entropy
_VALIDATION_COUNT = 4  # during training
_VALIDATION_BATCH_SIZE = 8


class AdapterTrainer:
    def __init__(
        self,
        network: CamPlusPlus,
        initial: Adapter | None,
        sampler: BatchSampler,
        targets: DistillationTargets,
        source_indices: Array,
        options: DistillationOptions,
    ) -> None:
        """`source_indices` is equal for recordings that are copies of one source."""
        self._student = TrainableCamPlusPlus(network, initial, make_rng("adapter", options.seed))
        self._initial = initial
        self._sampler = sampler
        self._targets = targets
        self._source_indices = source_indices
        self._options = options
        self._optimizer = torch.optim.Adam(self._student.parameters, betas=(0.9, 0.99), fused=True)
        batch_count = options.validation_size // _VALIDATION_BATCH_SIZE
        self._validation_batches = [
            sampler.draw_validation_batch(_VALIDATION_BATCH_SIZE, i) for i in range(batch_count)
        ]

    def train_adapter(self, store: CheckpointStore, thread_count: int, mapper: Mapper) -> Adapter:
        """Return the adapter that validates best, which may be the initial one. `mapper` draws the batches."""
        torch.set_num_threads(thread_count)
        options = self._options
        checkpoint = self._resume_training(store)
        steps = range(checkpoint.step + 1, options.step_count + 1)
        validation_steps = {options.step_count * (index + 1) // _VALIDATION_COUNT for index in range(_VALIDATION_COUNT)}
        batches = mapper(partial(self._sampler.draw_training_batch, options.batch_size), steps, "adapter")
        for batch, step in zip(batches, steps):
            self._update_parameters(batch, step)
            if step in validation_steps:
                result = self._validate_student(step)
                if result.is_better_than(checkpoint.initial_result) and result.loss < checkpoint.best_result.loss:
                    checkpoint = replace(checkpoint, best_result=result, best_adapter=self._export_adapter())
            if step % options.checkpoint_interval == 0:
                store.save_checkpoint(self._update_checkpoint(checkpoint, step))
        if checkpoint.best_result == checkpoint.initial_result:
            log.warning("validation shows no gain from fine-tuning, so the adapter is the initial one")
        return checkpoint.best_adapter

    def _resume_training(self, store: CheckpointStore) -> AdapterCheckpoint:
        """Restore the parameters and the optimizer from the checkpoint and return it, or return that of step 0."""
        checkpoint = store.load_checkpoint()
        if not checkpoint:
            result = self._validate_student(0)
            return AdapterCheckpoint(
                store.fingerprint, 0, (), (), result, result, self._initial or self._export_adapter()
            )
        log.info("resuming after step %d", checkpoint.step)
        for parameter, values, state in zip(
            self._student.parameters, checkpoint.parameters, checkpoint.optimizer_states, strict=True
        ):
            parameter.data = torch.tensor(values)
            self._optimizer.state[parameter] = {name: torch.tensor(value) for name, value in state.items()}
        return checkpoint

    def _update_checkpoint(self, checkpoint: AdapterCheckpoint, step: int) -> AdapterCheckpoint:
        parameters = self._student.parameters
        states = (self._optimizer.state[parameter] for parameter in parameters)
        return replace(
            checkpoint,
            step=step,
            parameters=_to_arrays(parameters),
            optimizer_states=tuple(dict(zip(state, _to_arrays(state.values()))) for state in states),
        )

    def _export_adapter(self) -> Adapter:
        return self._student.to_adapter(bin_count=self._validation_batches[0].features.shape[2])

    def _update_parameters(self, batch: Batch, step: int) -> None:
        """Take one step, at the minimum of a linear warmup and a linear decay of the learning rate."""
        factor = min(step / _WARMUP_STEP_COUNT, 1 - (step - 1) / self._options.step_count)
        self._optimizer.param_groups[0]["lr"] = factor * self._options.learning_rate
        loss = self._compute_loss(self._embed_batch(batch), batch.recording_indices)
        self._optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._student.parameters, _MAX_GRADIENT_NORM)
        self._optimizer.step()

    def _embed_batch(self, batch: Batch) -> Tensor:
        """Return the (batch, dim) unit directions of the student's embeddings from the targets' center."""
        embeddings = functional.normalize(self._student(torch.tensor(batch.features)))
        return functional.normalize(embeddings - torch.from_numpy(self._targets.center))

    def _compute_loss(self, directions: Tensor, recording_indices: Array) -> Tensor:
        targets = self._targets
        cosines = (directions * torch.from_numpy(targets.recording_directions[recording_indices])).sum(dim=1)
        logits = _LOGIT_SCALE * directions @ torch.from_numpy(targets.speaker_directions).T
        cross_entropy = functional.cross_entropy(logits, torch.from_numpy(targets.speaker_indices[recording_indices]))
        return 1 - cosines.mean() + self._options.contrastive_weight * cross_entropy

    def _validate_student(self, step: int) -> ValidationResult:
        """Return the loss on the held-out speakers, and the error of trials between their different recordings."""
        indices = np.concatenate([batch.recording_indices for batch in self._validation_batches])
        with torch.no_grad():
            directions = torch.cat([self._embed_batch(batch) for batch in self._validation_batches])
        scores = (directions @ directions.T).numpy()
        speakers = self._targets.speaker_indices[indices]
        sources = self._source_indices[indices]
        is_same_speaker = speakers[:, None] == speakers
        target_scores = scores[is_same_speaker & (sources[:, None] != sources)]
        impostor_scores = np.sort(scores[~is_same_speaker])
        if not len(target_scores) or not len(impostor_scores):
            raise InputError(f"--validation-size={len(indices)} gives no target or no impostor trial; raise it")
        ranking_error = 1 - np.searchsorted(impostor_scores, target_scores).mean() / len(impostor_scores)
        result = ValidationResult(self._compute_loss(directions, indices).item(), float(ranking_error))
        log.info("step %d: validation loss %.4f, ranking error %.2f%%", step, result.loss, 100 * result.ranking_error)
        return result


def _to_arrays(tensors: Iterable[Tensor]) -> tuple[Array, ...]:
    return tuple(tensor.detach().numpy() for tensor in tensors)
