"""The jobs that give each system its scores: from a back end, or by routing, fusing or calibrating other systems'."""

from collections.abc import Sequence
from pathlib import Path

from snrplda.backend.cosine import UNTRAINED_MODEL
from snrplda.calibration.fusion import Combiner, FusionOptions, make_linear_fusion
from snrplda.calibration.quality_aware import Calibration
from snrplda.calibration.routing import RouterOptions
from snrplda.errors import InputError, prefix_errors
from snrplda.inference.system import CalibrationNode, FusionNode
from snrplda.io import models
from snrplda.pretrained.shipped_models import CalibrationInitOptions
from snrplda.protocols.calibration_trials import CalibrationTrialOptions
from snrplda.recipe.planning.back_end_jobs import (
    BACK_END_STEPS,
    is_back_end,
    plan_back_end_scores,
    plan_trial_set,
    plan_vectors,
)
from snrplda.recipe.planning.builder import PlanBuilder
from snrplda.recipe.planning.job import Argument, Fields
from snrplda.recipe.planning.layout import CALIBRATION_TRIALS, MAIN_TRIALS
from snrplda.recipe.planning.subsets import has_calibration_speakers
from snrplda.recipe.planning.system_identity import SystemIdentity
from snrplda.runtime.conf import INPUTS_FLAG

COMBINER_STEPS = ("train_router", "train_fusion", "train_calibration")


def plan_scores(builder: PlanBuilder, system: str, trial_set_name: str, dependents: tuple[str, ...] = ()) -> Path:
    """Add the jobs that score a trial set with `system`, and return the path of its scores.

    `dependents` are the systems that are being planned and take `system` as an input, to detect a cycle.
    """
    if system in dependents:
        raise InputError(f"the system {system} is made from itself; check --{INPUTS_FLAG}")
    if back_end := _find_named_back_end(builder, system):
        plan_back_end_scores(builder, system, back_end, trial_set_name)
    else:
        step = builder.find_defining_step("system", system, (*COMBINER_STEPS, *BACK_END_STEPS))
        if step in BACK_END_STEPS:
            plan_back_end_scores(builder, system, system, trial_set_name)
        elif step == "train_calibration":
            _plan_calibrated_scores(builder, system, trial_set_name, (*dependents, system))
        else:
            _plan_fused_scores(builder, step, system, trial_set_name, (*dependents, system))
    return builder.get_scores_path(trial_set_name, system)


def plan_speaker_rescoring(builder: PlanBuilder, trial_set_name: str, experiment_dir: Path) -> None:
    """Add the job that scores the whole recordings with the final system, if that allows for several speakers."""
    system = builder.recipe.final_system
    trial_set = builder.trial_sets[trial_set_name]
    whole_dirs = trial_set.whole_dirs
    if not builder.checks_speakers or not whole_dirs:
        return
    streams = builder.system_identities[system].streams
    inputs: Fields = {
        "test_vectors": plan_vectors(builder, streams, *trial_set.test_sets) if len(streams) == 1 else "",
        "test_measures": trial_set.test_dir,
        "exp": str(experiment_dir),
        "enroll": whole_dirs[0],
        "test": whole_dirs[1],
        "raw": builder.get_scores_path(trial_set_name, system),
        "components": builder.get_scores_path(MAIN_TRIALS, system),  # the system is assembled from its upstream jobs
    }
    builder.add(
        "rescore_speakers",
        trial_set_name,
        inputs,
        {"scores": builder.get_final_scores_path(trial_set_name, system)},
        planned_options={"gender": builder.gender} if builder.gender else {},
        consulted_steps=("measure_snr",),
    )


def _find_named_back_end(builder: PlanBuilder, system: str) -> str | None:
    """Return the back end that [score_plda:`system`] --inputs names, or None if `system` is not defined that way."""
    input_names = builder.get_input_names("score_plda", system)
    if not input_names:
        return None
    if len(input_names) > 1:
        raise InputError(f"[score_plda] --{INPUTS_FLAG} names one PLDA; [train_fusion] combines several systems")
    back_end = input_names[0]
    if builder.conf.has_section("score_plda", system):
        builder.find_defining_step("system", system, ("score_plda", *COMBINER_STEPS))  # rejects a second definition
        return back_end
    if is_back_end(builder, system) and back_end != system:
        raise InputError(
            f"[score_plda] --{INPUTS_FLAG}={back_end} would score {system} with another PLDA; "
            "move it to a [score_plda:NAME] section"
        )
    return None


def _get_combiner_path(builder: PlanBuilder, system: str) -> Path:
    return builder.directory / "fusion" / f"{system}.mdl"


def _plan_fused_scores(
    builder: PlanBuilder, step: str, system: str, trial_set_name: str, dependents: tuple[str, ...]
) -> None:
    """Add the jobs of a system that `step`, train_router or train_fusion, defines."""
    input_systems = builder.get_input_names(step, system)
    if not input_systems:
        raise InputError(f"[{step}:{system}] needs --{INPUTS_FLAG}=SYSTEM,SYSTEM")
    test_dir = plan_trial_set(builder, trial_set_name).test_dir
    score_paths = [plan_scores(builder, name, trial_set_name, dependents) for name in input_systems]
    input_identities = [builder.system_identities[name] for name in input_systems]
    builder.system_identities[system] = SystemIdentity.from_inputs(step, input_identities)
    if step == "train_router":
        quality_tables = _plan_router_training(builder, system, input_systems)
    else:
        quality_tables = _plan_fusion_training(builder, system, input_systems, dependents)
    model_path = _get_combiner_path(builder, system)

    def load_fusion_node() -> FusionNode:
        return FusionNode(input_systems, models.load(model_path, Combiner))

    builder.add(
        "fuse_scores",
        f"{system}.{trial_set_name}",
        {
            "data": test_dir,
            "model": model_path,
            "systems": score_paths,
            "side": [test_dir / table for table in quality_tables],
        },
        {"scores": builder.get_scores_path(trial_set_name, system)},
        section=system,
        load_component=load_fusion_node if trial_set_name == MAIN_TRIALS else None,
    )


