"""The options of the steps that a plan uses: validated before a run, and written out to record it."""

import runpy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

from snrplda.augmentation.radio_channels import RadioChannel
from snrplda.errors import InputError, format_suggestion, prefix_errors
from snrplda.installation import ROOT
from snrplda.io.audio import AudioOptions
from snrplda.io.tables import is_specifier
from snrplda.options import format_value, get_flag_name, parse_value
from snrplda.pretrained.shipped_models import PRETRAINED
from snrplda.recipe.plan import Plan
from snrplda.recipe.planning.back_end_jobs import BACK_END_STEPS
from snrplda.recipe.planning.job import Job
from snrplda.recipe.planning.recipe_options import RecipeOptions
from snrplda.recipe.planning.scoring_jobs import COMBINER_STEPS
from snrplda.recipe.planning.subsets import AUGMENTATION_STEPS
from snrplda.runtime.conf import INPUTS_FLAG, Conf, Setting, check_option_names, format_setting, split_gender
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.machine import get_package_versions
from snrplda.runtime.step import Step

SHARED_SECTIONS: dict[str, Any] = {
    "recipe": RecipeOptions,
    "jobs": Jobs,
    "audio": AudioOptions,
    "channel": RadioChannel,
}
_STEPS_WITH_INPUTS = (*AUGMENTATION_STEPS, *BACK_END_STEPS, *COMBINER_STEPS, "score_plda")
_CORPUS_STEPS = ("prepare_folder", "make_synthetic_corpus")
# No other job reads the sections of these steps, and the plan reads only their structural options.
_STEPS_WITH_GENDER_OPTIONS = ("train_ubm", "train_extractor", "train_plda", "train_router", "train_fusion")
_STRUCTURAL_FLAGS = (INPUTS_FLAG, "classes", "difficulty", "method", "side-info", "subset")
_INPUT_FILE_FLAGS = ("adapter", "cohort", "cohort-data", "detector", "genders", "noise", "projection", "start")


@cache
def load_step(path: Path) -> Step:
    """Return the command-line interface of the script at `path`, without running its `main`."""
    script = runpy.run_path(str(path))
    return Step(script["main"], path.stem, script["__doc__"])


def find_step_scripts() -> dict[str, Path]:
    """Return the programs that a conf can have a section for, by name."""
    paths = [*sorted((ROOT / "steps").glob("*.py")), *(ROOT / "local" / f"{name}.py" for name in _CORPUS_STEPS)]
    return {path.stem: path for path in paths}


def get_option_classes(step_name: str) -> Sequence[Any]:
    """Return the options dataclasses of a step's script; none if there is no such script."""
    path = ROOT / ("local" if step_name in _CORPUS_STEPS else "steps") / f"{step_name}.py"
    return load_step(path).option_classes if path.is_file() else ()


def check_section_names(conf: Conf) -> None:
    """Raise InputError for a section of no step, a misplaced --inputs or gender, or an unknown [recipe] option."""
    known_steps = [*SHARED_SECTIONS, *find_step_scripts()]
    for heading, settings in conf.sections.items():
        step_name = heading.partition(":")[0]
        if step_name not in known_steps:
            cause = f"the heading [{heading}] names no step" if heading else "the recipe's conf needs [step] headings"
            raise InputError(f"{cause}.{format_suggestion(step_name, known_steps)}")
        if INPUTS_FLAG in settings and step_name not in _STEPS_WITH_INPUTS:
            location = settings[INPUTS_FLAG].location
            raise InputError(f"{location}: [{step_name}] takes no --{INPUTS_FLAG}; remove the line")
        for flag, setting in settings.items():
            name, gender = split_gender(flag)
            if gender and (step_name not in _STEPS_WITH_GENDER_OPTIONS or name in _STRUCTURAL_FLAGS):
                raise InputError(
                    f"{setting.location}: --{name} of [{step_name}] cannot differ by gender; remove :{gender}"
                )
    check_option_names(conf.get_settings("recipe"), [RecipeOptions])


def render_full_settings(plan: Plan) -> str:
    """Return the plan's conf with its includes and defaults written out. Raises InputError for any invalid setting."""
    used_steps = get_used_sections(plan)
    steps = {name: load_step(path) for name, path in find_step_scripts().items() if name in used_steps}
    option_classes = {heading: [options_class] for heading, options_class in SHARED_SECTIONS.items()}
    option_classes |= {name: step.option_classes for name, step in steps.items()}
    lines = [f"# {package} {version}" for package, version in get_package_versions().items()]
    for heading in dict.fromkeys((*option_classes, *plan.conf.sections)):
        values = _expand_section(plan.conf, heading, option_classes)
        lines += ["", f"[{heading}]"]
        flags = sorted(values, key=lambda flag: split_gender(flag)[1])  # a later --flag would replace --flag:f
        lines += [format_setting(flag, values[flag]) for flag in flags]
    for job in plan.jobs:
        if job.step_name in steps:
            _check_job_options(plan.conf, job, steps[job.step_name])
            _check_input_files(plan, job)
    return "\n".join(lines) + "\n"


