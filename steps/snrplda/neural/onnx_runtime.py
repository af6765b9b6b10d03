"""The only import of onnxruntime, which disables its telemetry and checks its version."""

import os
import sys
from types import ModuleType

from snrplda.errors import InputError

_MIN_VERSION = "1.29"  # earlier versions compute wrong embeddings from the float graph of CAM++


def import_onnxruntime() -> ModuleType:
    """Return onnxruntime with telemetry disabled. Raise InputError if it is missing or too old."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when onnxruntime initializes
    try:
        import onnxruntime
    except ImportError as error:
        raise _make_requirement_error(str(error).strip().partition("\n")[0]) from None
    onnxruntime.disable_telemetry_events()  # for a host program that imported it without the variable
    if _parse_version(onnxruntime.__version__) < _parse_version(_MIN_VERSION):
        raise _make_requirement_error(f"version {onnxruntime.__version__} is installed")
    return onnxruntime


def _parse_version(version: str) -> tuple[int, ...]:
    """Return (major, minor)."""
    return tuple(map(int, version.split(".")[:2]))


def _make_requirement_error(cause: str) -> InputError:
    remedy = f"install it: {sys.executable} -m pip install 'onnxruntime>={_MIN_VERSION}'"
    if sys.version_info >= (3, 15):
        remedy = (
            "it has no build for this Python, so use Python 3.14: "
            "`source path.sh` in a clone, or `uv tool install --python 3.14 .`"
        )
    return InputError(f"a speaker network needs onnxruntime {_MIN_VERSION} or newer ({cause}); {remedy}")
