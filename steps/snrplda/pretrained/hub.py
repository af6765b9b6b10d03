"""Finding a network's file: by its path, in the directory SNRPLDA_NETWORKS, or on the Hugging Face hub."""

import errno
import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from snrplda.errors import InputError
from snrplda.neural.embedding_network import DEFAULT_NETWORK

DIRECTORY_VARIABLE = "SNRPLDA_NETWORKS"
SEGMENTATION_NETWORK = "segmentation"
_MAX_TIMEOUT_SECONDS = 86_400  # the HTTP client raises OverflowError for a timeout of over 24 days
_HUB_NAME_PATTERN = re.compile(
    r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w.-]+))?/(?P<file_name>.+\.onnx)"
)
_HTTP_CAUSES = {
    401: "so the repository is private or does not exist; check its name and HF_TOKEN",
    403: "so access is denied; check HF_TOKEN, the repository's terms of use and any proxy",
    404: "so the repository, revision or file does not exist; check the name",
    429: "so the rate limit is exceeded; try again later",
}
_CACHE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENOTDIR)


class HubFile(NamedTuple):
    repository: str
    revision: str
    file_name: str
    sha256: str = ""  # empty if the content is not checked


KNOWN_NETWORKS = {
    DEFAULT_NETWORK: HubFile(
        "csukuangfj/speaker-embedding-models",
        "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
        "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
        "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
    ),
    SEGMENTATION_NETWORK: HubFile(
        "onnx-community/pyannote-segmentation-3.0",
        "733a93b6473d019a773298e08cefa686894b1854",
        "onnx/model.onnx",
        "057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
    ),
}


def find_network_file(network: str) -> Path:
    """Return the path of the network's ONNX file, which is downloaded if there is no local one.

    `network` is a path, a name in KNOWN_NETWORKS, or OWNER/REPOSITORY[@REVISION]/FILE.onnx on the hub.
    """
    if os.path.isfile(network):
        return Path(network)
    if network in KNOWN_NETWORKS:
        source = KNOWN_NETWORKS[network]
        local_name = f"{network}.onnx"
    elif (match := _HUB_NAME_PATTERN.fullmatch(network)) and not os.path.isdir(network.partition("/")[0]):
        source = HubFile(match["repository"], match["revision"] or "main", match["file_name"])
        local_name = os.path.basename(source.file_name)
    else:
        forms = f"{DEFAULT_NETWORK}, an ONNX file, or OWNER/REPOSITORY/FILE.onnx on the Hugging Face hub"
        raise InputError(f"there is no file {network}; a network is {forms}")
    if directory := os.environ.get(DIRECTORY_VARIABLE):
        for file_name in (source.file_name, local_name):
            if (path := Path(directory, file_name)).is_file():
                return path
    return download_network(source, local_name)


def download_network(source: HubFile, local_name: str) -> Path:
    """Return the path of `source` in the hub's cache, after downloading it if it is not there.

    If the download fails, the error tells the user to save the file as `local_name`.
    """
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import constants

    # The documented layout of the cache, for a revision that is a commit. Its own lookup takes 0.4 s to import.
    repository_directory = Path(constants.HF_HUB_CACHE, f"models--{source.repository.replace('/', '--')}")
    path = repository_directory / "snapshots" / source.revision / source.file_name
    if not os.path.isfile(path):
        path = _fetch_file(source, local_name)
    if source.sha256 and hashlib.sha256(path.read_bytes()).hexdigest() != source.sha256:
        raise InputError(f"{path.resolve()} has the wrong checksum; delete it, and it will be downloaded again")
    return path


def _fetch_file(source: HubFile, local_name: str) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    constants.HF_HUB_DISABLE_TELEMETRY = True  # for a host program that imported it without the variable
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    location = {"repo_id": source.repository, "filename": source.file_name, "revision": source.revision}
    try:
        cached = try_to_load_from_cache(**location)
        return Path(cached if isinstance(cached, str) else hf_hub_download(**location))  # type: ignore[call-overload]
    except Exception as error:  # the hub's errors and those of its HTTP client have no common base class
        url = f"https://huggingface.co/{source.repository}/resolve/{source.revision}/{quote(source.file_name)}"
        raise InputError(
            f"the network could not be downloaded: {_describe_download_error(error)}. "
            f"Or get {url}, save it as {local_name} in a directory, and set {DIRECTORY_VARIABLE} to that directory"
        ) from None


def _describe_download_error(error: BaseException) -> str:
    """Return the cause and its remedy. huggingface_hub wraps most causes in one LocalEntryNotFoundError."""
    from huggingface_hub import constants
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled

    if isinstance(error, LocalEntryNotFoundError):
        error = error.__cause__ or error
    if isinstance(error, OfflineModeIsEnabled):
        return "offline mode is on; unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE"
    if isinstance(error, HfHubHTTPError):
        status = error.response.status_code
        cause = _HTTP_CAUSES.get(status, "a failure; try again later")
        return f"{constants.ENDPOINT} returned HTTP {status}, {cause}"
    if isinstance(error, OSError) and error.errno in _CACHE_ERRNOS:
        return f"{constants.HF_HUB_CACHE} cannot be written ({error.strerror}); set HF_HUB_CACHE to another directory"
    message = str(error).strip().partition("\n")[0][:200]
    if type(error).__module__.startswith("httpx"):
        return f"no connection to {constants.ENDPOINT} ({message}); check the connection and any proxy"
    return f"{type(error).__name__}: {message}"
