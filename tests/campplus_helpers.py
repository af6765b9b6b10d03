"""The real CAM++ and synthetic speech for it. Tests never download CAM++."""

import os
from importlib.util import find_spec
from pathlib import Path

from snrplda.corpora.synthetic import make_speaker_voice, synthesize_utterance
from snrplda.errors import InputError
from snrplda.pretrained.hub import DIRECTORY_VARIABLE, SEGMENTATION_NETWORK, find_network_file

import pytest
from helpers import ROOT
from recipe_helpers import ENV


def require_campplus(monkeypatch):
    """Point SNRPLDA_NETWORKS at campplus.onnx and return its path, or skip the test if the network cannot run."""
    if not find_spec("onnxruntime"):
        pytest.skip("onnxruntime is not installed")
    directory = Path(os.environ.get(DIRECTORY_VARIABLE) or ROOT.parent / "shared/networks").absolute()
    path = directory / "campplus.onnx"
    if not path.exists():
        pytest.skip(f"{path} does not exist")
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(directory))
    monkeypatch.setitem(ENV, DIRECTORY_VARIABLE, str(directory))
    return path


def require_networks(monkeypatch):
    """Do as `require_campplus`, and also fetch the segmentation network, or skip the test without a connection."""
    path = require_campplus(monkeypatch)
    try:
        find_network_file(SEGMENTATION_NETWORK)
    except InputError as error:
        if "no connection" not in str(error) and "offline mode" not in str(error):
            raise
        pytest.skip(str(error))
    return path


def synthesize_speech(speaker_index):
    """Return 5 s of a synthetic speaker, who is female for an even index and male for an odd one."""
    gender = "m" if speaker_index % 2 else "f"
    return synthesize_utterance(make_speaker_voice(f"s{speaker_index}", gender), "0", 5)
