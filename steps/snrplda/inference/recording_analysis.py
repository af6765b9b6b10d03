"""Finding the speakers of recordings, and embedding the voice of each."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from snrplda.arrays import Array, Mapper, map_serially
from snrplda.calibration.quality_aware import MIN_SPEECH_SECONDS
from snrplda.diarization.diarizer import Diarizer
from snrplda.diarization.turns import SpeakerTurns, Turn, extract_speaker_audio
from snrplda.dsp.waveform import Audio, ChannelPair
from snrplda.embeddings import has_speech
from snrplda.errors import TooLittleSpeech
from snrplda.inference.consistency import MAX_AGREEMENT, MIN_TEST_AGREEMENT, measure_agreement
from snrplda.inference.embedder import Embedder
from snrplda.inference.system import RecordingEmbeddings, System
from snrplda.runtime.machine import single_threaded_blas
from snrplda.vad.crosstalk import mute_crosstalk

import numpy as np

MAX_BATCH_SAMPLES = 1 << 23  # before augmentation, which multiplies them


class Voice(NamedTuple):
    """One speaker in one recording."""

    embeddings: RecordingEmbeddings
    turns: list[Turn]  # empty without diarization

    @property
    def speech_seconds(self) -> float:
        """The duration of the speech, or 0 if some stream has no vector for it."""
        has_all_vectors = all(has_speech(vectors[:1])[0] for vectors in self.embeddings.vectors.values())
        return float(self.embeddings.quality_measures["utt2speech"][0]) * has_all_vectors


class AnalyzedRecording(NamedTuple):
    whole: Voice
    voices: list[Voice]  # one for each speaker; just `whole` unless several were found
    agreement: float = MAX_AGREEMENT  # of its parts; measured only without diarization
    confirmed_seconds: float = math.inf  # of speech, after the checks for music and noise that the detector passed
    snr: float = math.nan  # in dB, as users are shown it

    @property
    def speech_seconds(self) -> float:
        return min(self.whole.speech_seconds, self.confirmed_seconds)

    @property
    def is_consistent(self) -> bool:
        """Whether it may be accepted as a test: its parts agree, and its speech is confirmed."""
        return not self.describe_inconsistency()

    def describe_inconsistency(self) -> str:
        """Return why `is_consistent` is false, or else ""."""
        if self.confirmed_seconds < MIN_SPEECH_SECONDS:
            return describe_short_speech("the test", self.speech_seconds)
        if self.agreement < MIN_TEST_AGREEMENT:
            return (
                f"the test's parts seem to be of different speakers (an agreement of {self.agreement:.1f}), so nobody "
                "is accepted; record one speaker alone, or use the model `pretrained`, which separates speakers"
            )
        return ""

    def check_speech_duration(self, name: str) -> None:
        if self.speech_seconds < MIN_SPEECH_SECONDS:
            raise TooLittleSpeech(describe_short_speech(name, self.speech_seconds))

    def find_turns(self, hypothesis_llrs: Array, threshold: float) -> list[Turn]:
        """Return the turns of the best-matching voice, and of any other that reaches `threshold`."""
        llrs = hypothesis_llrs[-len(self.voices) :]
        matches = np.flatnonzero(llrs >= min(threshold, llrs.max()))
        return sorted(turn for index in matches for turn in self.voices[index].turns)

    @property
    def hypotheses(self) -> list[Voice]:
        """The voices that a test is scored by. The whole is among them, in case one speaker was split."""
        return self.voices if len(self.voices) == 1 else [self.whole, *self.voices]


class RecordingAnalyzer:
    def __init__(self, system: System, extractor: str = "", mapper: Mapper = map_serially) -> None:
        """`extractor` is the external embedding command, if the system has one. `mapper` runs parts of a recording."""
        self.system = system
        self.embedder = Embedder(system, extractor, mapper)
        self.mapper = mapper
        self.diarizer = Diarizer(system.diarization) if system.diarization else None

    @single_threaded_blas
    def __call__(self, recordings: Sequence[ChannelPair], is_enrollment: bool = False) -> list[AnalyzedRecording]:
        """Return each recording's voices, with their augmentations if `is_enrollment`."""
        if self.system.checks_speakers:
            results = [self._analyze_recording(recording, is_enrollment) for recording in recordings]
        else:
            results = self.embed_whole_recordings(recordings, is_enrollment)
        return [
            result._replace(snr=self.embedder.estimate_snr(recording, result.whole.embeddings))
            for recording, result in zip(recordings, results)
        ]

    @single_threaded_blas
    def embed_whole_recordings(
        self, recordings: Sequence[ChannelPair], is_enrollment: bool = False
    ) -> list[AnalyzedRecording]:
        """Return each recording as one voice, without a search for further speakers."""
        wholes = [Voice(embeddings, []) for embeddings in self.embedder(recordings, is_enrollment).split_recordings()]
        return [AnalyzedRecording(whole, [whole]) for whole in wholes]

    def count_speakers(self, recording: AnalyzedRecording) -> int | None:
        """Return None if the system does not diarize."""
        return len(recording.voices) if self.system.checks_speakers and self.diarizer else None

    @single_threaded_blas
    def embed_voices(self, audio: Audio, speaker_turns: SpeakerTurns, is_enrollment: bool = False) -> list[Voice]:
        recordings = [
            ChannelPair(extract_speaker_audio(audio, speaker_turns, index)) for index in range(len(speaker_turns))
        ]
        embeddings = self.embedder(recordings, is_enrollment).split_recordings()
        return list(map(Voice, embeddings, speaker_turns, strict=True))

    @single_threaded_blas
    def find_voices(
        self,
        recording: ChannelPair,
        embeddings: RecordingEmbeddings,
        is_enrollment: bool = False,
        speech: ChannelPair | None = None,
    ) -> AnalyzedRecording:
        """Analyze `recording`, given the `embeddings` of all its speech, and that `speech` if it is at hand."""
        whole = Voice(embeddings, [])
        if whole.speech_seconds < MIN_SPEECH_SECONDS:
            return AnalyzedRecording(whole, [whole])
        if self.system.is_non_speech(embeddings):
            return _mark_as_non_speech(whole, 0, is_enrollment)
        if not self.diarizer:
            agreement = measure_agreement(self.embedder, speech or self.embedder.detect_speech(recording), embeddings)
            return AnalyzedRecording(whole, [whole], agreement)

        audio = mute_crosstalk(recording)
        speaker_turns = self.diarizer(audio, mapper=self.mapper)
        whole = whole._replace(turns=sorted(turn for turns in speaker_turns for turn in turns))
        confirmed_seconds = sum(end - start for start, end in whole.turns)
        if confirmed_seconds < MIN_SPEECH_SECONDS:
            return _mark_as_non_speech(whole, confirmed_seconds, is_enrollment)
        voices = self.embed_voices(audio, speaker_turns, is_enrollment) if len(speaker_turns) > 1 else []
        voices = [voice for voice in voices if voice.speech_seconds]
        return AnalyzedRecording(whole, voices if len(voices) > 1 else [whole])

    def _analyze_recording(self, recording: ChannelPair, is_enrollment: bool) -> AnalyzedRecording:
        speech = self.embedder.detect_speech(recording)
        return self.find_voices(recording, self.embedder.embed_speech([speech], is_enrollment), is_enrollment, speech)


def batch_recordings(recordings: Iterable[ChannelPair], max_sample_count: int) -> Iterator[list[ChannelPair]]:
    """Yield `recordings` in batches, each of which ends when it reaches `max_sample_count`."""
    batch: list[ChannelPair] = []
    for recording in recordings:
        batch.append(recording)
        if sum(len(member.audio.samples) for member in batch) >= max_sample_count:
            yield batch
            batch = []
    if batch:
        yield batch


def describe_short_speech(name: str, speech_seconds: float) -> str:
    return f"{name} has {speech_seconds:.2f} s of speech, and at least {MIN_SPEECH_SECONDS} s is needed"


def _mark_as_non_speech(whole: Voice, confirmed_seconds: float, is_enrollment: bool) -> AnalyzedRecording:
    """Return an enrollment recording that adds nothing to a model, or a test that cannot be accepted."""
    if is_enrollment:
        whole = whole._replace(embeddings=whole.embeddings.clear_speech())
    return AnalyzedRecording(whole, [whole], confirmed_seconds=confirmed_seconds)