def get_used_sections(plan: Plan) -> dict[str, list[str]]:
    """Return, for each step whose settings a job reads, the distinct section names; "" stands for plain [step]."""
    section_names = defaultdict[str, list[str]](list)
    for job in plan.jobs:
        for step_name in (job.step_name, *job.consulted_steps):
            if job.section not in section_names[step_name]:
                section_names[step_name].append(job.section)
    return dict(section_names)


def _expand_section(conf: Conf, heading: str, classes_by_step: Mapping[str, Sequence[Any]]) -> dict[str, str]:
    """Return {flag: text} for a section: its stated values, normalized, and for a plain [step] also the defaults.

    A section of a step that is not in `classes_by_step` is returned as it is stated, without validation.
    """
    step_name = heading.partition(":")[0]
    stated = conf.sections.get(heading, {})
    values = {flag: setting.text for flag, setting in stated.items()}
    if step_name not in classes_by_step:
        return values
    option_classes = classes_by_step[step_name]
    check_option_names(stated, option_classes, also=[INPUTS_FLAG])
    derived = conf.derive_settings(step_name, "", option_classes)
    for options_class in option_classes:
        shows_defaults = heading == step_name == getattr(options_class, "SECTION", step_name)
        for option_field in fields(options_class):
            flag = get_flag_name(option_field)
            if flag in stated:
                with prefix_errors(stated[flag].location):
                    values[flag] = format_value(parse_value(option_field, stated[flag].text))
            elif shows_defaults and flag not in derived:
                values[flag] = format_value(option_field.default)
    return values


def _check_job_options(conf: Conf, job: Job, step: Step) -> None:
    """Raise InputError if the conf sets an option that the plan sets for `job`, or if `step` rejects its options."""
    planned_values = {name.replace("_", "-"): tokens[0] for name, tokens in job.arguments.items() if tokens}
    planned_values |= job.planned_options
    for flag, setting in conf.get_settings(job.step_name, job.section).items():
        if flag in planned_values and flag in step.fields_by_flag:
            default = format_value(step.fields_by_flag[flag].default)
            if setting.text not in (planned_values[flag], default):
                raise InputError(f"{setting.location}: the recipe sets --{flag} of {job.name} itself; remove the line")
    heading = f"{job.step_name}:{job.section}" if job.section else job.step_name
    planned_settings = {flag: Setting(text, "the plan") for flag, text in job.planned_options.items()}
    for flag, setting in conf.get_settings(job.step_name, job.section).items():
        name, gender = split_gender(flag)
        if gender and job.adjusted_options.get(name) == setting.text:
            planned_settings[name] = setting
    with prefix_errors(f"[{heading}]"):
        step.build_options(conf, job.section, planned_settings)


def _check_input_files(plan: Plan, job: Job) -> None:
    """Raise InputError if an option of `job` names a file that neither exists nor is written by the plan."""
    for flag, setting in plan.conf.get_settings(job.step_name, job.section).items():
        name = setting.text.partition(":")[2].strip() if is_specifier(setting.text) else setting.text
        if flag in _INPUT_FILE_FLAGS and name not in ("", PRETRAINED) and not name.endswith("|"):
            path = Path(name).resolve()
            if not path.exists() and not plan.find_producer(path):
                raise InputError(f"{setting.location}: --{flag}={setting.text}: there is no file {path}")


def find_likely_typos(plan: Plan) -> Iterator[str]:
    """Yield a warning for each unused [step:name] that looks like a mistake.

    Unused sections are allowed, since a conf may include more than it needs.
    """
    used_sections = get_used_sections(plan)
    for heading in plan.conf.sections:
        step_name, _, name = heading.partition(":")
        used_names = used_sections.get(step_name, [])
        if not name or name in used_names:
            continue
        if used_names == [""]:
            yield f"nothing uses [{heading}]; the recipe reads only [{step_name}]."
        elif not plan.builders[0].get_input_names(step_name, name):
            names_without_section = [used for used in used_names if not plan.conf.has_section(step_name, used)]
            if hint := format_suggestion(name, names_without_section):
                yield f"nothing uses [{heading}].{hint}"
