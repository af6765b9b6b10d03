"""MUSAN (Snyder et al., 2015) as a noise set: its noise, its music, and babble mixed from its speech."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from snrplda.arrays import make_rng, split_range
from snrplda.corpora.noise_sets import SPEAKERS_PER_BABBLE, NoiseSet, mix_babble
from snrplda.corpora.speaker_directories import find_corpus_audio, make_kaldi_ids
from snrplda.data.recordings import Recording
from snrplda.errors import InputError
from snrplda.io.input_files import read_text_lines
from snrplda.options import option


@dataclass(frozen=True)
class MusanOptions:
    categories: tuple[Literal["noise", "music", "babble"], ...] = option(
        ("noise", "music", "babble"), "categories to include", flag="kinds"
    )
    include_vocals: bool = option(False, "include music that the ANNOTATIONS files mark as vocal", flag="vocals")
    max_babble_count: int = option(60, "maximum babble recordings, of six speech files each", low=1, flag="babbles")


def read_musan(directory: Path, options: MusanOptions) -> NoiseSet:
    """Return the noise of the selected categories. `directory` is MUSAN's root, or its parent."""
    if not options.categories:
        raise InputError("--kinds is empty; name noise, music or babble")
    root = directory / "musan" if (directory / "musan").is_dir() else directory
    paths = []
    for category in ("noise", "music"):
        if category in options.categories:
            paths += find_corpus_audio(root / category)
    if not options.include_vocals:
        vocal_stems = _find_vocal_music(root / "music")
        paths = [path for path in paths if path.stem not in vocal_stems]
    noise_ids = make_kaldi_ids([path.stem for path in paths])
    noises: NoiseSet = dict(zip(noise_ids, map(str, paths)))
    if "babble" in options.categories:
        noises |= _make_babble_set(find_corpus_audio(root / "speech"), options.max_babble_count)
    return noises


def _find_vocal_music(music_directory: Path) -> set[str]:
    """Return the stems of the files with vocals. A line of ANNOTATIONS is: stem, genres, Y or N for vocals, artist."""
    stems = set()
    for path in sorted(music_directory.glob("*/ANNOTATIONS")):
        for _, line in read_text_lines(path):
            match line.split():
                case [stem, _, "Y", *_]:
                    stems.add(stem)
    return stems


def _make_babble_set(speech_paths: Sequence[Path], max_babble_count: int) -> NoiseSet:
    """Return babble recordings that have no speech file in common. Each file counts as one speaker."""
    order = make_rng("musan").permutation(len(speech_paths)).tolist()
    selected_paths = [speech_paths[index] for index in order[: max_babble_count * SPEAKERS_PER_BABBLE]]
    speakers = [[Recording(path.stem, path.stem, str(path), channel=0)] for path in selected_paths]
    sample_rate = speakers[0][0].utterance.read_header().sample_rate
    noises: NoiseSet = {}
    for index, block in enumerate(split_range(len(speakers), SPEAKERS_PER_BABBLE), start=1):
        noises[f"babble-{index:03d}"] = mix_babble(speakers[block], sample_rate, make_rng("musan", index))
    return noises
