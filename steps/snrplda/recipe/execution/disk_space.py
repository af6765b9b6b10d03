"""Estimating from a plan how much a run will write, before it writes any of it."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from snrplda.arrays import GB
from snrplda.data.derived_sets import AugmentedSetOptions
from snrplda.data.feature_extraction import FeatureOptions
from snrplda.errors import InputError
from snrplda.features.mfcc import MfccOptions
from snrplda.io.datadir import DataDir
from snrplda.recipe.plan import Plan
from snrplda.recipe.planning.job import Job
from snrplda.runtime.conf import split_list

_AUDIO_WRITING_STEPS = ("add_noise", "augment", "transmit", "keep_speech")
_MAX_SIMULATED_UTTERANCES = 1200  # for enrollment, and as many for tests
_SIMULATED_UTTERANCE_SECONDS = 5
_PROBED_UTTERANCE_COUNT = 50  # of a data directory, to estimate its duration
_BYTES_PER_SAMPLE = 2
_BYTES_PER_FLOAT = 4
_BYTES_PER_UTTERANCE = 4000  # for each stream: the vector, and the lines in tables and records


class _SpeechSize(NamedTuple):
    utterance_count: float
    seconds: float
    sample_rate: int

    def scale_by(self, factor: float) -> _SpeechSize:
        return _SpeechSize(factor * self.utterance_count, factor * self.seconds, self.sample_rate)


def check_disk_space(plan: Plan, jobs: Iterable[Job]) -> None:
    """Raise InputError if the outputs of `jobs` will not fit. Jobs that replace their outputs are not counted."""
    new_jobs = [job for job in jobs if not all(path.exists() for path in job.output_paths)]
    required_bytes = estimate_output_bytes(plan, new_jobs)
    experiment_dir = plan.experiment_dir
    existing_dir = next(filter(Path.exists, (experiment_dir, *experiment_dir.parents)))
    free_bytes = shutil.disk_usage(existing_dir).free
    if required_bytes > free_bytes:
        raise InputError(
            f"the run will write about {required_bytes / GB:.2g} GB to {experiment_dir}, which has "
            f"{free_bytes / GB:.2g} GB free. Free some, choose another --exp, or set [recipe] --store-copies=recipe "
            "and [compute_mfcc] --compress=true"
        )


def estimate_output_bytes(plan: Plan, jobs: Iterable[Job]) -> float:
    """Return the approximate size of the audio, features and vectors that `jobs` lead to."""
    return sum(map(_SizeEstimator(plan).estimate_job_bytes, jobs))


class _SizeEstimator:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._speech_sizes: dict[Path, _SpeechSize] = {}  # by data directory

    def estimate_job_bytes(self, job: Job) -> float:
        if job.step_name in _AUDIO_WRITING_STEPS and "store" not in job.planned_options:
            return self._estimate_audio_bytes(job.output_paths[0])
        if job.step_name == "make_scenes":
            return 2 * self._estimate_audio_bytes(job.output_paths[0])  # enrollment and tests
        if job.step_name != "compute_mfcc":
            return 0
        size = self._get_speech_size(Path(job.arguments["data"][0]))
        streams = (job.section, *split_list(job.planned_options.get("also", "")))
        return sum(
            size.seconds * self._compute_feature_bytes_per_second(stream) + size.utterance_count * _BYTES_PER_UTTERANCE
            for stream in streams
        )

    def _estimate_audio_bytes(self, data_dir: Path) -> float:
        size = self._get_speech_size(data_dir)
        return _BYTES_PER_SAMPLE * size.seconds * size.sample_rate

    def _compute_feature_bytes_per_second(self, stream: str) -> float:
        """Return the size of a stream's cepstra and VAD decisions for one second of audio."""
        options = self._plan.conf.options(MfccOptions, "compute_mfcc", stream)
        is_compressed = self._plan.conf.options(FeatureOptions, "compute_mfcc", stream).compress
        bytes_per_value = 1 if is_compressed else _BYTES_PER_FLOAT
        column_count = options.num_ceps + options.keep_c0 + 2 * options.pitch
        frames_per_second = 1000 / options.frame_shift
        return frames_per_second * (bytes_per_value * column_count + _BYTES_PER_FLOAT)

    def _get_speech_size(self, data_dir: Path) -> _SpeechSize:
        if data_dir not in self._speech_sizes:
            self._speech_sizes[data_dir] = self._estimate_speech_size(data_dir)
        return self._speech_sizes[data_dir]

    def _estimate_speech_size(self, data_dir: Path) -> _SpeechSize:
        """Measure one of the user's data directories, or predict a planned one from its producer's inputs."""
        plan = self._plan
        job = plan.find_producer(data_dir)
        if not job or data_dir.is_relative_to(plan.data_root):
            return _measure_speech_size(DataDir(data_dir))
        if job.step_name == "split_by_gender":
            return self._get_speech_size(plan.data_root / data_dir.name).scale_by(0.5)
        input_dirs = job.arguments.get("members") or job.arguments["data"]
        input_sizes = [self._get_speech_size(Path(input_dir)) for input_dir in input_dirs]
        utterance_count = sum(size.utterance_count for size in input_sizes)
        seconds = sum(size.seconds for size in input_sizes)
        sample_rate = input_sizes[0].sample_rate
        if job.step_name == "make_scenes":
            simulated_count = min(4 * utterance_count, _MAX_SIMULATED_UTTERANCES)
            return _SpeechSize(simulated_count, simulated_count * _SIMULATED_UTTERANCE_SECONDS, sample_rate)
        options = plan.conf.options(AugmentedSetOptions, job.step_name, job.section)
        max_utterances = options.max_utterances or utterance_count
        fraction = min(max_utterances / max(utterance_count, 1), 1)
        return _SpeechSize(utterance_count, seconds, sample_rate).scale_by(fraction)


def _measure_speech_size(data_dir: DataDir) -> _SpeechSize:
    if not data_dir.has_table("wav.scp"):
        return _SpeechSize(0, 0, 0)
    seconds = 3600 * data_dir.estimate_hours(_PROBED_UTTERANCE_COUNT)
    return _SpeechSize(len(data_dir.utterances()), seconds, data_dir.estimate_sample_rate())
