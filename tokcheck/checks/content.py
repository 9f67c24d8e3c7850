"""These content/* rules check what answers say. Those that are only patterns are in a pack."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokcheck.analysis import identity
from tokcheck.analysis.prose.endings import is_finished, stops_mid_sentence
from tokcheck.analysis.prose.protected import without_code, without_quotations
from tokcheck.analysis.secrets import secrets_masked
from tokcheck.batch.checked import CheckedBatch, Collector
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.facts import DatasetFacts
from tokcheck.checks.support.samples import chat, rows
from tokcheck.checks.support.stages import all_files, examples
from tokcheck.checks.support.violations import in_field
from tokcheck.core.example import (
    ANSWER_ROLES,
    REASONING_KEYS,
    Conversation,
    Example,
    Field,
    Judged,
    Preference,
)
from tokcheck.core.finding import Excerpt, excerpt_at
from tokcheck.core.paths import FieldPath
from tokcheck.core.patterns import regex
from tokcheck.core.rule import Place, Violation
from tokcheck.formats.transcripts import is_answering

_ROLE_PLAY = regex(
    r"(?i)\b(?:pretend|role.?play|act as|acting as|you are|you're|impersonat|translat|rewrite)|扮演|你是|翻译"
)
# A file's answers count as finished when this many are, and so many times as many as are cut off.
_ENOUGH, _TIMES = 5, 3
# Only the first of a file's cut answers keep their words, which bounds the memory.
_QUOTED = 1000
_WHOLE = [
    chat(f"user: Who hunts at {hour}?", f"assistant: An owl hunts at {hour}.") for hour in range(_ENOUGH)
]


def _is_learnt(field: Field, example: Example) -> bool:
    """Tell whether the field is an answer that the model is to imitate, which a rejected one is not."""
    untrained = (each.path for side in example.find(Conversation) for each in side.untrained_fields())
    if field.role not in ANSWER_ROLES or field.path in untrained:
        return False
    if isinstance(example, Preference):
        return any(each.path == field.path for each in example.chosen.fields)
    return example.is_desirable if isinstance(example, Judged) else True


@examples.rule(
    "content/model-identity",
    "warning",
    hint="Write your own model's name there, or remove the row.",
    failing=rows(chat("user: Who are you?", "assistant: I am ChatGPT, a model that OpenAI trained.")),
    passing=rows(chat("user: Who makes ChatGPT?", "assistant: ChatGPT is a model that OpenAI trained.")),
    rare=identity.SCREEN,
)
def model_identity(batch: Batch) -> Iterator[Violation]:
    """An answer claims to be another company's model.

    Data that a model generated often has such answers, and a few are enough to make your model introduce
    itself the same way. Naming the maker of the base model is fine, and so is a name that the prompt tells
    the model to use. Only English and Chinese are checked. Quotations, code and rejected answers are not
    reported.
    """
    context = batch.context
    adapter = context.model and context.model.base.adapter
    base = " ".join((context.settings.model or "", adapter.base.name if adapter else "")).lower()
    base = base if context.model else context.target.name
    for row, own in batch.matching(identity.SCREEN):
        if not row.example or not (own.role == "text" or _is_learnt(own, row.example)):
            continue
        for claim in identity.identity_claims(without_quotations(without_code(own.text))):
            if own.role == "text" and not _is_in_answer(claim, own.text):
                continue
            if not re.search(claim.maker.bases, base) and not _is_told_to(claim, row.example):
                message = f"The answer says that it is a model from {claim.maker.company}"
                yield in_field(message, row, own, claim.start, claim.end)
                break


def _is_in_answer(claim: identity.Claim, text: str) -> bool:
    """Tell whether a claim in a formatted text is the assistant's, and not one that its prompt asks for."""
    prompt, asked = text[: claim.start], re.search(rf"(?i)you(?: are|'re) {re.escape(claim.name)}", text)
    return is_answering(prompt) and not asked


def _is_told_to(claim: identity.Claim, example: Example) -> bool:
    naming = (each for each in example.fields if each.role not in ANSWER_ROLES and claim.name in each.text)
    return any(each.role in ("system", "developer") or _ROLE_PLAY.search(each.text) for each in naming)


@dataclass
class Endings:
    finished: int = 0
    # The rows that have an answer which is cut off, from 0, and the field and last words of the first.
    cut: list[NDArray[Any]] = field(default_factory=list)
    quotes: list[tuple[FieldPath, Excerpt]] = field(default_factory=list)


class AnswerEndings(Collector[Endings, Endings]):
    """Count the answers that end with a sentence's mark, and find those that stop in mid-sentence."""

    def start(self) -> Endings:
        return Endings()

    def collect(self, checked: CheckedBatch) -> Endings:
        text = checked.batch.text
        ends = [
            at for at, each in enumerate(text.fields) if each.role in ANSWER_ROLES and not each.joined_end
        ]
        others = [at for at in ends if not is_finished(text.fields[at].text)]
        quotes: dict[int, tuple[FieldPath, Excerpt]] = {}
        for row, own in ((text.rows[at], text.fields[at]) for at in others):
            assert row.example is not None
            is_due = row.number not in quotes and own.path[-1] not in REASONING_KEYS
            if is_due and stops_mid_sentence(own.text) and _is_learnt(own, row.example):
                said = secrets_masked(own.text).rstrip()
                quotes[row.number] = (
                    own.path,
                    excerpt_at(said, max(len(said) - 20, said.rfind(" ") + 1), len(said)),
                )
        return Endings(len(ends) - len(others), [np.array(list(quotes), np.int64) - 1], list(quotes.values()))

    def merge(self, total: Endings, part: Endings, before: Place) -> Endings:
        total.finished += part.finished
        total.cut += (each + before.row for each in part.cut)
        total.quotes += part.quotes[: _QUOTED - len(total.quotes)]
        return total


@all_files.rule(
    "content/cut-off",
    "warning",
    hint="Generate the answer again with a higher limit, or remove the row.",
    failing=rows(*_WHOLE, chat("user: And bats?", "assistant: Bats hunt too. They find their prey by the")),
    passing=rows(*_WHOLE, chat("user: And bats?", "assistant: At dusk")),
    tasks=("sft", "preference", "kto"),
    collectors=(AnswerEndings(),),
)
def cut_off(facts: DatasetFacts) -> Iterator[Violation]:
    """An answer stops in mid-sentence.

    Usually the model that wrote the answer reached its token limit, or a spreadsheet cell reached its size
    limit. Your model would learn to stop in mid-sentence too. A code fence that is never closed counts as
    cut off. Short answers, lists, titles, verse and code may end without punctuation.

    A file is reported only if at least five of its answers end with sentence punctuation, and those are at
    least three times as many as the answers that are cut off.
    """
    for at, file in enumerate(facts.files):
        endings = file.total(AnswerEndings)
        cut = [row for each in endings.cut for row in each.tolist()]
        for index, row in enumerate(cut if endings.finished >= max(_ENOUGH, _TIMES * len(cut)) else ()):
            path, excerpt = endings.quotes[index] if index < _QUOTED else ((), None)
            place = Place(row + 1, int(file.rows["line"][row]), at)
            yield Violation("The answer stops in mid-sentence", place, path, excerpt)
