"""Verifying new recordings with a bundle."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from itertools import chain
from typing import Any

from snrplda.arrays import Array, make_thread_mapper
from snrplda.calibration.quality_aware import compute_target_prior
from snrplda.diarization.turns import SpeakerTurns
from snrplda.dsp.waveform import Audio, ChannelPair
from snrplda.errors import InputError, prefix_errors
from snrplda.inference.bundle_loading import ModelIdentity, read_bundle
from snrplda.inference.decisions import OperatingPoint, ScoredTrials
from snrplda.inference.embedder import concatenate_embeddings
from snrplda.inference.hypothesis_scoring import EnrolledModels, HypothesisTrials
from snrplda.inference.recording_analysis import (
    MAX_BATCH_SAMPLES,
    AnalyzedRecording,
    RecordingAnalyzer,
    batch_recordings,
)
from snrplda.inference.results import VerificationResult
from snrplda.inference.signature import describe_model, is_same_model
from snrplda.inference.stored_recordings import QualityRecord, get_vector, make_quality_record, restore_recording
from snrplda.inference.streaming import THRESHOLD_MARGIN, VerificationStream
from snrplda.inference.system import ModelSignature, RecordingEmbeddings, System
from snrplda.inference.voice_selection import VoiceConstraints, select_voices
from snrplda.io.audio_input import AudioInput, describe_audio_input, is_single_audio_input, read_audio_input
from snrplda.io.rttm import SpeakerTurn, label_turns
from snrplda.ledger import PathLike
from snrplda.pretrained.shipped_models import open_detector
from snrplda.runtime.machine import count_cores, single_threaded_blas
from snrplda.vad.crosstalk import mute_crosstalk

import numpy as np

type RecordingInput = AudioInput | AnalyzedRecording  # audio, or a result of `Verifier.restore_recording`
type SpeakerInput = RecordingEmbeddings | RecordingInput | Sequence[RecordingInput]  # enrolled, or to be enrolled
type IgnoredInput = SpeakerInput | Sequence[RecordingEmbeddings | RecordingInput]


class Verifier:
    """A system that is ready to enroll and verify speakers. `snrplda.load` returns one.

    In each method, `rate` is the sample rate of recordings that are arrays, and `channel` selects one talker of a
    stereo recording.
    """

    def __init__(
        self, system: System, extractor: str = "", identity: ModelIdentity | None = None, thread_count: int = 0
    ) -> None:
        """`extractor` is the external embedding command, if the system has one. A `thread_count` of 0 is every core."""
        self.system = system
        self.extractor = extractor
        self.identity = identity or ModelIdentity()
        self.analyzer = RecordingAnalyzer(system, extractor, make_thread_mapper(thread_count or count_cores()))
        self.embedder = self.analyzer.embedder

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without the embedder, whose closures and sessions the receiving process must build anew."""
        return type(self), (self.system, self.extractor, self.identity)

    @classmethod
    def from_bundle(cls, model: PathLike, gender: str = "", extractor: str = "", thread_count: int = 0) -> Verifier:
        """Load `model`. `gender` selects one system of a gender-dependent bundle."""
        systems = read_bundle(model)
        if "" not in systems and gender not in systems:
            raise InputError(f"{model} is gender-dependent; give the enrolled speaker's gender: {' or '.join(systems)}")
        return cls(systems.get("") or systems[gender], extractor, ModelIdentity.from_bundle(model), thread_count)

    @cached_property
    def signature(self) -> ModelSignature:
        augmentations = self.system.enrollment_augmentations
        settings = {
            "streams": sorted(self.system.streams),
            "augmentations": {label: asdict(options) for label, options in augmentations.items()},
            "quality_measures": asdict(self.system.quality_options),
            "measures_augmentations": bool(augmentations) and self.embedder.measures_augmentations,
            "has_detector": self.system.detector is not None,
        }
        return ModelSignature(describe_model(self.embedder), settings)

    def enroll(
        self,
        recordings: RecordingInput | Sequence[RecordingInput],
        rate: int = 0,
        channel: int = -1,
        *,
        speaker: int = 0,
        ignore: IgnoredInput = (),
        allow_mismatch: bool = False,
    ) -> RecordingEmbeddings:
        """Return an enrolled speaker for `score` and `verify`: the one voice that all `recordings` share.

        If they share several, SeveralSpeakers lists them. Give the number of one as `speaker`, or give recordings or
        enrolled speakers to `ignore`. Recordings of different voices raise SpeakerMismatch, unless `allow_mismatch`.
        """
        constraints = VoiceConstraints(speaker, self.embed_ignored(ignore, rate, channel), allow_mismatch)
        return self.embed_enrollment(recordings, rate, channel, constraints)._replace(signature=self.signature)

    def score(self, speaker: SpeakerInput, recording: RecordingInput, rate: int = 0, channel: int = -1) -> float:
        """Return the score that the recipe's final system gives this trial."""
        return self.verify(speaker, recording, rate, channel).llr

    def verify(
        self,
        speaker: SpeakerInput,
        recording: RecordingInput,
        rate: int = 0,
        channel: int = -1,
        prior: float | None = None,
        false_accept: float | None = None,
        threshold: float | None = None,
    ) -> VerificationResult:
        """Return the score and the decision. `speaker` is the result of `enroll`, or the recordings to enroll.

        The threshold is the Bayes threshold for the target `prior`, the one that gives the rate `false_accept`, or
        `threshold` itself.
        """
        threshold = OperatingPoint(prior, false_accept, threshold).compute_threshold(self.system)
        enrolled_speaker = self._get_enrolled_speaker(speaker, rate, channel)
        return self._decide_trial(enrolled_speaker, self.analyze_test(recording, rate, channel), threshold, prior)

    def stream(
        self,
        speaker: SpeakerInput,
        rate: int,
        channel: int = -1,
        prior: float | None = None,
        false_accept: float | None = None,
        threshold: float | None = None,
    ) -> VerificationStream:
        """Return a test of `speaker` on samples at `rate` that are yet to come. The other arguments are `verify`'s.

        Any threshold but an explicit one is raised, since repeated evaluations give an impostor more chances.
        """
        margin = THRESHOLD_MARGIN if threshold is None else 0
        raised_threshold = OperatingPoint(prior, false_accept, threshold).compute_threshold(self.system) + margin
        enrolled_speaker = self._get_enrolled_speaker(speaker, rate, channel)

        def verify_recording(recording: ChannelPair) -> VerificationResult:
            test = self.analyze_recording("the stream", recording)
            return self._decide_trial(
                enrolled_speaker, test, raised_threshold, compute_target_prior(raised_threshold - margin)
            )

        return VerificationStream(verify_recording, self.system.detector or open_detector(), rate, channel)

    def embed(self, recording: AudioInput, rate: int = 0, channel: int = -1) -> Array:
        """Return the float32 (dim,) vector that verification uses for the whole recording."""
        return self.embed_recording(*_read_named_input(recording, 1, rate, channel))

    def embed_with_quality(
        self, recording: AudioInput, rate: int = 0, channel: int = -1
    ) -> tuple[Array, QualityRecord]:
        """Return the result of `embed`, and what else `restore_recording` needs."""
        return self.embed_recording_with_quality(*_read_named_input(recording, 1, rate, channel))

    def restore_recording(self, vector: Array, quality: QualityRecord) -> AnalyzedRecording:
        """Return the analysis of the recording that `embed_with_quality` was given, to enroll, verify or identify."""
        return restore_recording(vector, quality, self.system, self.signature.description)

    def embed_recording(self, name: str, recording: ChannelPair) -> Array:
        """Return the result of `embed` for decoded audio. `name` is for error messages."""
        [analysis] = self.analyzer.embed_whole_recordings([recording])
        if self.system.is_non_speech(analysis.whole.embeddings):
            analysis = analysis._replace(confirmed_seconds=0)
        analysis.check_speech_duration(name)
        return get_vector(analysis.whole.embeddings)

    def embed_recording_with_quality(self, name: str, recording: ChannelPair) -> tuple[Array, QualityRecord]:
        analyzed_recording = self.analyze_recording(name, recording, is_enrollment=True)
        quality_record = make_quality_record(analyzed_recording, self.signature.description)
        return get_vector(analyzed_recording.whole.embeddings), quality_record

    def diarize(
        self, recording: AudioInput, rate: int = 0, channel: int = -1, speaker_count: int = 0
    ) -> list[SpeakerTurn]:
        """Return who speaks when, in order of time. A `speaker_count` of 0 finds the number of speakers."""
        return label_turns(self.find_turns(recording, rate, channel, speaker_count)[1])

    @single_threaded_blas
    def find_turns(
        self, recording: AudioInput, sample_rate: int, channel: int, speaker_count: int
    ) -> tuple[Audio, SpeakerTurns]:
        """Return the decoded audio, and the turns of each of its speakers."""
        if not self.analyzer.diarizer:
            raise InputError("this model does not diarize; use `pretrained`, or a bundle of conf/neural.conf")
        if speaker_count < 0:
            raise InputError(f"the number of speakers is {speaker_count}; give 1 or more, or 0 to find it")
        audio = mute_crosstalk(_read_named_input(recording, 1, sample_rate, channel)[1])
        return audio, self.analyzer.diarizer(audio, speaker_count, self.analyzer.mapper)

    def embed_enrollment(
        self,
        recordings: RecordingInput | Sequence[RecordingInput],
        sample_rate: int,
        channel: int,
        constraints: VoiceConstraints,
    ) -> RecordingEmbeddings:
        audio_inputs = _list_inputs(recordings)
        if not audio_inputs:
            raise InputError("enrollment needs at least one recording")
        names, analyzed_recordings = zip(*self._analyze_enrollment(audio_inputs, sample_rate, channel))
        voices = select_voices(self.system, names, analyzed_recordings, constraints)
        return concatenate_embeddings(voice.embeddings for voice in voices)

    def embed_ignored(self, ignored: IgnoredInput, sample_rate: int, channel: int) -> list[RecordingEmbeddings]:
        """Return the enrolled speakers among `ignored`, and each voice of the recordings among them."""
        items = _list_inputs(ignored)
        if items and not self.system.checks_speakers:
            raise InputError("this model assumes one speaker in a recording, so it can ignore none; use `pretrained`")
        speakers = [item for item in items if isinstance(item, RecordingEmbeddings)]
        for speaker in speakers:
            self._check_speaker(speaker)
        audio_inputs = [item for item in items if not isinstance(item, RecordingEmbeddings)]
        for _, recording in self._analyze_enrollment(audio_inputs, sample_rate, channel):
            speakers += [voice.embeddings for voice in recording.voices]
        return speakers

    def analyze_test(self, recording: RecordingInput, sample_rate: int, channel: int) -> AnalyzedRecording:
        if isinstance(recording, AnalyzedRecording):
            return recording
        return self.analyze_recording(*_read_named_input(recording, 1, sample_rate, channel))

    def analyze_recording(self, name: str, recording: ChannelPair, is_enrollment: bool = False) -> AnalyzedRecording:
        """Return the voices of decoded audio. Raise TooLittleSpeech with `name` if it cannot be scored."""
        [analyzed_recording] = self.analyzer([recording], is_enrollment)
        analyzed_recording.check_speech_duration(name)
        return analyzed_recording

    def _get_enrolled_speaker(self, speaker: SpeakerInput, sample_rate: int, channel: int) -> RecordingEmbeddings:
        if isinstance(speaker, RecordingEmbeddings):
            self._check_speaker(speaker)
            return speaker
        return self.embed_enrollment(speaker, sample_rate, channel, VoiceConstraints())

    def _decide_trial(
        self, speaker: RecordingEmbeddings, test: AnalyzedRecording, threshold: float, prior: float | None
    ) -> VerificationResult:
        indices = np.zeros(1, int)
        models = EnrolledModels.from_speakers([speaker])
        trial = ScoredTrials(self.system, HypothesisTrials.from_tests(models, [test], indices, indices))
        decision, reason = trial.decide_trial(0, threshold)
        return VerificationResult(
            llr=float(trial.scores.values[0]),
            accept=decision == "accept",
            decision=decision,
            prior=float(f"{prior or compute_target_prior(threshold):.12g}"),
            threshold=threshold,
            calibrated=bool(trial.is_calibrated[0]),
            snr=test.snr,
            speech_seconds=test.whole.speech_seconds,
            reason=reason,
            speaker_count=self.analyzer.count_speakers(test),
            turns=test.find_turns(trial.hypothesis_llrs, threshold) if decision == "accept" else [],
            model=self.identity.name,
            model_id=self.identity.id,
        )

    def _check_speaker(self, speaker: RecordingEmbeddings) -> None:
        """Raise InputError if `speaker` was enrolled with another model."""
        description, settings = self.signature
        signature = speaker.signature
        if not signature or signature.settings != settings or not is_same_model(signature.description, description):
            raise InputError("the speaker was enrolled with another model; use that model, or enroll the speaker again")

    def _analyze_enrollment(
        self, recordings: Sequence[RecordingInput], sample_rate: int, channel: int
    ) -> list[tuple[str, AnalyzedRecording]]:
        """Return each name and its analysis."""
        names = [describe_audio_input(item, position) for position, item in enumerate(recordings, 1)]
        analyses = {index: item for index, item in enumerate(recordings) if isinstance(item, AnalyzedRecording)}
        audio_inputs = {index: item for index, item in enumerate(recordings) if not isinstance(item, AnalyzedRecording)}

        def read_recording(index: int) -> ChannelPair:
            return _read_named_input(audio_inputs[index], index + 1, sample_rate, channel)[1]

        analyze_batch = partial(self.analyzer, is_enrollment=True)
        results: Iterable[list[AnalyzedRecording]]
        if self.extractor:  # an external process is started for each batch
            results = map(analyze_batch, batch_recordings(map(read_recording, audio_inputs), MAX_BATCH_SAMPLES))
        else:
            results = self.analyzer.mapper(lambda index: analyze_batch([read_recording(index)]), list(audio_inputs))
        for index, analysis in zip(audio_inputs, chain.from_iterable(results)):
            analysis.check_speech_duration(names[index])
            analyses[index] = analysis
        return [(name, analyses[index]) for index, name in enumerate(names)]


def _list_inputs(inputs: Any) -> Sequence[Any]:
    is_single = isinstance(inputs, AnalyzedRecording | RecordingEmbeddings) or is_single_audio_input(inputs)
    return [inputs] if is_single else inputs


def _read_named_input(
    audio_input: AudioInput, position: int, sample_rate: int, channel: int
) -> tuple[str, ChannelPair]:
    name = describe_audio_input(audio_input, position)
    with prefix_errors(name):
        return name, read_audio_input(audio_input, sample_rate, channel)
