"""Verification and open-set identification against a database of enrolled speakers."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from snrplda.arrays import Array
from snrplda.calibration.quality_aware import compute_target_prior
from snrplda.errors import InputError
from snrplda.inference.decisions import (
    MAX_REJECTED_LLR,
    Decision,
    OperatingPoint,
    QualityAssessment,
    check_prior,
    compute_finite_scores,
)
from snrplda.inference.hypothesis_scoring import EnrolledModels, combine_hypotheses
from snrplda.inference.packed_embeddings import pack_rows, unpack_rows
from snrplda.inference.results import Candidate, IdentificationResult, VerificationResult
from snrplda.inference.signature import is_compatible_model
from snrplda.inference.system import RecordingEmbeddings
from snrplda.inference.verifier import IgnoredInput, RecordingInput, Verifier
from snrplda.inference.voice_selection import SAME_SPEAKER_LLR, VoiceConstraints
from snrplda.io.audio_input import AudioInput
from snrplda.io.enrollment_database import EnrollmentFile
from snrplda.io.rttm import SpeakerTurn, label_turns
from snrplda.io.speaker_names import compute_name_key, validate_name
from snrplda.ledger import PathLike

import numpy as np

DEFAULT_ENROLLED_PRIOR = 0.125  # that the test's speaker is any of the enrolled ones
_MAX_SEARCHED_RECORDINGS = 3  # of a new enrollment, in the search for the same voice under another name


class _SearchResult(NamedTuple):
    names: list[str]
    llrs: Array  # (names, voices)
    assessments: list[QualityAssessment]  # for each voice: of the trial with its highest LLR

    def compute_threshold(self, enrolled_prior: float) -> float:
        return math.log(len(self.names) * (1 - enrolled_prior) / enrolled_prior)


class EnrollmentDatabase:
    """The speakers that are enrolled in one file with one model. `snrplda.people` returns one.

    `rate`, `channel`, `false_accept` and `threshold` are as in `Verifier`.
    """

    def __init__(self, verifier: Verifier, path: PathLike) -> None:
        self.verifier = verifier
        self.file = EnrollmentFile(path)

    def add(
        self,
        name: str,
        recordings: RecordingInput | Sequence[RecordingInput],
        rate: int = 0,
        channel: int = -1,
        *,
        speaker: int = 0,
        ignore: IgnoredInput = (),
        allow_mismatch: bool = False,
    ) -> int:
        """Enroll a speaker, or add to their recordings. Return their recording count, which ignores duplicates.

        The keywords are those of `Verifier.enroll`. The recordings must also match those stored under `name`.
        """
        validate_name(name)
        stored = self._find_speaker(name)
        ignored = self.verifier.embed_ignored(ignore, rate, channel)
        constraints = VoiceConstraints(speaker, ignored, allow_mismatch, stored)
        embeddings = self.verifier.embed_enrollment(recordings, rate, channel, constraints)
        self._check_model(self.file.get_model_description(self._model_description))
        if self.verifier.system.checks_speakers:
            self._warn_about_other_name(name, embeddings)
        return self.file.add_recordings(name, pack_rows(embeddings, self._model_description))

    def get_speaker(self, name: str) -> RecordingEmbeddings:
        """Return the enrolled speaker `name`, as `Verifier.enroll` does."""
        self._check_model(self.file.get_model_description())
        speaker = unpack_rows(self.file.read_speaker(name).vectors, self._model_description)
        return speaker._replace(signature=self.verifier.signature)

    def names(self) -> dict[str, int]:
        """Return each speaker's recording count, by name."""
        return self.file.count_recordings()

    def remove(self, name: str, recording: int | None = None) -> None:
        """Erase the speaker's name and vectors from the file, or only their `recording`, which counts from 1."""
        self.file.remove_speaker(name, recording)

    def verify(
        self,
        name: str,
        recording: RecordingInput,
        rate: int = 0,
        channel: int = -1,
        prior: float | None = None,
        false_accept: float | None = None,
        threshold: float | None = None,
    ) -> VerificationResult:
        """Return the result of `Verifier.verify` for the enrolled speaker `name`."""
        return self.verifier.verify(self.get_speaker(name), recording, rate, channel, prior, false_accept, threshold)

    def identify(
        self,
        recording: RecordingInput,
        rate: int = 0,
        channel: int = -1,
        prior: float = DEFAULT_ENROLLED_PRIOR,
        most: int = 5,
        threshold: float | None = None,
    ) -> IdentificationResult:
        """Return the enrolled speaker whose posterior exceeds 0.5, if any, and the `most` best candidates.

        `prior` is divided among the enrolled speakers, so that a larger database accepts no more unknown speakers.
        A `threshold` replaces the one that follows from it.
        """
        check_prior(prior)
        OperatingPoint(threshold=threshold).check_values()
        test = self.verifier.analyze_test(recording, rate, channel)
        hypotheses = [voice.embeddings for voice in test.hypotheses]
        self._check_model(self.file.get_model_description())
        search = self._search_speakers(hypotheses)
        if not search.names:
            raise self.file.make_empty_database_error()
        if threshold is None:
            threshold = search.compute_threshold(prior)
        else:
            prior = compute_target_prior(threshold - math.log(len(search.names)))
        hypothesis_counts = np.full(len(search.names), len(hypotheses))
        llrs = combine_hypotheses(self.verifier.system, search.llrs.ravel(), hypothesis_counts, test.is_consistent)
        # Two enrolled people may both speak, so a name competes only for the voice that it matches best.
        is_best_voice = search.llrs.argmax(axis=1, keepdims=True) == np.arange(len(hypotheses))
        posteriors = _compute_posteriors(np.where(is_best_voice, llrs[:, None], -np.inf), threshold).max(axis=1)
        best_indices = np.lexsort((-llrs, -posteriors))[: max(most, 1)].tolist()
        candidates = [Candidate(search.names[i], float(llrs[i]), float(posteriors[i])) for i in best_indices]
        best_llrs = search.llrs[best_indices[0]]
        assessment = search.assessments[best_llrs.argmax()]
        mismatch = test.describe_inconsistency() or assessment.describe_mismatch(0)
        decision, reason = _decide_identity(candidates[0], llrs, threshold, assessment, mismatch)
        is_identified = decision == "accept"
        return IdentificationResult(
            speaker=candidates[0].name if is_identified else None,
            decision=decision,
            candidates=candidates,
            prior=prior,
            threshold=threshold,
            calibrated=not mismatch,
            snr=test.snr,
            speech_seconds=test.whole.speech_seconds,
            reason=reason,
            speaker_count=self.verifier.analyzer.count_speakers(test),
            turns=test.find_turns(best_llrs, max(threshold, SAME_SPEAKER_LLR)) if is_identified else [],
            model=self.verifier.identity.name,
            model_id=self.verifier.identity.id,
        )

    def diarize(
        self, recording: AudioInput, rate: int = 0, channel: int = -1, speaker_count: int = 0
    ) -> list[SpeakerTurn]:
        """Return the result of `Verifier.diarize`, in which each speaker that `identify` would name has that name."""
        self._check_model(self.file.get_model_description())
        audio, speaker_turns = self.verifier.find_turns(recording, rate, channel, speaker_count)
        if not speaker_turns:
            return []
        voices = self.verifier.analyzer.embed_voices(audio, speaker_turns)
        search = self._search_speakers([voice.embeddings for voice in voices])
        if not search.names:
            raise self.file.make_empty_database_error()
        posteriors = _compute_posteriors(search.llrs, search.compute_threshold(DEFAULT_ENROLLED_PRIOR))
        names = []
        for voice, voice_posteriors, assessment in zip(voices, posteriors.T, search.assessments):
            is_identified = voice_posteriors.max() > 0.5 and assessment.is_calibrated[0] and voice.speech_seconds > 0
            names.append(search.names[voice_posteriors.argmax()] if is_identified else None)
        return label_turns(speaker_turns, names)

    @property
    def _model_description(self) -> dict[str, Any]:
        return self.verifier.signature.description

    def _check_model(self, stored_description: dict[str, Any]) -> None:
        if not is_compatible_model(stored_description, self._model_description, self.verifier.system):
            raise InputError(
                f"{self.file.path} holds the vectors of another model; use that model, or enroll again in a new file"
            )

    def _find_speaker(self, name: str) -> RecordingEmbeddings | None:
        """Return the speaker `name` if enrolled. A file that does not exist is not created."""
        if not self.file.path.is_file() or not self.file.path.stat().st_size:
            return None
        self._check_model(self.file.get_model_description(self._model_description))
        block = self.file.find_speaker(name)
        return unpack_rows(block.vectors, self._model_description) if block else None

    def _warn_about_other_name(self, name: str, embeddings: RecordingEmbeddings) -> None:
        search = self._search_speakers(embeddings.split_recordings()[:_MAX_SEARCHED_RECORDINGS])
        if not search.names:
            return
        llrs = search.llrs.mean(axis=1)
        threshold = max(search.compute_threshold(DEFAULT_ENROLLED_PRIOR), SAME_SPEAKER_LLR)
        for index in np.argsort(-llrs)[:2]:  # one of the two best may be `name` itself
            if llrs[index] >= threshold and compute_name_key(search.names[index]) != compute_name_key(name):
                message = f"this voice is already enrolled as {search.names[index]}, at an LLR of {llrs[index]:.1f}"
                warnings.warn(message, stacklevel=3)
                return

    def _search_speakers(self, voices: Sequence[RecordingEmbeddings]) -> _SearchResult:
        """Score each of `voices` against every enrolled speaker."""
        names: list[str] = []
        llr_blocks = [np.zeros((0, len(voices)))]
        max_llrs = np.full(len(voices), -np.inf)
        assessments: dict[int, QualityAssessment] = {}
        for block in self.file.read_all_speakers():
            model_indices = np.repeat(np.arange(len(block.names)), block.recording_counts)
            recordings = unpack_rows(block.vectors, self._model_description)
            trials = EnrolledModels(recordings, model_indices, np.arange(len(model_indices))).pair_with_all(voices)
            llrs = compute_finite_scores(self.verifier.system, trials).values.reshape(len(block.names), len(voices))
            names += block.names
            llr_blocks.append(llrs)
            for voice_index in np.flatnonzero(llrs.max(axis=0) > max_llrs).tolist():
                best_row = llrs[:, voice_index].argmax() * len(voices) + voice_index
                assessments[voice_index] = QualityAssessment(self.verifier.system, trials.select_rows(np.r_[best_row]))
            max_llrs = np.maximum(max_llrs, llrs.max(axis=0))
        return _SearchResult(names, np.concatenate(llr_blocks), list(assessments.values()))


