"""I-vectors: cepstra, a VAD, a UBM and an extractor, all trained on the user's speech."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from snrplda.arrays import Array
from snrplda.data.feature_extraction import FeatureOptions
from snrplda.dsp.waveform import ChannelPair
from snrplda.features.mfcc import Mfcc, MfccOptions
from snrplda.features.preparation import PrepareOptions, prepare_features
from snrplda.io import models
from snrplda.io.datadir import DataDir
from snrplda.io.matrices import compress_matrix, decompress_if_needed
from snrplda.ivector.extractor import Extractor, IvectorEstimator
from snrplda.streams.interface import EmbedFunction, Stream, StreamContext
from snrplda.vad.dispatch import VadOptions, compute_vad


@dataclass(frozen=True)
class IvectorStream(Stream):
    """The default stream. Its jobs are planned in recipe/planning/stream_jobs.py."""

    STEP = "extract_ivectors"

    mfcc: MfccOptions
    vad: VadOptions
    preparation: PrepareOptions
    extractor: Extractor
    is_compressed: bool = False  # whether the training cepstra were stored as compressed matrices

    @classmethod
    def load(cls, context: StreamContext, name: str) -> Self:
        conf = context.conf
        mfcc_options = conf.options(MfccOptions, "compute_mfcc", name)
        sample_rate = mfcc_options.sample_frequency or DataDir(context.get_data_dir("train")).estimate_sample_rate()
        return cls(
            mfcc=replace(mfcc_options, sample_frequency=sample_rate),
            vad=conf.options(VadOptions, "compute_vad", name),
            preparation=conf.options(PrepareOptions, "prepare_feats", name),
            extractor=models.load(context.get_stream_model_path(name, "extractor"), Extractor),
            is_compressed=conf.options(FeatureOptions, "compute_mfcc", name).compress,
        )

    def embedder(self, command: str) -> EmbedFunction:
        compute_mfcc = Mfcc(self.mfcc)
        estimate_ivectors = IvectorEstimator(self.extractor)

        def compute_features(recording: ChannelPair) -> Array:
            cepstra = compute_mfcc(recording.audio)
            if self.is_compressed:  # reproduce the quantization that the models were trained with
                cepstra = decompress_if_needed(compress_matrix(cepstra))
            is_speech = compute_vad(recording, cepstra, self.vad)
            return prepare_features(cepstra, is_speech, self.preparation)

        return lambda recordings: estimate_ivectors([partial(compute_features, recording) for recording in recordings])
