"""The token/* rules check what the text becomes once it is encoded."""

from collections.abc import Iterator

import numpy as np
import re2

from tokcheck.analysis.patterns import screen_for
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.alphabet import lost_characters, unknown_characters
from tokcheck.checks.support.control_tokens import (
    KNOWN_STOPS,
    family_stops,
    is_meant,
    is_written_by_a_pattern,
    spare_stop,
    stray_markers,
    trains_on_our_ids,
    well_known,
)
from tokcheck.checks.support.samples import CHAT_MODEL, GOOD_CHAT, chat, prose, rows
from tokcheck.checks.support.stages import examples, tokens
from tokcheck.checks.support.violations import in_field
from tokcheck.core.edit import Splice
from tokcheck.core.example import Completion, Example, Field, Tokenized
from tokcheck.core.finding import excerpt_at
from tokcheck.core.patterns import regex
from tokcheck.core.row import Row, Tokens
from tokcheck.core.rule import Violation
from tokcheck.core.wording import character_name, listed, quoted
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.collisions import control_ids, unused_controls

_KEEP_AS_TEXT = "Remove the token, or train on the ids that `tokcheck prepare` writes, which keep it as text."
_ADD_A_MODEL = "Remove the token, or add --model to check whether your model treats it as a control token."
_NO_STOP = (
    "{% for m in messages %}### {{ m.role }}: {{ m.content }} {% endfor %}"
    "{% if add_generation_prompt %}### assistant:{% endif %}"
)
_RENDERED = "<|im_start|>user\nPing?<|im_end|>\n<|im_start|>assistant\nPong.<|im_end|>"
_T5 = "--model google-t5/t5-small"
# How many tokens of whitespace may stand between two special tokens, or after a stop token.
_GAP = 3
_INDENTED = regex(r"(?:[ \t]*\r?\n)*+(?:  |\t)")


@tokens.rule(
    "token/special-in-content",
    "error",
    fix="safe",
    hint="Remove it: the template, the tokenizer or the trainer adds the control tokens.",
    failing=rows(chat("user: Ping?", "assistant: Pong.<|im_end|>"), flags=CHAT_MODEL),
    passing=rows(chat("user: Ping?", "assistant: Turns end with im_end."), flags=CHAT_MODEL),
    needs="model",
    runs_in_part=True,
)
def special_in_content(batch: Batch) -> Iterator[Violation]:
    """The text contains one of the model's control tokens.

    The tokenizer turns this text into a control token wherever it appears, even in code, so the row ends a
    turn early or fakes a new one. Text that is already rendered with the template, think and tool tags, and
    media placeholders are fine.

    The fix removes stop tokens from the end of an answer, where the template or the trainer adds its own.
    When `prepare` writes the ids, it keeps a token that the template never uses, such as SmolLM2's
    <filename>, as plain text. Without a model, the chat markers of well-known models get a warning, unless
    they are inside code.
    """
    model, context = batch.model, batch.context
    every = control_ids(model)
    controls = {token: id for token, id in every.items() if not is_written_by_a_pattern(token, context)}
    if not context.task.writes_answers:  # Two texts are often joined with it on purpose.
        controls.pop(model.tokenizer.special_tokens.get("sep_token", ""), None)
    if not controls:
        return
    stops = family_stops(model)
    for row, field in batch.text.matching("|".join(map(re2.escape, controls))):
        example = row.example
        assert example is not None
        if row.tokens is None or is_meant(example, model):
            continue
        text, own = field.text, controls
        if field.role == "completion" and model.config.kind == "causal":
            text = text.removesuffix(model.eos or "")  # TRL adds no second one.
        if row.tokens.is_spelt_out:
            own = {token: id for token, id in controls.items() if token in text and id in row.tokens.every_id}
        # A spare stop token comes first, since the row may be sound once it is gone.
        edit = spare_stop(field, stops)
        if edit and (found := first_control(text[edit.start :], own, model, row.tokens)):
            violation = _control_violation(row, field, edit.start + found[0], found[1], model)
            violation.edits = [edit]
            yield violation
        elif found := first_control(text, own, model, row.tokens):
            violation = _control_violation(row, field, *found, model)
            is_mendable = found[1] in unused_controls(model) and trains_on_our_ids(example, context)
            if is_mendable and context.export.is_dataset and not context.export.writes_ids:
                violation.hint = _KEEP_AS_TEXT
            yield violation


