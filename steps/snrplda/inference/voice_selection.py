"""Choosing the voice to enroll: the one that all of a speaker's recordings share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from snrplda.arrays import Array
from snrplda.calibration.quality_aware import MIN_SPEECH_SECONDS
from snrplda.diarization.turns import Turn
from snrplda.errors import InputError, SeveralSpeakers, SpeakerMismatch, format_truncated_list
from snrplda.inference.consistency import MIN_ENROLLMENT_AGREEMENT
from snrplda.inference.hypothesis_scoring import EnrolledModels
from snrplda.inference.recording_analysis import AnalyzedRecording, Voice
from snrplda.inference.system import RecordingEmbeddings, System

import numpy as np

SAME_SPEAKER_LLR = math.log(99)
_MISMATCH_LLR = -4.0  # under 0.5% of simulated pairs of one speaker's recordings score less
_LONG_SPEECH_LLR = 1.0  # long speech of one speaker rarely scores less
_SHORT_AND_LONG_SECONDS = (2, 5)
_IGNORED_MATCH_LLR = math.log(10)  # for the voice of a recording that is nearest to an ignored speaker
_MAX_REFERENCE_COUNT = 32  # recordings that all others are compared with, which keeps the time linear
_OVERRIDE_HINT = "or give --allow-mismatch if it is the same speaker"


class VoiceConstraints(NamedTuple):
    speaker_number: int = 0  # chooses among several shared voices, as the refusal lists them; 0 chooses none
    ignored: Sequence[RecordingEmbeddings] = ()  # speakers who are not to be enrolled
    allows_mismatch: bool = False
    stored: RecordingEmbeddings | None = None  # the speaker's earlier enrollment


def select_voices(
    system: System, names: Sequence[str], recordings: Sequence[AnalyzedRecording], constraints: VoiceConstraints
) -> list[Voice]:
    """Return the voice to enroll from each recording, or raise SeveralSpeakers or SpeakerMismatch with `names`."""
    selected = [recording.whole for recording in recordings]
    indices = [index for index, voice in enumerate(selected) if voice.speech_seconds >= MIN_SPEECH_SECONDS]
    if not system.checks_speakers or not indices:
        return selected
    if not constraints.allows_mismatch:
        _check_agreement([names[index] for index in indices], [recordings[index].agreement for index in indices])
    voices_by_recording = [_drop_ignored(system, names[i], recordings[i].voices, constraints.ignored) for i in indices]
    if len(indices) == len(recordings[indices[0]].voices) == 1 and not (
        constraints.stored or constraints.speaker_number
    ):
        return selected  # there is nothing to compare
    comparison = _VoiceComparison(system, [names[index] for index in indices], voices_by_recording, constraints.stored)
    for index, voice in zip(indices, comparison.select_shared_voice(constraints)):
        selected[index] = voice
    return selected


def compute_llr_matrix(system: System, speakers: Sequence[RecordingEmbeddings], voices: Sequence[Voice]) -> Array:
    """Return the (speakers, voices) LLRs."""
    trials = EnrolledModels.from_speakers(speakers).pair_with_all([voice.embeddings for voice in voices])
    return system.score_trials(trials).values.reshape(len(speakers), len(voices))


def format_turns(turns: Sequence[Turn], max_count: int = 3) -> str:
    return format_truncated_list([f"{start:.1f}-{end:.1f} s" for start, end in turns], max_count) or "throughout"


def _check_agreement(names: Sequence[str], agreements: Sequence[float]) -> None:
    """Raise SeveralSpeakers if the recordings' parts disagree on average."""
    if np.mean(agreements) < MIN_ENROLLMENT_AGREEMENT:
        suspect_names = [name for name, agreement in zip(names, agreements) if agreement < MIN_ENROLLMENT_AGREEMENT]
        raise SeveralSpeakers(
            f"the parts of {format_truncated_list(suspect_names)} seem to be of different speakers; use recordings of "
            f"one, or the model `pretrained`, which separates speakers, {_OVERRIDE_HINT} throughout"
        )