def _decide_identity(
    best: Candidate, llrs: Array, threshold: float, assessment: QualityAssessment, mismatch: str
) -> tuple[Decision, str]:
    """Return the decision and its reason, given the `llrs` of all enrolled speakers."""
    if mismatch:
        return "inconclusive", mismatch
    if best.probability > 0.5:
        return "accept", ""
    enrolled_llr = np.logaddexp.reduce(llrs) - math.log(len(llrs))
    if enrolled_llr <= MAX_REJECTED_LLR:
        return "reject", f"the LLR for any enrolled speaker is {enrolled_llr:.2f}, which is evidence of another voice"
    if np.count_nonzero(llrs >= threshold) > 1:
        runner_up_llr = np.sort(llrs)[-2]
        return "inconclusive", (
            f"several enrolled speakers match, at LLRs of {llrs.max():.2f} and {runner_up_llr:.2f}; "
            "check whether one person is enrolled under two names"
        )
    limitation = assessment.describe_limiting_measure(0)
    return "inconclusive", f"the best candidate's probability is {best.probability:.2f}, below 0.5, and {limitation}"


def _compute_posteriors(llrs: Array, threshold: float) -> Array:
    """Return the posteriors for (names, voices) `llrs`, against an unknown speaker whose log odds are `threshold`."""
    log_odds = np.vstack((llrs, np.full(llrs.shape[1], threshold)))
    odds = np.exp(log_odds - log_odds.max(axis=0))
    return odds[:-1] / odds.sum(axis=0)