def _control_violation(row: Row, field: Field, start: int, token: str, model: Model) -> Violation:
    message = f"{token} becomes control token {control_ids(model)[token]}"
    return in_field(message, row, field, start, start + len(token))


@examples.extend(special_in_content)
def _with_no_model(batch: Batch) -> Iterator[Violation]:
    """Warn of well-known markers. It is no error, since to a model of another family they are plain text."""
    for row, field in () if batch.context.model else batch.matching(screen_for(well_known())):
        assert row.example is not None
        for start, end in stray_markers(field, row.example):
            if not is_written_by_a_pattern(token := field.text[start:end], batch.context):
                message = f"{token} is a control token of well-known models"
                violation = in_field(message, row, field, start, end)
                violation.severity, violation.hint = "warning", _ADD_A_MODEL
                edit = spare_stop(field, KNOWN_STOPS) if field.role == "assistant" else None
                violation.edits = [edit] if edit and edit.start == start else []
                yield violation
                break


def first_control(text: str, controls: dict[str, int], model: Model, whole: Tokens) -> tuple[int, str] | None:
    """Find the first control token that the text encodes to. One may match only as a word, or never."""
    written = sorted((text.find(token), token) for token in controls if token in text)
    if not written:
        return None
    (start, first), reach = written[0], model.longest_added_token
    # Usually the rendered row has the id as often as it has the text, and then no encoding is needed.
    if text in whole.text and whole.text.count(first) == np.count_nonzero(whole.ids == controls[first]):
        return written[0]
    # What stands within an added token's length of it decides, and is far quicker to encode.
    if controls[first] in _encoded_ids(text[max(0, start - reach) : start + len(first) + reach], model):
        return written[0]
    ids = _encoded_ids(text, model)
    return next((each for each in written if controls[each[1]] in ids), None)


def _encoded_ids(text: str, model: Model) -> set[int]:
    return set(model.reference.encode([text], special=False).flat.tolist())


@tokens.rule(
    "token/doubled-special",
    "error",
    fix="safe",
    hint="Remove it from the text: the tokenizer or the trainer adds its own.",
    failing=prose(f"{_RENDERED}\n", CHAT_MODEL),
    passing=prose(_RENDERED, CHAT_MODEL),
    needs="model",
    once="if every row",
    follows=("token/special-in-content", "labels/padding-trained"),
    assumes="ids",
)
def doubled_special(batch: Batch) -> Iterator[Violation]:
    """The start token or the stop token is doubled.

    Text that is already rendered has its own start and stop tokens, and the tokenizer or TRL adds another.
    The model then trains on sequences that it will never see at inference. Two tokens with only whitespace
    between them count as doubled. The fix removes the extra one from the text.
    """
    model, joined = batch.model, batch.ids
    names = model.tokenizer.special_tokens
    violations: dict[int, dict[bool, Violation]] = {}
    for token in dict.fromkeys(names.get(f"{role}_token") for role in ("bos", "cls", "eos", "sep")):
        if token is None or (id := model.token_id(token)) is None:
            continue
        places = np.flatnonzero(joined.flat == id)
        close = np.flatnonzero(np.diff(places) <= _GAP)
        for first, second in zip(places[close].tolist(), places[close + 1].tolist(), strict=True):
            owner = int(joined.owners(np.array([first]))[0])
            row, side, encoded = batch.encoded[owner]
            at = second - int(joined.starts[owner])
            if at >= len(encoded.every_id) or at == len(encoded.ids):
                continue  # The second begins another sequence.
            at_start = at <= _GAP and at < len(encoded.ids) - 1
            if at_start in violations.get(row.number, ()):
                continue
            if model.reference.decode(joined.flat[first + 1 : second].tolist()).strip():
                continue
            is_padding = at > 1 and not any(start <= at < end for start, end in encoded.loss or ())
            attended = side.aligned.get("attention_mask", []) if isinstance(side, Tokenized) else []
            is_padding |= 0 in attended[at - (second - first) : at]
            if is_padding and side.stored_ids is not None:
                continue
            if not batch.context.task.writes_answers and not any(token in each.text for each in side.fields):
                continue  # RoBERTa puts two between the texts of a pair.
            violations.setdefault(row.number, {})[at_start] = _doubled(row, side, token, at_start, model)
    for number in sorted(violations):
        violation, *other_end = violations[number].values()
        violation.edits = [edit for each in (violation, *other_end) for edit in each.edits]
        yield violation


