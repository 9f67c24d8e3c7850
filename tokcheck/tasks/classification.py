"""Classification trains a head that gives a text, or a pair of texts, its classes or a score."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tokcheck.core.example import Record
from tokcheck.core.keys import spelling
from tokcheck.core.patterns import regex
from tokcheck.core.row import Tokens
from tokcheck.core.wording import quoted
from tokcheck.formats.known.classes import (
    BETWEEN_LABELS,
    ClassColumns,
    KnownClasses,
    LabelKind,
    Labelled,
    label_number,
    label_text,
)
from tokcheck.formats.mapping import ColumnPattern
from tokcheck.formats.reading import (
    CHOICE,
    Doubt,
    FileSample,
    Inferred,
    Names,
    as_number,
    find_columns,
    flag_for,
    is_identifier,
    left_out,
    mostly,
    recurs,
    text_columns,
)
from tokcheck.tasks.cuts import beginning
from tokcheck.tasks.task import CannotFitError, EncodedRow, Encoder, Fitted, Ruler, Task

TEXTS = (
    *("text", "sentence", "review", "review_text", "comment", "comment_text", "tweet", "message", "sms"),
    *("utterance", "content", "document", "body", "sequence", "headline", "title", "description"),
    *("question", "query", "input", "prompt"),
)
# Two texts of one kind, which an embedding model may be given too.
TWINS = (
    (("sentence1", "sentence_a", "sent1"), ("sentence2", "sentence_b", "sent2")),
    (("text1", "text_a"), ("text2", "text_b")),
    (("question1",), ("question2",)),
)
PAIRS = (
    (("text",), ("text_pair",)),
    *TWINS,
    (("premise",), ("hypothesis",)),
    (("question", "query"), ("sentence", "passage", "document", "answer")),
    (("title",), ("content", "description")),
)
LABELS = (
    *("label", "classes", "labels", "gold_label", "class", "class_label", "class_index", "label_id"),
    *("label_text", "sentiment", "polarity", "intent", "emotion"),
)
SCORES = ("score", "similarity_score", "similarity", "relatedness_score")
# Beside a text these may only describe it, so they count only for a model that writes no text.
_MAY_BE_LABELS = ("target", "y", "category", "topic", "answer", "rating", "stars", "type", *SCORES, "tags")
_ENDS_AS_A_LABEL = regex(r"(?:label|class|sentiment|intent|emotion|category)\Z")
_LONGEST_LABEL = 80
_DATE = regex(r"\d{4}-\d\d-\d\d|\d{1,2}[./]\d{1,2}[./]\d{2,4}\b")
_LISTED_NUMBERS = regex(r"\d+(?:\s*[,;|]\s*\d+)*")
# A trainer would hand these to the model, so a source column of such a name has to take another.
MODEL_INPUTS = ("label", "labels", "label_ids", "attention_mask", "token_type_ids", "position_ids")


class Classification(Task[Labelled]):
    examples = Labelled
    name = title = method = "classification"
    marks = (*((*pair, LABELS) for pair in PAIRS), (TEXTS, LABELS))
    trainer = "transformers"
    has_token_loss = False
    own_columns = ("text", "text_pair", "classes", *MODEL_INPUTS)
    overlong = "truncate"

    def read(self, sample: FileSample) -> Inferred | None:
        mapping, is_likely = sample.mapping, sample.is_named or sample.is_for_an_encoder
        is_taken = mapping.patterns or (sample.usual and sample.usual.loss != "text")
        if not sample.is_named and (mapping.prompt or mapping.answer or (is_taken and not is_likely)):
            return None
        has_choices = sample.find(("options", "choices")) or any(
            map(CHOICE.fullmatch, map(spelling, sample.keys))
        )
        if has_choices and not (sample.is_named or mapping.text):
            return None  # The label says which of them is right, and means nothing without them.
        labels = _label_columns(sample, is_likely)
        texts = _text_columns(sample, labels, is_likely) if labels else []
        if not texts:
            if not sample.is_named:
                return _with_a_possible_label(sample)
            if labels:
                raise sample.unfit("the text", "Name it with --text COLUMN, or a pair with --text A,B.")
            raise sample.unfit("the label", "Name it with --label COLUMN.")
        values = sample.values(labels[0])
        kind = "several" if len(labels) > 1 else _kind(values, labels[0].columns[0], sample)
        head = sample.head if sample.model == "classifier" else ()
        keys = tuple(each.columns[0] for each in labels)
        numbers = sum(label_number(label_text(each)) is not None for each in values if _may_be_label(each))
        are_numbers = kind == "one" and 4 * numbers >= 3 * len(values) > 0
        known = KnownClasses(keys if len(keys) > 1 else sample.classes.get(keys[0], ()), head, are_numbers)
        unused = () if mapping.text or mapping.prompt else left_out(sample, texts + labels)
        reading = ClassColumns(known, tuple(texts), tuple(labels), kind, left_out=unused)
        if is_likely or (sample.model is None and mostly(values, _may_be_label)):
            return Inferred(reading)
        return Inferred(reading, _doubt([each.columns[0] for each in texts], labels[0].columns[0], sample))

    def encode(self, examples: list[Labelled], encoder: Encoder) -> Iterator[EncodedRow]:
        texts, model = [each.texts_to_label for each in examples], encoder.model
        if len(texts[0]) == 1:  # All rows of a file have the same columns.
            rows = encoder.engine.encode([each[0] for each in texts], special=True).rows()
            yield from (EncodedRow((Tokens(ids),)) for ids in rows)
            return
        encoded, types = model.reference.encode_pairs([(each[0], each[1]) for each in texts])
        for ids, own_types in zip(encoded.rows(), types.rows(), strict=True):
            yield EncodedRow(
                (Tokens(ids, token_types=own_types if model.tokenizer.takes_token_types else None),)
            )

    def output_columns(self, example: Labelled) -> Record:
        texts = dict(zip(("text", "text_pair"), example.texts_to_label, strict=False))
        if example.kind == "score":
            return texts | {"label": example.score}
        return texts | (
            {"label": example.labels[0]} if example.kind == "one" else {"classes": list(example.labels)}
        )

    def truncate(self, example: Labelled, ruler: Ruler) -> Fitted:
        """Cut as `truncation=True` does, which takes tokens from the end of the longer text."""
        engine, texts = ruler.encoder.model.reference, example.texts_to_label
        lengths = list(map(len, engine.encode(list(texts), special=False).rows()))
        # A cut inside a word can leave more tokens than were kept, and then a few more have to go.
        for room in range(ruler.limit - (ruler.length(example) - sum(lengths)), len(texts) - 1, -1):
            kept = (beginning(*each, engine) for each in zip(texts, _shares(lengths, room), strict=True))
            cut = replace(example, fields=[], texts_to_label=tuple(kept))
            if ruler.length(cut) <= ruler.limit:
                return Fitted([cut])
        raise CannotFitError("the limit leaves no room for its text")

    def split(self, example: Labelled, ruler: Ruler) -> Fitted:
        raise CannotFitError(
            "splitting could give a part the wrong label, so use --overlong truncate to keep the row"
        )


def _shares(lengths: list[int], room: int) -> list[int]:
    """Share the room out between the texts. Of an odd number, the longer or else the second gets more."""
    if len(lengths) == 1:
        return [room]
    shorter = min(*lengths, room // 2)
    return [room - shorter, shorter] if lengths[0] > lengths[1] else [shorter, room - shorter]


def _label_columns(sample: FileSample, is_likely: bool) -> list[ColumnPattern]:
    mapping = sample.mapping
    if named := mapping.label or mapping.answer:
        return sample.named(named)
    if found := sample.find(LABELS):
        return [ColumnPattern.of(*found)]
    if not is_likely:
        return []
    # Beside a text alone, an encoder may as well be meant to go on with masked language modelling.
    candidates = [
        key for name in _MAY_BE_LABELS for key in sample.find((name,)) if _holds_labels(sample, key)
    ]
    candidates = candidates or [
        key
        for key in sample.keys
        if _ENDS_AS_A_LABEL.search(spelling(key)) and _holds_labels(sample, key, True)
    ]
    if not candidates and (sample.is_named or not (sample.usual or mapping.text)):
        candidates = [key for key in sample.others(()) if _holds_labels(sample, key, must_recur=True)]
        # Several columns of 0 and 1 are one class each.
        if len(candidates) > 2 and all(
            set(map(label_text, sample.values(key))) <= {"0", "1"} for key in candidates
        ):
            return list(map(ColumnPattern.of, candidates))
        candidates = candidates if len(candidates) == 1 else []
    return list(map(ColumnPattern.of, candidates[:1]))


def _text_columns(sample: FileSample, labels: list[ColumnPattern], is_likely: bool) -> list[ColumnPattern]:
    mapping = sample.mapping
    if mapping.text or mapping.prompt:
        flags = filter(None, (mapping.text, mapping.prompt, mapping.label and mapping.answer))
        named = [each for flag in flags for each in sample.named(flag)]
        if len(named) > 2:
            raise sample.unfit("at most two texts", "Name one or two, or join them as in --text '{a} {b}'.")
        return named
    keys = [key for key in sample.keys if (key,) not in (each.columns for each in labels)]
    every = (PAIRS[0], (("text",),), *PAIRS[1:], (TEXTS,))
    found = next(filter(None, (find_columns(keys, *groups) for groups in every)), ())
    # A label that recurs is a strong sign, unless the rows are a text in their own right.
    if not found and (is_likely or (not sample.usual and _holds_labels(sample, labels[0].columns[0], True))):
        found = tuple(
            key for key in text_columns(sample) if key in keys and not _holds_labels(sample, key, True)
        )
    is_text = len(found) <= 2 and all(
        mostly(sample.values(key), lambda value: isinstance(value, str)) for key in found
    )
    return list(map(ColumnPattern.of, found)) if is_text else []


def _may_be_label(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return all(not isinstance(each, list | dict) and len(str(each)) <= _LONGEST_LABEL for each in items)


def _holds_labels(sample: FileSample, key: str, must_recur: bool = False) -> bool:
    values = sample.values(key)
    if is_identifier(key) or not mostly(values, _may_be_label):
        return False
    distinct = len(set(map(str, values)))
    is_number = mostly(values, lambda value: as_number(value) is not None or isinstance(value, bool))
    return (is_number and not must_recur) or (distinct > must_recur and 2 * distinct <= len(values) + 1)


def _kind(values: list[Any], key: str, sample: FileSample) -> LabelKind:
    lists = [each for each in values if isinstance(each, list)]
    if 2 * len(lists) > len(values) and any(len(each) != 1 for each in lists):
        items = {label_text(item) for each in lists for item in each}
        # As classes, [0, 1] and [1, 0] would be one row.
        is_flags = len(set(map(len, lists))) == 1 and items <= {"0", "1", "true", "false"}
        return "flags" if is_flags and key not in sample.classes else "several"
    texts = [each.strip() for each in values if isinstance(each, str)]
    is_listed = any(BETWEEN_LABELS.search(each) for each in texts)
    if is_listed and (spelling(key) in ("labels", "classes", "tags") or _lists_numbers(texts)):
        return "several"
    numbers = [each for each in map(as_number, values) if each is not None]
    is_named_so = spelling(key) in map(spelling, SCORES) or sample.model == "scorer"
    fractions = sum(not each.is_integer() for each in numbers)
    return (
        "score" if 2 * len(numbers) > len(values) and (is_named_so or 5 * fractions > len(numbers)) else "one"
    )


def _lists_numbers(texts: list[str]) -> bool:
    """Tell lists such as "3,17" from scores with a decimal comma, which are seldom one number or three."""
    sizes = {len(BETWEEN_LABELS.split(each)) for each in texts}
    is_mostly_single = mostly(texts, str.isdigit)
    return all(map(_LISTED_NUMBERS.fullmatch, texts)) and (max(sizes) > 2 or is_mostly_single)


def _with_a_possible_label(sample: FileSample) -> Inferred | None:
    """Doubt plain text for an encoder, if some column beside it sorts the rows."""
    is_text = sample.usual and sample.usual.loss == "text" and not sample.mapping.patterns
    keys = sample.others(()) if is_text and sample.model in ("encoder", "classifier") else ()
    sorting = (key for key in keys if recurs(sample, key) and len(set(map(str, sample.values(key)))) > 1)
    if (key := next(sorting, None)) is None:
        return None
    message = f"{quoted(key)} may be a class for a classifier, or may only describe the text"
    hint = f"For a classifier, add {flag_for('--label', key)}. For the text alone, add --task sft."
    return Inferred(None, Doubt(message, hint))


def likely_flags(sample: FileSample) -> str | None:
    """Write the flags for a table's longest text, and for its column that is most like a label."""
    texts = text_columns(sample)
    text = max(texts, key=lambda key: sum(len(str(each)) for each in sample.values(key)), default=None)
    others = [key for key in sample.others([text or ""]) if len(set(map(str, sample.values(key)))) > 1]
    others = [key for key in others if not mostly(sample.values(key), lambda each: _DATE.match(str(each)))]
    numbers = (
        key for key in others if mostly(sample.values(key), lambda each: _LISTED_NUMBERS.fullmatch(str(each)))
    )
    label = next((key for key in others if recurs(sample, key) and key not in texts), None) or next(
        numbers, None
    )
    label = label or next((key for key in others if recurs(sample, key)), None)
    # The label picks one of the choices, so the model has to see them all.
    shown = texts if any(map(CHOICE.fullmatch, map(spelling, texts))) else [text or ""]
    return (
        f"{flag_for('--text', *(each for each in shown if each != label))} {flag_for('--label', label)}"
        if text and label
        else None
    )


def _doubt(texts: Names | list[str], label: str, sample: FileSample) -> Doubt:
    message = f"{quoted(label)} may be a class for a classifier, or an answer for the model to write"
    answering = f"{flag_for('--prompt', *texts)} {flag_for('--answer', label)}"
    hint = f"For a classifier, add --task classification. To train on it as the answer, add {answering}."
    return Doubt(message, hint + " For the text alone, add --task sft." * bool(sample.usual))
