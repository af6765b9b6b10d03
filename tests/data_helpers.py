"""Small audio files and data directories for the tests of input and of corpus preparation."""

import os
import subprocess
from pathlib import Path

from snrplda.corpora import synthetic

import numpy as np
import soundfile


def make_tone(seconds=1.0, sample_rate=8000, frequency_hz=440):
    return 0.25 * np.sin(2 * np.pi * frequency_hz * np.arange(round(seconds * sample_rate)) / sample_rate)


def write_audio(path, samples, sample_rate=8000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, sample_rate, **options)
    return path


def write_speech(path, sample_rate=8000, channels=1, **options):
    """Write half a second of a synthetic voice; any second channel is silent."""
    voice = synthetic.make_speaker_voice(path.parent.name, "m")
    utterance_seed = "/".join(path.parts[-4:])
    audio = synthetic.synthesize_utterance(voice, utterance_seed, 0.5).to_sample_rate(sample_rate)
    samples = np.zeros((len(audio.samples), channels))
    samples[:, 0] = audio.samples / 32768
    return write_audio(path, samples, sample_rate, **options)


def make_data_dir(path, **tables):
    """Write each keyword argument as a file in `path`; wav_scp stands for wav.scp."""
    path.mkdir(parents=True, exist_ok=True)
    for name, text in tables.items():
        (path / name.replace("_scp", ".scp")).write_bytes(text.encode())
    return path


def read_rows(path):
    return dict(line.split(" ", 1) for line in Path(path).read_text().splitlines())


def read_trial_lines(path):
    return [tuple(line.split()) for line in Path(path).read_text().splitlines()]


def take_snapshot(directory):
    """Return the content of every file below `directory`, by relative path."""
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_kaldi_accepts(directory):
    """Check the rules of Kaldi's validate_data_dir.sh, which tests the order with sort in the C locale."""

    def is_sorted(text, *flags):
        result = subprocess.run(["sort", *flags], input=text, capture_output=True, env=os.environ | {"LC_ALL": "C"})
        return result.stdout == text

    tables = {file.name: read_rows(file) for file in directory.iterdir() if file.is_file() and file.name[0] != "."}
    for name in tables:
        keys = [line.split()[0] for line in (directory / name).read_bytes().splitlines()]
        assert is_sorted(b"".join(key + b"\n" for key in keys), "-u"), name
    assert is_sorted((directory / "utt2spk").read_bytes(), "-k2")
    spk2utt_pairs = [(key, speaker) for speaker, keys in tables["spk2utt"].items() for key in keys.split()]
    assert spk2utt_pairs == list(tables["utt2spk"].items())
    utterances = set(tables["utt2spk"])
    recordings = {row.split()[0] for row in tables.get("segments", {}).values()} or utterances
    for names, ids in (
        (("segments", "text", "utt2uniq", "utt2dur", "feats.scp"), utterances),
        (("wav.scp", "reco2file_and_channel"), recordings),
        (("spk2gender",), set(tables["spk2utt"])),
    ):
        assert all(set(tables[name]) == ids for name in names if name in tables)
    assert set(tables.get("spk2gender", {}).values()) <= {"m", "f"}
    assert all(row.split()[1:] in (["A"], ["B"]) for row in tables.get("reco2file_and_channel", {}).values())