def _doubled(row: Row, side: Example, token: str, at_start: bool, model: Model) -> Violation:
    """Report a doubled token, with the edit that leaves as many in the text as it needs."""
    violation = Violation(f"{token} appears twice {'at the start' if at_start else 'in succession'}", row)
    if side.is_chat or not side.fields:
        violation.hint = "Change the template, or the script that made the ids, to add the token only once."
        return violation
    field = side.fields[0 if at_start else -1]
    before, after = model.wrapping
    keeps_one = model.token_id(token) not in (before if at_start else after)
    text = field.text
    start = end = 0 if at_start else len(text)
    while at_start and text[end:].lstrip().startswith(token):
        end = text.index(token, end) + len(token)
    while not at_start and (kept := text[:start].rstrip()).endswith(token):
        start = len(kept) - len(token)
    if start < end:
        violation.path, violation.excerpt = field.path, excerpt_at(text, start, end)
        if text[start:end] != token * keeps_one:
            violation.edits = [Splice(field.path, start, end, token * keeps_one)]
    return violation


@tokens.rule(
    "token/missing-stop",
    "error",
    fix="safe",
    hint=(
        "Change the template to end each answer with the EOS token, inside the {% generation %} block if "
        "it has one."
    ),
    failing=rows(GOOD_CHAT, flags=CHAT_MODEL, template=_NO_STOP),
    passing=rows(GOOD_CHAT, flags=CHAT_MODEL, template=_NO_STOP.replace("}} {%", "}}{{ eos_token }}{%")),
    needs="model",
    once="always",
    follows=("labels/invalid", "labels/padding-trained", "tokenizer/id-out-of-range"),
    assumes="ids",
)
def missing_stop(batch: Batch) -> Iterator[Violation]:
    """An answer does not end with a stop token that carries loss.

    The loss looks healthy, but the model never learns to stop. A stop token is the EOS token, a token that
    the generation config names, or the template's end-of-turn marker. TRL appends the EOS token to a plain
    completion itself. For a target that does not, the fix appends it.
    """
    model = batch.model
    for row, side, encoded in batch.encoded:
        if not side.is_chat and side.fields and _ends_with_spelt_eos(encoded, model):
            hint = (
                "Put a space before that token, or save the tokenizer with the token marked special=True "
                "and normalized=False."
            )
            if is_mistral := model.tokenizer.mistral:
                hint = "Write the rows as conversations, or train with a --tokenizer that has no tekken.json."
            subject = "mistral-common" if is_mistral else "The tokenizer"
            yield Violation(
                f"{subject} encodes the closing {model.eos} as plain text", row, hint=hint, cause="spelt"
            )
            continue
        answers = encoded.answers or []
        # Stored labels, and a trainer's, do not say where one answer ends and the next begins.
        for start, end in answers[-1:] if side.stored_ids is not None or encoded.is_from_recipe else answers:
            is_stopped = end <= start or encoded.ids[end - 1] in model.stop_ids
            if not is_stopped and not _ends_with_marker(encoded, start, end, model):
                yield _unstopped(row, side, batch)
                break


