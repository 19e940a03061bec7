"""The errors that users see as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class ExpkitError(Exception):
    """A failure whose message says what is wrong, where, and what to do."""

    exit_code = 1

    def __init__(self, message: str, traceback: str | None = None) -> None:
        super().__init__(message)
        self.traceback = traceback  # from another process, where the fault lies in code


class InputError(ExpkitError):
    """The config or the data is wrong."""

    exit_code = 2


class BadSample(Exception):
    """A sample's bytes are unusable. The message is the cause; the loader adds the name."""


def explain(error: ExpkitError) -> str:
    return f"{error.traceback or ''}Error: {error}"


def suggest(word: str, options: Iterable[str], prefix: str = "") -> str:
    """A sentence that offers the nearest option, or lists the options if none is near."""
    options = sorted(options)
    if near := difflib.get_close_matches(word.lower(), options, n=1):
        return f"Did you mean {prefix}{near[0]}?"
    more = ", ..." if len(options) > 20 else "."
    return f"Choose from {', '.join(options[:20])}{more}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"
