"""The jobs that make the data directories which all later jobs read."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from snrplda.augmentation.pipeline import AugmentOptions
from snrplda.errors import InputError
from snrplda.pretrained.shipped_models import DetectorOptions, open_detector
from snrplda.protocols.simulation_design import SimulationOptions
from snrplda.recipe.planning.builder import PlanBuilder, TrialSet
from snrplda.recipe.planning.layout import CALIBRATION_TRIALS, MAIN_TRIALS
from snrplda.recipe.planning.subsets import AUGMENTATION_STEPS, SpeechSet
from snrplda.runtime.conf import INPUTS_FLAG, Conf
from snrplda.vad.speech_detector import SpeechDetector

_NOISE_STEPS = ("add_noise", "augment")


def plan_speech_sets(builder: PlanBuilder) -> None:
    """Add the jobs that make every speech set, and fill in `builder.speech_sets` and `builder.trial_sets`."""
    recipe = builder.recipe
    # The "whole" directories have the recordings before speech detection and segmentation.
    whole_train_dir = builder.input_root / "train"
    whole_enrollment_dir = _plan_degradation(builder, "enroll")
    whole_test_dir = _plan_degradation(builder, "test")
    train_dir = _plan_speech_detection(builder, "train", whole_train_dir)
    enrollment_dir = _plan_speech_detection(builder, "enroll", whole_enrollment_dir)
    test_dir = _plan_speech_detection(builder, "test", whole_test_dir)

    _plan_speech_set(builder, "train", _plan_segmentation(builder, train_dir), recipe.train_augmentations)
    _plan_speech_set(builder, "enroll", enrollment_dir, recipe.enrollment_augmentations)
    _plan_speech_set(builder, "test", test_dir)
    for set_name, augmentations in (("dev", recipe.train_augmentations), ("unlabelled", ())):
        if (builder.data_root / set_name).is_dir():
            source_dir = _plan_speech_detection(builder, set_name, builder.input_root / set_name)
            _plan_speech_set(builder, set_name, source_dir, augmentations)

    whole_dirs = (whole_enrollment_dir, whole_test_dir)
    _register_trial_set(builder, MAIN_TRIALS, builder.input_root / "trials", "enroll", "test", whole_dirs)
    for duration_name in recipe.duration_names:
        _plan_duration_variant(builder, duration_name, enrollment_dir, test_dir)
    for augmentation in recipe.test_variants:
        _plan_test_variant(builder, augmentation, whole_enrollment_dir, whole_test_dir)

    if recipe.simulate_conditions:
        _plan_simulated_trials(builder)
    elif recipe.calibration_augmentations and "dev" not in builder.speech_sets:
        # From unsegmented recordings, so that their durations vary.
        _plan_speech_set(builder, CALIBRATION_TRIALS, train_dir, recipe.calibration_augmentations)


def _get_intermediate_dir(builder: PlanBuilder, name: str) -> Path:
    """Return the path of a data directory that only feeds a speech set."""
    return builder.directory / "copies" / name


def _plan_degradation(builder: PlanBuilder, set_name: str) -> Path:
    """Return the user's data directory `set_name`, or with --degrade its degraded version."""
    source_dir = builder.input_root / set_name
    if not builder.recipe.degradation:
        return source_dir
    output_dir = _get_intermediate_dir(builder, f"degraded-{set_name}")
    _plan_augmentation(builder, builder.recipe.degradation, source_dir, output_dir)
    return output_dir


def _plan_speech_detection(builder: PlanBuilder, label: str, source_dir: Path, output_dir: Path | None = None) -> Path:
    """Return `source_dir`, or with --speech-only the directory that has only its speech."""
    if not builder.recipe.speech_only:
        return source_dir
    output_dir = output_dir or _get_intermediate_dir(builder, f"speech-{label}")
    builder.add(
        "keep_speech",
        label,
        {"data": source_dir},
        {"out": output_dir},
        planned_options=builder.storage_settings,
        load_component=partial(_load_detector, builder.conf),
    )
    return output_dir


def _load_detector(conf: Conf) -> SpeechDetector:
    return open_detector(conf.options(DetectorOptions, "keep_speech").detector)


