"""The jobs that compute the quality measures, such as utt2snr, that other jobs read."""

from pathlib import Path

from snrplda.errors import InputError
from snrplda.io.datadir import CLEAN_LABEL
from snrplda.quality.measures import QUALITY_MEASURE_NAMES
from snrplda.recipe.planning.builder import PlanBuilder
from snrplda.recipe.planning.layout import CALIBRATION_TRIALS


def plan_quality_measures(builder: PlanBuilder) -> None:
    """Add a measure_snr job for each data directory that needs one. Without audio, the user's own tables are used."""
    input_paths = {path for job in builder.jobs.values() for path in job.input_paths}
    required_dirs = {path.parent for path in input_paths if path.name in QUALITY_MEASURE_NAMES}
    if builder.recipe.measure_snr:
        reported_sets = [name for name in builder.speech_sets if name in ("train", "dev") or name.startswith("test")]
        required_dirs.update(map(builder.get_data_dir, reported_sets))

    # By job label: a data directory, and the user's directory that it is derived from.
    candidates = {
        name: (builder.get_data_dir(name), speech_set.source_dir) for name, speech_set in builder.speech_sets.items()
    }
    calibration = builder.trial_sets.get(CALIBRATION_TRIALS)
    if calibration and not builder.recipe.simulate_conditions:
        parent_dir, source_dir = candidates[calibration.test_sets[0]]
        candidates[f"{CALIBRATION_TRIALS}-test"] = (calibration.test_dir, source_dir)
        if calibration.test_dir in required_dirs and parent_dir in required_dirs:
            # The calibration tests inherit the measures of the speech sets that they are drawn from.
            required_dirs.remove(calibration.test_dir)
            required_dirs.update(map(builder.get_data_dir, calibration.test_sets))

    for label, (data_dir, source_dir) in candidates.items():
        if data_dir not in required_dirs:
            continue
        if _will_have_audio(source_dir):
            # A calibration does not ask for an enrollment set's first table, and needs only its originals measured.
            needs_only_originals = label.startswith("enroll") and data_dir / QUALITY_MEASURE_NAMES[0] not in input_paths
            builder.add(
                "measure_snr",
                label,
                {"data": data_dir},
                {table: data_dir / table for table in QUALITY_MEASURE_NAMES},
                planned_options={"subset": f"utt2copy={CLEAN_LABEL}"} if needs_only_originals else {},
            )
        elif not (source_dir / "utt2snr").exists() and not builder.recipe.measure_snr:
            raise InputError(f"the conf needs the SNRs of {source_dir}, which has no audio; give it a table utt2snr")


def _will_have_audio(source_dir: Path) -> bool:
    """Return whether `source_dir` has audio. One that does not exist yet will be prepared from audio."""
    return (source_dir / "wav.scp").exists() or not source_dir.exists()
