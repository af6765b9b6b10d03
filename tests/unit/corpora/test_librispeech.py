"""Preparing a miniature LibriSpeech, and downloading it from a loopback server."""

import hashlib
import io
import json
import os
import shutil
import sys
import tarfile
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path, PurePosixPath

from snrplda.corpora.download import download_file, unpack_archive
from snrplda.data.experiment_data import check_experiment_data
from snrplda.errors import InputError

import numpy as np
import pytest
from data_helpers import assert_kaldi_accepts, make_data_dir, read_rows, read_trial_lines, write_speech
from helpers import ROOT, run_step


class FileServer(HTTPServer):
    """Serves the bytes in `files`, keyed by URL path, and records each request as (path, offset)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), FileRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.requests = []
        self.supports_ranges = True
        self.disconnect_offset = None  # if set, the connection closes at this byte of the file


class FileRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        offset = 0
        if self.server.supports_ranges and "Range" in self.headers:
            offset = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        self.server.requests.append((self.path, offset))
        body = self.server.files.get(self.path)
        if body is None:
            self.send_error(HTTPStatus.NOT_FOUND)
        elif offset >= len(body):
            self.send_error(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
        else:
            self.send_response(HTTPStatus.PARTIAL_CONTENT if offset else HTTPStatus.OK)
            self.send_header("Content-Length", str(len(body) - offset))
            self.end_headers()
            self.wfile.write(body[offset : self.server.disconnect_offset])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with FileServer() as file_server:
        threading.Thread(target=file_server.serve_forever, args=(0.01,), daemon=True).start()
        yield file_server
        file_server.shutdown()


@pytest.fixture(scope="module")
def librispeech(tmp_path_factory):
    root = tmp_path_factory.mktemp("release") / "LibriSpeech"
    speaker_lines = [";ID |SEX| SUBSET |MINUTES| NAME"]
    for set_name, speakers in (("dev-clean", (1, 10, 2, 3)), ("test-clean", (4, 5, 6, 7))):
        for speaker in speakers:
            speaker_lines.append(f"{speaker}  | {'FM'[speaker % 2]} | {set_name} | 8.0 | |odd|name")
            for chapter, index in ((11, 0), (11, 1), (112, 0), (112, 1)):
                path = root / set_name / f"{speaker}/{chapter}/{speaker}-{chapter}-{index:04d}.flac"
                write_speech(path, sample_rate=16000)
    (root / "SPEAKERS.TXT").write_text("\n".join(speaker_lines))
    return root


def make_archive(librispeech, names):
    """Return the bytes of a .tar.gz with the entries `names` of the directory `librispeech`."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name in names:
            archive.add(librispeech / name, f"LibriSpeech/{name}")
    return buffer.getvalue()


def make_stub_recipe(directory):
    """Return a recipe directory whose run.sh only prints its arguments as JSON."""
    shutil.copytree(ROOT / "local", directory / "local", symlinks=True)
    (directory / "steps").symlink_to(ROOT / "steps")
    (directory / "path.sh").write_text(f'PATH="{Path(sys.executable).parent}:$PATH"\n')
    (directory / "run.sh").write_text("#!/usr/bin/env python3\nimport json, sys\nprint(json.dumps(sys.argv[1:]))\n")
    (directory / "run.sh").chmod(0o755)
    return directory


