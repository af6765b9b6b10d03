"""Normalization and validation of the speaker names in the enrollment database."""

import unicodedata

from snrplda.errors import InputError

_FORBIDDEN_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}  # controls, surrogates, line and paragraph separators
_BIDI_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}  # these reorder the text after them


def normalize_name(name: str) -> str:
    """Return the spelling that is stored and shown: NFC, without leading or trailing whitespace."""
    return unicodedata.normalize("NFC", name).strip()


def compute_name_key(name: str) -> str:
    """Return the lookup key: NFC, without invisible format characters, and with one ASCII space between words.

    Keys are stored, so a change to this function is a change of the database format.
    """
    if not name.isprintable():
        name = "".join(character for character in name if unicodedata.category(character) != "Cf")
    return " ".join(normalize_name(name).split())


def validate_name(name: str) -> None:
    """Raise InputError if `name` has a control character, or no visible one."""
    if any(map(_is_control_character, name.strip())) or not compute_name_key(name):
        raise InputError(f"{name!a} cannot be a name; give one line of visible text without control characters")


def _is_control_character(character: str) -> bool:
    return (
        unicodedata.category(character) in _FORBIDDEN_CATEGORIES
        or unicodedata.bidirectional(character) in _BIDI_CONTROLS
    )
