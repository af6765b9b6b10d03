"""Finding a network's file in SNRPLDA_NETWORKS, or on a mock hub on the loopback interface."""

import errno
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

from snrplda.errors import InputError
from snrplda.pretrained import hub

import pytest
from helpers import ROOT

HUB_NAME = "Wespeaker/campplus/voxceleb_CAM++.onnx"
CONTENT = b"network bytes"
FIND_NETWORK_PROGRAM = """
import sys, time
import huggingface_hub.constants  # as a host program may, before snrplda
from snrplda.errors import InputError
from snrplda.pretrained.hub import find_network_file
time.sleep = lambda seconds: None  # no backoff between retries
try:
    print(find_network_file(sys.argv[1]).read_text())
except InputError as error:
    print(error)
"""


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requested_paths.add(unquote(self.path))
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", '"abc"')
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)

    def log_message(self, *_):
        pass


@pytest.fixture
def mock_hub():
    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.status = 200
        server.requested_paths = set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch_network(mock_hub, tmp_path):
    """Return a function that returns the found file's text or the error. huggingface_hub needs a new process."""

    def run_program(network=HUB_NAME, port=mock_hub.server_port, **variables):
        environment = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        environment |= {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT / "steps")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{port}", **variables}
        command = [sys.executable, "-c", FIND_NETWORK_PROGRAM, network]
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True).strip()

    return run_program


def test_name_with_plus_is_downloaded_without_telemetry_requests(mock_hub, fetch_network):
    assert fetch_network() == CONTENT.decode()
    assert mock_hub.requested_paths == {"/Wespeaker/campplus/resolve/main/voxceleb_CAM++.onnx"}


def test_practically_infinite_timeout_is_accepted(fetch_network):
    assert fetch_network(HF_HUB_ETAG_TIMEOUT="1500000000") == CONTENT.decode()


def test_wrong_checksum_is_rejected(fetch_network):
    assert "wrong checksum" in fetch_network("campplus")


@pytest.mark.parametrize(
    ("status", "cause"), [(401, "private"), (403, "access is denied"), (404, "does not exist"), (503, "try again")]
)
def test_http_error_names_status_and_cause(mock_hub, fetch_network, status, cause):
    mock_hub.status = status
    message = fetch_network("campplus")
    assert f"HTTP {status}" in message
    assert cause in message
    assert "save it as campplus.onnx" in message
    assert "SNRPLDA_NETWORKS" in message


def test_offline_mode_is_named(mock_hub, fetch_network):
    assert "offline mode is on; unset HF_HUB_OFFLINE" in fetch_network(HF_HUB_OFFLINE="1")
    assert not mock_hub.requested_paths


def test_refused_connection_is_named(fetch_network):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        assert "no connection to http://127.0.0.1" in fetch_network(port=bound_socket.getsockname()[1])


def test_full_disk_is_named(monkeypatch):
    def raise_disk_full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.delenv(hub.DIRECTORY_VARIABLE, raising=False)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda **_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_disk_full)
    with pytest.raises(InputError, match=r"cannot be written \(No space left on device\); set HF_HUB_CACHE"):
        hub.find_network_file("campplus")


@pytest.mark.parametrize(
    ("network", "file_name"),
    [
        ("campplus", "campplus.onnx"),
        ("campplus", "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"),
        (HUB_NAME, "voxceleb_CAM++.onnx"),
        ("owner/repository/onnx/model.onnx", "onnx/model.onnx"),
        ("owner/repository/onnx/model.onnx", "model.onnx"),
    ],
)
def test_local_file_replaces_download(tmp_path, monkeypatch, network, file_name):
    (tmp_path / "onnx").mkdir()
    (tmp_path / file_name).touch()
    monkeypatch.setenv(hub.DIRECTORY_VARIABLE, str(tmp_path))
    monkeypatch.setattr(hub, "download_network", lambda *_: pytest.fail("a download was started"))
    assert hub.find_network_file(network) == tmp_path / file_name


def test_segmentation_network_is_downloaded_from_the_real_hub(tmp_path):
    environment = os.environ | {
        "HF_HUB_CACHE": str(tmp_path),
        hub.DIRECTORY_VARIABLE: "",
        "PYTHONPATH": str(ROOT / "steps"),
    }
    program = "from snrplda.pretrained import hub; print(hub.find_network_file('segmentation'))"
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    if "no connection" in result.stderr or "offline mode" in result.stderr:
        pytest.skip("the hub cannot be reached")
    assert result.returncode == 0, result.stderr
    [path] = tmp_path.rglob("model.onnx")
    assert result.stdout.strip() == str(path)
    assert path.stat().st_size == 5_986_908
