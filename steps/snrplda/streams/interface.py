"""The interface between a source of vectors and its two users, the recipe and the bundle."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from snrplda.arrays import Array
from snrplda.dsp.waveform import ChannelPair
from snrplda.runtime.conf import Conf

# Maps recordings to a (recording_count, dim) array; the row of a recording without speech is all zeros.
type EmbedFunction = Callable[[Sequence[ChannelPair]], Array]


class StreamContext(Protocol):
    """What a stream may use of the experiment that it is part of. The recipe's PlanBuilder implements it."""

    @property
    def conf(self) -> Conf: ...

    def get_data_dir(self, name: str) -> Path:
        """Return the data directory of a speech set, such as "train"."""

    def get_stream_model_path(self, stream: str, name: str) -> Path:
        """Return the path of one of a stream's trained models."""

    def add(
        self, step_name: str, label: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any], *, section: str = ""
    ) -> object:
        """Add a job to the plan."""

    def add_extraction_jobs(self, stream_class: type[Stream], stream: str, shared_inputs: Mapping[str, Any]) -> None:
        """Add one STEP job for each speech set, with the fields `data`, `vectors` and those of `shared_inputs`."""


class Stream(ABC):
    """A frozen dataclass of options and arrays, which a bundle stores."""

    STEP: ClassVar[str]  # the step that writes the vectors; [STEP:NAME] makes NAME a stream of this type
    IS_COSTLY: ClassVar[bool] = False  # if so, a speech set gets its vectors only if a system reads them

    @classmethod
    def plan(cls, context: StreamContext, name: str) -> None:
        """Add the jobs that give each speech set its vectors. A stream that needs training overrides this."""
        context.add_extraction_jobs(cls, name, {})

    @classmethod
    @abstractmethod
    def load(cls, context: StreamContext, name: str) -> Self:
        """Return the stream `name` of an experiment whose jobs have run."""

    @abstractmethod
    def embedder(self, command: str) -> EmbedFunction:
        """Return a function that gives new recordings the vectors that STEP would.

        `command` is the user's external extractor, or "" if there is none.
        """