def test_run_librispeech_downloads_and_prepares_once_then_calls_recipe(librispeech, server, tmp_path):
    for set_name in ("dev-clean", "test-clean"):
        server.files[f"/{set_name}.tar.gz"] = make_archive(librispeech, [set_name, "SPEAKERS.TXT"])
    recipe = make_stub_recipe(tmp_path / "recipe")
    command = [recipe / "local/run_librispeech.sh", f"--url={server.url}", "--conf", "my conf", "--dir", "the data"]

    assert "MD5" in run_step(*command, ok=False, cwd=tmp_path).stderr
    process = run_step(*command, "--check-md5", "false", cwd=tmp_path)
    assert json.loads(process.stdout) == ["--data", "the data/data", "--exp", "exp/librispeech", "--conf", "my conf"]
    data = tmp_path / "the data/data"
    assert check_experiment_data(data) == ([], False)
    assert read_rows(data / "train/spk2gender") == {"1": "m", "10": "f", "2": "f", "3": "m"}
    assert read_rows(data / "train/utt2session")["10-112-0001"] == "10-112"
    assert ("4-11", "4-112-0001-6dB", "target") in read_trial_lines(data / "trials")
    assert_kaldi_accepts(data / "train")
    assert_kaldi_accepts(data / "enroll")

    request_count = len(server.requests)
    trials_mtime = (data / "trials").stat().st_mtime_ns
    run_step(*command, cwd=tmp_path)
    assert len(server.requests) == request_count
    assert (data / "trials").stat().st_mtime_ns == trials_mtime


def test_librispeech_without_training_set_is_split_by_speaker(librispeech, tmp_path):
    run_step("local/prepare_librispeech.py", "--test-snrs=", librispeech, tmp_path)
    train_speakers = read_rows(tmp_path / "train/spk2utt")
    evaluation_speakers = {model_id.split("-")[0] for model_id in read_rows(tmp_path / "enroll/spk2utt")}
    assert sorted(map(int, [*train_speakers, *evaluation_speakers])) == [1, 2, 3, 4, 5, 6, 7, 10]
    assert len(evaluation_speakers) == 4


@pytest.mark.parametrize(("supports_ranges", "resume_offset"), [(True, 3000), (False, 0)])
def test_interrupted_download_resumes_if_server_supports_ranges(server, tmp_path, supports_ranges, resume_offset):
    body = np.random.default_rng(0).bytes(10000)
    server.files["/a"] = body
    server.supports_ranges = supports_ranges
    server.disconnect_offset = 3000
    with pytest.raises(InputError, match="run the command again"):
        download_file(f"{server.url}/a", tmp_path / "a")
    assert not (tmp_path / "a").exists()

    server.disconnect_offset = None
    download_file(f"{server.url}/a", tmp_path / "a", hashlib.md5(body).hexdigest())
    assert (tmp_path / "a").read_bytes() == body
    assert server.requests == [("/a", 0), ("/a", resume_offset)]


def test_complete_partial_file_is_accepted(server, tmp_path):
    server.files["/a"] = b"whole"
    (tmp_path / "a.partial").write_bytes(b"whole")
    download_file(f"{server.url}/a", tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == b"whole"


def test_missing_url_error_suggests_mirror(server, tmp_path):
    with pytest.raises(InputError, match=r"/b: Not Found.*--url"):
        download_file(f"{server.url}/b", tmp_path / "b")


@pytest.mark.parametrize("member_name", ["../../escaped", "ABSOLUTE", "link"])
def test_archive_cannot_write_outside_output_directory(tmp_path, member_name):
    member = tarfile.TarInfo(str(tmp_path / "escaped") if member_name == "ABSOLUTE" else member_name)
    if member_name == "link":
        member.type = tarfile.SYMTYPE
        member.linkname = str(tmp_path)
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.addfile(member)
    with pytest.raises(InputError, match="leads outside"):
        unpack_archive(tmp_path / "a.tar.gz", PurePosixPath("corpus/set"), make_data_dir(tmp_path / "out"))
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.tar.gz", "out"]


def test_truncated_archive_leaves_no_output(librispeech, tmp_path):
    content = make_archive(librispeech, sorted(os.listdir(librispeech)))
    (tmp_path / "a.tar.gz").write_bytes(content[: len(content) * 3 // 4])
    with pytest.raises(InputError, match="truncated"):
        unpack_archive(tmp_path / "a.tar.gz", PurePosixPath("LibriSpeech/dev-clean"), tmp_path)
    assert os.listdir(tmp_path) == ["a.tar.gz"]
