"""Writing mono 16-bit WAV files."""

import io
import wave
from pathlib import Path

from snrplda.dsp.waveform import Audio


def encode_wav(audio: Audio) -> bytes:
    """Return the content of a WAV file. Audio that would clip is scaled down."""
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as writer:
        writer.setnchannels(1)
        writer.setsampwidth(2)
        writer.setframerate(audio.sample_rate)
        writer.writeframes(audio.to_pcm16().tobytes())
    return buffer.getvalue()


def write_wav(path: Path, audio: Audio) -> None:
    path.write_bytes(encode_wav(audio))