def _plan_segmentation(builder: PlanBuilder, train_dir: Path) -> Path:
    """Return `train_dir`, or with --piece-seconds the directory of its segments."""
    if not builder.recipe.segment_seconds:
        return train_dir
    output_dir = _get_intermediate_dir(builder, "pieces")
    options = {"seconds": f"{builder.recipe.segment_seconds:g}"}
    builder.add("split_recordings", "train", {"data": train_dir}, {"out": output_dir}, planned_options=options)
    return output_dir


def _plan_duration_variant(builder: PlanBuilder, duration_name: str, enrollment_dir: Path, test_dir: Path) -> None:
    """Add the trial set whose enrollment and test speech are truncated to a duration, such as "10s"."""
    enrollment_set = f"enroll-{duration_name}"
    test_set = f"test-{duration_name}"
    short_enrollment_dir = _get_intermediate_dir(builder, enrollment_set)
    short_test_dir = builder.get_data_dir(test_set)
    options = {"seconds": duration_name.removesuffix("s")}
    for source_dir, output_dir in ((enrollment_dir, short_enrollment_dir), (test_dir, short_test_dir)):
        builder.add("cut_speech", output_dir.name, {"data": source_dir}, {"out": output_dir}, planned_options=options)

    trials_path = builder.get_trials_path(duration_name)
    inputs = {"trials": builder.input_root / "trials", "enroll": short_enrollment_dir, "test": short_test_dir}
    builder.add("restrict_trials", duration_name, inputs, {"out": trials_path})
    # If the recordings are too short for any trial, the later jobs for this duration are skipped.
    for output_dir in (short_enrollment_dir, short_test_dir):
        builder.required_trial_lists[output_dir] |= {trials_path}
    _plan_speech_set(builder, enrollment_set, short_enrollment_dir, builder.recipe.enrollment_augmentations)
    _register_trial_set(builder, duration_name, trials_path, enrollment_set, test_set)


def _plan_test_variant(
    builder: PlanBuilder, augmentation: str, whole_enrollment_dir: Path, whole_test_dir: Path
) -> None:
    """Add the trial set whose test speech has `augmentation` applied."""
    test_set = f"test-{augmentation}"
    test_dir = builder.get_data_dir(test_set)
    augmented_dir = _get_intermediate_dir(builder, test_set) if builder.recipe.speech_only else test_dir
    _plan_augmentation(builder, augmentation, whole_test_dir, augmented_dir)
    _plan_speech_detection(builder, test_set, augmented_dir, test_dir)
    whole_dirs = (whole_enrollment_dir, augmented_dir)
    _register_trial_set(builder, augmentation, builder.input_root / "trials", "enroll", test_set, whole_dirs)


def _plan_simulated_trials(builder: PlanBuilder) -> None:
    """Add calibration trials in simulated conditions, whose speech is then processed like the user's."""
    has_dev = "dev" in builder.speech_sets
    holds_out_speakers = not has_dev and builder.conf.options(SimulationOptions, "make_scenes").hold_out_fraction > 0
    source_set = "dev" if has_dev else "train"
    wav_scp = builder.data_root / source_set / "wav.scp"
    if not wav_scp.exists() and wav_scp.with_name("utt2spk").exists():
        raise InputError(f"[recipe] --scenes needs audio, and there is no {wav_scp}; [train_fusion] calibrates vectors")

    trials_path = builder.get_trials_path(CALIBRATION_TRIALS)
    output_dir = trials_path.parent
    output_paths = [output_dir / "enroll", output_dir / "test", trials_path]
    if holds_out_speakers:
        output_paths.append(output_dir / "fit")
    builder.add(
        "make_scenes",
        "",
        {
            "data": builder.input_root / source_set,
            "noise": builder.data_root / "noise",
            "train": builder.get_data_dir("train") if holds_out_speakers else "",
        },
        {"out": str(output_dir), "made": output_paths},
        adjusted_options={"hold-out": "0"} if has_dev else {},
    )

    enrollment_set = f"enroll-{CALIBRATION_TRIALS}"
    enrollment_dir = _plan_speech_detection(builder, enrollment_set, output_dir / "enroll")
    _plan_speech_set(builder, enrollment_set, enrollment_dir, builder.recipe.enrollment_augmentations)
    test_set = f"test-{CALIBRATION_TRIALS}"
    test_dir = _plan_speech_detection(builder, test_set, output_dir / "test")
    _plan_speech_set(builder, test_set, test_dir)
    _register_trial_set(builder, CALIBRATION_TRIALS, trials_path, enrollment_set, test_set)


