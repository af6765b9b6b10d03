"""Writing the features of an audio table, as Kaldi's compute-mfcc-feats and compute-fbank-feats do."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from snrplda.arrays import Array, Mapper
from snrplda.dsp.waveform import Audio
from snrplda.errors import InputError, format_truncated_list, prefix_errors
from snrplda.io import matrices, tables
from snrplda.io.audio import Utterance
from snrplda.io.audio_tables import AudioTable
from snrplda.io.datadir import DataDir
from snrplda.options import option

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KaldiLoggingOptions:
    verbose: int = option(0, "accepted for compatibility with Kaldi's scripts, and ignored")
    print_args: bool = option(True, "accepted for compatibility with Kaldi's scripts, and ignored")


@dataclass(frozen=True)
class FeatureOptions(KaldiLoggingOptions):
    # Options of Kaldi's feature programs that are rejected by name.
    UNSUPPORTED_KALDI_FLAGS: ClassVar[tuple[str, ...]] = (
        "debug-mel",
        "max-feature-vectors",
        "output-format",
        "utt2spk",
        "vtln-high",
        "vtln-low",
        "vtln-map",
        "vtln-warp",
    )

    sample_rate_data_dir: str = option(
        "", "without --sample-frequency, use the sample rate of this data directory, not DATA's", flag="rate-like"
    )
    min_duration: float = option(0.0, "omit utterances that are shorter than this many seconds", low=0)
    write_utt2dur: str = option("", "also write each utterance's duration to this table, such as ark,t:utt2dur")
    compress: bool = option(False, "store one byte per value, in Kaldi's compressed matrix format")

    def resolve_sample_rate(self, requested_sample_rate: float, audio_table: AudioTable) -> float:
        """Return `requested_sample_rate` or, if it is 0, the most common one in --rate-like or in `audio_table`."""
        if requested_sample_rate:
            return requested_sample_rate
        if self.sample_rate_data_dir:
            return DataDir(self.sample_rate_data_dir).estimate_sample_rate()
        return audio_table.estimate_sample_rate()


class FeatureOutput(NamedTuple):
    specifier: str
    compute: Callable[[Audio], Array]
    compress: bool


class _UtteranceFeatures(NamedTuple):
    utterance_id: str
    duration_seconds: float
    values: list[Array | bytes]  # one for each output; empty if the utterance is too short


def write_features(
    audio_table: AudioTable, outputs: Sequence[FeatureOutput], options: FeatureOptions, mapper: Mapper
) -> None:
    """Compute and write all `outputs` for each utterance, whose audio is read only once."""

    def compute_features(utterance: Utterance) -> _UtteranceFeatures:
        audio = utterance.read()
        duration = len(audio.samples) / audio.sample_rate
        if duration < options.min_duration:
            return _UtteranceFeatures(utterance.id, duration, [])
        values: list[Array | bytes] = []
        for output in outputs:
            with prefix_errors(utterance.id):
                features = output.compute(audio)
            values.append(matrices.compress_matrix(features) if output.compress else features)
        return _UtteranceFeatures(utterance.id, duration, values)

    short_ids = []
    written_count = 0
    with ExitStack() as stack:
        writers = [stack.enter_context(tables.open_writer(output.specifier)) for output in outputs]
        write_duration = None
        if options.write_utt2dur:
            write_duration = stack.enter_context(tables.open_writer(options.write_utt2dur))
        for utterance_id, duration, values in audio_table.map_utterances(compute_features, mapper, "features"):
            if not values:
                short_ids.append(utterance_id)
                continue
            for write_value, value in zip(writers, values):
                write_value(utterance_id, value)
            if write_duration:
                write_duration(utterance_id, duration)
            written_count += 1
        if not written_count:
            raise InputError(
                f"every utterance of {audio_table.name} is shorter than --min-duration={options.min_duration:g}; "
                "lower it"
            )
    if short_ids:
        examples = format_truncated_list(short_ids)
        log.warning("%d utterances are shorter than --min-duration and left out: %s", len(short_ids), examples)
