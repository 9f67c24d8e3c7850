"""The template/* rules check what the chat template does with a conversation."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from tokcheck.analysis.prose.protected import MASK, prose_only, without_code
from tokcheck.analysis.recoding import misprinted_arguments, recoding_edits
from tokcheck.analysis.secrets import secrets_masked
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.differences import first_difference, lost_texts
from tokcheck.checks.support.samples import CHAT_MODEL, GENERATION_PROMPT, GOOD_CHAT, chat, rows
from tokcheck.checks.support.stages import tokens
from tokcheck.core.example import SYSTEM_ROLES, Completion, Conversation, calls_tool, unwrap_tool
from tokcheck.core.finding import Excerpt, excerpt_at
from tokcheck.core.patterns import regex
from tokcheck.core.row import Cause, Row, Tokens
from tokcheck.core.rule import Violation
from tokcheck.core.wording import count, quoted
from tokcheck.model.model import Model
from tokcheck.model.templates.dropped_content import ContentPiece, dropped_pieces
from tokcheck.model.templates.renderer import TAG, RenderError
from tokcheck.model.tokenizers.collisions import control_ids

_CALL = {"type": "function", "function": {"name": "tide", "arguments": {"port": "Brest"}}}
_EARLIER_CAUSES = ("chat/unknown-role", "chat/no-assistant", "row/mixed-shapes")
_STRING_PAIR = {"prompt": "Sky:", "chosen": " blue", "rejected": " green"}
_THINKING = chat("user: Is 91 prime?", {"role": "assistant", "reasoning": "7 times 13.", "content": "No."})
_CALLING = chat("user: Tide?", {"role": "assistant", "content": "", "tool_calls": [_CALL]})
_PRINTS_ARGUMENTS = (
    "{% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}{% for c in m.tool_calls %}"
    "{{ c.function.name }} {{ c.function.arguments }}{% endfor %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{% endif %}"
)
_UNMARKED = "{% for m in messages | reverse %}{{ m.content }}<|im_end|>{% endfor %}"
_EARLIER_REASONING = "the reasoning of earlier turns"
_ACTED_ON = regex(rf"{TAG.pattern}|/(?:no_?)?think")
_WORD = regex(r"\w+")
# Unindented, these could begin a line of prose.
_STATEMENT = regex(r"(?:return|yield|pass|raise)\b")
# A template's own header has a word or two for the role.
_HEADER_WORDS = 6
# By the marker that opens a turn: one of the templates that trl ships, with the same markers and with tools.
_WITH_TOOLS = {"<|im_start|>": "qwen2_5", "<|start_header_id|>": "llama3_1"}


@tokens.rule(
    "template/missing",
    "error",
    hint="Name the instruct version of the model, or give a template with --chat-template.",
    failing=rows(GOOD_CHAT, flags="--model HuggingFaceTB/SmolLM2-135M"),
    passing=rows(GOOD_CHAT, flags=CHAT_MODEL),
    needs="model",
    once="always",
    follows=("row/mixed-shapes",),
    blocking=True,
    assumes="template",
)
def missing(batch: Batch) -> Iterator[Violation]:
    """The rows are conversations, and the model has no chat template.

    Without a template the turns cannot be turned into text, and the trainer raises an error. Base models
    usually have no template.
    """
    return batch.errors(Cause.NO_TEMPLATE)


@tokens.rule(
    "template/not-applied",
    "warning",
    hint="Write the rows as conversations, or convert them with `tokcheck prepare --as-chat`.",
    failing=rows(_STRING_PAIR, flags=CHAT_MODEL),
    passing=rows(_STRING_PAIR, flags="--model HuggingFaceTB/SmolLM2-135M"),
    needs="model",
    once="always",
    assumes="template",
    applies="without an upload",
    tasks=("preference", "kto", "rl"),
)
def not_applied(batch: Batch) -> Iterator[Violation]:
    """The rows are plain strings, so the trainer will not apply the chat template.

    TRL applies the template only to rows that are lists of turns. The model is then tuned on bare text, but
    served with its template. A prompt that already contains the template's markers is fine.
    """
    model = batch.model
    for row, side, _ in batch.encoded_as(Completion) if model.templates else ():
        if not any(marker in side.prompt for marker in (*control_ids(model), "[INST]")):
            message = (
                f"{model.name} has a chat template, but {batch.context.target.label} does not apply it to "
                "strings"
            )
            yield Violation(message, row, side.last_path("prompt"), cause="strings")


@tokens.rule(
    "template/render-error",
    "error",
    fix="safe",
    hint="Change the row to suit the template, or choose another template with --chat-template.",
    failing=rows(chat("user: Tide?", {"role": "assistant", "tool_calls": [_CALL]}), flags=CHAT_MODEL),
    passing=rows(GOOD_CHAT, flags=CHAT_MODEL),
    needs="model",
    once="if every row",
    follows=(*_EARLIER_CAUSES, "tool/invalid-arguments", "tool/invalid-definition", "tool/orphan-result"),
    blocking=True,
    assumes="template",
)
def render_error(batch: Batch) -> Iterator[Violation]:
    """The chat template fails on this row.

    The trainer would fail on this row too. Templates disagree on whether tool arguments are an object or a
    string, and on whether a turn with a call may have null content. The fix switches to another of these
    forms if that renders with every turn and call intact. tokcheck also stops a template that takes far
    more steps, or writes far more text, than a row of that size can need.
    """
    for violation in batch.errors(Cause.RENDER_ERROR):
        row = violation.at
        # One that has a hint was stopped at a limit, which no recoding mends.
        if not violation.hint and isinstance(row, Row) and row.example:
            conversation = row.example.find(Conversation)[0]
            if edits := recoding_edits(row, batch.model):
                violation.edits = edits
            elif any(map(calls_tool, conversation.messages)):
                advice = _advice_on_tools(batch.model)
                violation.hint = (
                    advice
                    or "Write the tool calls in the form that the template expects, or use another template."
                )
            elif any(conversation.media_parts()):
                violation.hint = "Use a multimodal model and its template, because the row contains media."
        yield violation


@lru_cache(maxsize=16)
def _advice_on_tools(model: Model) -> str | None:
    """Suggest another template, if the model's has no place for tools."""
    sources = "".join(model.templates.values())
    if "tool" in sources or "function" in sources:
        return None
    lacks = "This template does not support tools."
    if not (name := next((name for marker, name in _WITH_TOOLS.items() if marker in sources), None)):
        return (
            f"{lacks} Choose one that does with --chat-template. The trl package has many, in chat_templates."
        )
    trl, shipped = find_spec("trl"), f"chat_templates/{name}.jinja"
    if trl and trl.origin and (file := Path(trl.origin).parent / shipped).is_file():
        return f"{lacks} Use TRL's {name}, which does and has the same markers: add --chat-template {file}"
    fetch = "`pip install --no-deps --target templates trl`"
    return f"{lacks} TRL's {name} does: run {fetch}, then add --chat-template templates/trl/{shipped}"


