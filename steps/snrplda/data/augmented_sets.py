"""Writing augmented sets: data directories with transformed audio, stored as WAV files or as an on-the-fly spec."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from snrplda.arrays import Mapper, make_rng
from snrplda.augmentation.additive_noise import NoiseBank
from snrplda.augmentation.pipeline import AugmentOptions, apply_augmentation
from snrplda.augmentation.radio_channels import RadioChannel, apply_radio_channel
from snrplda.data.derived_sets import AugmentedSetOptions, check_output_directory, inherit_label_tables
from snrplda.data.noise_sources import open_noise_bank
from snrplda.data.on_the_fly import (
    AugmentationSpec,
    find_source_data_dirs,
    format_speech_spans,
    write_augmentation_spec,
)
from snrplda.dsp.waveform import ChannelPair
from snrplda.errors import InputError, prefix_errors
from snrplda.io.audio import Utterance
from snrplda.io.crosstalk_table import format_crosstalk_intervals
from snrplda.io.datadir import DataDir
from snrplda.io.datadir_tables import CROSSTALK_TABLE
from snrplda.io.datadir_writer import DataDirWriter, make_audio_filename, open_data_dir_writer
from snrplda.io.wav_scp import format_render_command
from snrplda.io.wav_writer import write_wav
from snrplda.options import option
from snrplda.vad.crosstalk import detect_crosstalk
from snrplda.vad.speech_detector import SpeechDetector

# (original id, recording) -> (transformed recording, {table name: the value of its row})
type RecordingTransform = Callable[[str, ChannelPair], tuple[ChannelPair, dict[str, str]]]


@dataclass(frozen=True)
class AugmentedSetStorageOptions(AugmentedSetOptions):
    store: Literal["audio", "recipe"] = option(
        "audio", "recipe writes no audio and no utt2noise: each utterance is rendered from DATA whenever it is read"
    )


def write_augmented_set(
    data_dir: DataDir,
    noise_path: Path,
    output_directory: Path,
    augment_options: AugmentOptions,
    options: AugmentedSetStorageOptions,
    mapper: Mapper,
) -> None:
    """Apply `augment_options` to the utterances of `data_dir`. `noise_path` is read only if they specify an SNR."""
    id_prefix = f"sp{augment_options.speed:g}-" if augment_options.speed != 1 else ""
    adds_noise = bool(augment_options.snr)
    noise_bank = open_noise_bank(noise_path, augment_options.portable) if adds_noise else NoiseBank({})

    def augment_recording(original_id: str, recording: ChannelPair) -> tuple[ChannelPair, dict[str, str]]:
        augmented_recording, description = apply_augmentation(
            recording, noise_bank, augment_options, options.augmentation_name, original_id
        )
        return augmented_recording, {"utt2noise": description}

    with _open_set_writer(data_dir, output_directory, options, id_prefix) as (writer, originals):
        if options.store == "audio":
            _write_transformed_audio(writer, originals, augment_recording, mapper)
        else:
            spec = AugmentationSpec(
                augment_options, options.augmentation_name, options.channel, tuple(noise_bank.names)
            )
            spec_directory = writer.create_audio_directory()
            write_augmentation_spec(spec_directory, spec, data_dir.path, noise_path if adds_noise else None, {})
            _add_render_commands(writer, originals)


def write_speech_only_set(
    data_dir: DataDir,
    output_directory: Path,
    detector: SpeechDetector,
    options: AugmentedSetStorageOptions,
    mapper: Mapper,
) -> None:
    """Reduce each utterance of `data_dir` to the spans that `detector` classifies as speech or adjacent pauses."""

    def keep_speech(original_id: str, recording: ChannelPair) -> tuple[ChannelPair, dict[str, str]]:
        return ChannelPair(detector(*recording)), {}

    def describe_speech_spans(original: Utterance) -> str:
        recording = original.read_channel_pair()
        return format_speech_spans(recording.audio, detector.find_speech_spans(recording))

    with _open_set_writer(data_dir, output_directory, options) as (writer, originals):
        if options.store == "audio":
            _write_transformed_audio(writer, originals, keep_speech, mapper)
        else:
            utterances = list(originals.values())
            rows = mapper(describe_speech_spans, utterances, "speech")
            span_rows = {utterance.id: row for row, utterance in zip(rows, utterances)}
            spec = AugmentationSpec(AugmentOptions(), options.augmentation_name, options.channel)
            write_augmentation_spec(writer.create_audio_directory(), spec, data_dir.path, None, span_rows)
            _add_render_commands(writer, originals)


def write_transmitted_set(
    data_dir: DataDir,
    output_directory: Path,
    channels: Sequence[tuple[str, RadioChannel]],
    seed: int,
    options: AugmentedSetOptions,
    mapper: Mapper,
) -> None:
    """Pass each utterance of `data_dir` through one of the (name, channel) pairs in `channels`, drawn at random."""

    def transmit_recording(original_id: str, recording: ChannelPair) -> tuple[ChannelPair, dict[str, str]]:
        rng = make_rng(seed, options.augmentation_name, original_id)
        channel_name, channel = channels[int(rng.integers(len(channels)))]
        audio = apply_radio_channel(recording.audio, channel, rng)
        return ChannelPair(audio, detect_crosstalk(recording)), {"utt2channel": channel_name}

    with _open_set_writer(data_dir, output_directory, options) as (writer, originals):
        _write_transformed_audio(writer, originals, transmit_recording, mapper)


@contextmanager
def _open_set_writer(
    data_dir: DataDir, output_directory: Path, options: AugmentedSetOptions, id_prefix: str = ""
) -> Iterator[tuple[DataDirWriter, dict[str, Utterance]]]:
    """Yield a writer that holds the inherited label tables, and {derived id: original utterance}."""
    originals = options.select_utterances(data_dir, id_prefix)
    source_paths = {Path(source).resolve() for source in find_source_data_dirs(originals.values())}
    if output_directory.resolve() in source_paths:
        raise InputError(
            f"{data_dir.path} is rendered on the fly from {output_directory}; choose another output directory"
        )
    check_output_directory(output_directory, data_dir)
    original_ids = {derived_id: original.id for derived_id, original in originals.items()}
    label_tables = inherit_label_tables(data_dir, original_ids, options.augmentation_name, id_prefix)
    with open_data_dir_writer(output_directory) as writer:
        writer.tables.update(label_tables)
        yield writer, originals


def _write_transformed_audio(
    writer: DataDirWriter, originals: Mapping[str, Utterance], transform: RecordingTransform, mapper: Mapper
) -> None:
    audio_directory = writer.create_audio_directory()

    def write_utterance(derived_id: str) -> dict[str, str]:
        original = originals[derived_id]
        recording = original.read_channel_pair()
        with prefix_errors(original.id):
            (audio, crosstalk), value_by_table = transform(original.id, recording)
        write_wav(audio_directory / make_audio_filename(derived_id), audio)
        if crosstalk and (intervals := format_crosstalk_intervals(crosstalk)):
            value_by_table[CROSSTALK_TABLE] = intervals
        return value_by_table

    for value_by_table, derived_id in zip(mapper(write_utterance, list(originals), "copying"), originals):
        writer.tables["wav.scp"][derived_id] = writer.get_audio_path(derived_id)
        for table_name, value in value_by_table.items():
            writer.tables[table_name][derived_id] = value


def _add_render_commands(writer: DataDirWriter, originals: Mapping[str, Utterance]) -> None:
    writer.tables["wav.scp"] = {
        derived_id: format_render_command(writer.audio_directory, original.id)
        for derived_id, original in originals.items()
    }
