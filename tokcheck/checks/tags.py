"""The tags/* rules check the words and tags of a tagger's rows."""

from collections.abc import Iterator

from tokcheck.batch.rows import Batch
from tokcheck.checks.support.samples import rows
from tokcheck.checks.support.stages import examples, tokens
from tokcheck.core.finding import Excerpt, excerpt_at
from tokcheck.core.row import Cause
from tokcheck.core.rule import Violation
from tokcheck.core.wording import character_name, listed, quoted
from tokcheck.formats.known.tags import UNTAGGED, Tagged, split_tag, stray_tags

_BERT = "--model google-bert/bert-base-uncased"


def _tagged(words: str, tags: str) -> dict[str, list[str]]:
    return {"tokens": words.split(" "), "ner_tags": tags.split()}


@examples.rule(
    "tags/count",
    "error",
    hint="Give each word exactly one tag.",
    failing=rows(_tagged("Visit Lyon", "O")),
    passing=rows(_tagged("Visit Lyon", "O B-LOC")),
    blocking=True,
    tasks=("tagging",),
)
def tag_count(batch: Batch) -> Iterator[Violation]:
    """A row has more or fewer tags than words.

    With too few tags, the script that aligns them with tokens crashes. With too many it reports nothing,
    and every tag after the extra one is on the wrong word.
    """
    return batch.errors(Cause.TAG_COUNT)


@examples.rule(
    "tags/invalid-span",
    "error",
    hint=(
        "Correct the offsets: they count characters from 0, and the end is exclusive. If two entities "
        "overlap, keep one."
    ),
    failing=rows({"text": "Visit Lyon", "entities": [{"start": 7, "end": 11, "label": "LOC"}]}),
    passing=rows({"text": "Visit Lyon", "entities": [{"start": 6, "end": 10, "label": "LOC"}]}),
    blocking=True,
    tasks=("tagging",),
)
def invalid_span(batch: Batch) -> Iterator[Violation]:
    """An entity's offsets are wrong, or overlap another entity's.

    The offsets lie outside the text, do not match the entity's own words, or overlap another entity. Wrong
    offsets appear when the text is cleaned after it was labelled, or when a tool counts bytes. The tags
    then fall on the wrong words. A word can have only one tag, so nested entities cannot be trained on.
    """
    return batch.errors(Cause.BAD_SPAN)


@examples.rule(
    "tags/invalid-sequence",
    "warning",
    hint="Begin the entity with a B- tag, or correct its type.",
    failing=rows(_tagged("Ada left Bern", "B-PER O I-LOC")),
    passing=rows(_tagged("Ada left New York", "B-PER O B-LOC I-LOC")),
    tasks=("tagging",),
)
def invalid_sequence(batch: Batch) -> Iterator[Violation]:
    """An I- tag does not continue an entity, in a file that otherwise follows BIO.

    Strict scoring drops such an entity, and the model learns two ways to begin one. The E-, L- and M- tags
    of longer schemes are checked too. A tag with no such prefix, such as a zero typed for the letter O, is
    also reported.

    A file whose first rows mostly begin their entities with I- follows IOB1, and is not checked. Neither
    are numeric tags that the file gives no names.
    """
    for row, example in batch.examples(Tagged):
        if example.marks_beginnings and (odd := [each for each in set(example.labels) if _is_odd(each)]):
            at = min(map(example.labels.index, odd))
            message = f"The tag {quoted(example.labels[at])} is neither O nor an entity tag"
            hint = "Write the letter O for a word outside any entity, and B- or I- before a type."
            yield Violation(message, row, (*example.label_path, at), _at_word(example, at), hint=hint)
        for at in stray_tags(example.labels)[:1] if example.marks_beginnings else ():
            before = f"follows {example.labels[at - 1]}" if at else "opens the row"
            message = f"{example.labels[at]} on {quoted(example.words[at])} {before}"
            yield Violation(message, row, (*example.label_path, at), _at_word(example, at))


@tokens.rule(
    "tags/no-tokens",
    "warning",
    hint="Remove the word and its tag.",
    failing=rows(_tagged("Visit  Lyon", "O O B-LOC"), flags=_BERT),
    passing=rows(_tagged("Visit Lyon", "O B-LOC"), flags=_BERT),
    needs="model",
    tasks=("tagging",),
)
def no_tokens(batch: Batch) -> Iterator[Violation]:
    """A word produces no token.

    The word is empty, or has only characters that the tokenizer drops. Its tag is never trained on, and a
    script that finds words by counting tokens puts every later tag on the wrong word. The labels that
    `prepare` writes stay aligned.
    """
    for row, example, encoded in batch.encoded_as(Tagged):
        if len(encoded.loss or ()) == len(example.words):
            continue
        begun = set(encoded.labels or ())
        for at, (word, tag) in enumerate(zip(example.words, example.labels, strict=True)):
            if at not in begun and tag != UNTAGGED:
                what = listed(map(character_name, word), 3) or "empty"
                message = f"Word {at + 1} ({what}) yields no token, and has the tag {tag}"
                yield Violation(message, row, (*example.last_path("words"), at), _at_word(example, at))
                break


def _is_odd(tag: str) -> bool:
    return tag.strip().upper() not in ("O", UNTAGGED) and not split_tag(tag)[0]


def _at_word(example: Tagged, at: int) -> Excerpt:
    start = sum(map(len, example.words[:at])) + at
    return excerpt_at(" ".join(example.words), start, start + len(example.words[at]))
