"""The results of `verify` and `identify`, as text and as JSON."""

import json
from dataclasses import asdict

from snrplda.inference.results import IdentificationResult, VerificationResult
from snrplda.inference.voice_selection import format_turns

_MAX_PRINTED_TURNS = 10


def format_json(result: VerificationResult | IdentificationResult, test: str) -> str:
    return json.dumps({**asdict(result), "test": test}, allow_nan=False)


def format_verification(result: VerificationResult) -> str:
    calibration_suffix = "" if result.calibrated else " (not calibrated)"
    lines = [
        f"log-likelihood ratio: {result.llr:.4f}{calibration_suffix}",
        f"decision: {result.decision} at prior {result.prior:.2g} (threshold {result.threshold:.2f})",
        _format_diagnostics(result),
    ]
    return "\n".join(lines)


def format_identification(result: IdentificationResult) -> str:
    unknown_speaker = "nobody who is enrolled" if result.decision == "reject" else "not identified"
    lines = [f"speaker: {result.speaker or unknown_speaker}"]
    for candidate in result.candidates:
        lines.append(
            f"  {candidate.name}: log-likelihood ratio {candidate.llr:.2f}, probability {candidate.probability:.3f}"
        )
    lines += [f"decision: {result.decision}", _format_diagnostics(result)]
    return "\n".join(lines)


def _format_diagnostics(result: VerificationResult | IdentificationResult) -> str:
    lines = [f"SNR: {result.snr:.1f} dB", f"speech: {result.speech_seconds:.1f} s"]
    if result.speaker_count and result.speaker_count > 1:
        lines.append(f"speakers heard: {result.speaker_count}")
        if result.turns:
            lines.append(f"this speaker's turns: {format_turns(result.turns, _MAX_PRINTED_TURNS)}")
    lines.append(f"model: {result.model} ({result.model_id})")
    if result.reason:
        lines.append(f"reason: {result.reason}")
    return "\n".join(lines)