def _ends_with_spelt_eos(encoded: Tokens, model: Model) -> bool:
    eos = model.eos
    if not eos or not encoded.loss or encoded.ids[-1] in model.stop_ids or encoded.is_spelt_out:
        return False
    tail = encoded.ids[-len(eos) :].tolist()
    return model.token_id(eos) not in tail and model.reference.decode(tail).endswith(eos)


def _ends_with_marker(encoded: Tokens, start: int, end: int, model: Model) -> bool:
    """Judge by the text, since a turn marker may be several tokens and have whitespace after it."""
    all_markers = [chat.markers for chat in model.renderers.values() if chat.markers]
    markers = (*model.stop_tokens, *(marker for each in all_markers for marker in each.end_markers))
    # Where pieces spell a marker that has an id of its own, they stop nothing.
    near = {None, *encoded.ids[max(start, end - 24) : end + 4 * _GAP].tolist()}
    markers = tuple(marker for marker in markers if model.token_id(marker) in near)
    # Under --train-on all, a marker just outside a generation block carries loss too.
    ends = range(end, end + (1 if encoded.loss is encoded.answers else 4 * _GAP))
    tails = (model.reference.decode(encoded.ids[max(start, each - 24) : each].tolist()) for each in ends)
    # The last token of a marker that is several may also hold the "<" of the next header.
    return any(tail.rstrip().rstrip("<|[").endswith(markers) for tail in tails)


def _unstopped(row: Row, side: Example, batch: Batch) -> Violation:
    if side.is_chat:
        return Violation(
            "The template writes no stop token that carries loss after an answer", row, cause="template"
        )
    if not side.fields:
        message = "The last token that carries loss is not a stop token"
        hint = "Tokenize the answers with their stop token, and do not mask its label."
        return Violation(message, row, hint=hint, cause="stored")
    eos, last = batch.model.eos, side.fields[-1]
    if not eos:
        hint = "Set the tokenizer's eos_token, and save the tokenizer."
        return Violation("The tokenizer has no EOS token", row, hint=hint, cause="eos")
    edits = [Splice(last.path, len(last.text), len(last.text), eos)]
    message = f"{batch.context.target.label} does not end a completion with {eos}"
    hint = f"End each completion with {eos}."
    return Violation(message, row, last.path, edits=edits, hint=hint, cause="target")


@tokens.rule(
    "token/boundary-merge",
    "warning",
    fix="safe",
    hint=(
        "End the prompt where a token ends, here and at inference. Move a trailing space to the start of "
        "the completion."
    ),
    failing=rows({"prompt": "Colour: ", "completion": "blue"}, flags=CHAT_MODEL),
    passing=rows({"prompt": "Colour:", "completion": " blue"}, flags=CHAT_MODEL),
    needs="model",
    once="if every row",
    follows=("preference/ambiguous-prompt", "row/empty-answer"),
    assumes="template",
)
def boundary_merge(batch: Batch) -> Iterator[Violation]:
    """The end of a prompt and the start of its completion merge into one token.

    At inference the prompt is tokenized alone, so it ends with tokens that the model never saw there in
    training. The fix moves a trailing space to the completion, which leaves the training ids unchanged.
    When a newline merges with the indentation of code, there is no fix, and the finding is only an info.
    """
    for row, side, encoded in batch.encoded_as(Completion):
        if not encoded.answers or encoded.answers[0][0] >= encoded.prompt_length:
            continue
        at = encoded.answers[0][0]
        merged = batch.model.reference.decode(encoded.ids[at : at + 1].tolist())
        excerpt = excerpt_at(side.prompt + side.completion, len(side.prompt) - 1, len(side.prompt) + 1)
        message = f"The end of the prompt merges with the completion, into {quoted(merged)}"
        violation = Violation(message, row, side.last_path("prompt"), excerpt)
        if side.prompt.endswith("\n") and _INDENTED.match(side.completion):
            violation.severity, violation.hint = (
                "info",
                "Move the prompt's last newline to the start of the completion, and leave it off at "
                "inference too.",
            )
        elif spaces := len(side.prompt) - len(side.prompt.rstrip(" ")):
            violation.edits = _moved_spaces(row, spaces)
        yield violation


