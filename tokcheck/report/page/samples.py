"""Choose the sample rows of the page, and mark which tokens carry loss and which the limit truncates."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise

from tokcheck.collectors.token_samples import SampleRow
from tokcheck.commands.outcome import Outcome
from tokcheck.core.row import Ids, Span
from tokcheck.core.wording import count, place_in_run
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.pieces import token_texts
from tokcheck.report.tokens import sequence_facts, titled_sequences, token_state
from tokcheck.report.visible import visible

_MOST_ROWS, _MOST_SEQUENCES = 12, 6
# Of a long row: its start, and this much on each side of the limit or before its end.
_OPENING, _AROUND = 250, 100
_LONGEST_TOKEN, _LONGEST_NOTE = 100, 3000


@dataclass(frozen=True)
class ShownToken:
    text: str
    # Its classes in the style sheet.
    kind: str
    ends_line: bool = False


@dataclass(frozen=True)
class ShownSequence:
    about: str
    tokens: list[ShownToken]


@dataclass(frozen=True)
class ShownRow:
    place: str
    # Why it was chosen, if not for being among the first.
    reason: str
    sequences: list[ShownSequence]
    notes: list[tuple[str, str]]


def shown_rows(outcome: Outcome) -> list[ShownRow]:
    chosen = {}
    for model, samples in outcome.token_samples.items():
        special = ((samples.longest, "the longest"), (samples.faulty, "the first with an error"))
        for row, why in (*((row, "") for row in samples.first), *special):
            if row:
                chosen[row.place] = model, row, why
    return [_shown_row(outcome, *each) for each in list(chosen.values())[:_MOST_ROWS]]


def _shown_row(outcome: Outcome, model: Model, row: SampleRow, why: str) -> ShownRow:
    file, sequences = outcome.files[row.place.file], []
    limit, place = file.context.limit, place_in_run(file.source.path, row.place.row, row.place.line)
    for name, ids, loss in islice(titled_sequences(row.sequences), _MOST_SEQUENCES):
        about = f"{name}: " * (name != "Row") + sequence_facts(ids, loss, file.context)
        sequences.append(ShownSequence(about, list(_tokens(row, ids, loss, model, limit))))
    notes = [(title, row.mask.text(text[:_LONGEST_NOTE])) for title, text in row.notes]
    return ShownRow(visible(place), why, sequences, notes)


def _tokens(
    row: SampleRow, ids: Ids, loss: list[Span], model: Model, limit: int | None
) -> Iterator[ShownToken]:
    focus = limit if limit and len(ids) > limit else len(ids)
    end = min(len(ids), focus + _AROUND)
    is_whole = focus <= _OPENING + 2 * _AROUND
    done = 0
    for start, stop in [(0, end)] if is_whole else [(0, _OPENING), (focus - _AROUND, end)]:
        if start > done:
            yield ShownToken(f"{count(start - done, 'token')} not shown", "gap")
        tokens = token_texts(ids[: stop + _AROUND], model, start, stop)
        masked = row.mask.text("".join(token.text for token in tokens))
        bounds = pairwise(accumulate((len(token.text) for token in tokens), initial=0))
        for token, (at, to) in zip(tokens, bounds, strict=True):
            text, kind = masked[at:to], f"{token_state(token, loss, limit)} {'special' * token.is_special}"
            yield ShownToken(visible(text[:_LONGEST_TOKEN].replace("\n", "↵")), kind.strip(), "\n" in text)
        done = stop
    if done < len(ids):
        yield ShownToken(f"{count(len(ids) - done, 'token')} not shown", "gap")
