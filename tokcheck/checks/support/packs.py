"""Make rules of the patterns in a pack. docs/reference/settings.md describes the format."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import re2

from tokcheck.analysis.patterns import PackMatch, PackRule, masked, matches, read_pack, screen_for
from tokcheck.analysis.secrets import find_secrets, secret_rule
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.samples import CHAT_MODEL
from tokcheck.checks.support.stages import examples
from tokcheck.core.errors import TokcheckError
from tokcheck.core.example import Conversation
from tokcheck.core.finding import SEVERITIES, excerpt_at
from tokcheck.core.paths import FieldPath, strings_in
from tokcheck.core.row import Row
from tokcheck.core.rule import Rule, Sample, Violation
from tokcheck.core.screen import QUIET

_SPEAKERS = {"prompt": "user", "completion": "assistant"}


def pack_rules(file: str, is_shipped: bool) -> Iterator[Rule[Batch]]:
    """Yield a pack's rules. A pattern that does not compile, or an example that fails, is an error.

    The tests verify the shipped packs, which spares every run the time.
    """
    for index, rule in enumerate(read_pack(file).rules):
        if not is_shipped and (error := _find_mistake(rule)):
            raise TokcheckError(f"{file}: rules[{index}].{error}.")
        is_rare = is_shipped and not rule.opt_in and not _is_anchored(rule)
        yield Rule(
            rule.id,
            rule.severity,
            rule.summary,
            rule.explanation.strip(),
            rule.hint,
            _sample(rule, rule.failing[0]),
            _sample(rule, rule.passing[0]),
            partial(_check, rule),
            examples,
            needs="model" if rule.unless_model_has else None,
            once="if every row" if rule.unless_model_has else None,
            opt_in=rule.opt_in,
            rare=screen_for(rule) if is_rare else None,
        )


def _find_mistake(rule: PackRule) -> str | None:
    for index, pattern in enumerate(rule.patterns):
        regexes = {"regex": pattern.regex, "unless": pattern.unless, "unless-text": pattern.unless_text}
        for key, regex in regexes.items():
            try:
                if regex is not None and re2.compile(regex, QUIET).search("") is not None:
                    return f"patterns[{index}].{key} matches the empty text"
            except re2.error as error:
                cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error
                return f"patterns[{index}].{key} is not an RE2 pattern ({cause})"
    for key, texts, expected in (("failing", rule.failing, True), ("passing", rule.passing, False)):
        for index, text in enumerate(texts):
            if any(matches(rule, text, None)) != expected:
                return f"{key}[{index}] {'is not matched' if expected else 'is matched'} by the patterns"
    return None


def _sample(rule: PackRule, text: str) -> Sample:
    flags = [CHAT_MODEL] * rule.unless_model_has + [f"--extend-select {rule.id}"] * rule.opt_in
    return Sample(json.dumps({"text": text}, ensure_ascii=False), " ".join(flags))


def _check(rule: PackRule, batch: Batch) -> Iterator[Violation]:
    reported, screen = 0, screen_for(rule)
    suspects = batch.text.matching(screen, each=True) if _is_anchored(rule) else batch.matching(screen)
    for row, field in suspects:
        is_in_scope = not rule.roles or field.role in rule.roles or _SPEAKERS.get(field.role) in rule.roles
        if not is_in_scope or (rule.unless_model_has and row.number == reported):
            continue
        if found := list(matches(rule, field.text, batch.context.model, is_json=field.role == "data")):
            reported = row.number
            yield _violation(rule, found, row, field.path, field.text)


def _violation(rule: PackRule, found: list[PackMatch], row: Row, path: FieldPath, text: str) -> Violation:
    """Report the first of a text's most severe matches."""
    pattern, start, end = min(
        found, key=lambda each: (SEVERITIES.index(each.pattern.severity or rule.severity), each.start)
    )
    shown = masked(text, found) if rule.mask else text
    return Violation(pattern.name, row, path, excerpt_at(shown, start, end), severity=pattern.severity)


def _is_anchored(rule: PackRule) -> bool:
    """Tell whether a pattern has an anchor, and so cannot be looked for in many fields joined together."""
    return re.search(r"(?<![\[\\])\^|(?<!\\)\$|\\[Az]", screen_for(rule)) is not None


def secrets_in_other_columns(batch: Batch) -> Iterator[Violation]:
    """Find secrets in the columns that are not trained on, since those are written and shared too."""
    rule, screen = secret_rule()
    for row in _rows_that_match([row for row in batch.rows if not _is_only_turns(row)], screen):
        trained = {field.path for field in row.example.fields} if row.example else set()
        for path, text in strings_in(row.record):
            is_trained = any(path[:depth] in trained for depth in range(1, len(path) + 1))
            if not is_trained and (found := find_secrets(text)):
                yield _violation(rule, found, row, path, text)


def _is_only_turns(row: Row) -> bool:
    """Tell whether a row is a list of roles and trained texts with nothing beside it, as most rows are."""
    chat = row.example
    return type(chat) is Conversation and chat.plain and not chat.origins and len(row.record or ()) == 1


def _rows_that_match(rows: list[Row], screen: Any) -> Iterator[Row]:
    # Some writers of JSON escape every slash.
    raws = [row.raw.replace(b"\\/", b"/") for row in rows]
    joined, ends = b"\0".join(raws), list(accumulate(len(raw) + 1 for raw in raws))
    position = 0
    while position < len(joined) and (match := screen.search(joined, position)):
        at = bisect_right(ends, match.start())
        yield rows[at]
        position = ends[at]
