"""The interface of a back end. Score normalization, fusion and the bundle work with any implementation."""

from abc import ABC, abstractmethod
from typing import ClassVar

from snrplda.arrays import Array
from snrplda.embeddings import LabeledEmbeddings


class BackEnd(ABC):
    """An implementation is a frozen dataclass of arrays, which `snrplda.io.models` stores."""

    STEP: ClassVar[str]  # the training step, run as STEP VECTORS UTT2SPK MODEL; [STEP:NAME] makes NAME such a system
    QUALITIES: ClassVar[tuple[str, ...]] = ()  # tables of the quality measures that it needs, such as utt2snr

    @abstractmethod
    def project(self, vectors: Array) -> Array:
        """Map (utterances, dim) extracted vectors to the space of the vectors that `sides` takes."""

    @abstractmethod
    def sides(self, enrollment: LabeledEmbeddings, tests: LabeledEmbeddings) -> tuple[Array, Array]:
        """Return the inputs of `compare`: a row for each speaker of `enrollment`, and a row for each test."""

    def compare(self, model_rows: Array, test_rows: Array) -> Array:
        """Return the (models, tests) scores of (models, width) and (tests, width) rows."""
        return model_rows @ test_rows.mT
