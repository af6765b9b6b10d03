"""The jobs that train a back end and score a trial set with it. Each function also adds the jobs that it depends on."""

import logging
from pathlib import Path
from typing import NamedTuple

from snrplda.backend.cosine import UNTRAINED_MODEL, Cosine
from snrplda.backend.kinds import BACK_ENDS
from snrplda.backend.scoring import ScoreOptions
from snrplda.errors import InputError, format_suggestion
from snrplda.inference.scorer_loading import CohortOptions, read_scorer
from snrplda.inference.system import ScoringNode
from snrplda.protocols.calibration_trials import CalibrationTrialOptions
from snrplda.protocols.simulation_design import SimulationOptions
from snrplda.recipe.planning.builder import PlanBuilder, TrialSet
from snrplda.recipe.planning.job import Argument, Fields, Table
from snrplda.recipe.planning.layout import CALIBRATION_TRIALS, MAIN_TRIALS
from snrplda.recipe.planning.system_identity import SystemIdentity
from snrplda.runtime.conf import INPUTS_FLAG

log = logging.getLogger(__name__)

BACK_END_STEPS = (*filter(None, BACK_ENDS), "adapt_plda")


class _Cohort(NamedTuple):
    """The data for score normalization."""

    vectors: Argument
    data_dir: Argument
    speech_sets: tuple[str, ...]  # the set that it comes from; empty if the user supplies it or there is none


def is_back_end(builder: PlanBuilder, name: str) -> bool:
    return any(builder.conf.has_section(step, name) for step in BACK_END_STEPS)


def plan_trial_set(builder: PlanBuilder, name: str) -> TrialSet:
    """Return the trial set `name`. The calibration trials, unless they are simulated, are planned on first use."""
    if name in builder.trial_sets:
        return builder.trial_sets[name]
    has_dev = "dev" in builder.speech_sets
    augmented_dir: Argument = ""
    set_names: tuple[str, ...] = ("train",)
    if has_dev:
        set_names = ("dev",)
        if builder.conf.options(CalibrationTrialOptions, "make_trials").hold_out_fraction:
            log.info("dev calibrates, so no training speakers are held out")
    elif CALIBRATION_TRIALS in builder.speech_sets:
        set_names = ("train", CALIBRATION_TRIALS)
        augmented_dir = builder.get_data_dir(CALIBRATION_TRIALS)

    trials_path = builder.get_trials_path(name)
    output_dir = trials_path.parent
    trial_set = TrialSet(trials_path, output_dir / "enroll", output_dir / "test", set_names, set_names)
    builder.trial_sets[name] = trial_set
    output_paths = [output_dir / "fit", trials_path, trial_set.enrollment_dir, trial_set.test_dir]
    builder.add(
        "make_trials",
        "",
        {"data": builder.get_data_dir(set_names[0]), "copies": augmented_dir},
        {"out": str(output_dir), "made": output_paths},
        selects_from=set_names,
        adjusted_options={"hold-out": "0"} if has_dev else {},
    )
    return trial_set


def plan_back_end_scores(builder: PlanBuilder, system: str, back_end: str, trial_set_name: str) -> None:
    """Add the score_plda job of `system`, which scores a trial set with `back_end`."""
    trial_set = plan_trial_set(builder, trial_set_name)
    options = builder.conf.options(ScoreOptions, "score_plda", system)
    cohort_options = builder.conf.options(CohortOptions, "score_plda", system)
    model_path: Path | str
    if options.method == "cosine" and back_end in builder.recipe.streams and not is_back_end(builder, back_end):
        # The cosine of a stream's raw vectors needs no training.
        training_step = Cosine.STEP
        streams: tuple[str, ...] = (back_end,)
        training_dir = builder.get_data_dir("train")
        model_path = UNTRAINED_MODEL
    else:
        training_step, streams = _resolve_back_end(builder, back_end)
        training_dir = choose_training_dir(builder, back_end, trial_set_name)
        model_path = _plan_back_end_training(builder, back_end, training_dir)

    builder.system_identities[system] = SystemIdentity.from_back_end(builder.conf, streams, training_step, options)

    cohort_set = builder.recipe.cohort
    if cohort_set not in builder.speech_sets:
        raise InputError(f"[recipe] --cohort={cohort_set} needs the data directory {builder.data_root / cohort_set}")
    cohort = _Cohort(cohort_options.cohort, cohort_options.cohort_data, ())
    if options.norm != "none" and not cohort_options.cohort:
        if cohort_set == "dev" and trial_set_name == CALIBRATION_TRIALS and options.norm != "znorm":
            raise InputError(f"dev cannot be the cohort of {system} and calibrate it too; use --cohort=unlabelled")
        cohort_dir = training_dir if cohort_set == "train" else builder.get_data_dir(cohort_set)
        cohort = _Cohort(plan_vectors(builder, streams, cohort_set), cohort_dir, (cohort_set,))
    _check_enrollment_augmentations(builder, system, options, trial_set_name)

    measured_sets = (*trial_set.enrollment_sets, *cohort.speech_sets)
    measured_dirs = [*map(builder.get_data_dir, measured_sets), trial_set.test_dir]
    quality_tables = BACK_ENDS[training_step].QUALITIES
    inputs: Fields = {
        "cohort": cohort.vectors,
        "cohort_data": cohort.data_dir,
        "data": trial_set.test_dir,
        "model": model_path,
        "enroll": plan_vectors(builder, streams, *trial_set.enrollment_sets),
        "utt2spk": trial_set.enrollment_dir / "utt2spk",
        "test": plan_vectors(builder, streams, *trial_set.test_sets),
        "trials": trial_set.trials_path,
        "qualities": [data_dir / table for data_dir in measured_dirs for table in quality_tables],
    }

    def load_scoring_node() -> ScoringNode:
        subset = job.adjusted_options.get("cohort-subset", cohort_options.cohort_subset)
        planned_cohort = CohortOptions(str(cohort.vectors), str(cohort.data_dir), subset)
        return ScoringNode(streams, read_scorer(Path(model_path), options, planned_cohort))

    job = builder.add(
        "score_plda",
        f"{system}.{trial_set_name}",
        inputs,
        {"scores": builder.get_scores_path(trial_set_name, system)},
        section=system,
        selects_from=cohort.speech_sets,
        load_component=load_scoring_node if trial_set_name == MAIN_TRIALS else None,
    )


