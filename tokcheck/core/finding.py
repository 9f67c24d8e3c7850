"""A run reports findings, and the checks that it skipped."""

from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "info"]
Safety = Literal["safe", "unsafe"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")

# The family under which a trainer's settings that are not modelled are listed, as in setting/eos_token.
SETTING = "setting"
# The name under which it is accepted that the tokens of images and other media are not counted.
UNCOUNTED_MEDIA = "length/media"

_CONTEXT = 60
_MORE = "..."


def fixes_for(unsafe: bool) -> frozenset[Safety]:
    return frozenset(("safe", "unsafe") if unsafe else ("safe",))


class Excerpt(Struct, frozen=True):
    """An excerpt is a culprit with some text on each side. A report must make that raw text visible."""

    before: str
    culprit: str
    after: str


def excerpt_at(text: str, start: int, end: int) -> Excerpt:
    before = _MORE * (start > _CONTEXT) + text[max(0, start - _CONTEXT) : start]
    if end - start > _CONTEXT:
        return Excerpt(before, text[start : start + _CONTEXT] + _MORE, "")
    return Excerpt(before, text[start:end], text[end : end + _CONTEXT] + _MORE * (len(text) - end > _CONTEXT))


class Finding(Struct):
    rule: str
    severity: Severity
    path: str | None
    row: int | None
    line: int | None
    field: str | None
    message: str
    hint: str
    fix: Safety | None
    excerpt: Excerpt | None
    # It stays the same when rows move. Copies of a row share theirs.
    fingerprint: str


class Skipped(Struct, frozen=True):
    """This check could not run, or could not run whole."""

    rule: str
    reason: str
    # It is a check of ids, loss or length for a model that was named, so the run cannot pass without it.
    fails_run: bool = False
