"""Downloading and unpacking an archive. Both can be interrupted at any point and run again."""

import gzip
import hashlib
import http.client
import logging
import math
import os
import shutil
import tarfile
import urllib.error
import urllib.request
import zlib
from pathlib import Path, PurePosixPath

from snrplda.errors import InputError
from snrplda.runtime.log_output import track_progress

log = logging.getLogger(__name__)

_BLOCK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 60


def download_file(url: str, path: Path, expected_md5: str = "") -> None:
    """Download `url` to `path`, resuming an earlier attempt. If `path` exists, only its checksum is verified."""
    if path.exists():
        unverified_path = path
    else:
        unverified_path = path.with_name(f"{path.name}.partial")
        try:
            _resume_download(url, unverified_path)
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError, ValueError) as error:
            raise InputError(
                f"{url}: {getattr(error, 'reason', error)}; run the command again to resume, name a mirror with "
                f"--url, or put the file at {path} yourself"
            ) from None
    if expected_md5 and (actual_md5 := _compute_md5(unverified_path)) != expected_md5:
        unverified_path.replace(path.with_name(f"{path.name}.rejected"))
        raise InputError(
            f"{path.name} has the MD5 sum {actual_md5}, expected {expected_md5}; run the command again to download it "
            "anew, or pass --check-md5=false if your archive differs from the release on purpose"
        )
    unverified_path.replace(path)


def _compute_md5(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _resume_download(url: str, partial_path: Path) -> None:
    """Append the missing bytes to `partial_path`, or rewrite it if the server ignores range requests."""
    offset = partial_path.stat().st_size if partial_path.exists() else 0
    request = urllib.request.Request(url, headers={"Range": f"bytes={offset}-"} if offset else {})
    try:
        response = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        if offset and error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # the partial file is already complete
        raise
    is_resumed = response.status == http.HTTPStatus.PARTIAL_CONTENT
    expected_bytes = int(response.headers.get("Content-Length", 0))
    received_bytes = 0
    log.info("downloading %.0f MB from %s", expected_bytes / 1e6, url)
    with response, open(partial_path, "ab" if is_resumed else "wb") as file:
        blocks = iter(lambda: response.read(_BLOCK_BYTES), b"")
        block_count = math.ceil(expected_bytes / _BLOCK_BYTES)
        for block in track_progress(blocks, block_count, "downloading" if expected_bytes else ""):
            received_bytes += file.write(block)
    if received_bytes < expected_bytes:
        raise ConnectionError(f"the connection closed after {received_bytes} of {expected_bytes} bytes")


def unpack_archive(archive_path: Path, member_directory: PurePosixPath, output_directory: Path) -> None:
    """Extract `member_directory` of a .tar.gz, and the files beside it, below `output_directory`.

    `member_directory` is moved there last and atomically, so its presence means that the extraction is complete.
    """
    staging_directory = output_directory / ".unpacking"
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        _extract_regular_files(archive_path, staging_directory)
        staged_member = staging_directory / member_directory
        if not staged_member.is_dir():
            raise InputError(f"{archive_path} does not contain {member_directory}; delete it, and check --url")
        destination = output_directory / member_directory
        destination.parent.mkdir(parents=True, exist_ok=True)
        for path in staged_member.parent.iterdir():
            if path.is_file():
                path.replace(destination.parent / path.name)
        os.rename(staged_member, destination)
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{archive_path} is truncated or corrupt ({error}); delete it, and run the command again"
        ) from None
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _extract_regular_files(archive_path: Path, output_directory: Path) -> None:
    """Write only regular files inside `output_directory`, and take no owner or mode from the archive."""
    with gzip.open(archive_path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            member_path = PurePosixPath(member.name)
            if member_path.is_absolute() or ".." in member_path.parts or not (member.isfile() or member.isdir()):
                raise InputError(
                    f"{archive_path} contains {member.name}, a link or a path that leads outside; check --url"
                )
            if member_file := archive.extractfile(member):
                output_path = output_directory / member_path
                output_path.parent.mkdir(parents=True, exist_ok=True)
                with open(output_path, "wb") as output_file:
                    shutil.copyfileobj(member_file, output_file)
        while stream.read(_BLOCK_BYTES):  # gzip verifies its checksum only at the end of the stream
            pass
