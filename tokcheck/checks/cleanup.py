"""What the whitespace and punctuation rules share: which prose they may touch, and how they report it."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise, product, starmap
from typing import Any

from tokcheck.checks.protected import MASK, prose_only
from tokcheck.core.edit import Splice
from tokcheck.core.example import Example, Field
from tokcheck.core.finding import Excerpt
from tokcheck.core.rule import Hit
from tokcheck.core.screen import Screen, utf8

# A range of the text, and what belongs there.
Change = tuple[int, int, str]
# Takes a field's text with all but its prose masked.
Finder = Callable[[str, Field, Example], Iterable[Change]]

_PROSE_ROLES = ("text", "prompt", "completion", "system", "developer", "user", "assistant")
_OFFSET_KEY = re.compile(
    r"(?i)(?:^|_)(?:start|end|begin)(?:s|_?(?:char|idx|index|pos|position|offset)s?)?$"
    r"|offset|(?:^|_)spans?$|^entities$|^labels?$"
)
_NOT_IN_WORD = re.compile(r"[^\x00-\x7f\w]")
_FOLD = bytes(byte if byte > 127 or chr(byte).isalnum() else ord(" ") for byte in range(256)).lower()
_SENTENCE_END = re.compile(r"[.?!] ")
_INSTRUCTION_END = re.compile(r"[:：\n]")
_SHORT = 500
_ALIKE = 0.84
_LOOSE_WORDS = 6


def tidy(screen: Screen, pattern: str, find: Finder, describe: Callable[[str], str]) -> Iterator[Hit]:
    """One hit for each field that `pattern` screens in and `find` has changes for.

    `describe` is given the first stretch of text that is to change.
    """
    verdicts: dict[int, tuple[bool, bool]] = {}
    for row, field in screen.matching(pattern):
        if field.role not in _PROSE_ROLES or row.example is None:
            continue
        masked = prose_only(field.text)
        changes = list(find(masked, field, row.example)) if masked.strip(MASK).strip() else []
        if not changes:
            continue
        if row.number not in verdicts:
            verdicts[row.number] = _flaw_is_the_lesson(row.example), _has_offsets(row.record, row.example)
        is_lesson, has_offsets = verdicts[row.number]
        if is_lesson:
            continue
        start, end, _ = changes[0]
        message = describe(field.text[start:end])
        if len(changes) > 1:
            message += f", and {len(changes) - 1:,} more in this field"
        moves_text = any(len(text) != end - start for start, end, text in changes)
        edits = [] if has_offsets and moves_text else [Splice(field.path, *change) for change in changes]
        yield Hit(message, row, field.path, Excerpt.of(field.text, start, end), edits)


def _has_offsets(record: dict[str, Any] | None, example: Example) -> bool:
    """Whether another column seems to point into the text, as in extractive QA or tagged spans."""
    trained = {field.path[0] for field in example.fields}
    pending: list[tuple[str, Any, bool]] = [
        (key, value, False) for key, value in (record or {}).items() if key not in trained
    ]
    for key, value, in_list in pending:
        if isinstance(value, dict):
            pending += ((inner, item, False) for inner, item in value.items())
        elif isinstance(value, list):
            pending += ((key, item, True) for item in value)
        elif type(value) is int and _OFFSET_KEY.search(key) and (in_list or not key.startswith("label")):
            return True
    return False


def _flaw_is_the_lesson(example: Example) -> bool:
    """Whether an answer is a near-copy of its prompt, as in proofreading."""
    spoken = [
        field for field in example.fields if field.role in ("user", "prompt", "assistant", "completion")
    ]
    return any(
        _is_near_copy(prompt.text, answer.text)
        for prompt, answer in pairwise(spoken)
        if prompt.role in ("user", "prompt") and answer.role in ("assistant", "completion")
    )


def _is_near_copy(prompt: str, answer: str) -> bool:
    # Either side may add a few sentences, such as an instruction or "Here is the corrected text".
    if abs(len(prompt) - len(answer)) > 300 + len(prompt) // 5:
        return False
    asked, answered = _words(prompt), _words(answer)
    shorter, longer = sorted((asked, answered), key=len)
    known = set(longer).__contains__
    # Some words may be misspelt or belong to an instruction: in a very short text, all of them.
    if len(answered) < 2 or sum(map(known, shorter)) < 0.75 * (len(shorter) - _LOOSE_WORDS):
        return False
    kept_in_order = len(set(pairwise(asked)).intersection(pairwise(answered)))
    if len(shorter) > 40:
        return kept_in_order >= 0.6 * len(set(pairwise(shorter)))
    if kept_in_order < 0.3 * (len(shorter) - _LOOSE_WORDS):
        return False
    if b" ".join(answered) in b" ".join(asked) and 3 * len(answered) >= len(asked):
        return True
    return any(starmap(_alike, product(_bodies(prompt), _bodies(answer))))


def _words(text: str) -> list[bytes]:
    if not text.isascii():
        text = _NOT_IN_WORD.sub(" ", text.lower())
    return utf8(text).translate(_FOLD).split()


def _bodies(text: str) -> set[bytes]:
    """The words of a text, and of what is left of it without an opening or closing instruction."""
    cuts = {text, _INSTRUCTION_END.split(text, 1)[-1], text.rstrip().rpartition("\n")[0]}
    cuts.add(_SENTENCE_END.split(text, 1)[-1])
    return {b" ".join(words)[:_SHORT] for words in map(_words, cuts) if len(words) > 1}


def _alike(one: bytes, other: bytes) -> bool:
    needed = _ALIKE * (len(one) + len(other)) / 2
    return min(len(one), len(other)) >= needed and _common_subsequence(one, other) >= needed


def _common_subsequence(one: bytes, other: bytes) -> int:
    """Its length, by the bit-parallel method. difflib takes thirty times as long."""
    places = [0] * 256
    for index, byte in enumerate(one):
        places[byte] |= 1 << index
    unmatched = everything = (1 << len(one)) - 1
    for byte in other:
        matches = unmatched & places[byte]
        unmatched = ((unmatched + matches) | (unmatched - matches)) & everything
    return len(one) - unmatched.bit_count()
