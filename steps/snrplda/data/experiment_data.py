"""Validating the whole directory that `run.sh --data` reads."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from snrplda.arrays import Mapper, map_serially
from snrplda.data.evaluation_groups import find_extra_trial_lists
from snrplda.data.noise_sources import list_noises
from snrplda.data.overlaps import describe_overlaps
from snrplda.data.validation import (
    REPAIR_ADVICE,
    DataDirContents,
    ValidationErrors,
    find_missing_audio,
    inspect_data_dir,
)
from snrplda.errors import InputError, make_missing_ids_error
from snrplda.io.audio import AudioOptions
from snrplda.io.input_files import read_text_lines
from snrplda.io.trial_lists import read_subset_rows, read_trials
from snrplda.trials import Trials

SYNTHETIC_MARKER = "synthetic"  # a file that marks the corpus as generated
WARNINGS_FILENAME = "caveats"  # its lines begin every report on this data


class DataCheckResult(NamedTuple):
    warnings: list[str]
    is_synthetic: bool


def check_experiment_data(
    data_root: Path,
    needs_noise: bool = False,
    needs_train: bool = True,
    audio_options: AudioOptions | None = None,
    mapper: Mapper = map_serially,
) -> DataCheckResult:
    """Return the warnings about valid data, or raise one InputError that lists all of its errors."""
    if not data_root.is_dir():
        raise InputError(f"{data_root} is not a directory; expected one with train, enroll, test and trials")
    errors = ValidationErrors()
    contents_by_set = {
        name: inspect_data_dir(data_root / name, errors, needs_speakers=name != "unlabelled")
        for name in _list_set_names(data_root, needs_train)
    }

    trials = None
    with errors.collect_exceptions():
        trials = read_trials(data_root / "trials")
        _check_trials(trials, contents_by_set["enroll"], contents_by_set["test"], data_root / "trials", errors)
    for path in find_extra_trial_lists(data_root):
        with errors.collect_exceptions():
            if trials:
                read_subset_rows(path, trials)
            else:
                read_trials(path)

    noise_path = data_root / "noise"
    noise_sources = {}
    if needs_noise or noise_path.exists():
        with errors.collect_exceptions():
            noise_sources = {noise.id: noise.source for noise in list_noises(noise_path)}
            missing_ids = find_missing_audio(noise_sources)
            errors.extend_truncated(
                [f"{noise_path}: {key}: there is no file {noise_sources[key]}" for key in missing_ids]
            )

    errors.raise_if_any(data_root, REPAIR_ADVICE)
    assert trials
    warnings = []
    if (data_root / WARNINGS_FILENAME).is_file():
        warnings = [line for _, line in read_text_lines(data_root / WARNINGS_FILENAME)]
    warnings.extend(describe_overlaps(contents_by_set, trials, noise_sources, audio_options or AudioOptions(), mapper))
    return DataCheckResult(warnings, (data_root / SYNTHETIC_MARKER).exists())


def _list_set_names(data_root: Path, needs_train: bool) -> list[str]:
    """Return the names of the data directories that are required, or are optional and present."""
    names = []
    if needs_train or any(path.stat().st_size for path in data_root.glob("train/*.scp")):
        names.append("train")
    names += ["enroll", "test"]
    names += [name for name in ("dev", "unlabelled") if (data_root / name).exists()]
    return names


def _check_trials(
    trials: Trials, enrollment: DataDirContents, test: DataDirContents, trials_path: Path, errors: ValidationErrors
) -> None:
    def check_ids(id_type: str, requested_ids: Sequence[str], known_ids: Collection[str], location: object) -> None:
        if known_ids and (missing_ids := [key for key in requested_ids if key not in known_ids]):
            errors.append(f"{trials_path}: {make_missing_ids_error(id_type, missing_ids, location, known_ids)}")

    enrolled_speakers = dict.fromkeys(enrollment.get_rows("utt2spk").values())
    check_ids("model", trials.model_ids, enrolled_speakers, f"the speakers of {enrollment.path}/utt2spk")
    check_ids("test", trials.test_ids, test.utterances, test.path / test.utterance_table_name)
    if trials.labels is not None and trials.is_target.sum() in (0, len(trials)):
        missing_label = "nontarget" if trials.is_target[0] else "target"
        errors.append(
            f"{trials_path} has no {missing_label} trials, so there is no error rate; add some, or remove the labels"
        )
