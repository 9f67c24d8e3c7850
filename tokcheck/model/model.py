"""Load the model that the settings name."""

import datetime
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tokcheck.core.errors import TokcheckError
from tokcheck.core.example import Conversation
from tokcheck.core.settings.declared import FileSettings
from tokcheck.core.targets import Target
from tokcheck.model.images import ImageTokens
from tokcheck.model.loading.cache import load_spec
from tokcheck.model.loading.changes import ModelChanges, changed
from tokcheck.model.loading.resolve import load_tokenizer
from tokcheck.model.loading.spec import AddedToken, ModelSpec, Reference, references
from tokcheck.model.templates.jinja import JinjaRenderer
from tokcheck.model.templates.renderer import TAG, InvalidTemplateError, Renderer, RenderError
from tokcheck.model.tokenizers.engines import (
    Engine,
    ExactEngine,
    ReferenceEngine,
    TransformersEngine,
    find_wrapping,
    load_backend,
)
from tokcheck.model.tokenizers.fast import FastEngine
from tokcheck.model.tokenizers.hosted import TiktokenEngine, hosted_spec
from tokcheck.model.tokenizers.metaspace import prefix_test
from tokcheck.model.tokenizers.mistral import MistralEngine, MistralRenderer

_STAND_IN = "{% for m in messages %}{{ m.role }}: {{ m.content or '' }}{{ eos_token or '' }}\n{% endfor %}"


@dataclass(eq=False, repr=False)
class Model:
    """A model offers its tokenizer, engines and renderers, and loads each when it is first needed."""

    # The config comes from `base`, and the tokenizer from `training`. Only --tokenizer sets them apart.
    base: ModelSpec
    training: ModelSpec
    template_override: str | None
    now: datetime.datetime
    # A script's own tokenizer, where `training` cannot reproduce it.
    live: Any = None

    def __post_init__(self) -> None:
        self.name, self.config, self.hosted = self.base.reference.name, self.base.config, self.base.hosted
        self.tokenizer, override = self.training.tokenizer, self.template_override
        self.templates = self.tokenizer.templates if override is None else {"default": override}
        self.eos = self.tokenizer.special_tokens.get("eos_token")

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned worker loads its own engines and templates, which cannot be pickled.
        return Model, (self.base, self.training, self.template_override, self.now)

    @cached_property
    def reference(self) -> ExactEngine:
        if self.hosted and self.hosted.encoding:
            return TiktokenEngine(self.hosted.encoding)
        if self.tokenizer.mistral:
            return MistralEngine(self.tokenizer)
        if self.tokenizer.backend is not None:
            return ReferenceEngine(load_backend(self.tokenizer))
        return TransformersEngine(self.live or load_tokenizer(self.training.tokenizer_source, offline=True))

    @cached_property
    def _fast(self) -> FastEngine | None:
        return FastEngine.load(self.tokenizer, self.reference)

    def engine(self, fast: bool) -> Engine:
        return (self._fast if fast else None) or self.reference

    @cached_property
    def byte_lengths(self) -> NDArray[np.int32] | None:
        table = self.tokenizer.byte_lengths
        return None if table is None else np.frombuffer(table, np.uint16).astype(np.int32)

    @cached_property
    def gets_prefix(self) -> Callable[[str], bool] | None:
        return prefix_test(self.tokenizer)

    @cached_property
    def vocabulary_size(self) -> int:
        return max(self.reference.vocabulary().values()) + 1

    @cached_property
    def renderers(self) -> dict[str, Renderer]:
        if self.tokenizer.mistral:
            return {"default": MistralRenderer(self.tokenizer, self.template_override)}
        special = self.tokenizer.special_tokens
        takes_parts = self.config.vision is not None
        return {
            name: JinjaRenderer(source, special, self.now, takes_parts, self.tokenizer.habits)
            for name, source in self.templates.items()
        }

    @cached_property
    def image_tokens(self) -> ImageTokens | None:
        vision = self.config.vision
        return (
            ImageTokens(self.base.processor_source, vision, vision.image_token)
            if vision and vision.image_token
            else None
        )

    def renderer(self, conversation: Conversation) -> Renderer:
        name = "tool_use" if conversation.tools and "tool_use" in self.renderers else "default"
        if name not in self.renderers:
            raise RenderError(f"none of the templates ({', '.join(self.renderers)}) is the default")
        return self.renderers[name]

    def token_id(self, token: str | None) -> int | None:
        """Give the id of an added token, which every special token is."""
        return next((each.id for each in self.tokenizer.added_tokens if each.text == token), None)

    @cached_property
    def bos_id(self) -> int | None:
        return self.token_id(self.tokenizer.special_tokens.get("bos_token"))

    @cached_property
    def longest_added_token(self) -> int:
        return max((len(token.text) for token in self.tokenizer.added_tokens), default=0)

    @cached_property
    def unknown_id(self) -> int | None:
        """Give the unknown token's id, if any text becomes it. GPT-2 and others give that name to EOS."""
        token = self.tokenizer.special_tokens.get("unk_token")
        return None if self.tokenizer.is_byte_level or token == self.eos else self.token_id(token)

    @cached_property
    def wrapping(self) -> tuple[list[int], list[int]]:
        return find_wrapping(self.reference)

    @cached_property
    def control_tokens(self) -> list[AddedToken]:
        """List the special tokens, and the added markers that a template writes."""
        written = {tag for source in self.templates.values() for tag in TAG.findall(source)}
        return [token for token in self.tokenizer.added_tokens if token.special or token.text in written]

    @cached_property
    def stop_tokens(self) -> frozenset[str]:
        """Give the EOS token, the config's stop tokens, and the template's end-of-turn marker."""
        stops = {token.text for token in self.tokenizer.added_tokens if token.id in self.config.stop_ids}
        for renderer in self.renderers.values():
            if renderer.markers and renderer.markers.closes_last_turn:
                stops.update(renderer.markers.end_markers[:1])
        return frozenset(stops | {self.eos} if self.eos else stops)

    @cached_property
    def stop_ids(self) -> frozenset[int]:
        """Give the ids of the stop tokens, with any that the config names and no added token has."""
        known = (id for id in map(self.token_id, self.stop_tokens) if id is not None)
        return frozenset((*known, *self.config.stop_ids))


