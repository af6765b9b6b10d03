"""What a system's scores are computed from, so that a calibration is used only for the scores that it was fitted to."""

from typing import NamedTuple

from snrplda.backend.scoring import ScoreOptions
from snrplda.neural.embedding_network import NetworkOptions
from snrplda.pretrained.shipped_models import FINE_TUNED, make_network_id, make_system_id
from snrplda.runtime.conf import Conf
from snrplda.streams.kinds import get_stream_class
from snrplda.streams.network import NetworkStream


class SystemIdentity(NamedTuple):
    streams: tuple[str, ...]
    description: str  # becomes `Calibration.system_id`

    @classmethod
    def from_back_end(
        cls, conf: Conf, streams: tuple[str, ...], training_step: str, options: ScoreOptions
    ) -> SystemIdentity:
        vector_descriptions = [_describe_stream(conf, stream) for stream in streams]
        return cls(streams, make_system_id(training_step, options, vector_descriptions))

    @classmethod
    def from_inputs(cls, step: str, inputs: list[SystemIdentity]) -> SystemIdentity:
        """Return the identity of a system that `step` derives from the scores of `inputs`."""
        streams = sorted({stream for system in inputs for stream in system.streams})
        return cls(tuple(streams), f"{step}({', '.join(system.description for system in inputs)})")


def _describe_stream(conf: Conf, stream: str) -> str:
    stream_class = get_stream_class(conf, stream)
    if stream_class is not NetworkStream:
        return stream_class.STEP
    if conf.has_section(NetworkStream.TRAINING_STEP, stream):
        return FINE_TUNED
    return make_network_id(conf.options(NetworkOptions, NetworkStream.STEP, stream))