def _plan_router_training(builder: PlanBuilder, system: str, input_systems: tuple[str, ...]) -> tuple[str, ...]:
    """Add the train_router job, and return the names of the quality tables that the router reads."""
    if len(builder.conf.options(RouterOptions, "train_router", system).classes) != len(input_systems):
        raise InputError(f"[train_router:{system}] needs one of --classes for each of its --{INPUTS_FLAG}")
    train_dir = builder.get_data_dir("train")
    builder.add(
        "train_router",
        system,
        {"data": train_dir, "snr": train_dir / "utt2snr"},
        {"model": _get_combiner_path(builder, system)},
        section=system,
        selects_from=["train"],
    )
    return ("utt2snr",)


def _plan_fusion_training(
    builder: PlanBuilder, system: str, input_systems: tuple[str, ...], dependents: tuple[str, ...]
) -> tuple[str, ...]:
    """Add the train_fusion job, and return the names of the quality tables that the fusion reads."""
    options = builder.conf.options(FusionOptions, "train_fusion", system)
    outputs = {"model": _get_combiner_path(builder, system)}
    inputs: Fields
    if options.weights:
        with prefix_errors(f"[train_fusion:{system}]"):
            fixed_fusion = make_linear_fusion(options.weights, len(input_systems))
        inputs = {"data": "", "trials": "none", "systems": input_systems}  # placeholders: fixed weights need no data
        builder.add("train_fusion", system, inputs, outputs, section=system)
        return fixed_fusion.quality_tables

    calibration = plan_trial_set(builder, CALIBRATION_TRIALS)
    inputs = {
        "data": calibration.test_dir,
        "trials": calibration.trials_path,
        "systems": [plan_scores(builder, name, CALIBRATION_TRIALS, dependents) for name in input_systems],
        "side": [calibration.test_dir / table for table in options.quality_tables],
    }
    # Without --test-subset, make_trials draws the tests from the last set alone.
    has_test_subset = builder.conf.options(CalibrationTrialOptions, "make_trials").test_subset
    test_sets = calibration.test_sets if has_test_subset else calibration.test_sets[-1:]
    builder.add("train_fusion", system, inputs, outputs, section=system, selects_from=test_sets)
    return options.quality_tables


def _plan_calibrated_scores(
    builder: PlanBuilder, system: str, trial_set_name: str, dependents: tuple[str, ...]
) -> None:
    """Add the jobs of a system that [train_calibration:`system`] defines."""
    input_systems = builder.get_input_names("train_calibration", system)
    if len(input_systems) != 1 or not builder.recipe.simulate_conditions:
        raise InputError(f"[train_calibration:{system}] needs --{INPUTS_FLAG}=SYSTEM, and [recipe] --scenes=true")
    raw_system = input_systems[0]
    model_path = _get_combiner_path(builder, system)
    init_options = builder.conf.options(CalibrationInitOptions, "train_calibration", system)

    def plan_inputs(name: str) -> Fields:
        trial_set = plan_trial_set(builder, name)
        raw_scores_path = plan_scores(builder, raw_system, name, dependents)
        streams = builder.system_identities[raw_system].streams
        # Only an initial calibration can have a population, which measures the vectors of one stream.
        needs_vectors = init_options.initial_calibration and len(streams) == 1
        return {
            "enroll": trial_set.enrollment_dir,
            "test": trial_set.test_dir,
            "raw": raw_scores_path,
            "enroll_vectors": plan_vectors(builder, streams, *trial_set.enrollment_sets) if needs_vectors else "",
            "test_vectors": plan_vectors(builder, streams, *trial_set.test_sets) if needs_vectors else "",
            "measures": [trial_set.enrollment_dir / "utt2bandwidth", trial_set.test_dir / "utt2bandwidth"],
        }

    def load_calibration_node() -> CalibrationNode:
        return CalibrationNode(raw_system, models.load(model_path, Calibration))

    scoring_inputs = plan_inputs(trial_set_name)
    raw_identity = builder.system_identities[raw_system]
    builder.system_identities[system] = SystemIdentity.from_inputs("train_calibration", [raw_identity])
    training_inputs: dict[str, Argument | Sequence[Argument]]
    if init_options.initial_calibration and not has_calibration_speakers(builder.data_root):
        # There are no trials to train on, so the initial calibration is used unchanged.
        training_inputs = dict.fromkeys(("trials", "enroll", "test", "raw"), UNTRAINED_MODEL)
        training_inputs |= dict.fromkeys(("enroll_vectors", "test_vectors"), "")
    else:
        training_inputs = {"trials": builder.get_trials_path(CALIBRATION_TRIALS), **plan_inputs(CALIBRATION_TRIALS)}
    builder.add(
        "train_calibration",
        system,
        training_inputs,
        {"model": model_path},
        section=system,
        planned_options={"system-id": raw_identity.description},
    )
    builder.add(
        "calibrate_scores",
        f"{system}.{trial_set_name}",
        {"model": model_path, **scoring_inputs},
        {"scores": builder.get_scores_path(trial_set_name, system)},
        section=system,
        load_component=load_calibration_node if trial_set_name == MAIN_TRIALS else None,
    )
