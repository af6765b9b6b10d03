"""The in-memory form of a list's text columns, which `list_reader` and `list_writer` share."""

from typing import NamedTuple

from snrplda.arrays import Array

# The score of a trial without speech, as text: any program reads it as 0, and none formats a 0 this way.
NO_SPEECH_SCORE = "0e0"


class CategoricalColumn(NamedTuple):
    """A column of strings in which each distinct value is stored once."""

    categories: list[str]  # in order of first appearance
    codes: Array  # (row_count,) indices into `categories`
