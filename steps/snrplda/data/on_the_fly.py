"""On-the-fly augmentation: a data directory stores a seeded spec, and each utterance is rendered when it is read.

Its wav.scp holds commands, which Kaldi's programs run. This library renders them in process, through `create_renderer`.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from snrplda.augmentation.additive_noise import NoiseBank
from snrplda.augmentation.pipeline import AugmentOptions, apply_augmentation
from snrplda.data.noise_sources import open_noise_bank
from snrplda.dsp.waveform import Audio, ChannelPair
from snrplda.errors import InputError, make_missing_ids_error, prefix_errors
from snrplda.io import models
from snrplda.io.audio import AudioOptions, Utterance
from snrplda.io.audio_decoder import AudioHeader
from snrplda.io.datadir import DataDir
from snrplda.io.files import read_table, write_table
from snrplda.io.wav_scp import describe_missing_spec, parse_render_command
from snrplda.vad.speech_detector import extract_speech

_SPEC_FILENAME = "recipe.mdl"
_INPUTS_FILENAME = "inputs.scp"
_SPEECH_SPANS_FILENAME = "kept"


@dataclass(frozen=True)
class AugmentationSpec:
    augment_options: AugmentOptions
    augmentation_name: str
    channel: int
    noise_names: tuple[str, ...] = ()  # stored because adding or removing a noise would change every random draw


class SpeechSpans(NamedTuple):
    """The spans of an original utterance that a speech-only set retains."""

    sample_rate: int
    original_sample_count: int
    spans: list[slice]


def format_speech_spans(audio: Audio, spans: list[slice]) -> str:
    """Return the table row `SAMPLE_RATE SAMPLE_COUNT START-STOP...` for the `spans` of `audio`."""
    span_fields = (f"{span.start}-{span.stop}" for span in spans)
    return " ".join((str(audio.sample_rate), str(len(audio.samples)), *span_fields))


def _parse_speech_spans(row: str) -> SpeechSpans:
    sample_rate, sample_count, *span_fields = row.split()
    spans = [slice(*map(int, field.split("-"))) for field in span_fields]
    return SpeechSpans(int(sample_rate), int(sample_count), spans)


def write_augmentation_spec(
    spec_directory: Path,
    spec: AugmentationSpec,
    original_path: Path,
    noise_path: Path | None,
    speech_span_rows: dict[str, str],
) -> None:
    """Write the files that `OnTheFlySet` reads.

    `original_path` is the data directory of the original utterances. `speech_span_rows` holds a result of
    `format_speech_spans` for every one of them, or is empty.
    """
    models.save(spec_directory / _SPEC_FILENAME, spec)
    input_paths = {"data": os.path.abspath(original_path)}
    if noise_path:
        input_paths["noise"] = os.path.abspath(noise_path)
    write_table(spec_directory / _INPUTS_FILENAME, input_paths)
    write_table(spec_directory / _SPEECH_SPANS_FILENAME, speech_span_rows)


class OnTheFlySet:
    """A loaded spec, with its original utterances and its noise bank."""

    def __init__(self, spec_directory: str) -> None:
        self.spec = models.load(Path(spec_directory, _SPEC_FILENAME), AugmentationSpec)
        input_paths = read_table(Path(spec_directory, _INPUTS_FILENAME))
        self.original_path = input_paths["data"]
        self.speech_span_rows = read_table(Path(spec_directory, _SPEECH_SPANS_FILENAME))
        originals = DataDir(self.original_path).utterances(AudioOptions(self.spec.channel))
        self.original_by_id = {original.id: original for original in originals}
        self.source_data_dirs = {self.original_path} | find_source_data_dirs(originals)
        if "noise" in input_paths:
            self.noise_bank = _open_shared_noise_bank(input_paths["noise"], self.spec.augment_options.portable)
        else:
            self.noise_bank = NoiseBank({})
        if tuple(self.noise_bank.names) != self.spec.noise_names:
            raise InputError(
                f"the noises in {input_paths['noise']} have changed since {spec_directory} was written; "
                "create the augmented set again"
            )

    def render(self, original_id: str) -> ChannelPair:
        """Return the samples that a WAV file of the augmented utterance would contain."""
        if original_id in self.speech_span_rows:
            return ChannelPair(self._render_speech(original_id))
        recording = _read_shared_original(self._get_original(original_id))
        with prefix_errors(original_id):
            augmented_recording, _ = apply_augmentation(
                recording, self.noise_bank, self.spec.augment_options, self.spec.augmentation_name, original_id
            )
        return augmented_recording

    def read_header(self, original_id: str) -> AudioHeader:
        """Return the header of the augmented utterance, which is rendered only if its duration requires that."""
        if original_id in self.speech_span_rows:
            sample_rate, _, spans = _parse_speech_spans(self.speech_span_rows[original_id])
            sample_count = sum(span.stop - span.start for span in spans)
        elif self.spec.augment_options.crop or self.spec.augment_options.speed != 1:
            samples, sample_rate = self.render(original_id).audio
            sample_count = len(samples)
        else:
            original = self._get_original(original_id)
            sample_rate, _, recording_duration = original.read_header()
            end = recording_duration if original.end < 0 else min(original.end, recording_duration)
            sample_count = round(end * sample_rate) - round(original.start * sample_rate)
        return AudioHeader(sample_rate, 1, sample_count / sample_rate)

    def _render_speech(self, original_id: str) -> Audio:
        audio = self._get_original(original_id).read()
        sample_rate, original_sample_count, spans = _parse_speech_spans(self.speech_span_rows[original_id])
        if audio.sample_rate != sample_rate or len(audio.samples) != original_sample_count:
            raise InputError(f"its original in {self.original_path} has changed; create the speech-only set again")
        return extract_speech(audio, spans).quantize_to_16_bits()

    def _get_original(self, original_id: str) -> Utterance:
        if original_id not in self.original_by_id:
            raise make_missing_ids_error("utterance", [original_id], self.original_path, self.original_by_id)
        return self.original_by_id[original_id]


class AugmentationRenderer(NamedTuple):
    """The `io.audio.Renderer` of one recording of an on-the-fly set."""

    spec_directory: str
    original_id: str

    def preload_spec(self) -> None:
        open_on_the_fly_set(self.spec_directory)

    def render(self) -> ChannelPair:
        return _render_cached(open_on_the_fly_set(self.spec_directory), self.original_id)

    def read_header(self) -> AudioHeader:
        return open_on_the_fly_set(self.spec_directory).read_header(self.original_id)


def create_renderer(source: str) -> AugmentationRenderer | None:
    """Return the renderer of the wav.scp entry `source`, or None if it is not a render command (see io.renderers)."""
    command = parse_render_command(source)
    return AugmentationRenderer(*command) if command else None


def open_on_the_fly_set(spec_directory: str) -> OnTheFlySet:
    """Return the set in `spec_directory`, which is cached until its spec file is replaced."""
    try:
        status = os.stat(os.path.join(spec_directory, _SPEC_FILENAME))
    except FileNotFoundError:
        raise InputError(describe_missing_spec(spec_directory)) from None
    return _load_set_cached(spec_directory, (status.st_ino, status.st_mtime_ns))


def find_source_data_dirs(utterances: Iterable[Utterance]) -> set[str]:
    """Return the data directories from which the on-the-fly `utterances` are rendered, directly or indirectly."""
    spec_directories = {utterance.renderer.spec_directory for utterance in utterances if utterance.renderer}
    source_data_dirs = set()
    for spec_directory in sorted(spec_directories):
        source_data_dirs |= open_on_the_fly_set(spec_directory).source_data_dirs
    return source_data_dirs


_open_shared_noise_bank = lru_cache(maxsize=4)(open_noise_bank)  # sets with the same noise share its block cache


@lru_cache(maxsize=64)
def _load_set_cached(spec_directory: str, spec_version: tuple[int, int]) -> OnTheFlySet:
    return OnTheFlySet(spec_directory)


@lru_cache(maxsize=2)  # the segments and augmentations of one recording are read consecutively
def _render_cached(on_the_fly_set: OnTheFlySet, original_id: str) -> ChannelPair:
    return on_the_fly_set.render(original_id)


@lru_cache(maxsize=1)  # the augmentations of one original are read consecutively
def _read_shared_original(original: Utterance) -> ChannelPair:
    """Return the recording with read-only samples, so that `add_noise` can reuse their speech level too."""
    recording = original.read_channel_pair()
    recording.audio.samples.setflags(write=False)
    return recording
