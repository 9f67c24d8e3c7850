"""Truncate or split a row that is over the limit. Each result is rendered and measured again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, TypeVar

from msgspec.structs import replace

from tokcheck.analysis.dedup.digests import has_media
from tokcheck.analysis.dedup.questions import is_rendered_chat
from tokcheck.batch.context import FileContext
from tokcheck.checks.support.cleanup import has_offsets
from tokcheck.core.example import SYSTEM_ROLES, Completion, Conversation, Document, Example, Preference, sides
from tokcheck.core.paths import FieldPath
from tokcheck.core.row import Row
from tokcheck.model.encode import encode_rows
from tokcheck.model.tokenizers.collisions import spell_out
from tokcheck.model.tokenizers.engines import Engine
from tokcheck.tasks.cuts import NoRoomError, most_that_fits, split_text, without_middle

Side = TypeVar("Side", Completion, Conversation)

# With fewer characters than this, a prompt no longer asks anything.
_LEAST_OF_PROMPT = 32
_UNUSABLE = 2**31


@dataclass
class Fitted:
    how: Literal["truncate", "split"]
    # Each has the row's number and record, and its own example and tokens.
    parts: list[Row]
    # The exchanges that are in no part: where each begins, and why.
    left_out: list[tuple[FieldPath, str]] = field(default_factory=list)


class CannotFitError(Exception):
    """The message says why, as a clause."""


def fit(row: Row, context: FileContext, engine: Engine) -> Fitted | None:
    """None when such a row is to be dropped. Raises CannotFitError."""
    example, how = row.example, context.settings.overlong
    assert example is not None
    if isinstance(example, Document) and how in (None, "truncate"):
        if is_rendered_chat(example.text):
            raise CannotFitError("it is a rendered conversation, whose answer a cut would take")
        how = how or "split"
    if how is None or how == "drop":
        return None
    if has_media(row) or has_offsets(row.record, example):
        raise CannotFitError("a cut would leave its media or offsets pointing at nothing")

    ruler = _Ruler(row, context, engine)
    if isinstance(example, Document):
        overlap = context.settings.overlap if how == "split" else 0
        return Fitted(how, list(islice(_text_parts(example, ruler, overlap), None if how == "split" else 1)))
    if not isinstance(example, Completion | Conversation | Preference):
        raise CannotFitError("stored ids are never cut")
    if how == "truncate":
        return Fitted(how, [_truncated(example, ruler)])
    if not isinstance(example, Conversation) or example.prompt_turns or context.settings.train_on == "last":
        raise CannotFitError("a row with one answer cannot be split, but --overlong truncate may keep it")
    return _split_conversation(example, ruler)


class _Ruler:
    """Measures variants of one row as the trainer would."""

    def __init__(self, row: Row, context: FileContext, engine: Engine) -> None:
        assert context.limit is not None
        self._row, self._setup, self._engine, self.limit = row, context, engine, context.limit

    def encoded(self, example: Example) -> Row:
        context, part = self._setup, replace(self._row, example=example, tokens=None, errors=())
        assert context.model is not None
        encode_rows(
            [part], context.model, self._engine, context.settings.train_on, context.target.appends_eos
        )
        if self._row.tokens and self._row.tokens.is_spelt_out:
            spell_out([part], context.model, context.settings.train_on, context.target.appends_eos)
        return part

    def length(self, example: Example) -> int:
        part = self.encoded(example)
        return part.tokens.length if part.tokens and not part.errors else _UNUSABLE

    def most(self, variant: Callable[[int], Example], ceiling: int, guess: int) -> int:
        return most_that_fits(lambda amount: self.length(variant(amount)), self.limit, ceiling, guess)


def _text_parts(document: Document, ruler: _Ruler, overlap: int) -> Iterator[Row]:
    try:
        for piece in split_text(
            document.text, lambda text: ruler.length(Document([], text)), ruler.limit, overlap
        ):
            yield ruler.encoded(Document([], piece))
    except NoRoomError:
        raise CannotFitError("the limit leaves no room for its text") from None


def _exchange_starts(conversation: Conversation) -> list[int]:
    """The turn after the system prompt, then each request that leaves no call apart from its result."""
    roles = conversation.roles
    first = next((at for at, role in enumerate(roles) if role not in SYSTEM_ROLES), len(roles))
    starts, result_follows = [], False
    for at in range(len(roles) - 1, first, -1):
        result_follows = roles[at] == "tool" or (result_follows and roles[at] != "assistant")
        if roles[at] == "user" and roles[at - 1] == "assistant" and not result_follows:
            starts.append(at)
    return [first, *reversed(starts)]


def _excerpt(whole: Conversation, preamble: int, start: int, end: int | None = None) -> Conversation:
    """The system prompt, and the turns from `start` to `end`."""
    return replace(
        whole,
        fields=[],
        origins=None,
        messages=whole.messages[:preamble] + whole.messages[start:end],
        roles=whole.roles[:preamble] + whole.roles[start:end],
        prompt_turns=whole.prompt_turns and whole.prompt_turns - (start - preamble),
    )


def _split_conversation(whole: Conversation, ruler: _Ruler) -> Fitted:
    bounds = [*_exchange_starts(whole), len(whole.roles)]
    fitted = Fitted("split", [])
    at, taken = 0, 1
    while at < len(bounds) - 1:

        def run_of(exchanges: int, at: int = at) -> Conversation:
            return _excerpt(whole, bounds[0], bounds[at], bounds[at + exchanges])

        taken = ruler.most(run_of, len(bounds) - 1 - at, taken)
        if taken and run_of(taken).answer_turns():
            fitted.parts.append(ruler.encoded(run_of(taken)))
        else:
            why = "has no answer to learn, and does not fit beside one" if taken else "does not fit alone"
            fitted.left_out.append((whole.origin(bounds[at]).turn, f"The exchange that begins here {why}"))
        at += max(taken, 1)
    if not fitted.parts:
        raise CannotFitError("none of its exchanges fits alone")
    return fitted


def _truncated(example: Completion | Conversation | Preference, ruler: _Ruler) -> Row:
    first = sides(example)[0]
    if isinstance(first, Conversation):
        starts = _exchange_starts(first)
        # The exchange of the last answer stays, and so does all of an answer that the row sets apart.
        last = first.prompt_turns - 1 if first.prompt_turns else max(first.answer_turns(), default=0)
        end = None if first.prompt_turns else next((each for each in starts if each > last), None)
        starts = [each for each in starts if each <= last] or starts[:1]
        whole = example

        def newest(exchanges: int) -> Completion | Conversation | Preference:
            return _on_sides(whole, lambda side: _excerpt(side, starts[0], starts[-exchanges], end))

        if kept := ruler.most(newest, len(starts), len(starts)):
            return ruler.encoded(newest(kept))
        example = newest(1)

    # A short question beside a long document stays whole, unless cutting the document is not enough.
    lengths = _prompt_lengths(sides(example)[0])
    longest = max(lengths, key=lengths.__getitem__, default=0)
    for turns in ([longest], list(lengths)) if lengths else ():

        def cut(spare: int, turns: list[int] = turns) -> Example:
            return _on_sides(
                example, lambda side: _with_cut_prompt(side, turns, _LEAST_OF_PROMPT + spare - 1)
            )

        if spare := ruler.most(cut, lengths[longest], 2 * ruler.limit):
            return ruler.encoded(cut(spare))
    has_tools = isinstance(first, Conversation) and first.tools
    taking = "the tools' definitions and the answer leave" if has_tools else "the answer leaves"
    raise CannotFitError(f"{taking} no room for a prompt")


def _on_sides(
    example: Example, change: Callable[..., Completion | Conversation]
) -> Completion | Conversation | Preference:
    if isinstance(example, Preference):
        return Preference([], change(example.chosen), change(example.rejected))
    return change(example)


def _prompt_lengths(side: Example) -> dict[int, int]:
    """By turn. A tool's result is data, which a cut would break."""
    if isinstance(side, Completion):
        return {0: len(side.prompt)}
    assert isinstance(side, Conversation)
    turns = enumerate(zip(side.roles[: side.prompt_turns], side.messages, strict=False))
    return {at: len(turn["content"]) for at, (role, turn) in turns if role in (*SYSTEM_ROLES, "user")}


def _with_cut_prompt(side: Side, turns: list[int], kept: int) -> Side:
    if isinstance(side, Completion):
        return replace(side, fields=[], prompt=without_middle(side.prompt, kept))
    messages = [
        {**turn, "content": without_middle(turn["content"], kept)} if at in turns else turn
        for at, turn in enumerate(side.messages)
    ]
    return replace(side, messages=messages)
