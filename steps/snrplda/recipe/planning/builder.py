"""Collecting the jobs for all speakers, or for one gender, and naming their files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from snrplda.errors import InputError, format_suggestion
from snrplda.recipe.planning.job import Fields, Job, Table, list_paths
from snrplda.recipe.planning.recipe_options import RecipeOptions
from snrplda.recipe.planning.subsets import SpeechSet, adjust_subsets
from snrplda.recipe.planning.system_identity import SystemIdentity
from snrplda.runtime.conf import INPUTS_FLAG, Conf, split_gender, split_list
from snrplda.streams.external import ExternalStream
from snrplda.streams.interface import Stream
from snrplda.streams.kinds import get_stream_class


class TrialSet(NamedTuple):
    trials_path: Path
    enrollment_dir: Path
    test_dir: Path
    enrollment_sets: tuple[str, ...]  # the speech sets that have the vectors of enrollment_dir
    test_sets: tuple[str, ...]  # the speech sets that have the vectors of test_dir
    whole_dirs: tuple[Path, Path] | None = None  # the enrollment and test recordings, before speech detection


@dataclass
class PlanBuilder:
    conf: Conf
    recipe: RecipeOptions
    directory: Path  # receives the working files
    data_root: Path  # the experiment's data, for all genders
    gender: str = ""
    jobs: dict[str, Job] = field(default_factory=dict)  # by name
    speech_sets: dict[str, SpeechSet] = field(default_factory=dict)  # the data directories that get vectors
    trial_sets: dict[str, TrialSet] = field(default_factory=dict)
    system_identities: dict[str, SystemIdentity] = field(default_factory=dict)  # of the systems planned so far
    # By output path: the trial lists that a job which reads that path inherits as requirements.
    required_trial_lists: dict[Path, frozenset[Path]] = field(default_factory=dict)

    @property
    def input_root(self) -> Path:
        """The directory with this gender's subset of `data_root`; `data_root` itself if there is no gender."""
        return self.directory / "input" if self.gender else self.data_root

    @property
    def storage_settings(self) -> dict[str, str]:
        """The option that makes a step augment on the fly, if the conf asks for that.

        An external extractor always gets audio files, which it reads much faster.
        """
        if self.recipe.augmentation_storage == "recipe" and not self.get_stream_names(ExternalStream):
            return {"store": "recipe"}
        return {}

    @property
    def checks_speakers(self) -> bool:
        """Whether the final system looks for further speakers, provided that its calibration has enough of them."""
        is_calibration = self.conf.has_section("train_calibration", self.recipe.final_system)
        return is_calibration and self.recipe.speaker_handling != "one" and not self.get_stream_names(ExternalStream)

    def get_stream_names(self, stream_class: type[Stream]) -> list[str]:
        return [name for name in self.recipe.streams if get_stream_class(self.conf, name) is stream_class]

    def get_data_dir(self, name: str) -> Path:
        return self.directory / "data" / name

    def get_table(self, stream: str, content: str, *set_names: str) -> Table:
        """Return the table of a stream's `content`, such as "vectors", for these speech sets together."""
        return Table(tuple(self.directory / "streams" / stream / f"{name}.{content}" for name in set_names))

    def get_stream_model_path(self, stream: str, name: str) -> Path:
        return self.directory / "streams" / stream / f"{name}.mdl"

    def get_trials_path(self, trial_set: str) -> Path:
        return self.directory / "trials" / trial_set / "trials"

    def get_scores_path(self, trial_set: str, system: str) -> Path:
        return self.directory / "trials" / trial_set / "scores" / system

    def get_final_scores_path(self, trial_set: str, system: str) -> Path:
        """Return the path of the scores to publish, which for the final system may allow for several speakers."""
        if system == self.recipe.final_system and self.checks_speakers and self.trial_sets[trial_set].whole_dirs:
            return self.directory / "trials" / trial_set / "speaker_scores"
        return self.get_scores_path(trial_set, system)

    def add(
        self,
        step_name: str,
        label: str,
        inputs: Fields,
        outputs: Fields,
        *,
        section: str = "",
        selects_from: Sequence[str] = (),
        planned_options: Mapping[str, str] | None = None,
        adjusted_options: Mapping[str, str] | None = None,
        consulted_steps: tuple[str, ...] = (),
        load_component: Callable[[], object] | None = None,
    ) -> Job:
        """Add the job STEP_NAME.LABEL.GENDER, unless it exists already, and return it.

        `selects_from` names the speech sets that the subset options in the job's section select from. They are
        validated against those sets, and the quality measures that they use become inputs. For the rest, see Job.
        """
        name = ".".join(filter(None, (step_name, label, self.gender)))
        if name in self.jobs:
            return self.jobs[name]
        adjusted_subsets: dict[str, str] = {}
        if selects_from:
            settings = self.conf.track_settings(step_name, section)
            speech_sets = [self.speech_sets[set_name] for set_name in selects_from]
            adjusted_subsets, quality_tables = adjust_subsets(settings, speech_sets, self.conf)
            data_dirs = map(self.get_data_dir, selects_from)
            inputs = {**inputs, "measures": [data_dir / table for data_dir in data_dirs for table in quality_tables]}
        job = Job(
            step_name,
            name,
            inputs,
            outputs,
            section=section,
            planned_options=planned_options or {},
            adjusted_options={
                **self._get_gender_options(step_name, section),
                **adjusted_subsets,
                **(adjusted_options or {}),
            },
            consulted_steps=consulted_steps,
            required_trial_lists=self._collect_required_trial_lists(inputs),
            load_component=load_component,
        )
        self.jobs[name] = job
        self.required_trial_lists |= dict.fromkeys(job.output_paths, job.required_trial_lists)
        return job

    def _get_gender_options(self, step_name: str, section: str) -> dict[str, str]:
        """Return {flag: text} for the options that the conf states for this gender alone."""
        settings = {split_gender(flag): setting for flag, setting in self.conf.get_settings(step_name, section).items()}
        return {name: setting.text for (name, gender), setting in settings.items() if gender and gender == self.gender}

    def _collect_required_trial_lists(self, inputs: Fields) -> frozenset[Path]:
        """Return the trial lists that must be nonempty for a job with these inputs to have any work."""
        trial_lists = {self.input_root / "trials"} if self.gender else set()
        for path in list_paths(inputs):
            trial_lists.update(self.required_trial_lists.get(path, ()))
        return frozenset(trial_lists)

    def add_extraction_jobs(
        self,
        stream_class: type[Stream],
        stream: str,
        shared_inputs: Fields,
        adjusted_options: Mapping[str, str] | None = None,
    ) -> None:
        """Add one STEP job for each speech set, with the fields `data`, `vectors` and those of `shared_inputs`."""
        for set_name in self.speech_sets:
            self.add(
                stream_class.STEP,
                f"{stream}.{set_name}",
                {"data": self.get_data_dir(set_name), **shared_inputs},
                {"vectors": self.get_table(stream, "vectors", set_name)},
                section=stream,
                adjusted_options=adjusted_options,
                load_component=partial(stream_class.load, self, stream),
            )

    def find_defining_step(self, role: str, name: str, steps: Sequence[str]) -> str:
        """Return the one of `steps` that has a section [STEP:`name`]. `role` describes `name` in the error message."""
        defining_steps = [step for step in steps if self.conf.has_section(step, name)]
        if len(defining_steps) == 1:
            return defining_steps[0]
        known_names = [known for step in steps for known in self.conf.get_section_names(step)]
        hint = format_suggestion(name, (known for known in known_names if known != name))
        headings = ", ".join(f"[{step}:{name}]" for step in steps)
        raise InputError(f"the {role} {name} needs exactly one of {headings}.{hint}")

    def get_input_names(self, step: str, name: str) -> tuple[str, ...]:
        """Return the items of --inputs under [step:name]."""
        setting = self.conf.track_settings(step, name).get(INPUTS_FLAG)
        return tuple(split_list(setting.text)) if setting else ()
