"""The embeddings of a pretrained network, which a bundle stores ready to run."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from snrplda.arrays import Mapper, map_serially
from snrplda.neural.embedding_network import Network, NetworkEmbedder, NetworkOptions
from snrplda.pretrained.shipped_models import open_network
from snrplda.streams.interface import EmbedFunction, Stream, StreamContext


@dataclass(frozen=True)
class NetworkStream(Stream):
    STEP = "extract_embeddings"
    TRAINING_STEP: ClassVar[str] = "train_adapter"  # [TRAINING_STEP:NAME] fine-tunes the network of the stream NAME
    IS_COSTLY = True

    network: Network

    @classmethod
    def load(cls, context: StreamContext, name: str) -> Self:
        options = context.conf.options(NetworkOptions, cls.STEP, name)
        if context.conf.has_section(cls.TRAINING_STEP, name):
            options = replace(options, adapter=str(context.get_stream_model_path(name, "adapter")))
        return cls(open_network(options))

    def embedder(self, command: str, mapper: Mapper = map_serially) -> EmbedFunction:
        network_embedder = NetworkEmbedder(self.network)
        return lambda recordings: network_embedder.embed_recordings(
            [recording.audio for recording in recordings], mapper
        )
