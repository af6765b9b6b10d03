"""LibriSpeech (Panayotov et al., 2015), laid out as SET/SPEAKER/CHAPTER/FILE. A chapter counts as a session."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from snrplda.corpora.corpus_writer import Corpus, NoiseSourceOptions
from snrplda.corpora.download import download_file, unpack_archive
from snrplda.corpora.speaker_directories import find_corpus_audio, label_recordings, read_gender_column
from snrplda.data.recordings import Recording
from snrplda.errors import InputError, format_suggestion, format_truncated_list
from snrplda.io.output_lock import lock_output
from snrplda.options import option
from snrplda.protocols.corpus_trials import (
    CorpusTrialOptions,
    SpeakerSplitOptions,
    build_evaluation_protocol,
    split_speakers,
)

log = logging.getLogger(__name__)

_ROOT_NAME = "LibriSpeech"  # the top-level directory of every archive
_MD5_BY_SET = {
    "dev-clean": "42e2234ba48799c1f50f24a7926300a1",
    "dev-other": "c8d0bcc9cca99d4f8b62fcc847357931",
    "test-clean": "32fa31d27d2e1cad72775fee3f4849a9",
    "test-other": "fb5a50374b501bb3bac4815ee91d3135",
    "train-clean-100": "2a93770f6d5c6c964bc36631d331a522",
    "train-clean-360": "c0e676e450a7ff2f54aeade5171606fa",
    "train-other-500": "d1a0fd59409feb2c614ce4d30c387708",
}


@dataclass(frozen=True)
class DownloadOptions:
    url: str = option("https://www.openslr.org/resources/12", "base URL of the archives SET.tar.gz")
    check_md5: bool = option(True, "reject an archive whose MD5 sum differs from the release's")


@dataclass(frozen=True)
class LibriSpeechOptions(NoiseSourceOptions):
    train_sets: tuple[str, ...] = option((), "sets for training; by default every train-* that exists")
    eval_sets: tuple[str, ...] = option((), "sets for evaluation; by default every other dev-* and test-*")


def download_librispeech(set_names: Sequence[str], output_directory: Path, options: DownloadOptions) -> None:
    """Download and unpack each of `set_names` that `output_directory`/LibriSpeech does not have yet."""
    for name in set_names:
        if name not in _MD5_BY_SET:
            raise InputError(
                f"LibriSpeech has no set {name}; it has {', '.join(_MD5_BY_SET)}.{format_suggestion(name, _MD5_BY_SET)}"
            )
    output_directory.mkdir(parents=True, exist_ok=True)
    with lock_output(output_directory / ".lock", output_directory):
        for name in set_names:
            set_directory = PurePosixPath(_ROOT_NAME, name)
            if not (output_directory / set_directory).is_dir():
                archive_path = output_directory / f"{name}.tar.gz"
                url = f"{options.url.rstrip('/')}/{archive_path.name}"
                download_file(url, archive_path, _MD5_BY_SET[name] if options.check_md5 else "")
                unpack_archive(archive_path, set_directory, output_directory)
            log.info("%s is in %s", name, output_directory / set_directory)


def read_librispeech(
    directory: Path, options: LibriSpeechOptions, split_options: SpeakerSplitOptions, trial_options: CorpusTrialOptions
) -> Corpus:
    """Return the training set and the evaluation trials. If either has no set, the other's speakers are split."""
    root = directory / _ROOT_NAME if (directory / _ROOT_NAME).is_dir() else directory
    train_sets, evaluation_sets = _select_sets(root, options)
    genders = read_gender_column(root / "SPEAKERS.TXT", "|", column_index=1)
    train = _read_sets(root, train_sets, genders)
    evaluation = _read_sets(root, evaluation_sets, genders)
    train_speakers = {recording.speaker for recording in train}
    if common_speakers := sorted(train_speakers.intersection(recording.speaker for recording in evaluation)):
        raise InputError(
            f"the speakers {format_truncated_list(common_speakers)} are in both --train-sets and --eval-sets; "
            "choose disjoint sets"
        )
    if not train or not evaluation:
        train, evaluation = split_speakers(train + evaluation, split_options)
    return Corpus(train, build_evaluation_protocol(evaluation, trial_options))


def _select_sets(root: Path, options: LibriSpeechOptions) -> tuple[Sequence[str], Sequence[str]]:
    """Return the names of the training sets and of the evaluation sets. One of the two may be empty."""
    existing_sets = [path.name for path in sorted(root.glob("*-*")) if path.is_dir()]
    unassigned_sets = [name for name in existing_sets if name not in (*options.train_sets, *options.eval_sets)]
    train_sets = options.train_sets or [name for name in unassigned_sets if name.startswith("train-")]
    evaluation_sets = options.eval_sets or [name for name in unassigned_sets if name.startswith(("dev-", "test-"))]
    if not train_sets and not evaluation_sets:
        raise InputError(f"{root} has no set such as dev-clean; name the directory that contains SPEAKERS.TXT")
    return train_sets, evaluation_sets


def _read_sets(root: Path, set_names: Sequence[str], genders: Mapping[str, str]) -> list[Recording]:
    paths = {path.parts[-3:]: path for name in set_names for path in find_corpus_audio(root / name)}
    return list(label_recordings(paths, genders).values())
