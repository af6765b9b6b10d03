"""Calling an external embedding extractor."""

import logging
import shlex
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from snrplda.arrays import Array
from snrplda.errors import prefix_errors
from snrplda.io import tables
from snrplda.io.shell import run_shell

log = logging.getLogger(__name__)


def run_external_extractor(command: str, data_dir: Path, utterance_ids: Sequence[str]) -> Array:
    """Run `COMMAND DATA ark:FILE`, and return the (utterance_count, dim) vectors that it wrote for `utterance_ids`."""
    with tempfile.TemporaryDirectory() as output_directory:
        specifier = f"ark:{output_directory}/vectors.ark"
        arguments = shlex.join((str(data_dir), specifier))
        run_shell(f"{command} {arguments}", None, partial(log.info, "%s"))
        with prefix_errors(f"the output of `{command}`"):
            _, vectors = tables.read_vectors(specifier, utterance_ids)
    return vectors
