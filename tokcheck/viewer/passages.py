"""A passage is a sequence of tokens, or a field of text, laid out with its findings under their places."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from rich.cells import cell_len

from tokcheck.batch.context import FileContext
from tokcheck.core.finding import Finding
from tokcheck.core.row import Ids, Span
from tokcheck.core.wording import count
from tokcheck.model.tokenizers.pieces import token_texts
from tokcheck.report.lines import SEVERITY_STYLES, Line
from tokcheck.report.tokens import token_state, without_runs
from tokcheck.report.visible import visible

_GUTTER = 5
# Of a long sequence: its start, what comes before the limit or its end, and a little of what is cut.
_OPENING, _ENDING, _PAST_LIMIT = 6000, 2000, 2000
_MOST_CHARACTERS = 40_000
_LONGEST_WORD = 24
# Neighbouring tokens take the two shades in turn.
_SHADES = {
    "": ("#c9ced6 on #23272e", "#c9ced6 on #3a404a"),
    "loss": ("#eafbee on #17472a", "#eafbee on #256b3e"),
    "cut": ("#f6d5d5 on #4d1c21", "#f6d5d5 on #722a31"),
}
_LABEL_STYLES = {"": "dim", "loss": "green", "cut": "red"}


class Piece(NamedTuple):
    """A piece is a token, a word of plain text, or a note that some are left out."""

    text: str
    # "loss", "cut", "gap" or nothing.
    state: str = ""
    ids: tuple[int, ...] = ()
    is_special: bool = False
    times: int = 1


class Mark(NamedTuple):
    """A mark places a finding in the joined text of a passage's pieces."""

    start: int
    end: int
    finding: Finding


@dataclass
class Passage:
    title: str
    facts: str
    pieces: list[Piece]
    # The text that comes before it, where its sequence begins with a prompt that is shown apart.
    lead: str = ""
    marks: list[Mark] = field(default_factory=list)

    @cached_property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


def token_pieces(ids: Ids, loss: list[Span], context: FileContext, first: int, last: int) -> list[Piece]:
    """Make pieces of the tokens from `first` to `last`. Of very many, those in the middle are left out."""
    model, limit = context.model, context.limit
    assert model is not None
    focus = min(last, limit or last)
    end = min(last, max(focus, first) + _PAST_LIMIT)
    is_whole = focus - first <= _OPENING + _ENDING
    # Another model's tokenizer stands in for a closed one, so its boundaries mean nothing.
    is_made_up = bool(model.hosted and not model.hosted.encoding)
    pieces, done = [], first
    for start, stop in [(first, end)] if is_whole else [(first, first + _OPENING), (focus - _ENDING, end)]:
        pieces += _gap(start - done, "token")
        tokens = token_texts(ids[: stop + _PAST_LIMIT], model, start, stop)
        for state, run in groupby(tokens, lambda token: token_state(token, loss, limit)):
            pieces += (
                Piece(token.text, state, () if is_made_up else tuple(token.ids), token.is_special, times)
                for token, times in without_runs(run)
            )
        done = stop
    return pieces + _gap(last - done, "token")


def text_pieces(text: str) -> list[Piece]:
    words = re.findall(rf"\n| ?[^ \n]{{1,{_LONGEST_WORD}}}| ", text[:_MOST_CHARACTERS])
    return [*map(Piece, words), *_gap(len(text) - _MOST_CHARACTERS, "character")]


def _gap(size: int, noun: str) -> list[Piece]:
    return [Piece(f"{count(size, noun)} not shown", "gap")] if size > 0 else []


def passage_lines(
    passage: Passage, width: int, context: FileContext, with_ids: bool
) -> Iterator[Line | Finding]:
    """Yield the lines of a passage. After one that has a culprit come its carets, and then its finding."""
    offset, shade, previous = 0, 0, ""
    # In tagging, each word's first token has the loss, and a line for each would be unreadable.
    mixes_states = context.task_name == "tagging"
    for pieces in _lines_of(passage.pieces, width - _GUTTER, with_ids, mixes_states):
        state = max((piece.state for piece in pieces), key=("", "loss", "cut", "gap").index)
        if state == "cut" and previous != "cut":
            yield [(f"{'✂':>{_GUTTER}} the limit of {context.limit:,} tokens", "bold red")]
        line: Line = [(f"{'' if state == 'gap' else state:<{_GUTTER - 1}}│", _LABEL_STYLES.get(state, "dim"))]
        spans, column = [], _GUTTER
        for piece in pieces:
            shade, label = 1 - shade, _label(piece, with_ids)
            line.append((label, _style(piece, shade)))
            spans.append((piece, offset, column))
            offset, column = offset + len(piece.text), column + cell_len(label)
        yield line
        for mark in passage.marks:
            if spans[0][1] <= mark.start < offset:
                left, right = (_column(spans, at) for at in (mark.start, min(mark.end, offset)))
                yield [" " * left, ("^" * max(1, right - left), SEVERITY_STYLES[mark.finding.severity])]
                yield mark.finding
        previous = state


def _column(spans: list[tuple[Piece, int, int]], at: int) -> int:
    """Give the column of a character. `spans` has each piece of the line with its offset and column."""
    piece, offset, column = next(each for each in reversed(spans) if each[1] <= at)
    return column + cell_len(_shown(piece.text[: at - offset]))


def _lines_of(pieces: list[Piece], room: int, with_ids: bool, mixes_states: bool) -> Iterator[list[Piece]]:
    """Break after a newline and where the state changes, and otherwise between words if they fit."""
    for _, run in groupby(
        pieces, lambda piece: "" if mixes_states and piece.state == "loss" else piece.state
    ):
        line: list[Piece] = []
        used = 0
        for word in _words(run):
            sizes = [cell_len(_label(piece, with_ids)) for piece in word]
            for at, (piece, size) in enumerate(zip(word, sizes, strict=True)):
                needed = sum(sizes) if not at and sum(sizes) <= min(room, _LONGEST_WORD) else size
                if line and used + needed > room:
                    yield line
                    line, used = [], 0
                line.append(piece)
                used += size
                if "\n" in piece.text:
                    yield line
                    line, used = [], 0
        if line:
            yield line


def _words(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    word: list[Piece] = []
    for piece in pieces:
        if word and (piece.text.startswith(" ") or word[-1].text.endswith(("\n", " "))):
            yield word
            word = []
        word.append(piece)
    if word:
        yield word


def _shown(text: str) -> str:
    return visible(text.replace("\n", "↵"))


def _label(piece: Piece, with_ids: bool) -> str:
    ids = f"={'+'.join(map(str, piece.ids))}" * bool(with_ids and piece.ids)
    return _shown(piece.text) + ids + f"×{piece.times:,}" * (piece.times > 1) + "¦" * bool(ids)


def _style(piece: Piece, shade: int) -> str:
    if piece.state == "gap":
        return "dim italic"
    if not piece.ids and not piece.state:
        return ""
    return "bold " * piece.is_special + _SHADES[piece.state][shade if piece.ids else 0]
