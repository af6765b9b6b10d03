"""What a command on many recordings does with one that it cannot use: fail, or skip and list it."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from snrplda.data.audio_lists import find_missing_files
from snrplda.errors import InputError, SkippedFiles, format_truncated_list
from snrplda.io.audio import Utterance
from snrplda.options import option

log = logging.getLogger(__name__)

_SKIP_HINT = "--skip-bad-files skips such files"


@dataclass(frozen=True)
class BadFileOptions:
    skips_bad_files: bool = option(
        False, "list missing and unusable recordings, skip them, and exit with 3", flag="skip-bad-files"
    )


class BadFileHandler:
    def __init__(self, options: BadFileOptions | None = None) -> None:
        """Without `options`, the command has no way to skip a file."""
        self._skips_bad_files = bool(options and options.skips_bad_files)
        self._hint = f" ({_SKIP_HINT})" if options else ""
        self._skipped_utterances: set[Utterance] = set()

    def check_files_exist(self, utterances: Iterable[Utterance], remedy: str = "correct the paths") -> None:
        """Raise InputError before the work for files that are missing, unless they are to be skipped."""
        if not self._skips_bad_files and (paths := find_missing_files(utterances)):
            raise InputError(f"there is no file {format_truncated_list(paths)}; {remedy}{self._hint}")

    def wrap_function[Result](
        self, function: Callable[[Utterance], Result]
    ) -> Callable[[Utterance], Result | InputError]:
        """Return a function for workers that returns the InputError of `function`, for `drop_errors` to handle."""

        def call_function(utterance: Utterance) -> Result | InputError:
            try:
                return function(utterance)
            except InputError as error:
                if self._skips_bad_files:
                    return error
                raise type(error)(f"{error}{self._hint}") from None

        return call_function

    def drop_errors[Result](
        self, utterances: Iterable[Utterance], results: Iterable[Result | InputError]
    ) -> Iterator[tuple[Utterance, Result]]:
        """Yield each utterance with its result, and log those whose result is an error."""
        for utterance, result in zip(utterances, results, strict=True):
            if isinstance(result, InputError):
                self.skip_file(utterance, result)
            else:
                yield utterance, result

    def skip_file(self, utterance: Utterance, error: InputError) -> None:
        if utterance not in self._skipped_utterances:
            log.warning("skipped %s", error)
            self._skipped_utterances.add(utterance)

    def raise_if_skipped(self) -> None:
        """Call this after the output is written."""
        if self._skipped_utterances:
            raise SkippedFiles(f"recordings skipped: {len(self._skipped_utterances)}; the output covers the others")
