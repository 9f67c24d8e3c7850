"""What the whitespace and punctuation rules share: which prose they may touch, and how they report it."""

import re
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

from tokcheck.checks.protected import MASK, prose_only
from tokcheck.core.edit import Splice
from tokcheck.core.example import Example, Field
from tokcheck.core.finding import Excerpt
from tokcheck.core.rule import Hit
from tokcheck.core.screen import Screen

# A range of the text, and what belongs there.
Change = tuple[int, int, str]
# Takes a field's text with all but its prose masked.
Finder = Callable[[str, Field, Example], Iterable[Change]]

_PROSE_ROLES = ("text", "prompt", "completion", "system", "developer", "user", "assistant")
_OFFSET_KEY = re.compile(
    r"(?i)(?:^|_)(?:start|end|begin)(?:s|_?(?:char|idx|index|pos|position|offset)s?)?$"
    r"|offset|(?:^|_)spans?$|^entities$|^labels?$"
)
_WORD = re.compile(r"\w+")
_INSTRUCTION_END = re.compile(r"[:：\n]")
_SHORT = 500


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
    asked, answered = _WORD.findall(prompt.lower()), _WORD.findall(answer.lower())
    if len(answered) < 2 or 3 * len(set(asked) & set(answered)) < min(len(set(asked)), len(set(answered))):
        return False
    if len(answered) > 40:
        pairs = set(pairwise(answered))
        return len(pairs & set(pairwise(asked))) >= 0.7 * len(pairs)
    copy = " ".join(answered)
    if copy in " ".join(asked) and 3 * len(answered) >= len(asked):
        return True
    return any(_alike(one, other) for one in _bodies(prompt) for other in _bodies(answer))


def _bodies(text: str) -> set[str]:
    """The words of a text, and of what is left of it without an opening or closing instruction."""
    cuts = [text, _INSTRUCTION_END.split(text, 1)[-1], text.rstrip().rpartition("\n")[0]]
    cuts.append(re.split(r"(?<=[.?!]) ", text, maxsplit=1)[-1])
    words = (_WORD.findall(cut.lower()) for cut in cuts)
    return {" ".join(each)[:_SHORT] for each in words if len(each) > 1}


def _alike(one: str, other: str) -> bool:
    matcher = SequenceMatcher(None, one, other, autojunk=False)
    return matcher.real_quick_ratio() >= 0.85 and matcher.quick_ratio() >= 0.85 and matcher.ratio() >= 0.82
