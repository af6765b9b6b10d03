"""The jobs that turn each speech set into vectors."""

from functools import partial
from pathlib import Path

from snrplda.errors import InputError
from snrplda.neural.embedding_network import NetworkOptions
from snrplda.recipe.planning.back_end_jobs import choose_training_dir
from snrplda.recipe.planning.builder import PlanBuilder
from snrplda.recipe.planning.job import Fields, Table
from snrplda.recipe.planning.layout import CALIBRATION_TRIALS
from snrplda.streams.ivectors import IvectorStream
from snrplda.streams.kinds import get_stream_class
from snrplda.streams.network import NetworkStream
from snrplda.vad.dispatch import VadOptions


def plan_streams(builder: PlanBuilder) -> None:
    for stream in builder.recipe.streams:
        stream_class = get_stream_class(builder.conf, stream)
        if builder.conf.has_section(NetworkStream.TRAINING_STEP, stream):
            if stream_class is not NetworkStream:
                raise InputError(f"[{NetworkStream.TRAINING_STEP}:{stream}] needs [{NetworkStream.STEP}:{stream}]")
            _plan_fine_tuned_embeddings(builder, stream)
        elif stream_class is IvectorStream:
            _plan_ivectors(builder, stream)
        else:
            stream_class.plan(builder, stream)


def _plan_fine_tuned_embeddings(builder: PlanBuilder, stream: str) -> None:
    """Add the job that trains an adapter, without the speakers who calibrate, and the jobs that embed with it."""
    speakers_path: Path | str = ""
    if builder.recipe.simulate_conditions and "dev" not in builder.speech_sets:
        speakers_path = choose_training_dir(builder, stream, CALIBRATION_TRIALS) / "utt2spk"
    adapter_path = builder.get_stream_model_path(stream, "adapter")
    builder.add(
        NetworkStream.TRAINING_STEP,
        stream,
        {"data": builder.input_root / "train", "noise": builder.data_root / "noise", "speakers": speakers_path},
        {"adapter": adapter_path},
        section=stream,
        planned_options={"network": builder.conf.options(NetworkOptions, NetworkStream.STEP, stream).network},
    )
    builder.add_extraction_jobs(NetworkStream, stream, {"trained": adapter_path}, {"adapter": str(adapter_path)})


def _plan_ivectors(builder: PlanBuilder, stream: str) -> None:
    """Add the jobs for each set's cepstra, VAD and i-vectors, and those that train the UBM and the extractor."""
    vad_reads_audio = builder.conf.options(VadOptions, "compute_vad", stream).reads_audio
    for set_name in builder.speech_sets:
        label = f"{stream}.{set_name}"
        feats = builder.get_table(stream, "mfcc", set_name)
        vad = builder.get_table(stream, "vad", set_name)
        _plan_mfcc(builder, stream, set_name)
        vad_input = builder.get_data_dir(set_name) if vad_reads_audio else feats
        builder.add("compute_vad", label, {"data_or_feats": vad_input}, {"vad": vad}, section=stream)
        frames = {"feats": feats, "vad": vad}
        known_vectors = _plan_extractor_training(builder, stream, frames) if set_name == "train" else ""
        builder.add(
            IvectorStream.STEP,
            label,
            {"extractor": builder.get_stream_model_path(stream, "extractor"), "known": known_vectors, **frames},
            {"vectors": builder.get_table(stream, "vectors", set_name)},
            section=stream,
            load_component=partial(IvectorStream.load, builder, stream),
        )


def _plan_mfcc(builder: PlanBuilder, stream: str, set_name: str) -> None:
    """Add the job that computes the stream's cepstra for a speech set, unless another stream's job does.

    On-the-fly augmentation makes reading expensive, so with it the first i-vector stream's job serves all of them.
    """
    served_streams = builder.get_stream_names(IvectorStream) if builder.storage_settings else [stream]
    first_stream, *other_streams = served_streams
    if stream != first_stream:
        return
    builder.add(
        "compute_mfcc",
        f"{stream}.{set_name}",
        {"rate_like": builder.get_data_dir("train"), "data": builder.get_data_dir(set_name)},
        {"feats": [builder.get_table(name, "mfcc", set_name) for name in served_streams]},
        section=stream,
        planned_options={"also": ",".join(other_streams)} if other_streams else {},
    )


def _plan_extractor_training(builder: PlanBuilder, stream: str, frames: Fields) -> Table:
    """Add the jobs that train the UBM and the extractor on `frames`, the training set's feats and vad tables.

    Returns the table of the i-vectors that training writes for its own utterances, whose statistics it already has.
    """
    train_dir = builder.get_data_dir("train")
    ubm_path = builder.get_stream_model_path(stream, "ubm")
    training_vectors = builder.get_table(stream, "vectors", "extractor")
    builder.add(
        "train_ubm",
        stream,
        {"data": train_dir, **frames},
        {"ubm": ubm_path},
        section=stream,
        selects_from=["train"],
        consulted_steps=("prepare_feats",),
    )
    builder.add(
        "train_extractor",
        stream,
        {"data": train_dir, "ubm": ubm_path, **frames},
        {"extractor": builder.get_stream_model_path(stream, "extractor"), "vectors": training_vectors},
        section=stream,
        selects_from=["train"],
    )
    return training_vectors
