"""The data and the conf file of an experiment, which it keeps until a run names others, and the plan they give."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from snrplda.errors import InputError
from snrplda.io.files import write_text
from snrplda.ledger import ledger
from snrplda.recipe.execution.records import JobRecord
from snrplda.recipe.plan import Plan
from snrplda.recipe.planning import layout
from snrplda.runtime.conf import Conf


class ExperimentSources(NamedTuple):
    """The values of --data, --corpus and --conf. With neither of the first two, the corpus is synthetic."""

    data: Path | None
    corpus: Path | None
    conf: Path | None

    @classmethod
    def from_log(cls, experiment_dir: Path) -> Self | None:
        """Return the sources of the last run in `experiment_dir`, or None if they are not recorded."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads((experiment_dir / layout.SOURCES).read_bytes())
            return cls(*(stored[name] and Path(stored[name]) for name in cls._fields))
        return cls._from_job_records(experiment_dir)

    @classmethod
    def _from_job_records(cls, experiment_dir: Path) -> Self | None:
        """Return the sources of an experiment directory of release 0.2.0, which has no log/sources."""
        if corpus := _read_job_argument(experiment_dir, "prepare_folder", "corpus"):
            return cls(None, corpus, None)
        if _read_job_argument(experiment_dir, "make_synthetic_corpus", "out"):
            return cls(None, None, None)
        data_root = _read_job_argument(experiment_dir, "check_data", "data")
        return cls(data_root, None, None) if data_root else None

    def write_to_log(self, experiment_dir: Path) -> None:
        stored = {name: path and str(path) for name, path in self._asdict().items()}
        write_text(experiment_dir / layout.SOURCES, json.dumps(stored))

    def get_data_root(self, experiment_dir: Path) -> Path:
        """Return --data, or else the directory that the first job prepares."""
        return self.data or experiment_dir / layout.CORPUS

    def build_plan(self, conf: Conf, experiment_dir: Path) -> Plan:
        return Plan(conf, self.get_data_root(experiment_dir), experiment_dir, self.corpus, is_synthetic=not self.data)


def load_plan(conf: Conf, experiment_dir: Path, data_root: Path | None = None) -> Plan:
    """Return the plan that the scheduler built for `experiment_dir`, from `conf` and the sources that it recorded.

    `data_root` is for a program with a DATA argument: if it differs from the recorded directory, it replaces it.
    """
    # The file also names the conf's path, which changes no result; a job's arguments already identify its data.
    ledger.ignore_path(experiment_dir / layout.SOURCES)
    sources = ExperimentSources.from_log(experiment_dir)
    if data_root and (not sources or sources.get_data_root(experiment_dir) != data_root):
        sources = ExperimentSources(data_root, None, None)
    if not sources:
        raise InputError(f"{experiment_dir} does not record which data it used; give the --exp of a run of ./run.sh")
    return sources.build_plan(conf, experiment_dir)


def resolve_sources(experiment_dir: Path, requested: ExperimentSources) -> ExperimentSources:
    """Return `requested`, with what it omits taken from the experiment in `experiment_dir`, if there is one."""
    settings_path = experiment_dir / layout.SETTINGS_COPY
    if not settings_path.is_file():
        return requested
    stored = ExperimentSources.from_log(experiment_dir)
    if requested.conf:
        conf_path = requested.conf
    elif stored and stored.conf and stored.conf.is_file():
        conf_path = stored.conf
    else:
        conf_path = settings_path
    if requested.data or requested.corpus:
        return requested._replace(conf=conf_path)
    if not stored:
        raise InputError(
            f"{experiment_dir} does not record which data it used; give --data or --corpus, or choose another --exp"
        )
    directory = stored.data or stored.corpus
    if directory and not directory.is_dir():
        raise InputError(f"{experiment_dir} was run on {directory}, which no longer exists; give --data or --corpus")
    return stored._replace(conf=conf_path)


def _read_job_argument(experiment_dir: Path, job_name: str, field_name: str) -> Path | None:
    record = JobRecord.from_log(experiment_dir, job_name)
    if record and field_name in record.row:
        return Path(record.row[field_name][0])
    return None
