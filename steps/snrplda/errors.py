"""Errors that the user can correct. A step prints them as one message, without a traceback."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Invalid data or options. The message names the cause and the remedy."""

    exit_status = 1


class UsageError(InputError):
    """Invalid arguments or options, whatever the data."""

    exit_status = 2


class SkippedFiles(InputError):
    """The output is written, without some recordings that could not be used."""

    exit_status = 3


class TooLittleSpeech(InputError):
    """A recording has too little speech to be scored."""


class SeveralSpeakers(InputError):
    """More than one speaker in the enrollment recordings could be the one to enroll."""


class SpeakerMismatch(InputError):
    """An enrollment recording does not have the voice of the others."""


@contextmanager
def prefix_errors(subject: object) -> Iterator[None]:
    """Prefix the message of any InputError from the enclosed code with `subject`, such as a path or an id."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{subject}: {error}") from None


def format_suggestion(name: str, candidates: Iterable[str], prefix: str = "") -> str:
    """Return " Did you mean X?" for the candidate closest to `name`, or "" if none is close."""
    matches = get_close_matches(name, list(candidates), n=1)
    return f" Did you mean {prefix}{matches[0]}?" if matches else ""


def format_truncated_list(items: Sequence[object], max_count: int = 5) -> str:
    """Return the first `max_count` items, separated by commas, and the count of the others."""
    text = ", ".join(map(str, items[:max_count]))
    if len(items) > max_count:
        text += f" and {len(items) - max_count} more"
    return text


def make_missing_ids_error(
    id_type: str, missing_ids: Sequence[str], source: object, known_ids: Iterable[str]
) -> InputError:
    """Return the error for ids that `source` lacks. It shows a known id that differs only in spelling, if any."""
    message = f"{id_type} {format_truncated_list(missing_ids)}: not in {source}."
    id_by_normal_form = {_normalize_id(known_id): known_id for known_id in known_ids}
    missing_id = missing_ids[0]
    for spelling in (missing_id, missing_id.rsplit(".", 1)[0], f"{missing_id}.wav"):
        if similar_id := id_by_normal_form.get(_normalize_id(spelling)):
            return InputError(f"{message} It has {similar_id} for {missing_id}; spell the ids alike in both.")
    example = f"Its ids look like {next(iter(id_by_normal_form.values()))}" if id_by_normal_form else "It is empty"
    return InputError(f"{message} {example}; add what is missing, or correct the ids.")


def _normalize_id(key: str) -> str:
    """Return `key` in lower case, with only its letters and digits."""
    return "".join(filter(str.isalnum, key.lower()))
