"""Describe a row's sequences of tokens, for `show`, the viewer and the HTML report."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from tokcheck.batch.context import FileContext
from tokcheck.core.row import Ids, Span, Tokens
from tokcheck.core.wording import count
from tokcheck.model.tokenizers.pieces import TokenText

_LONGEST_RUN = 8


def titled_sequences(sequences: tuple[Tokens, ...]) -> Iterator[tuple[str, Ids, list[Span]]]:
    """Give the title, ids and loss spans of each sequence. An input and its target count as two."""
    for each in (whole.cut or whole for whole in sequences):
        if each.target is None:
            yield each.name.capitalize() or "Row", each.ids, each.loss or []
        else:
            yield f"{each.name} input".strip().capitalize(), each.ids, []
            yield f"{each.name} target".strip().capitalize(), each.target, [(0, len(each.target))]


def _loss_words(loss: list[Span], context: FileContext) -> str:
    """Count the tokens with loss, in words to append, unless the task has no such thing."""
    has_none = not context.task.has_token_loss or (context.is_encoder and not loss)
    return "" if has_none else f", {sum(end - start for start, end in loss):,} with loss"


def token_state(token: TokenText, loss: list[Span], limit: int | None) -> str:
    """Say whether a token is past the limit ("cut"), carries "loss", or neither."""
    if limit and token.start >= limit:
        return "cut"
    return "loss" if any(start <= token.start < end for start, end in loss) else ""


def sequence_facts(ids: Ids, loss: list[Span], context: FileContext) -> str:
    """Count a sequence's tokens, those with loss, and those that the limit cuts."""
    limit = context.limit
    cut = f"; the limit of {limit:,} cuts {len(ids) - limit:,}" if limit and len(ids) > limit else ""
    return count(len(ids), "token") + _loss_words(loss, context) + cut


def caveats(tokens: Tokens, context: FileContext, doubts: list[str]) -> Iterator[str]:
    """Say, in sentences, where training may see other tokens than those that are shown."""
    label = context.target.label
    if context.model and context.model.hosted:
        estimate, frame = "These tokens are only an estimate", "<|frame|> is a token that it adds"
        yield f"{label} does not publish its template. {estimate if context.is_estimate else frame}."
    yield from (f"{each}." for each in doubts)
    if tokens.cut:
        yield f"{label} shortens this row of {tokens.length:,} tokens as follows."
    default = context.target.default_max_length
    if default and not context.settings.max_length and tokens.length > default:
        yield f"{label} cuts at {default:,} by default: see --max-length."


def without_runs(tokens: Iterable[TokenText]) -> Iterator[tuple[TokenText, int]]:
    """Give a long run of one special token, such as an image's, once with its length."""
    for _, alike in groupby(tokens, lambda token: token.ids):
        run = list(alike)
        yield from (
            [(run[0], len(run))]
            if run[0].is_special and len(run) > _LONGEST_RUN
            else ((each, 1) for each in run)
        )
