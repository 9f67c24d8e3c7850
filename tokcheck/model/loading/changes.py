"""Change a model's tokenizer and window as a trainer does before it reads the data."""

from msgspec import Struct
from msgspec.structs import replace

from tokcheck.core.errors import TokcheckError
from tokcheck.model.loading.resolve import describe_tokenizer, load_tokenizer
from tokcheck.model.loading.spec import MessageHabits, ModelSpec


class ModelChanges(Struct, frozen=True):
    # The token for each role that changes, such as eos_token.
    roles: tuple[tuple[str, str], ...] = ()
    # Each with whether it is special, in the order in which they are added.
    added: tuple[tuple[str, bool], ...] = ()
    # The trainer gives the model an embedding for each new token.
    resizes: bool = False
    # The trainer stretches the model's positions to this many, if it has fewer.
    window: int | None = None
    # Those of the version of transformers that the trainer pins.
    habits: MessageHabits | None = None


def changed(spec: ModelSpec, changes: ModelChanges) -> ModelSpec:
    """Apply the changes. Only a token that is not yet an added one needs transformers, which is slow."""
    tokenizer, config = spec.tokenizer, spec.config
    known = {token.text for token in tokenizer.added_tokens}
    if new := [each for each in changes.added if each[0] not in known]:
        from tokenizers import AddedToken

        live = load_tokenizer(spec.tokenizer_source, offline=True)
        for text, is_special in new:
            live.add_tokens(
                [AddedToken(text, normalized=False, special=is_special)], special_tokens=is_special
            )
        tokenizer = replace(describe_tokenizer(live), templates=tokenizer.templates)
        if tokenizer.backend is None:
            raise TokcheckError(
                f"tokcheck cannot add tokens to the tokenizer of {spec.reference.name}: "
                "add them yourself, save the tokenizer, and name that folder in the config."
            )
        if changes.resizes and config.embedding_rows:
            config = replace(config, embedding_rows=max(config.embedding_rows, len(live)))
    if changes.window and config.context_window:
        config = replace(config, context_window=max(config.context_window, changes.window))
    tokenizer = replace(tokenizer, special_tokens=tokenizer.special_tokens | dict(changes.roles))
    tokenizer = replace(tokenizer, habits=changes.habits or tokenizer.habits)
    return replace(spec, tokenizer=tokenizer, config=config)