@tokens.rule(
    "template/drops-content",
    "error",
    hint=(
        "Use --chat-template to choose a template that writes this part, or move the text into a turn that "
        "is kept."
    ),
    failing=rows(_THINKING, flags=CHAT_MODEL),
    passing=rows(chat("user: Is 91 prime?", "assistant: <think>7 times 13.</think>No."), flags=CHAT_MODEL),
    needs="model",
    once="always",
    follows=("chat/unknown-role", "row/mixed-shapes", "tool/orphan-result"),
    assumes="template",
)
def drops_content(batch: Batch) -> Iterator[Violation]:
    """The chat template leaves out part of a row.

    The template silently drops a turn, reasoning, a tool call or a tool's schema. The model then trains on
    an empty answer, or on calls to tools that it was never shown. tokcheck marks each part and renders the
    row again, so this check works for any template. If only the reasoning of earlier turns is dropped, the
    finding is an info. A dropped schema that is also written in a turn is fine.
    """
    for row, side, encoded in batch.encoded_as(Conversation):
        if encoded.has_every_turn:
            continue
        pieces = dropped_pieces(batch.model.renderer(side), side, encoded.text)
        # Those of the stripped turns that carry no loss do no harm, and chat/reasoning-stripped has the rest.
        pieces = [each for each in pieces if each.kind != "reasoning" or each.index not in encoded.stripped]
        lost = {what: piece for piece in reversed(pieces) if (what := _describe(piece, pieces, side))}
        for what, piece in reversed(lost.items()):
            is_tool = piece.kind in ("tool", "schema")
            path = side.fields[-1].path if is_tool else side.origin(piece.index).turn
            violation = Violation(f"The template drops {what}", row, path, cause=what)
            if what == _EARLIER_REASONING:
                violation.severity = "info"
                violation.hint = (
                    "To train on the reasoning, use a template that writes it. This one writes none."
                )
            elif "tool" in what:
                violation.hint = _advice_on_tools(batch.model)
            yield violation