def _moved_spaces(row: Row, spaces: int) -> list[Splice]:
    """Move the spaces that end the prompt to the start of each completion, where that keeps the ids."""
    assert row.example is not None
    prompts = [field for field in row.example.fields if field.role == "prompt"]
    answers = [field for field in row.example.fields if field.role == "completion"]
    # Where tokcheck joins the two, it would put a newline in place of the space.
    is_glued = all([side.prompt] == [each.text for each in prompts] for side in row.example.find(Completion))
    columns = {key.strip().lower() for key in row.consumed or ()}
    is_as_stored = row.consumed is None or columns == {"prompt", "completion"}
    if not (is_glued and is_as_stored and prompts[0].text.strip()):
        return []
    end = len(prompts[0].text)
    added = (Splice(each.path, 0, 0, " " * spaces) for each in answers)
    return [Splice(prompts[0].path, end - spaces, end, ""), *added]


@tokens.rule(
    "token/unknown",
    "warning",
    hint="Replace these characters, or add them to the tokenizer and train their embeddings.",
    failing=rows({"prompt": "As JSON: a is 1", "completion": '{"a": 1}'}, flags=_T5),
    passing=rows({"prompt": "In German: house", "completion": "Haus"}, flags=_T5),
    needs="model",
)
def unknown(batch: Batch) -> Iterator[Violation]:
    """Some text is encoded as the unknown token.

    The model can neither read nor write these characters. The finding names them. Text that contains the
    unknown token literally, as WikiText does, is fine.
    """
    model = batch.model
    if (id := model.unknown_id) is None:
        return
    token = model.tokenizer.special_tokens["unk_token"]
    for index in batch.ids.sequences_where(batch.ids.flat == id):
        row, side, encoded = batch.encoded[index]
        if np.count_nonzero(encoded.every_id == id) <= sum(field.text.count(token) for field in side.fields):
            continue
        found = ((field, unknown_characters(field.text.replace(token, " "), model)) for field in side.fields)
        field, characters = next((each for each in found if each[1]), (None, []))
        if field:
            yield _at_characters(f"{token} stands in for", characters, row, field)
        elif side.fields:
            yield Violation(f"A word is too long or too unusual for the vocabulary, and becomes {token}", row)


@tokens.rule(
    "token/lost-characters",
    "warning",
    hint="Write these characters in a way that the tokenizer keeps, or choose another model.",
    failing=rows({"prompt": "Square x.", "completion": "It is x²."}, flags=_T5),
    passing=rows({"text": "Café Crème"}, flags="--model google-bert/bert-base-uncased"),
    needs="model",
    once="if every row",
    follows=(
        "text/control-character",
        "text/broken-escape",
        "text/invisible-character",
        "text/mojibake",
        "token/unknown",
    ),
)
def lost(batch: Batch) -> Iterator[Violation]:
    """The tokenizer drops or changes some characters.

    The model never sees these characters as they are written. For example, T5's tokenizer turns x² into x2.
    A lost line break or tab is reported only inside an answer. An uncased model's loss of case and accents
    is not reported.
    """
    reported = 0
    for row, field, characters in lost_characters(batch):
        if row.tokens and row.number != reported:
            reported = row.number
            yield _at_characters("The tokenizer loses or changes", characters, row, field)


def _at_characters(words: str, characters: list[str], row: Row, field: Field) -> Violation:
    names = (quoted(each) if each.isprintable() else character_name(each) for each in characters)
    at = field.text.index(characters[0])
    return in_field(f"{words} {listed(names, 5)}", row, field, at, at + 1)
