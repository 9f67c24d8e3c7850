"""Encode texts and conversations with mistral-common, which has no template and builds ids directly."""

from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any, NoReturn

import numpy as np

from tokcheck.core.errors import TokcheckError, first_line
from tokcheck.core.example import Conversation, Message, is_text_part
from tokcheck.core.row import Span
from tokcheck.model.loading.spec import TokenizerSpec
from tokcheck.model.templates.renderer import Rendered, RenderError, TurnMarkers
from tokcheck.model.tokenizers.engines import Encoded

# An answer begins after the last of these. Content never becomes a control token, so that is certain.
_BEFORE_ANSWER = ("[/INST]", "[/TOOL_RESULTS]", "[/SYSTEM_PROMPT]", "[/AVAILABLE_TOOLS]", "[/MODEL_SETTINGS]")


@lru_cache(maxsize=4)
def _load(path: str, mode: str) -> Any:
    try:
        from mistral_common.protocol.instruct.validator import ValidationMode
        from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

        return MistralTokenizer.from_file(path, mode=ValidationMode(mode))
    except Exception as error:  # It raises classes of its own, and those of its readers.
        raise TokcheckError(f"mistral-common cannot load {path}: {first_line(error)}.") from None


class MistralEngine:
    """This engine gives the ids of transformers' wrapper, without importing transformers."""

    def __init__(self, spec: TokenizerSpec) -> None:
        assert spec.mistral is not None
        self._ends_texts = spec.mistral.ends_texts
        self._inner = _load(spec.mistral.path, "finetuning").instruct_tokenizer.tokenizer

    def encode(self, texts: list[str], special: bool) -> Encoded:
        ends = special and self._ends_texts
        return Encoded.of([self._inner.encode(text, bos=special, eos=ends) for text in texts])

    def encode_targets(self, texts: list[str]) -> Encoded:
        return self.encode(texts, special=True)

    def encode_pairs(self, pairs: list[tuple[str, str]]) -> NoReturn:
        raise TokcheckError(
            "mistral-common cannot encode a pair of texts: join them, as in --text '{a} {b}'."
        )

    def encode_with_offsets(self, texts: list[str]) -> tuple[Encoded, None]:
        return self.encode(texts, special=False), None

    def decode(self, ids: list[int]) -> str:
        return _decode(self._inner, ids)

    def vocabulary(self) -> dict[str, int]:
        # Tokens that hold part of a character all read as U+FFFD, and must stay apart.
        vocabulary: dict[str, int] = {}
        for id, piece in enumerate(self._inner.vocab()):
            vocabulary[f"{piece}<{id}>" if piece in vocabulary else piece] = id
        return vocabulary


class MistralRenderer:
    """This renderer gives the ids with the text, since that text would encode to other ids."""

    has_generation_blocks = False

    def __init__(self, spec: TokenizerSpec, template_override: str | None) -> None:
        assert spec.mistral is not None
        if template_override is not None:
            raise TokcheckError(
                "transformers loads this model's tokenizer through mistral-common, which takes no chat "
                "template: leave the template out, or name a --tokenizer folder that has no tekken.json."
            )
        self._path = spec.mistral.path
        self._controls = {token.text: token.id for token in spec.added_tokens}
        self._eos = spec.special_tokens["eos_token"]
        self.markers: TurnMarkers | None = TurnMarkers("", (self._eos,), True, (), False)

    @cached_property
    def _inner(self) -> Any:
        return _load(self._path, "finetuning").instruct_tokenizer.tokenizer

    def render(self, conversation: Conversation) -> str:
        return _decode(self._inner, self._ids(conversation))

    def render_with_spans(self, conversation: Conversation) -> Rendered:
        ids = self._ids(conversation)
        # In the first format, [INST] is ordinary text.
        why = None if "[/INST]" in self._controls else "this format of mistral-common has no turn markers"
        answers = [] if why or conversation.awaits_answer else self._answers(ids)
        cuts = [0, *(end for span in answers for end in span), len(ids)]
        pieces = [_decode(self._inner, ids[start:end]) for start, end in pairwise(cuts)]
        ends = list(accumulate(map(len, pieces)))
        spans = list(zip(ends[::2], ends[1::2], strict=False))
        return Rendered("".join(pieces), spans, False, why, (np.array(ids, np.uint32), answers))

    def _ids(self, conversation: Conversation) -> list[int]:
        from mistral_common.protocol.instruct.request import ChatCompletionRequest

        options = conversation.template_kwargs or {}
        if other := next((key for key in options if key != "reasoning_effort"), None):
            raise RenderError(f'chat_template_kwargs sets "{other}", which mistral-common does not support')
        # One mode takes only conversations that end with an answer, and the other only those that await one.
        tokenizer = _load(self._path, "test" if conversation.awaits_answer else "finetuning")
        messages = list(map(_without_media, conversation.messages))
        try:
            request = ChatCompletionRequest.from_openai(messages, tools=conversation.tools, **options)
            return list(tokenizer.encode_chat_completion(request).tokens)
        except Exception as error:  # It validates with classes of its own, pydantic's and assertions.
            raise RenderError(f"mistral-common refuses it ({first_line(error)})") from None

    def _answers(self, ids: list[int]) -> list[Span]:
        eos = self._controls[self._eos]
        openers = {self._controls[token] for token in _BEFORE_ANSWER if token in self._controls}
        answers, start = [], 1
        for at, id in enumerate(ids, 1):
            if id == eos:
                answers.append((start, at))
            if id == eos or id in openers:
                start = at
        return answers


def _decode(inner: Any, ids: list[int]) -> str:
    from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy

    return str(inner.decode(ids, special_token_policy=SpecialTokenPolicy.KEEP))


def _without_media(message: Message) -> Message:
    """Leave out media, whose addresses mistral-common would fetch. Such a row is reported as uncounted."""
    if not isinstance(content := message.get("content"), list):
        return message
    return {**message, "content": [part for part in content if is_text_part(part) or "thinking" in part]}