def _describe(piece: ContentPiece, pieces: list[ContentPiece], conversation: Conversation) -> str | None:
    """Name what was dropped, unless it goes with a larger piece or the row also spells it out.

    The name is the finding's cause. Baselines store a hash of it, so it must keep its words.
    """
    if piece.kind in ("tool", "schema"):
        if ContentPiece("tool", piece.index) not in pieces:
            return "the descriptions or parameters of tools"
        name = str(unwrap_tool((conversation.tools or [])[piece.index]).get("name"))
        turns = zip(conversation.roles, conversation.messages, strict=True)
        preamble = (str(each.get("content")) for role, each in turns if role in SYSTEM_ROLES)
        return None if any(name in text for text in preamble) else "tool definitions"
    if piece.kind == "arguments":
        drops_call = ContentPiece("call", piece.index, piece.call) in pieces
        return None if drops_call else "the arguments of tool calls"
    if piece.kind == "call":
        drops_first = ContentPiece("call", piece.index) in pieces
        return "tool calls" if drops_first else "parallel calls after the first"
    if piece.kind == "reasoning":
        return _EARLIER_REASONING if "user" in conversation.roles[piece.index :] else "the answer's reasoning"
    role = conversation.roles[piece.index]
    if calls_tool(conversation.messages[piece.index]):
        return "the text beside a tool call"
    return "tool results" if role == "tool" else f"the text of {quoted(role)} turns"


@tokens.rule(
    "template/mangles-content",
    "error",
    fix="safe",
    hint="Change the row to suit the template, or choose another template with --chat-template.",
    failing=rows(_CALLING, flags=CHAT_MODEL, template=_PRINTS_ARGUMENTS),
    passing=rows(
        _CALLING, flags=CHAT_MODEL, template=_PRINTS_ARGUMENTS.replace("ents }}", "ents | tojson }}")
    ),
    needs="model",
    once="if every row",
    assumes="template",
)
def mangles_content(batch: Batch) -> Iterator[Violation]:
    """The chat template garbles a row's content.

    The template prints a list or object in Python syntax, encodes arguments twice, escapes or splits text,
    or strips the indentation from code. The model learns to write the garbled form. Templates disagree on
    whether tool arguments are an object or a string, so the fix switches to the other form if that renders
    correctly.
    """
    indented = {row.number for row, _ in batch.text.having((b"\0", b" \t\n"))}
    for row, side, encoded in batch.encoded_as(Conversation):
        if not (side.plain and encoded.has_every_turn) or row.number in indented:
            yield from islice(_mangled_turns(row, side, encoded, batch.model), 1)


def _mangled_turns(row: Row, side: Conversation, encoded: Tokens, model: Model) -> Iterator[Violation]:
    for index, message in enumerate(side.messages):
        content, origin = message.get("content"), side.origin(index)
        if spoilt := misprinted_arguments(message, encoded.text):
            yield Violation(f"The template {spoilt}", row, origin.turn, edits=recoding_edits(row, model))
        elif isinstance(content, list) and repr(content) in encoded.text:
            yield Violation("The template prints the list of parts as Python does", row, origin.content)
        elif isinstance(content, str) and _loses_indentation(content, encoded.text):
            excerpt = excerpt_at(content, 0, len(content) - len(content.lstrip()))
            yield Violation("The template strips the indentation of this code", row, origin.content, excerpt)
        elif not encoded.has_every_turn and (change := _rewritten(side, index, encoded.text, model)):
            yield Violation("The template changes the text from here on", row, origin.content, change)


def _rewritten(conversation: Conversation, index: int, text: str, model: Model) -> Excerpt | None:
    """Quote the place where a turn that is kept stops being in the text as it was written."""
    content = conversation.messages[index].get("content")
    # Templates quote tool results, and act on a system prompt's switches and on tags, by design.
    if conversation.roles[index] not in ("user", "assistant") or not isinstance(content, str):
        return None
    if (body := content.strip()) in text or _ACTED_ON.search(without_code(body)):
        return None
    pieces = dropped_pieces(model.renderer(conversation), conversation, text)
    if ContentPiece("content", index) in pieces or ContentPiece("reasoning", index) in pieces:
        return None
    kept = bisect_left(range(len(body)), True, key=lambda end: body[: end + 1] not in text)
    return excerpt_at(body, kept, kept + 1)


def _loses_indentation(content: str, text: str) -> bool:
    body = content.strip()
    indent = content[: len(content) - len(content.lstrip())].rpartition("\n")[2]
    if not body or len(indent.expandtabs(4)) < 2 or indent + body in text or body not in text:
        return False
    if _STATEMENT.match(body) or prose_only(body.partition("\n")[0]).startswith(MASK):
        return True
    return f"\n{indent}" in body and prose_only(body).startswith(MASK)


