"""Options are fields of frozen dataclasses: each is declared once, with its default, its help and its range."""

import math
from collections.abc import Sequence
from dataclasses import Field, field
from typing import Any, Literal, get_args, get_origin

from snrplda.errors import InputError

TOKEN_SEPARATOR = "\0"  # between the tokens of a `Sequence[str]` option, which may contain any other character
BOOLEANS = {"true": True, "t": True, "1": True, "": True, "false": False, "f": False, "0": False}  # as in Kaldi
_TYPE_DESCRIPTIONS: dict[Any, str] = {bool: "true|false", int: "integer", float: "number", str: "text"}
_DEFAULT_BOUND = 1e300  # so that infinity is a valid value only where the declared range includes it


def option(default: Any, help: str, low: float | None = None, high: float | None = None, flag: str = "") -> Any:
    """Declare an option with the range [low, high]. Its `flag` is by default the field's name, with dashes."""
    return field(default=default, metadata={"help": help, "low": low, "high": high, "flag": flag})


def get_flag_name(option_field: Field[Any]) -> str:
    """Return the option's name on the command line, without the leading dashes."""
    return option_field.metadata["flag"] or option_field.name.replace("_", "-")


def parse_value(option_field: Field[Any], text: str) -> Any:
    """Return `text` as a value of the option's type. The items of a tuple are separated by commas or spaces."""
    try:
        if option_field.type == Sequence[str]:
            return text.split(TOKEN_SEPARATOR)
        if get_origin(option_field.type) is tuple:
            item_type = get_args(option_field.type)[0]
            return tuple(_parse_item(option_field, item_type, token) for token in text.replace(",", " ").split())
        return _parse_item(option_field, option_field.type, text)
    except ValueError, KeyError:
        raise InputError(f"--{get_flag_name(option_field)}={text}: expected {describe_type(option_field)}") from None


def _parse_item(option_field: Field[Any], item_type: Any, text: str) -> Any:
    """Return one scalar. Raise ValueError or KeyError if it is malformed or out of range."""
    if item_type is str:
        return text
    if item_type is bool:
        return BOOLEANS[text.lower()]
    if get_origin(item_type) is Literal:
        if text not in get_args(item_type):
            raise ValueError(text)
        return text
    value = item_type(text)
    low = option_field.metadata["low"]
    high = option_field.metadata["high"]
    min_value = -_DEFAULT_BOUND if low is None else low
    max_value = _DEFAULT_BOUND if high is None else high
    if not min_value <= value <= max_value:
        raise ValueError(text)
    return value


def describe_type(option_field: Field[Any]) -> str:
    """Return the option's type and range for help texts, such as "integer from 1"."""
    is_list = get_origin(option_field.type) in (tuple, Sequence)
    item_type = get_args(option_field.type)[0] if is_list else option_field.type
    description = _TYPE_DESCRIPTIONS.get(item_type) or "|".join(get_args(item_type))
    for preposition, bound in (("from", option_field.metadata["low"]), ("up to", option_field.metadata["high"])):
        if bound is not None and math.isfinite(bound):
            description += f" {preposition} {bound:g}"
    return f"list of {description}" if is_list else description


def format_value(value: Any) -> str:
    """Return the text that `parse_value` reads as `value`. NaN stands for an unset number, and gives ""."""
    if isinstance(value, tuple):
        return ",".join(map(format_value, value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and math.isnan(value):
        return ""
    return str(value).removesuffix(".0")
