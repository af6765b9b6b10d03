"""The names in model files stay the same when the code's names change."""

import json
from dataclasses import fields, is_dataclass
from typing import get_args, get_type_hints

from snrplda.data.on_the_fly import AugmentationSpec
from snrplda.inference.system import Bundle
from snrplda.io.checkpoint import Checkpoint
from snrplda.io.stored_names import get_stored_field_name, get_stored_type_name
from snrplda.neural.campplus import Adapter

from helpers import ROOT

ROOT_CLASSES = (Adapter, Bundle, Checkpoint, AugmentationSpec)


def collect_stored_names(annotation):
    """Return {stored type name: stored field names} for each dataclass that `annotation` can hold."""
    names = {}
    members = get_args(annotation)
    if is_dataclass(annotation):
        field_names = [get_stored_field_name(annotation, field.name) for field in fields(annotation)]
        names[get_stored_type_name(annotation)] = field_names
        members = get_type_hints(annotation).values()
    for member in members:
        names |= collect_stored_names(member)
    return names


def test_every_released_type_and_field_name_is_still_stored():
    released_names = json.loads((ROOT / "tests/stored_names.json").read_text())
    actual_names = collect_stored_names(tuple[ROOT_CLASSES])
    assert len(released_names) > 25
    for type_name, field_names in released_names.items():
        assert set(field_names) <= set(actual_names[type_name]), type_name
