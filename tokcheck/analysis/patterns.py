"""Read a pack of patterns, and match them against text. docs/reference/settings.md describes the format."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args

import msgspec
import re2
from msgspec import Meta, Struct

from tokcheck.analysis.prose.protected import without_code
from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.core.finding import Severity
from tokcheck.core.patterns import regex
from tokcheck.core.screen import linear_test, utf8
from tokcheck.model.model import Model

Role = Literal[
    "system", "developer", "user", "assistant", "tool", "prompt", "completion", "text", "words", "data"
]
Examples = Annotated[list[str], Meta(min_length=1)]

_SHOWN_OF_MASKED = 4
_CHOICES = {"roles": Role, "severity": Severity}
# What stands right before a key in a log, an address or Markdown, and would hide where its word begins.
_GLUED_ON = regex(r"(?:\x1b|\\u001[bB])\[[\d;]{0,30}m|%(?:20|22|27|3[ADad])|\\[nrt]|(?<![\w-])_{1,3}")
_ESCAPED_SPACE = regex(r"\\+[nrt]")


class PackPattern(Struct, forbid_unknown_fields=True, rename="kebab"):
    name: str
    regex: str
    # A match in which this is found does not count.
    unless: str | None = None
    # Nor does any match in a text in which this is found.
    unless_text: str | None = None
    checksum: Literal["luhn"] | None = None
    # In place of the rule's.
    severity: Severity | None = None
    # With `unless-model-has`: a model that has this token and no template counts as having the match.
    native_to: str | None = None


class PackRule(Struct, forbid_unknown_fields=True, rename="kebab"):
    id: Annotated[str, Meta(pattern=r"^[a-z][a-z0-9-]*/[a-z][a-z0-9-]*$")]
    severity: Severity
    summary: str
    hint: str
    patterns: Annotated[list[PackPattern], Meta(min_length=1)]
    failing: Examples
    passing: Examples
    explanation: str = ""
    roles: list[Role] = []
    skip_code: bool = False
    mask: bool = False
    opt_in: bool = False
    unless_model_has: bool = False


class Pack(Struct, forbid_unknown_fields=True):
    version: Literal[1]
    rules: list[PackRule]


class PackMatch(NamedTuple):
    pattern: PackPattern
    start: int
    end: int

    @property
    def hidden(self) -> range:
        """Give the places that a mask covers. The first characters stay, to tell which match it is."""
        return range(self.start + min(_SHOWN_OF_MASKED, (self.end - self.start) // 4), self.end)


def read_pack(file: str) -> Pack:
    try:
        document = tomllib.loads(Path(file).read_text(encoding="utf-8-sig"))
        if type(version := document.get("version")) is int and version > 1:
            raise TokcheckError(f"{file} has version {version} of the packs' format: upgrade tokcheck.")
        return msgspec.convert(document, Pack)
    except OSError as error:
        raise TokcheckError(f"Cannot read the pack {file}: {os_cause(error)}.") from None
    except msgspec.ValidationError as error:
        cause, _, key = str(error).replace("`", '"').partition(" - at ")
        where = key.strip('"').removeprefix("$.")
        choices = _CHOICES.get(re.sub(r".*\.|\[\d+\]", "", where))
        advice = f": choose from {', '.join(get_args(choices))}" if choices else ""
        raise TokcheckError(f"{file}: {f'{where}: ' * bool(where)}{cause}{advice}.") from None
    except ValueError as error:
        raise TokcheckError(f"{file} is not valid TOML: {error}.") from None


def screen_for(rule: PackRule) -> str:
    """Join a rule's patterns, less their word boundaries: in JSON a word may follow an escape's n."""
    either = "|".join(f"(?:{pattern.regex})" for pattern in rule.patterns)
    return re.sub(r"\\.", lambda escape: "(?:)" if escape[0] == r"\b" else escape[0], either)


def matches(rule: PackRule, text: str, model: Model | None, is_json: bool = False) -> Iterator[PackMatch]:
    """Yield the matches that count, pattern by pattern."""
    if is_json:
        text = _ESCAPED_SPACE.sub(lambda escape: " " * len(escape[0]), text)
    if rule.mask:
        text = _GLUED_ON.sub(lambda glued: " " * len(glued[0]), text)
    searched = (without_code(text) if rule.skip_code else text).encode(errors="replace").decode()
    encoded = utf8(searched)
    for pattern in rule.patterns:
        if not linear_test(pattern.regex)(encoded):
            continue
        if pattern.unless_text and linear_test(pattern.unless_text)(encoded):
            continue
        for match in re2.finditer(pattern.regex, searched):
            found = match.group()
            if pattern.unless and linear_test(pattern.unless)(utf8(found)):
                continue
            if pattern.checksum and not _passes_luhn(found):
                continue
            if not (rule.unless_model_has and model and _model_has(model, found, pattern)):
                yield PackMatch(pattern, *match.span())


def _model_has(model: Model, marker: str, pattern: PackPattern) -> bool:
    if model.token_id(marker) is not None or any(marker in source for source in model.templates.values()):
        return True
    # A template may put a marker together, as in '<|' + role + '|>'.
    all_markers = (chat.markers for chat in model.renderers.values())
    if any(marker in markers.header + "".join(markers.joints) for markers in all_markers if markers):
        return True
    return not model.templates and model.token_id(pattern.native_to) is not None


def _passes_luhn(number: str) -> bool:
    digits = [int(each) for each in reversed(number) if each.isdecimal()]
    return sum(sum(divmod(digit * (1 + at % 2), 10)) for at, digit in enumerate(digits)) % 10 == 0


def masked(text: str, found: list[PackMatch]) -> str:
    characters = list(text)
    for match in found:
        characters[match.hidden.start : match.end] = "*" * len(match.hidden)
    return "".join(characters)