@dataclass(frozen=True)
class LiveModels:
    """These are the models and templates that a script passed as objects, by their name in the settings."""

    # Each with the script's own tokenizer, if it is needed.
    specs: Mapping[str, tuple[ModelSpec, Any]] = field(default_factory=dict)
    templates: Mapping[str, str] = field(default_factory=dict)


def load_model(
    settings: FileSettings,
    target: Target,
    now: datetime.datetime,
    on_cold: Callable[[str], None],
    parts: LiveModels,
    needs_a_template: bool,
    asks_hub: bool,
    changes: ModelChanges | None = None,
) -> Model | None:
    """Load the model and tokenizer that the settings name, or give None if they name none.

    With `needs_a_template`, a trainer brings one that tokcheck lacks, and the model may have none.
    With `asks_hub`, a branch or tag means the commit that it has now, and not the one last downloaded.
    """

    def load(reference: Reference) -> tuple[ModelSpec, Any]:
        return parts.specs.get(reference.name) or (load_spec(reference, on_cold, asks_hub), None)

    if target.is_closed:
        return _hosted_model(settings, target, now, load, on_cold)
    named = references(settings)
    if not named:
        if settings.chat_template:
            raise TokcheckError("--chat-template needs a model to tokenize with: add --model.")
        return None
    name = settings.chat_template
    template = parts.templates.get(name) or _read_template(name) if name else None
    base, live = load(named[0])
    training, live = (base, live) if named[1] == named[0] else load(named[1])
    if changes and changes != ModelChanges():
        training, is_own = changed(training, changes), training is base
        base = training if is_own else replace(base, config=changed(base, changes).config)
    if needs_a_template and template is None and not training.tokenizer.templates:
        template = _STAND_IN
    model = Model(base, training, template, now, live)
    try:
        _ = model.renderers
    except InvalidTemplateError as error:
        origin = settings.chat_template or f"The chat template of {training.reference.name}"
        raise TokcheckError(
            f"{origin} is not valid Jinja ({error}): pass a working --chat-template."
        ) from None
    return model


def _hosted_model(
    settings: FileSettings,
    target: Target,
    now: datetime.datetime,
    load: Callable[[Reference], tuple[ModelSpec, Any]],
    on_cold: Callable[[str], None],
) -> Model | None:
    """Load a service's model. --tokenizer can replace its stand-in tokenizer, but not tiktoken."""
    if settings.chat_template:
        raise TokcheckError(f"{target.label} uses a template of its own: leave out --chat-template.")
    if settings.tokenizer and (not target.model or target.offer.encoding):
        raise TokcheckError(
            f"On {target.label}, --tokenizer only applies with a --model whose token counts are estimated: "
            "leave it out."
        )
    named = references(settings)
    if not named:
        return None
    base = hosted_spec(target, None if settings.tokenizer else partial(load_spec, on_cold=on_cold))
    training, live = load(named[1]) if settings.tokenizer else (base, None)
    return Model(base, training, None, now, live)


def _read_template(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TokcheckError(f"Cannot read the chat template {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise TokcheckError(f"The chat template {path} is not UTF-8 text.") from None