def _register_trial_set(
    builder: PlanBuilder,
    name: str,
    trials_path: Path,
    enrollment_set: str,
    test_set: str,
    whole_dirs: tuple[Path, Path] | None = None,
) -> None:
    builder.speech_sets.setdefault(test_set, SpeechSet(builder.data_root / "test"))
    builder.trial_sets[name] = TrialSet(
        trials_path,
        builder.get_data_dir(enrollment_set),
        builder.get_data_dir(test_set),
        (enrollment_set,),
        (test_set,),
        whole_dirs,
    )


def _plan_speech_set(
    builder: PlanBuilder, set_name: str, source_dir: Path, augmentations: tuple[str, ...] = ()
) -> None:
    """Add the speech set that combines `source_dir` with its augmented versions.

    The calibration set has only the augmented versions, since the originals are in the training set.
    """
    augmented_dirs: dict[str, Path] = {}
    allows_chaining = augmentations == builder.recipe.train_augmentations
    for augmentation in augmentations:
        step = builder.find_defining_step("copy", augmentation, AUGMENTATION_STEPS)
        input_names = builder.get_input_names(step, augmentation)
        if not input_names:
            input_dir = source_dir
        elif allows_chaining and len(input_names) == 1 and input_names[0] in augmented_dirs:
            input_dir = augmented_dirs[input_names[0]]
        else:
            raise InputError(
                f"[{step}:{augmentation}] --{INPUTS_FLAG}={','.join(input_names)} must name one copy that stands "
                "before it in --train-copies"
            )
        augmented_dirs[augmentation] = _get_intermediate_dir(builder, f"{set_name}.{augmentation}")
        _plan_augmentation(builder, augmentation, input_dir, augmented_dirs[augmentation], set_name)

    has_originals = set_name != CALIBRATION_TRIALS
    members = [source_dir] if has_originals else []
    members += augmented_dirs.values()
    builder.add("combine_data_dirs", set_name, {"members": members}, {"out": builder.get_data_dir(set_name)})
    source_set = set_name.partition("-")[0] if has_originals else "train"
    builder.speech_sets[set_name] = SpeechSet(builder.data_root / source_set, augmentations, has_originals)


def _plan_augmentation(
    builder: PlanBuilder, augmentation: str, source_dir: Path, output_dir: Path, joined_set: str = ""
) -> None:
    """Add the job that the section [STEP:`augmentation`] describes.

    With `joined_set`, the output joins the originals in that speech set, and gets new utterance ids. Without it, the
    output replaces the originals and keeps their ids.
    """
    step = builder.find_defining_step("copy", augmentation, AUGMENTATION_STEPS)
    is_enrollment = joined_set.startswith("enroll")
    if is_enrollment and step not in _NOISE_STEPS:
        raise InputError(f"[{step}:{augmentation}] is in --enroll-copies, which takes only add_noise and augment")
    load_component: Callable[[], AugmentOptions] | None = None
    if is_enrollment or not joined_set:
        augment_options = _read_trial_augmentation(builder, step, augmentation)
        if joined_set == "enroll":
            load_component = partial(replace, augment_options, portable=True)

    inputs = {"data": source_dir}
    planned_options = {}
    if joined_set:
        planned_options["copy-name"] = augmentation
    if is_enrollment:
        planned_options["portable"] = "true"
    if step in _NOISE_STEPS:
        inputs["noise"] = builder.data_root / "noise"
        planned_options |= builder.storage_settings
    builder.add(
        step,
        output_dir.name,
        inputs,
        {"out": output_dir},
        section=augmentation,
        planned_options=planned_options,
        load_component=load_component,
    )


def _read_trial_augmentation(builder: PlanBuilder, step: str, augmentation: str) -> AugmentOptions:
    """Return the options of an augmentation of enrollment or test speech, which must keep all utterances and voices."""
    options = builder.conf.options(AugmentOptions, step, augmentation)
    if step == "cut_speech":
        raise InputError(f"[cut_speech:{augmentation}] would drop tests that the trials need; use [recipe] --durations")
    max_utterances = builder.conf.get_settings(step, augmentation).get("max-utterances")
    limits_utterances = max_utterances is not None and max_utterances.text != "0"
    if options.speed != 1 or limits_utterances or builder.get_input_names(step, augmentation):
        raise InputError(
            f"[{step}:{augmentation}] is applied to enrolment or test speech, "
            "so it takes no --speed, --max-utterances or --inputs"
        )
    return options