def _resolve_back_end(builder: PlanBuilder, name: str, dependents: tuple[str, ...] = ()) -> tuple[str, tuple[str, ...]]:
    """Return the step that trains the back end `name`, or the one that it adapts, and the streams that it takes.

    `dependents` are the adapted back ends that led here, to detect a cycle.
    """
    step = builder.find_defining_step("PLDA", name, BACK_END_STEPS)
    input_names = builder.get_input_names(step, name)
    if step == "adapt_plda":
        if len(input_names) != 1 or name in dependents:
            raise InputError(f"[adapt_plda:{name}] needs --{INPUTS_FLAG}=PLDA, naming one that is not made from it")
        return _resolve_back_end(builder, input_names[0], (*dependents, name))
    all_streams = builder.recipe.streams
    for stream in input_names:
        if stream not in all_streams:
            hint = format_suggestion(stream, all_streams)
            raise InputError(f"[{step}:{name}] takes {stream}, which [recipe] --streams lacks.{hint}")
    return step, input_names or all_streams


def choose_training_dir(builder: PlanBuilder, back_end: str, trial_set_name: str) -> Path:
    """Return the data to train `back_end` on for a trial set: without any speakers that are held out for its trials."""
    train_dir = builder.get_data_dir("train")
    if trial_set_name != CALIBRATION_TRIALS or "dev" in builder.speech_sets:
        return train_dir
    if builder.recipe.simulate_conditions:
        if not builder.conf.options(SimulationOptions, "make_scenes").hold_out_fraction:
            raise InputError(f"{back_end} would be calibrated on its own speakers; raise [make_scenes] --hold-out")
    elif not builder.conf.options(CalibrationTrialOptions, "make_trials").hold_out_fraction:
        return train_dir
    return builder.trial_sets[CALIBRATION_TRIALS].trials_path.parent / "fit"


def _plan_back_end_training(builder: PlanBuilder, name: str, training_dir: Path) -> Path:
    """Add the job that trains or adapts the back end `name`, and return the path of its model."""
    step, streams = _resolve_back_end(builder, name)
    train_dir = builder.get_data_dir("train")
    label = name if training_dir == train_dir else f"{name}.held-out"
    model_path = builder.directory / "plda" / f"{label}.mdl"
    inputs: Fields
    if builder.conf.has_section("adapt_plda", name):
        in_domain_sets = [set_name for set_name in ("unlabelled", "dev") if set_name in builder.speech_sets]
        if not in_domain_sets:
            raise InputError(f"[adapt_plda:{name}] needs in-domain speech in {builder.data_root}/unlabelled or dev")
        unadapted_name = builder.get_input_names("adapt_plda", name)[0]
        inputs = {
            "plda": _plan_back_end_training(builder, unadapted_name, training_dir),
            "vectors": plan_vectors(builder, streams, in_domain_sets[0]),
        }
        builder.add("adapt_plda", label, inputs, {"model": model_path}, section=name)
    else:
        inputs = {
            "vectors": plan_vectors(builder, streams, "train"),
            "utt2spk": training_dir / "utt2spk",
            "qualities": [train_dir / table for table in BACK_ENDS[step].QUALITIES],
        }
        builder.add(step, label, inputs, {"model": model_path}, section=name, selects_from=["train"])
    return model_path


def plan_vectors(builder: PlanBuilder, streams: tuple[str, ...], *set_names: str) -> Table:
    """Return the table of these speech sets' vectors. Those of several streams are concatenated by further jobs."""
    joint_name = "+".join(streams)
    if len(streams) > 1:
        for set_name in set_names:
            builder.add(
                "paste_vectors",
                f"{joint_name}.{set_name}",
                {"members": [builder.get_table(stream, "vectors", set_name) for stream in streams]},
                {"vectors": builder.get_table(joint_name, "vectors", set_name)},
            )
    return builder.get_table(joint_name, "vectors", *set_names)


def _check_enrollment_augmentations(
    builder: PlanBuilder, system: str, options: ScoreOptions, trial_set_name: str
) -> None:
    """Raise InputError if `system` enrolls on an augmentation that the trial set's enrollment speech lacks."""
    available: set[str] = set()
    for set_name in builder.trial_sets[trial_set_name].enrollment_sets:
        available.update(builder.speech_sets[set_name].predict_table_values("utt2copy") or ())
    missing = [augmentation for augmentation in options.enrollment_augmentations if augmentation not in available]
    if not missing:
        return
    is_calibration = trial_set_name == CALIBRATION_TRIALS
    remedy = "--train-copies, from which it is calibrated" if is_calibration else "--enroll-copies"
    raise InputError(f"the system {system} enrols on the copy {missing[0]}; add that to [recipe] {remedy}")
