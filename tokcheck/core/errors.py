"""Declare the error that stops a run, and help with wording it."""

import difflib
from collections.abc import Iterable


class TokcheckError(Exception):
    """The run cannot go on. The message says why and what to do, and the exit status is 2."""


class UnknownRuleError(TokcheckError):
    pass


def nearest(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    folded = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(name.strip().lower(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """Give a sentence to append to an error, or nothing when no choice is close."""
    match = nearest(name, choices)
    return f' Did you mean "{match}"?' if match else ""


def first_line(error: BaseException) -> str:
    """Give another library's error, short enough to quote."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(". ") if lines else type(error).__name__


def os_cause(error: OSError) -> str:
    return error.strerror or first_line(error)
