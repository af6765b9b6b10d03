"""run.sh's --set, which overrides options of the conf for one run."""

import logging
import re
from argparse import ArgumentTypeError
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from snrplda.errors import InputError, format_suggestion
from snrplda.recipe.execution.settings import SHARED_SECTIONS, find_step_scripts, get_option_classes, get_used_sections
from snrplda.recipe.plan import Plan
from snrplda.recipe.planning.back_end_jobs import BACK_END_STEPS
from snrplda.runtime.conf import INPUTS_FLAG, NAME_PATTERN, Conf, Setting, check_option_names, split_gender
from snrplda.runtime.section_names import get_stream_names

log = logging.getLogger(__name__)

_OVERRIDE = re.compile(rf"(\w+(?::{NAME_PATTERN})?)\.([\w-]+(?::[fm])?)=(.*)", re.ASCII)


class Override(NamedTuple):
    heading: str
    flag: str
    text: str


def parse_override(argument: str) -> Override:
    if not (match := _OVERRIDE.fullmatch(argument)):
        raise ArgumentTypeError(f"{argument}: expected STEP[:NAME].OPTION=VALUE, such as train_plda.lda-dim=10")
    return Override(match[1], match[2].replace("_", "-").lower(), match[3].strip())


def apply_overrides(conf: Conf, overrides: Sequence[Override]) -> None:
    """Change `conf` as run.sh's --set asks."""
    for heading, flag, text in overrides:
        location = f"--set {heading}.{flag}"
        step_name, _, name = heading.partition(":")
        known_names = _list_section_names(conf, step_name)
        if name and name not in known_names:
            raise InputError(f"{location}: the conf has no [{heading}].{format_suggestion(name, known_names)}")
        if step_name in find_step_scripts():
            check_option_names({flag: Setting(text, location)}, get_option_classes(step_name), also=[INPUTS_FLAG])
        conf.add_setting(heading, flag, Setting(text, location))
        for section_name in [] if name else conf.get_section_names(step_name):
            if split_gender(flag)[0] in conf.sections[f"{step_name}:{section_name}"]:
                log.warning("%s does not apply to [%s:%s], which has its own value", location, step_name, section_name)


def _list_section_names(conf: Conf, step_name: str) -> list[str]:
    """Return the names of the step's sections, and those that need no heading: streams, and back ends to score."""
    step_names = (*BACK_END_STEPS, "score_plda") if step_name == "score_plda" else (step_name,)
    return [*(name for step in step_names for name in conf.get_section_names(step)), *get_stream_names(conf)]


def find_unused_overrides(plan: Plan, overrides: Sequence[Override]) -> Iterator[str]:
    """Yield a warning for each --set of a step or a gender that the plan lacks."""
    used_steps = {*get_used_sections(plan), *SHARED_SECTIONS}
    for heading, flag, _ in overrides:
        if heading.partition(":")[0] not in used_steps:
            yield f"--set {heading}.{flag} has no effect, since this experiment does not run that step"
        elif split_gender(flag)[1] and not plan.recipe.gender_dependent:
            yield f"--set {heading}.{flag} has no effect without [recipe] --gender-dependent"
