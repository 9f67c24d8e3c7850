"""Tagging, or token classification, trains a head that gives each word a tag."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np
from msgspec.structs import replace

from tokcheck.core.example import Example, Record
from tokcheck.core.row import Tokens
from tokcheck.core.wording import quoted
from tokcheck.formats.errors import FormatError
from tokcheck.formats.known.classes import KnownClasses
from tokcheck.formats.known.spans import SpanColumns, span_parts
from tokcheck.formats.known.tags import UNTAGGED, TagColumns, Tagged, entities, split_tag, stray_tags
from tokcheck.formats.mapping import ColumnPattern
from tokcheck.formats.reading import Doubt, FileSample, Inferred, flag_for, mostly
from tokcheck.formats.row_format import View
from tokcheck.model.loss import IGNORED
from tokcheck.tasks.classification import MODEL_INPUTS
from tokcheck.tasks.task import CannotFitError, EncodedRow, Encoder, Fitted, Ruler, Task

_WORDS = ("tokens", "words", "text", "sentence")
_TAGS = """ner_tags tags ner labels word_labels label bio_tags iob_tags slots slot_labels pos_tags upos pos
xpos chunk_tags""".split()
_SPANS = ("entities", "spans", "annotations", "label", "labels", "ner")


class Tagging(Task[Tagged]):
    examples = Tagged
    name = title = method = "tagging"
    marks = ((_WORDS[:2], tuple(_TAGS)),)
    trainer = "transformers"
    own_columns = ("tokens", "ner_tags", *MODEL_INPUTS)
    overlong = "split"

    def read(self, sample: FileSample) -> Inferred | None:
        mapping = sample.mapping
        if mapping.patterns and not (sample.is_named or mapping.label):
            return None
        named = mapping.text or mapping.prompt
        words = sample.named(named) if named else list(map(ColumnPattern.of, sample.find(_WORDS)))
        for tags in _label_columns(sample, _TAGS):
            if len(words) == 1 and _are_tagged(sample.values(words[0]), sample.values(tags), sample.is_named):
                if all(isinstance(each, str) and " " not in each.strip() for each in sample.values(words[0])):
                    hint = (
                        "Leave out --text and --label, "
                        "and give the name `sentence_id` to the column that identifies each sentence."
                    )
                    raise sample.unfit("a sentence, since each row has one word", hint)
                head = sample.head if sample.model == "tagger" else ()
                known = KnownClasses(sample.classes.get(tags.columns[0], ()), head)
                return Inferred(_with_scheme(TagColumns(known, words[0], tags), sample))
        if inferred := _with_spans(sample):
            return inferred
        if not sample.is_named:
            return None
        if words and mapping.label:
            raise sample.unfit(
                "a tag for each word", "Give a list of tags, or of a start, an end and a label."
            )
        if words:
            raise sample.unfit("a tag for each word", "Name it with --label COLUMN.")
        raise sample.unfit("the words", "Name it with --text COLUMN.")

    def encode(self, examples: list[Tagged], encoder: Encoder) -> Iterator[EncodedRow]:
        """Encode as `is_split_into_words=True` does. Only a word's first token carries its tag."""
        before, after = encoder.model.wrapping
        by_word = word_ids(chain.from_iterable(each.words for each in examples), encoder)
        for example in examples:
            ids, positions = list(before), [IGNORED] * len(before)
            for at, (word, tag) in enumerate(zip(example.words, example.labels, strict=True)):
                if pieces := by_word[word]:
                    ids += pieces
                    positions += [IGNORED if tag == UNTAGGED else at] + [IGNORED] * (len(pieces) - 1)
            loss = [(at, at + 1) for at, word in enumerate(positions) if word != IGNORED]
            labels = positions + [IGNORED] * len(after)
            yield EncodedRow((Tokens(np.array(ids + after, np.uint32), loss, labels=labels),))

    def output_columns(self, example: Tagged) -> Record:
        return {"tokens": example.words, "ner_tags": list(example.labels)}

    def part_row(self, columns: Record, whole: Tagged, part: Tagged) -> Record:
        """Cut the other columns that have a value for each word, too."""
        place = slice(part.first_word, part.first_word + len(part.words))
        cut = {
            key: value[place]
            for key, value in columns.items()
            if isinstance(value, list) and len(value) == len(whole.words) and key != whole.label_path[0]
        }
        return super().part_row(columns | cut, whole, part)

    def truncate(self, example: Tagged, ruler: Ruler) -> Fitted:
        return Fitted(list(islice(_parts(example, ruler), 1)))

    def split(self, example: Tagged, ruler: Ruler) -> Fitted:
        return Fitted(list(_parts(example, ruler)))


