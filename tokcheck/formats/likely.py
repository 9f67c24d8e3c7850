"""Guess the prompt and the answer from the words of a table's header. It is only ever a suggestion."""

import re
import shlex
from collections.abc import Iterable

# The surest come first.
_PROMPT_WORDS = ("prompt", "question", "instruction", "query", "request", "input", "user", "source")
_ANSWER_WORDS = ("answer", "response", "completion", "reply", "output", "solution", "target", "label")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def likely_columns(keys: Iterable[str]) -> tuple[str, str] | None:
    words = {key: {word.lower().removesuffix("s") for word in _WORD.findall(key[:100])} for key in keys}
    usable = [key for key in words if "id" not in words[key] and len(key) < 60]
    answer = next((key for word in _ANSWER_WORDS for key in usable if word in words[key]), None)
    others = [key for key in usable if key != answer]
    prompt = next((key for word in _PROMPT_WORDS for key in others if word in words[key]), None)
    return (prompt, answer) if prompt and answer else None


def likely_flags(keys: Iterable[str]) -> str | None:
    columns = likely_columns(keys)
    return columns and f"--prompt {shlex.quote(columns[0])} --answer {shlex.quote(columns[1])}"
