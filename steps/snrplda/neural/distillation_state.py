"""The options and the resumable state of fine-tuning. This module needs no PyTorch."""

from dataclasses import dataclass
from typing import Protocol

from snrplda.arrays import Array
from snrplda.neural.campplus import Adapter
from snrplda.options import option


@dataclass(frozen=True)
class DistillationOptions:
    step_count: int = option(3000, "training steps", low=1, flag="steps")
    batch_size: int = option(8, "crops of 2.4 s in a step", low=1, high=1024)
    learning_rate: float = option(4e-4, "peak learning rate, relative to each tensor's magnitude", low=0, high=1)
    contrastive_weight: float = option(0.03, "weight of the cross-entropy over speakers in the loss", low=0)
    validation_size: int = option(512, "crops of the held-out speakers that each validation embeds", low=32, high=8192)
    checkpoint_interval: int = option(50, "steps between checkpoints", low=1)
    seed: int = option(0, "random seed")


@dataclass(frozen=True)
class ValidationResult:
    loss: float
    ranking_error: float  # the probability that an impostor trial outscores a target trial

    def is_better_than(self, other: ValidationResult) -> bool:
        return self.loss < other.loss and self.ranking_error < other.ranking_error


@dataclass(frozen=True)
class AdapterCheckpoint:
    fingerprint: str  # of the inputs and options, so that a run with different ones does not resume from it
    step: int  # the number of finished steps
    parameters: tuple[Array, ...]
    optimizer_states: tuple[dict[str, Array], ...]  # one for each parameter
    initial_result: ValidationResult
    best_result: ValidationResult
    best_adapter: Adapter


class CheckpointStore(Protocol):
    """`io.checkpoint.CheckpointFile` implements it."""

    @property
    def fingerprint(self) -> str: ...

    def load_checkpoint(self) -> AdapterCheckpoint | None: ...

    def save_checkpoint(self, checkpoint: AdapterCheckpoint) -> None: ...