@tokens.rule(
    "template/injects-text",
    "info",
    hint=(
        "Serve the model with the same template. To replace a default system prompt, give each row a "
        "system turn."
    ),
    failing=rows(GOOD_CHAT, flags=CHAT_MODEL),
    passing=rows(chat("system: Be brief.", "user: Ping?", "assistant: Pong."), flags=CHAT_MODEL),
    needs="model",
    once="always",
    assumes="template",
)
def injects_text(batch: Batch) -> Iterator[Violation]:
    """The template adds a system prompt or a date of its own.

    The model trains with that text in every row, and you pay for its tokens. The finding says how many
    there are.
    """
    groups = sorted(batch.by_roles.items(), key=lambda group: group[1][0][0].number)
    for roles, pairs in groups if batch.model.templates else ():
        rendered = list({row.number: row for row, _ in pairs if row.tokens}.values())
        if rendered and (added := _injected(batch.model, roles[:1] == ("system",))):
            text, length = added
            message = f"The template adds {count(length, 'token')} of its own text to each row"
            excerpt = excerpt_at(text, 0, len(text))
            yield Violation(message, rendered[0], excerpt=excerpt, cause=text, rows=len(rendered))


@lru_cache(maxsize=16)
def _injected(model: Model, has_system: bool) -> tuple[str, int] | None:
    """Give the text before the user's first words, less markers and headers, and its length in tokens."""
    roles = ("system", "user", "assistant")[not has_system :]
    messages = [{"role": role, "content": f"\ue000{role}\ue001"} for role in roles]
    probe = Conversation([], messages, roles, plain=True)
    try:
        opening, found, _ = model.renderer(probe).render(probe).partition("\ue000user")
    except RenderError:
        return None
    pieces = TAG.split(opening.replace("\ue000system\ue001", "<>"))
    lines = (re.sub(r"(?i)\A\W*(?:system|developer|user)\b\W*|<>", "", piece).strip() for piece in pieces)
    text = "\n".join(filter(None, lines))
    if not found or len(_WORD.findall(text)) < _HEADER_WORDS:
        return None
    markers = model.renderer(probe).markers
    # Where it takes a turn of its own, that turn's markers are part of the cost.
    marker = markers.end_markers[0] if markers and markers.end_markers and not has_system else None
    turn = re.match(rf"(?s).*{re.escape(marker)}\s*", opening) if marker else None
    return text, len(model.reference.encode([turn[0] if turn and text in turn[0] else text], False).flat)


@tokens.rule(
    "template/unknown-spans",
    "error",
    hint="Mark the answers in the template with {% generation %}, or use --train-on all.",
    failing=rows(GOOD_CHAT, flags=CHAT_MODEL, template=_UNMARKED),
    passing=rows(GOOD_CHAT, flags=CHAT_MODEL),
    needs="model",
    once="if every row",
    follows=(*_EARLIER_CAUSES, "template/drops-content", "tool/orphan-result"),
    blocking=True,
)
def unknown_spans(batch: Batch) -> Iterator[Violation]:
    """The assistant's turns cannot be located in the rendered text.

    tokcheck never guesses a label mask, so the row gets no labels. The usual cause is a template that drops
    the turn next to an answer. The row's tokens are still counted.
    """
    return batch.errors(Cause.NO_SPANS)


_BY_NAME = (
    "{% for m in messages %}<|im_start|>{{ m.name or m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    + GENERATION_PROMPT
)
_FOR_AXOLOTL = f"{CHAT_MODEL} --target axolotl"


@tokens.rule(
    "template/trainer-differs",
    "warning",
    hint=(
        "Set the trainer's config to use this model's template, or serve the model with the trainer's "
        "template. If the trainer drops a key of a turn, move its text into the content."
    ),
    failing=rows(
        chat({"role": "user", "content": "Ping?", "name": "Ada"}, "assistant: Pong."),
        flags=_FOR_AXOLOTL,
        template=_BY_NAME,
    ),
    passing=rows(GOOD_CHAT, flags=_FOR_AXOLOTL, template=_BY_NAME),
    once="always",
)
def trainer_differs(batch: Batch) -> Iterator[Violation]:
    """The trainer's template renders a row differently from the model's own.

    A server uses the model's template, so the model gets prompts in a format that it was not trained on.
    The finding shows both texts at their first difference. One cause is a trainer that drops some keys of a
    turn. It is an error when the words or the reasoning of a turn are missing from the trainer's text.
    """
    context = batch.context
    has_own = batch.model.tokenizer.templates or context.settings.chat_template
    for row, side, encoded in batch.encoded_as(Conversation) if context.recipe else ():
        if (text := encoded.other_text) is None:
            continue
        trainer = context.target.label
        expected = set(lost_texts(side, encoded.text)) if has_own and encoded.text else set()
        if lost := next((each for each in lost_texts(side, text) if each not in expected), None):
            message = f"{trainer} leaves out the text of a turn"
            yield Violation(message, row, lost, severity="error", cause="lost")
        elif has_own and encoded.text:
            own, other = first_difference(encoded.text, text)
            yield Violation(
                secrets_masked(f"{trainer} writes {other}, but the model's template writes {own}"),
                row,
                cause="differs",
            )
