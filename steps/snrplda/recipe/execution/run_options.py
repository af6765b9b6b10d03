"""The command line of run.sh, whose header comment describes each option."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from snrplda.errors import InputError
from snrplda.installation import ROOT
from snrplda.recipe.execution.experiment_sources import ExperimentSources, resolve_sources
from snrplda.recipe.execution.overrides import Override, parse_override
from snrplda.recipe.planning import layout

log = logging.getLogger(__name__)

DEFAULT_CONF = ROOT / "conf/default.conf"


@dataclass(frozen=True)
class RunOptions:
    data_root: Path | None  # --data
    corpus: Path | None
    conf_path: Path
    overrides: list[Override]  # --set
    experiment_dir: Path
    reused_dir: Path | None  # --reuse
    first_stage: int | None  # --stage; None runs whatever is outdated
    stop_stage: int
    worker_count: int | None  # --nj
    is_dry_run: bool
    is_claim_only: bool  # --claim

    @property
    def sources(self) -> ExperimentSources:
        return ExperimentSources(self.data_root, self.corpus, self.conf_path)

    @property
    def executes_jobs(self) -> bool:
        return not self.is_dry_run and not self.is_claim_only


def parse_run_options(argv: Sequence[str], last_stage: int) -> RunOptions:
    """Return the options in `argv`. An existing experiment supplies an omitted --data, --corpus or --conf."""
    parser = _build_parser(last_stage)
    arguments = parser.parse_args(argv)
    if arguments.reuse and not (arguments.reuse / layout.SETTINGS).is_file():
        raise InputError(f"{arguments.reuse} is not an experiment that has run; --reuse needs another run's --exp")
    if (arguments.stage or 0) > arguments.stop_stage or (arguments.nj or 0) < 0:
        parser.error("--stage must not come after --stop-stage, and no number may be negative")

    conf_path = _find_conf(arguments.conf) if arguments.conf else None
    requested = ExperimentSources(arguments.data, arguments.corpus, conf_path)
    experiment_dir = Path(arguments.exp or _get_default_experiment_dir(requested)).resolve()
    if "\n" in str(experiment_dir):
        raise InputError(f"--exp {str(experiment_dir)!r} has a line break, which .scp files cannot store; rename it")
    sources = resolve_sources(experiment_dir, requested)
    for flag, path in sources._asdict().items():
        if path != getattr(requested, flag):
            log.info("the experiment keeps its --%s %s", flag, path)
    return RunOptions(
        data_root=sources.data,
        corpus=sources.corpus,
        conf_path=sources.conf or DEFAULT_CONF,
        overrides=arguments.set,
        experiment_dir=experiment_dir,
        reused_dir=arguments.reuse,
        first_stage=arguments.stage,
        stop_stage=arguments.stop_stage,
        worker_count=arguments.nj,
        is_dry_run=arguments.dry_run,
        is_claim_only=arguments.claim,
    )


def _build_parser(last_stage: int) -> argparse.ArgumentParser:
    usage = "./run.sh [options]; --help tells more"
    parser = argparse.ArgumentParser("run.sh", usage, add_help=False, allow_abbrev=False)
    source_group = parser.add_mutually_exclusive_group()
    source_group.add_argument("--data", type=_parse_directory)
    source_group.add_argument("--corpus", type=_parse_directory)
    parser.add_argument("--reuse", type=_parse_directory)
    parser.add_argument("--conf", type=Path)
    parser.add_argument("--set", type=parse_override, action="append", default=[])
    parser.add_argument("--exp")
    parser.add_argument("--stage", type=int, choices=range(last_stage + 1))
    parser.add_argument("--stop-stage", "--stop_stage", type=int, default=last_stage)
    parser.add_argument("--nj", type=int)
    parser.add_argument("--dry-run", "--dry_run", action="store_true")
    parser.add_argument("--claim", action="store_true")
    return parser


def _parse_directory(text: str) -> Path:
    if not text or not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text}: no such directory")
    return Path(text).resolve()


def _find_conf(path: Path) -> Path:
    """Return the absolute path of a conf that is named relative to the working directory, or else to the recipe's."""
    if not path.exists() and (ROOT / path).exists():
        return (ROOT / path).absolute()
    return path.absolute()


def _get_default_experiment_dir(sources: ExperimentSources) -> str:
    conf_name = (sources.conf or DEFAULT_CONF).stem
    if sources.data or sources.corpus:
        return f"exp/{conf_name}"
    return f"exp/synthetic-{conf_name}"  # so that a trial run never replaces a real experiment