def word_ids(words: Iterable[str], encoder: Encoder) -> dict[str, list[int]]:
    """Encode each distinct word alone."""
    distinct = list(dict.fromkeys(words))
    # As add_prefix_space=True does, without which RoBERTa and its kin would run the words together.
    space = " " * encoder.model.tokenizer.is_byte_level
    texts = [word if word[:1] in ("", " ") else space + word for word in distinct]
    encoded = encoder.engine.encode(texts, special=False).rows()
    return {word: ids.tolist() for word, ids in zip(distinct, encoded, strict=True)}


def words_that_fit(example: Tagged, encoder: Encoder, limit: int) -> int:
    """Count the words of a row that a cut at the limit leaves whole."""
    return bisect_right(_word_ends(example, encoder), _room(encoder, limit)) - 1


def _word_ends(example: Tagged, encoder: Encoder) -> list[int]:
    """Count the tokens before each word, and those of all."""
    by_word = word_ids(example.words, encoder)
    return list(accumulate((len(by_word[word]) for word in example.words), initial=0))


def _room(encoder: Encoder, limit: int) -> int:
    return limit - sum(map(len, encoder.model.wrapping))


def _parts(example: Tagged, ruler: Ruler) -> Iterator[Example]:
    """Cut between words, and never inside an entity."""
    ends, room = _word_ends(example, ruler.encoder), _room(ruler.encoder, ruler.limit)
    inside = {at for start, end in entities(example.labels) for at in range(start + 1, end)}
    start = 0
    while start < len(example.words):
        end = bisect_right(ends, ends[start] + room) - 1
        while end in inside:
            end -= 1
        if end <= start:
            raise CannotFitError("one of its words or entities is over the limit by itself")
        words, labels = example.words[start:end], example.labels[start:end]
        yield replace(example, fields=[], words=words, labels=labels, first_word=start)
        start = end


def _label_columns(sample: FileSample, names: Iterable[str]) -> list[ColumnPattern]:
    if sample.mapping.label:
        return sample.named(sample.mapping.label)
    return [ColumnPattern.of(key) for name in names for key in sample.find((name,))]


def _with_spans(sample: FileSample) -> Inferred | None:
    """Claim a text whose entities are given by their offsets."""
    named = sample.mapping.text or sample.mapping.prompt
    texts = (
        sample.named(named)
        if named
        else list(map(ColumnPattern.of, sample.find(("text", "sentence", "content"))))
    )
    if len(texts) != 1 or (sample.usual and sample.usual.loss != "text" and not sample.is_named):
        return None
    for spans in _label_columns(sample, _SPANS):
        items = [item for each in sample.values(spans) if isinstance(each, list) for item in each]
        if mostly(items, span_parts):
            reading = SpanColumns(KnownClasses((), sample.head * (sample.model == "tagger")), texts[0], spans)
            if sample.is_named or sample.mapping.label or sample.model != "generator":
                return Inferred(reading)
            message = (
                f"{quoted(spans.columns[0])} may be entities for a tagger, or may only describe the text"
            )
            alone = flag_for("--text", *texts[0].columns)
            hint = f"For a tagger, add --task tagging. For the text alone, add {alone}."
            return Inferred(reading, Doubt(message, hint))
    return None


def _are_tagged(words: list[Any], tags: list[Any], is_named: bool) -> bool:
    def is_words(value: Any) -> bool:
        return isinstance(value, list) and all(isinstance(each, str) for each in value)

    def is_tags(value: Any) -> bool:
        return isinstance(value, list) and not any(isinstance(each, list | dict) for each in value)

    def spells_entities(value: Any) -> bool:
        tags = value.split() if isinstance(value, str) else value if isinstance(value, list) else ()
        return len(tags) > 1 and all(each == "O" or split_tag(str(each))[1] for each in tags)

    if is_named:
        return mostly(tags, lambda value: isinstance(value, str) or is_tags(value))
    return (mostly(words, is_words) and mostly(tags, is_tags)) or mostly(tags, spells_entities)


def _with_scheme(reading: TagColumns, sample: FileSample) -> TagColumns:
    """Learn whether entities begin with B. In IOB1, as in the original CoNLL-2003, they begin with I."""
    begun = stray = 0
    for record in sample.records:
        with suppress(FormatError):
            tags = reading.build(View(record, {}, sample.options, [])).labels
            begun, stray = begun + len(entities(tags)), stray + len(stray_tags(tags))
    return TagColumns(reading.known, reading.words, reading.tags, marks_beginnings=0 < begun >= 2 * stray)