def _drop_ignored(
    system: System, name: str, voices: list[Voice], ignored: Sequence[RecordingEmbeddings]
) -> list[Voice]:
    """Return `voices` without those that surely are `ignored` speakers, and without each one's probable best match."""
    if not ignored:
        return voices
    llrs = compute_llr_matrix(system, ignored, voices)
    is_best_match = (llrs == llrs.max(axis=1, keepdims=True)) & (llrs >= _IGNORED_MATCH_LLR) & (len(voices) > 1)
    is_ignored = (is_best_match | (llrs >= SAME_SPEAKER_LLR)).any(axis=0)
    if is_ignored.all():
        raise SpeakerMismatch(f"{name} has no voice besides those to ignore; leave it out")
    return [voices[index] for index in np.flatnonzero(~is_ignored)]


class _VoiceComparison:
    """The LLRs among the voices of one speaker's recordings. A chain is an array with one voice index per recording."""

    def __init__(
        self,
        system: System,
        names: list[str],
        voices_by_recording: list[list[Voice]],
        stored: RecordingEmbeddings | None,
    ) -> None:
        self.names = names
        self.voices = [voice for voices in voices_by_recording for voice in voices]
        self.recording_indices = np.repeat(np.arange(len(names)), [len(voices) for voices in voices_by_recording])
        references = self.voices[: np.count_nonzero(self.recording_indices < _MAX_REFERENCE_COUNT)]
        self.llrs = compute_llr_matrix(system, [voice.embeddings for voice in references], self.voices)
        self.stored_llrs = np.full(len(self.voices), np.inf)
        if stored:
            [self.stored_llrs] = compute_llr_matrix(system, [stored], self.voices)

    def select_shared_voice(self, constraints: VoiceConstraints) -> list[Voice]:
        chains = self._find_shared_chains()
        best_chain = chains[0]
        chains.sort(key=tuple)
        if not 0 <= constraints.speaker_number <= len(chains):
            raise InputError(f"--speaker={constraints.speaker_number} is not one of these:{self._list_chains(chains)}")
        chain = chains[constraints.speaker_number - 1] if constraints.speaker_number else best_chain
        if not constraints.allows_mismatch:
            self._check_match(chain)
        if len(chains) > 1 and not constraints.speaker_number:
            raise SeveralSpeakers(
                f"{len(chains)} speakers are in {'every' if len(self.names) > 1 else 'the'} enrollment recording; "
                f"choose one with --speaker, or give a recording of the others to --ignore:{self._list_chains(chains)}"
            )
        return [self.voices[index] for index in chain]

    def _find_shared_chains(self) -> list[Array]:
        """Return the best supported chain, and then one for each other speaker who may be in all recordings."""
        shared_chains: list[Array] = []
        is_used = np.zeros(len(self.voices), bool)
        longest_first = sorted(range(len(self.llrs)), key=lambda index: -self.voices[index].speech_seconds)
        while anchors := [anchor for anchor in longest_first if not is_used[anchor]]:
            chains = [self._follow_voice(anchor, is_used) for anchor in anchors]
            chain = max(chains, key=lambda chain: self._compute_support(chain).mean())  # a foreign voice lowers all
            if shared_chains and not self._may_be_shared(chain, shared_chains[0]):
                break
            if not any(self._is_same(chain, other) for other in shared_chains):
                shared_chains.append(chain)
            is_used[chain] = True
        return shared_chains

    def _follow_voice(self, anchor: int, is_used: Array) -> Array:
        """Return the chain of the best matches of the voice `anchor`, with a used voice only if there is no other."""
        is_anchor = np.arange(len(self.voices)) == anchor
        order = np.lexsort((-self.llrs[anchor], ~is_anchor, is_used, self.recording_indices))
        return order[np.searchsorted(self.recording_indices, np.arange(len(self.names)))]

    def _compute_support(self, chain: Array) -> Array:
        """Return each voice's mean LLR against the others of `chain`, or that against the stored speaker if lower."""
        if len(chain) == 1:
            return self.stored_llrs[chain]
        llrs = self._select_llrs(chain)
        return np.minimum(self.stored_llrs[chain], llrs.mean(axis=0, where=np.eye(len(llrs), len(chain)) == 0))

    def _may_be_shared(self, chain: Array, best_chain: Array) -> bool:
        """Return whether `chain` rivals `best_chain`."""
        long_speech_llr = np.clip(
            self._compute_support(best_chain).min() - SAME_SPEAKER_LLR, _MISMATCH_LLR, _LONG_SPEECH_LLR
        )
        return bool(self._compute_support(chain).min() >= self._choose_threshold(chain, best_chain, long_speech_llr))

    def _is_same(self, first: Array, second: Array) -> bool:
        """Return whether two chains differ only where diarization has split one speaker.

        That takes strong evidence, unless some recording has one voice for both.
        """
        has_common_voice = (first == second).any()
        min_llr = self._choose_threshold(first, second, _LONG_SPEECH_LLR) if has_common_voice else SAME_SPEAKER_LLR
        differs = (first != second) & (first < len(self.llrs))
        return bool((self.llrs[first[differs], second[differs]] >= min_llr).all())

    def _choose_threshold(self, first: Array, second: Array, long_speech_llr: float) -> float:
        """Return an LLR that rises from a mismatch to `long_speech_llr` with the speech in which two chains differ."""
        differing_voices = np.array([first, second])[:, first != second]
        durations = [[self.voices[index].speech_seconds for index in indices] for indices in differing_voices]
        seconds = np.median(durations, axis=1).min()
        return float(np.interp(seconds, _SHORT_AND_LONG_SECONDS, (_MISMATCH_LLR, long_speech_llr)))

    def _select_llrs(self, chain: Array) -> Array:
        """Return the (references, recordings) LLRs among the voices of `chain`."""
        return self.llrs[np.ix_(chain[:_MAX_REFERENCE_COUNT], chain)]

    def _check_match(self, chain: Array) -> None:
        """Raise SpeakerMismatch unless `chain` is one speaker, who is also the stored one."""
        is_foreign = self.stored_llrs[chain] < _MISMATCH_LLR
        counterpart = "the recordings that are stored under this name"
        if not is_foreign.any():
            is_foreign = _find_foreign_recordings(self._select_llrs(chain))
            counterpart = format_truncated_list([self.names[index] for index in np.flatnonzero(~is_foreign)])
        if foreign_names := [self.names[index] for index in np.flatnonzero(is_foreign)]:
            raise SpeakerMismatch(
                f"the voice in {format_truncated_list(foreign_names)} does not match that in {counterpart}; "
                f"leave out what is wrong, {_OVERRIDE_HINT}"
            )

    def _list_chains(self, chains: Sequence[Array]) -> str:
        lines = []
        for number, chain in enumerate(chains, 1):
            descriptions = [
                f"{name} {format_turns(self.voices[index].turns)}" for name, index in zip(self.names, chain[:3])
            ]
            lines.append(f"\n  speaker {number}: {'; '.join(descriptions)}")
        return "".join(lines)


def _find_foreign_recordings(llrs: Array) -> Array:
    """Return the mask of the smaller side of the sharpest cut, if the mean LLR across it is a mismatch.

    `llrs` is (references, recordings), and the references are the first recordings. Each reference proposes the cut
    between itself with its matches, and the rest. The mean keeps one poor pair among many from causing a refusal.
    """
    is_foreign = np.zeros(llrs.shape[1], bool)
    min_llr = _MISMATCH_LLR
    for reference, reference_llrs in enumerate(llrs):
        is_inside = reference_llrs > 0
        is_inside[reference] = True
        crosses_cut = is_inside[: len(llrs), None] != is_inside
        if crosses_cut.any() and (mean_llr := llrs[crosses_cut].mean()) < min_llr:
            min_llr = mean_llr
            is_foreign = is_inside != is_inside[0]
    return ~is_foreign if is_foreign.mean() > 0.5 else is_foreign
