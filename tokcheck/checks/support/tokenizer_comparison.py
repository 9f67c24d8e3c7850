"""Compare --tokenizer with the base model's own, by behaviour."""

import os.path
from collections.abc import Iterator
from itertools import chain

import numpy as np

from tokcheck.analysis.secrets import secrets_masked
from tokcheck.checks.support.facts import ModelFacts
from tokcheck.checks.support.samples import GOOD_CHAT
from tokcheck.core.example import Conversation
from tokcheck.core.finding import excerpt_at
from tokcheck.core.rule import Violation
from tokcheck.core.screen import without_surrogates
from tokcheck.core.wording import count, listed, quoted
from tokcheck.model.loss import common_length
from tokcheck.model.model import Model
from tokcheck.model.templates.renderer import RenderError
from tokcheck.model.tokenizers.probes import probe_strings

_PROBE_CHAT = Conversation([], GOOD_CHAT["messages"], ("user", "assistant"), plain=True)
_SAMPLE_CHARACTERS = 2000
# The pad token is masked out, and the unknown token shows in the ids.
_SPECIAL_ROLES = {"eos_token": "stop", "bos_token": "start", "sep_token": "separator", "mask_token": "mask"}


def sample_texts(facts: ModelFacts) -> list[str]:
    """List the first rows' texts. A finding may quote them, so their secrets are masked."""
    texts = (field.text[:_SAMPLE_CHARACTERS] for example in facts.sample for field in example.fields)
    return [secrets_masked(without_surrogates(text)) for text in texts]


def differences(facts: ModelFacts) -> Iterator[Violation]:
    """Report the first way in which the two behave differently, or else the tokens that were added."""
    ours, name = facts.model, facts.model.training.reference.name
    is_same = ours.training.tokenizer == ours.base.tokenizer and ours.tokenizer.backend is not None
    if is_same or name == ours.name:
        return
    base = Model(ours.base, ours.base, ours.template_override, ours.now)
    vocabulary, base_vocabulary = ours.reference.vocabulary(), base.reference.vocabulary()
    moved = {token: id for token, id in base_vocabulary.items() if vocabulary.get(token) != id}
    added = {} if moved else {token: id for token, id in vocabulary.items() if token not in base_vocabulary}
    found = _other_ids(facts, base, added), _other_tokens(ours, base, moved), _other_rendering(facts, base)
    if violation := next(chain(*found), None):
        violation.message = f"{name} is not the tokenizer of {ours.name}: {violation.message}"
        yield violation
    elif added:
        tokens = listed(map(quoted, _whole_first(sorted(added, key=added.__getitem__))), 3)
        message = f"{name} adds {count(len(added), 'token')} to the tokenizer of {ours.name} ({tokens})"
        hint = _resize_advice(max(added.values()) + 1, ours.config.embedding_rows)
        yield Violation(message, severity="info", hint=hint)


def _whole_first(tokens: list[str]) -> list[str]:
    """Move back the first tokens that are only BPE's steps toward a longer one, which are poor examples."""
    first = tokens[:50]
    steps = {token for token in first if any(token != other and token in other for other in first)}
    return sorted(tokens, key=steps.__contains__)


def _other_ids(facts: ModelFacts, base: Model, added: dict[str, int]) -> Iterator[Violation]:
    texts, new_ids = sample_texts(facts), list(added.values())
    texts += probe_strings(token.text for token in base.tokenizer.added_tokens)
    ours, theirs = (model.reference.encode(texts, special=True).rows() for model in (facts.model, base))
    for text, got, expected in zip(texts, ours, theirs, strict=True):
        # An extension changes the ids of the texts that use its new tokens, and of no others.
        if not np.array_equal(got, expected) and not np.isin(got, new_ids).any():
            same = common_length(got, expected)
            gives, wants = (ids[same : same + 4].tolist() for ids in (got, expected))
            message = f"from token {same + 1} of this text it gives {gives} where the model expects {wants}"
            yield Violation(message, excerpt=excerpt_at(text, 0, 0))


def _other_tokens(ours: Model, base: Model, moved: dict[str, int]) -> Iterator[Violation]:
    if moved:
        first = quoted(min(moved, key=moved.__getitem__))
        message = f"{len(moved):,} of the model's tokens are missing or have other ids, such as {first}"
        yield Violation(message)
    for key, role in _SPECIAL_ROLES.items():
        got, expected = ours.tokenizer.special_tokens.get(key), base.tokenizer.special_tokens.get(key)
        if expected and got != expected:
            yield Violation(f"its {role} token is {got or 'not set'}, and the model's is {expected}")


def _other_rendering(facts: ModelFacts, base: Model) -> Iterator[Violation]:
    if not base.templates:
        return  # A base model has no format of its own to depart from.
    if not facts.model.templates:
        yield Violation("it has no chat template, and the model has one")
        return
    chats = [chat for example in facts.sample for chat in example.find(Conversation) if chat.messages]
    for chat in (*chats, _PROBE_CHAT):
        got, expected = _rendered(chat, facts.model), _rendered(chat, base)
        if got != expected:
            same = len(os.path.commonprefix([got, expected]))
            message = f"its chat template writes this where the model's writes {quoted(expected[same:])}"
            yield Violation(message, excerpt=excerpt_at(got, same, min(len(got), same + 40)))


def _rendered(conversation: Conversation, model: Model) -> str:
    try:
        return model.renderer(conversation).render(conversation)
    except RenderError:
        return "(an error)"


def _resize_advice(needed: int, available: int | None) -> str:
    if available is None:
        return f"Check that the model has {needed:,} embedding rows, and train the new ones."
    if needed <= available:
        return (
            "Train the new tokens' embeddings, which LoRA alone does not do. The model has spare embedding "
            "rows for them."
        )
    more = count(needed - available, "embedding row")
    return f"Add {more} with model.resize_token_embeddings({needed}), and train them."
