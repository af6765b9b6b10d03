"""The results of verification and identification. Their fields are the keys that `--json` prints."""

from dataclasses import dataclass

from snrplda.diarization.turns import Turn
from snrplda.inference.decisions import Decision


@dataclass(frozen=True)
class VerificationResult:
    llr: float  # the final system's score: a log-likelihood ratio, in nats, if `calibrated`
    accept: bool
    decision: Decision
    prior: float
    threshold: float
    calibrated: bool
    snr: float  # of the test, in dB
    speech_seconds: float  # of the test
    reason: str  # for any decision but `accept`
    speaker_count: int | None  # in the test; None if the model does not diarize
    turns: list[Turn]  # of the claimed speaker, if accepted
    model: str  # `pretrained`, or the bundle's path
    model_id: str  # changes with the content of the model's files


@dataclass(frozen=True)
class Candidate:
    name: str
    llr: float
    probability: float  # posterior of this speaker, against the other enrolled ones and an unknown speaker


@dataclass(frozen=True)
class IdentificationResult:
    speaker: str | None  # None unless the decision is `accept`
    decision: Decision  # on the claim that the speaker is enrolled
    candidates: list[Candidate]  # in descending order of probability
    prior: float
    threshold: float  # for the best LLR, if no other competes; it grows with the number of enrolled speakers
    calibrated: bool
    snr: float
    speech_seconds: float
    reason: str
    speaker_count: int | None
    turns: list[Turn]  # of `speaker`
    model: str
    model_id: str
