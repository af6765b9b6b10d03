"""The import of onnxruntime: its telemetry, its absence, and old versions."""

import os
import pickle
import subprocess
import sys
from types import SimpleNamespace

from snrplda.errors import InputError
from snrplda.features.filterbank import FbankOptions
from snrplda.neural.embedding_network import Network, NetworkOptions, OnnxSession
from snrplda.neural.onnx_runtime import import_onnxruntime
from snrplda.pretrained import shipped_models
from snrplda.streams.network import NetworkStream

import numpy as np
import pytest
from helpers import ROOT
from network_helpers import needs_onnxruntime, peak_network

# As a worker or a Slurm job does, this unpickles an OnnxSession in a new process, and runs it.
WORKER_PROGRAM = """
import os, pickle, sys, numpy
session = pickle.load(sys.stdin.buffer)
os.environ.pop("ORT_DISABLE_TELEMETRY", None)  # the session must not depend on the package's own setting
print(session(numpy.ones((30, 80), numpy.float32)).sum())
"""


def install_fake_onnxruntime(monkeypatch, version):
    """Return the fake module, whose `is_telemetry_enabled` records the call that disables it."""
    module = SimpleNamespace(__version__=version, is_telemetry_enabled=True)
    module.disable_telemetry_events = lambda: setattr(module, "is_telemetry_enabled", False)
    monkeypatch.setitem(sys.modules, "onnxruntime", module)
    return module


@needs_onnxruntime
def test_worker_stores_no_telemetry_device_id(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    # Nothing else is inherited, because CI=true and similar variables also disable the telemetry.
    environment = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "PYTHONPATH": str(ROOT / "steps")}
    environment |= {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    session = OnnxSession(np.fromfile(peak_network(tmp_path / "peak.onnx"), np.uint8))
    command = [sys.executable, "-c", WORKER_PROGRAM]
    output = subprocess.check_output(command, input=pickle.dumps(session), env=environment)
    assert float(output) == 80
    assert not list(home.rglob("Microsoft"))


def test_telemetry_events_are_disabled_after_import_by_host_program(monkeypatch):
    module = install_fake_onnxruntime(monkeypatch, "1.29.0")
    assert import_onnxruntime() is module
    assert not module.is_telemetry_enabled


@pytest.mark.parametrize("version", ["1.28.2", "1.9.0"])
def test_old_version_is_rejected(monkeypatch, version):
    install_fake_onnxruntime(monkeypatch, version)
    with pytest.raises(InputError, match=rf"1\.29 or newer \(version {version} is installed\)"):
        import_onnxruntime()


@pytest.mark.parametrize(
    ("python_version", "remedy"),
    [((3, 14, 0), "pip install 'onnxruntime>=1.29'"), ((3, 15, 0), "uv tool install --python 3.14 .")],
)
def test_missing_onnxruntime_is_reported_before_download(monkeypatch, python_version, remedy):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(shipped_models, "find_network_file", lambda network: pytest.fail(f"{network} was requested"))
    with monkeypatch.context() as patch, pytest.raises(InputError) as raised:
        patch.setattr(sys, "version_info", python_version)
        shipped_models.open_network(NetworkOptions())
    assert remedy in str(raised.value)
    assert "\n" not in str(raised.value)


def test_missing_onnxruntime_is_reported_when_bundle_stream_is_prepared(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    stream = NetworkStream(Network(np.zeros(0, np.uint8), FbankOptions(), True, True, np.ones(2)))
    with pytest.raises(InputError, match="needs onnxruntime"):
        stream.embedder("")
