"""The state behind run.sh's functions `stage`, `job`, `step` and `finish_experiment`."""

import logging
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from snrplda.errors import InputError
from snrplda.installation import ROOT
from snrplda.recipe.execution.disk_space import check_disk_space
from snrplda.recipe.execution.experiment_directory import ExperimentDirectory
from snrplda.recipe.execution.job_runner import run_job
from snrplda.recipe.execution.overrides import apply_overrides, find_unused_overrides
from snrplda.recipe.execution.records import JobRecord
from snrplda.recipe.execution.reuse import reuse_outputs
from snrplda.recipe.execution.run_log import RunLog
from snrplda.recipe.execution.run_options import parse_run_options
from snrplda.recipe.execution.settings import check_section_names, find_likely_typos, render_full_settings
from snrplda.recipe.planning import layout
from snrplda.recipe.planning.job import Job, is_nonempty_file
from snrplda.reporting.report import REPORT_FILE, SUMMARY_FILE, truncate_summary
from snrplda.runtime.conf import Conf

log = logging.getLogger(__name__)

EXIT_STALE = 3  # --stage skips a job whose outputs cannot be used


class Scheduler:
    """Hands the jobs of a plan to run.sh in dependency order, and runs those that are outdated."""

    def __init__(self, script: str, last_stage: int, argv: Sequence[str]) -> None:
        """Plan the run of `script`, whose highest stage is `last_stage`, with the command-line arguments `argv`."""
        options = parse_run_options(argv, last_stage)
        self.options = options
        self.runs_to_end = options.stop_stage >= last_stage
        kept_arguments = [argument for argument in argv if argument.replace("_", "-") != "--dry-run"]
        self.invocation = shlex.join((script, *kept_arguments))

        conf = Conf.from_file(options.conf_path)
        apply_overrides(conf, options.overrides)
        check_section_names(conf)
        self.plan = options.sources.build_plan(conf, options.experiment_dir)
        self.settings_text = render_full_settings(self.plan)
        for warning in find_likely_typos(self.plan):
            log.warning("%s: %s", options.conf_path, warning)
        for warning in find_unused_overrides(self.plan, options.overrides):
            log.warning("%s", warning)
        if options.data_root and self.plan.recipe.gender_dependent:
            self.plan.check_data_tables()
        # Jobs read the recorded settings, so editing the conf does not affect a run in progress.
        self.settings_path = options.experiment_dir / layout.SETTINGS
        self.recorded_conf = Conf.from_file(self.settings_path, self.settings_text)
        self.experiment = ExperimentDirectory(self.plan, options.is_dry_run)
        self.run_log = RunLog(options.experiment_dir / layout.RUN_LOG)

        self.stage_index = -1
        self.needs_another_pass = False  # over the body of the current stage
        self.pending_jobs = list(self.plan.jobs)
        self.current_job: Job | None = None  # taken by `job`, and not yet passed to `step`
        self.has_begun = False
        self.has_run_job = False
        self.planned_outputs = set(map(str, self.plan.producers))
        # These jobs may have to run. One whose inputs turn out unchanged is still skipped.
        self.outdated_jobs = self.plan.get_downstream_jobs(filter(self._is_outdated, self.plan.jobs))

        if options.reused_dir and not options.is_dry_run:
            self._begin_run()
            reused_count = reuse_outputs(options.reused_dir, self.experiment)
            log.info("took %d steps over from %s", reused_count, options.reused_dir)

    def enter_stage(self, stage_index: int, title: str) -> bool:
        """Return whether run.sh should make a pass over the stage's body: once, and again after any that took a job."""
        options = self.options
        if stage_index > options.stop_stage:
            self.finish_run()
        if stage_index != self.stage_index:
            self.stage_index = stage_index
            self.needs_another_pass = True
            if stage_index == 1 and self.outdated_jobs and options.executes_jobs:
                if not options.data_root:
                    self.plan.check_data_tables()  # stage 0 has prepared the data
                check_disk_space(self.plan, self.outdated_jobs)  # stage 0 has validated the data that this reads
            if options.is_dry_run and not self._is_skipped(stage_index):
                print(f"# Stage {stage_index}: {title}")
            elif options.executes_jobs and not self._is_skipped(stage_index):
                self.run_log.begin_stage(f"Stage {stage_index}: {title}")
        makes_pass = self.needs_another_pass
        self.needs_another_pass = False
        return makes_pass

    def take_job(self, step_name: str) -> bool:
        """Make the step's next job whose parents are all done the current one. Returns whether there is such a job."""
        self.current_job = None
        for job in self.pending_jobs:
            if job.step_name == step_name and self.plan.parents[job].isdisjoint(self.pending_jobs):
                self.current_job = job
                self.pending_jobs.remove(job)
                self.needs_another_pass = True
                return True
        return False

    def get_field(self, name: str) -> list[str]:
        """Return the command-line tokens of one of the current job's fields."""
        if not self.current_job or name not in self.current_job.arguments:
            raise InputError(f"stage {self.stage_index} asks for the field {name}, which its job lacks")
        return self.current_job.arguments[name]

    def run_step(self, program: str, arguments: Sequence[str]) -> None:
        """Run the current job as `program` with `arguments`, unless it is up to date or has no trials to work on."""
        job = self.current_job
        self.current_job = None
        if not job:
            raise InputError(f"`step {program}` needs a `job` before it; see docs/extending.md")
        unwritten_trial_lists = self._find_unwritten_trial_lists(job)
        if not all(map(is_nonempty_file, job.required_trial_lists.difference(unwritten_trial_lists))):
            return
        command = [program, *job.arguments["options"], *arguments]
        reason = self._find_reason_to_run_command(job, command)
        if self._is_skipped(self.stage_index):
            if reason:
                message = f"later stages need {job.name} of stage {self.stage_index}, but {reason}"
                self._exit_with_error(message, EXIT_STALE)
        elif self.options.executes_jobs and not reason:
            self.run_log.skip_job(job.name)
        elif reason or job in self.outdated_jobs:  # when nothing executes, no input can turn out unchanged
            self._start_job(job, command, unwritten_trial_lists)

    def finish_run(self) -> NoReturn:
        """Print the summary of the results, if there are any, and exit."""
        if self.pending_jobs and self.runs_to_end:
            raise InputError(f"no stage of run.sh takes the job {self.pending_jobs[0].name}; see docs/extending.md")
        if not self.options.is_dry_run:
            self._begin_run()
        if self.options.executes_jobs:
            self.run_log.end_stage()
            self.run_log.write_file()
        summary_path = self.experiment.path / SUMMARY_FILE
        if self.options.executes_jobs and summary_path.is_file():
            print(truncate_summary(summary_path.read_text("utf-8"), self.run_log.printed_warnings), end="")
            print(f"The whole report is {self.experiment.path / REPORT_FILE}")
        sys.exit(0)

    def _begin_run(self) -> None:
        """Make the first change to the directory. It is deferred until the stages before --stage are checked."""
        if self.has_begun:
            return
        if self.options.is_dry_run:
            explanation = f"records the settings, and moves outdated results to {layout.PREVIOUS}/"
            print(f"{self.invocation} --claim  # {explanation}")
        else:
            self.experiment.begin_run(self.settings_text, self.outdated_jobs)
            self.options.sources.write_to_log(self.experiment.path)
        self.has_begun = True

    def _is_skipped(self, stage_index: int) -> bool:
        return stage_index < (self.options.first_stage or 0)

    def _is_outdated(self, job: Job) -> bool:
        """Return whether `job` has a reason to run before any other job has run."""
        if not all(map(is_nonempty_file, job.required_trial_lists)):
            return False
        return bool(self._find_reason_to_run(job, self.experiment.get_record(job.name).stage))

    def _find_reason_to_run(self, job: Job, stage_index: int) -> str:
        """Return why `job` must run, or "". In a stage that --stage skips, only staleness counts."""
        record = self.experiment.get_record(job.name)
        if self._is_skipped(stage_index):
            return next(record.iter_staleness_reasons(job, self.recorded_conf), "")
        if self.options.first_stage is not None and stage_index <= self.options.stop_stage:
            return "--stage requests it"
        return next(record.iter_rerun_reasons(job, self.recorded_conf, self.planned_outputs), "")

    def _find_reason_to_run_command(self, job: Job, command: Sequence[str]) -> str:
        """Return why `job` must run now as `command`, or ""."""
        # Until some job has run, the check at startup still holds, and need not read the files again.
        needs_check = job in self.outdated_jobs or self.has_run_job
        if needs_check and (reason := self._find_reason_to_run(job, self.stage_index)):
            return reason
        if sorted(command) != sorted(self.experiment.get_record(job.name).command):
            return "its arguments changed"
        return ""

    def _find_unwritten_trial_lists(self, job: Job) -> list[Path]:
        """Return the job's required trial lists whose producers are due to run, but are not executed by this run."""
        if self.options.executes_jobs:
            return []
        return sorted(path for path in job.required_trial_lists if self.plan.find_producer(path) in self.outdated_jobs)

    def _start_job(self, job: Job, command: list[str], unwritten_trial_lists: Sequence[Path]) -> None:
        """Print the job's command with --dry-run. Otherwise claim its outputs, and unless --claim is given, run it."""
        self._begin_run()
        downstream_jobs = self.plan.get_downstream_jobs([job])
        self.outdated_jobs |= downstream_jobs
        if self.options.is_dry_run:
            guards = [f"[ ! -s {shlex.quote(str(path))} ] ||" for path in unwritten_trial_lists]
            print(*guards, shlex.join(self._build_argv(command)))
            return
        self.experiment.invalidate_outputs(downstream_job.name for downstream_job in downstream_jobs)
        self.experiment.claim_outputs(job)
        if not self.options.is_claim_only:
            self._execute_job(job, command)

    def _build_argv(self, command: Sequence[str]) -> list[str]:
        """Return `command` with its program's absolute path, and the options that do not affect its record."""
        program, *arguments = command
        has_unchanged_conf = self.options.is_dry_run and not self.options.overrides
        conf_path = self.options.conf_path if has_unchanged_conf else self.settings_path
        argv = [str(ROOT / program), f"--config={conf_path}"]
        if self.options.worker_count is not None:
            argv.append(f"--nj={self.options.worker_count}")
        return argv + arguments

    def _execute_job(self, job: Job, command: list[str]) -> None:
        self.has_run_job = True
        experiment = self.experiment
        record = JobRecord(self.stage_index, command, job.arguments, list(map(str, job.output_paths)))
        will_report = self.runs_to_end and any(pending.step_name == "report" for pending in self.pending_jobs)
        self.run_log.begin_job()
        printed_warnings = self.run_log.printed_warnings
        if status := run_job(job, self._build_argv(command), record, experiment, will_report, printed_warnings):
            message = f"{job.name} failed with status {status}; its log is {experiment.get_log_path(job)}"
            self._exit_with_error(message, status)
        record = JobRecord.from_log(experiment.path, job.name) or record  # as the child process completed it
        experiment.records[job.name] = record
        printed_warnings.update(record.notes)
        self.run_log.end_job(job.name, record.seconds)

    def _exit_with_error(self, message: str, status: int) -> NoReturn:
        invocation = re.sub(r" --stage[ =]\d+", "", self.invocation)
        print(f"run.sh: {message}\nResume with: {invocation} --stage {self.stage_index}", file=sys.stderr)
        sys.exit(status)
