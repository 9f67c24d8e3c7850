"""An embedding model learns to place an anchor near its positives, and far from its negatives."""

from collections.abc import Iterator
from itertools import cycle, islice

from msgspec.structs import replace

from tokcheck.core.example import Document, Record
from tokcheck.core.keys import spelling
from tokcheck.core.patterns import regex
from tokcheck.core.row import Row, Tokens
from tokcheck.formats.known.related import Related, RelatedColumns
from tokcheck.formats.mapping import ColumnPattern
from tokcheck.formats.reading import FileSample, Inferred, Names, as_number, mostly, recurs, text_columns
from tokcheck.model.loading.spec import Embedder
from tokcheck.tasks.classification import LABELS, PAIRS, SCORES, TWINS
from tokcheck.tasks.cuts import beginning
from tokcheck.tasks.task import CannotFitError, EncodedRow, Encoder, Fitted, Ruler, Task

_ANCHORS = ("anchor", "query", "question", "sent0")
_POSITIVES = (
    *("positive", "pos", "positives", "positive_passage", "positive_passages", "positive_ctxs"),
    *("positive_document", "pos_doc", "sent1"),
)
# These are positives only for a model that writes no text.
_MAY_BE_POSITIVES = ("answer", "response", "passage", "document", "context")
_NEGATIVE = regex(r"(?:hard)?neg(?:atives?)?(?:passages?|ctxs|document|doc)?\d*")
# Sentence Transformers takes a column of one of these names for the label, and any other for a text.
LABEL_KEYS = ("label", "labels", "score", "scores")


class Embedding(Task[Related]):
    examples = Related
    name = title = method = "embedding"
    marks = ((_ANCHORS, _POSITIVES), *((*pair, SCORES) for pair in TWINS))
    trainer = "sentence-transformers"
    has_token_loss = writes_ids = False
    own_columns = ("anchor", "positive", "negative", "sentence1", "sentence2", "score")
    overlong = "truncate"

    def read(self, sample: FileSample) -> Inferred | None:
        mapping = sample.mapping
        if mapping.patterns and not (sample.is_named or (sample.model == "embedder" and mapping.prompt)):
            return None
        flags = filter(None, (mapping.text, mapping.prompt, mapping.answer))
        if texts := [each for flag in flags for each in sample.named(flag)]:
            score = sample.named(mapping.label)[0] if mapping.label else None
        else:
            keys, score = _known_columns(sample)
            is_text = keys and mostly(sample.values(keys[0]), lambda value: isinstance(value, str))
            texts = list(map(ColumnPattern.of, keys)) if is_text else []
        if len(texts) < 2 or (score and len(texts) > 2):
            if not sample.is_named:
                return None
            hint = "Name them in order, as in --text ANCHOR,POSITIVE,NEGATIVE, or --text A,B --label SCORE."
            raise sample.unfit("an anchor and its positive", hint)
        values = (value for each in texts[1:] if each.is_bare for value in sample.values(each))
        has_lists = any(isinstance(value, list | dict) for value in values)
        own = {each.columns[0] for each in texts if each.is_bare}
        beside = [score.columns[0]] if score and score.columns[0] in LABEL_KEYS else []
        is_native = not has_lists and len(own) == len(texts) and {*own, *beside} == set(sample.keys)
        # Sentence Transformers would train on such a column, as with the margins of a teacher.
        unused = () if score or mapping.patterns else sample.find(LABEL_KEYS)
        negatives = tuple(texts[2:])
        return Inferred(
            RelatedColumns(texts[0], texts[1], negatives, score, has_lists, is_native, left_out=unused)
        )

    def encode(self, examples: list[Related], encoder: Encoder) -> Iterator[EncodedRow]:
        """Encode each text alone, after the prompt that the model has for it."""
        embedder = encoder.model.config.embedder or Embedder()
        named = [list(zip(side_names(each), each.sides, strict=True)) for each in examples]
        texts = [prompt_for(name, embedder) + side.text for sides in named for name, side in sides]
        texts = list(map(str.lower, texts)) if embedder.lowercases else texts
        encoded = iter(encoder.engine.encode(texts, special=True).rows())
        for sides in named:
            yield EncodedRow(tuple(Tokens(next(encoded), name=name) for name, _ in sides))

    def output_columns(self, example: Related) -> Record:
        columns: Record = {
            name: side.text for name, side in zip(side_names(example), example.sides, strict=True)
        }
        return columns if example.score is None else columns | {"score": example.score}

    def output_row(self, example: Related, row: Row) -> Record:
        # The trainer goes by position, so even a row that it could take gets the names and the order anew.
        return self.output_columns(example) if row.consumed is None else super().output_row(example, row)

    def expand(self, example: Related) -> list[Related]:
        """Give a row for each positive and each negative, taking the fewer of the two in turn."""
        if len(example.positives) == 1 and len(example.negatives) == example.negatives_in_a_row:
            return [example]
        rows = max(len(example.positives), len(example.negatives))
        negatives = cycle([(each,) for each in example.negatives] or [()])
        pairs = islice(zip(cycle(example.positives), negatives), rows)
        return [replace(example, fields=[], positives=(one,), negatives=others) for one, others in pairs]

    def truncate(self, example: Related, ruler: Ruler) -> Fitted:
        engine = ruler.encoder.model.reference
        sides = list(example.sides)
        bare = list(map(len, engine.encode([side.text for side in sides], special=False).rows()))
        # A cut inside a word can leave more tokens than were kept, and then a few more have to go.
        while (
            lengths := [len(each.ids) for each in ruler.encoder.encoded_part(ruler.row, example).sequences]
        ) and max(lengths) > ruler.limit:
            for at in [at for at, length in enumerate(lengths) if length > ruler.limit]:
                bare[at] -= lengths[at] - ruler.limit
                if bare[at] < 1:
                    raise CannotFitError("the limit leaves no room for its text")
                sides[at] = Document([], beginning(sides[at].text, bare[at], engine))
            first = 1 + len(example.positives)
            positives, negatives = tuple(sides[1:first]), tuple(sides[first:])
            example = replace(example, fields=[], anchor=sides[0], positives=positives, negatives=negatives)
        return Fitted([example])

    def split(self, example: Related, ruler: Ruler) -> Fitted:
        raise CannotFitError(
            "splitting could give a part that does not match the anchor, "
            "so use --overlong truncate to keep the row"
        )


def side_names(example: Related) -> list[str]:
    """Name each text as its column of the output is named."""
    if example.score is not None:
        return ["sentence1", *["sentence2"] * len(example.positives)]
    numbers = range(1, len(example.negatives) + 1)
    negatives = (f"negative_{each}" if example.negatives_in_a_row > 1 else "negative" for each in numbers)
    return ["anchor", *["positive"] * len(example.positives), *negatives]


def prompt_for(name: str, embedder: Embedder) -> str:
    """Give the prompt that the model is served with for the text of this name."""
    if name.startswith("sentence") or not (embedder.query_prompt or embedder.document_prompt):
        return embedder.default_prompt
    return embedder.query_prompt if name == "anchor" else embedder.document_prompt


def _known_columns(sample: FileSample) -> tuple[Names, ColumnPattern | None]:
    """Find the texts in their order, and the score if the rows have one."""
    is_likely = sample.is_named or sample.model == "embedder"
    negatives = [key for key in sample.keys if _NEGATIVE.fullmatch(spelling(key)) and any(sample.values(key))]
    if pair := sample.find(_ANCHORS, _POSITIVES):
        return (*pair, *negatives), None
    if found := _scored_pair(sample, is_likely):
        return found
    # A label is for a classifier, and a question beside its context for a model that finds the answer there.
    if (sample.find(LABELS) or sample.find(("answer", "answers"), ("context",))) and not sample.is_named:
        return (), None
    if (is_likely or sample.model == "encoder") and (pair := sample.find(_ANCHORS, _MAY_BE_POSITIVES)):
        is_plain = mostly(sample.values(pair[1]), lambda value: isinstance(value, str | list))
        return (*pair, *negatives) if is_plain else (), None
    # Sentence Transformers itself goes by position. Beside a text alone, a second one may only describe it.
    is_document = sample.usual is not None and sample.usual.loss == "text"
    keys = text_columns(sample) if sample.is_named or (is_likely and not is_document) else []
    keys = [key for key in keys if not recurs(sample, key)]
    # A number beside them may say that they do not belong together.
    is_plain = len(keys) <= 3 and (sample.is_named or not _number_columns(sample))
    return tuple(keys) if is_plain else (), None


def _number_columns(sample: FileSample) -> list[str]:
    def is_number(value: object) -> bool:
        return as_number(value) is not None

    return [key for key in sample.others(()) if mostly(sample.values(key), is_number)]


def _scored_pair(sample: FileSample, is_likely: bool) -> tuple[Names, ColumnPattern] | None:
    pair = next(filter(None, (sample.find(*each) for each in (PAIRS if is_likely else TWINS))), ())
    if sample.mapping.label:
        scores = sample.named(sample.mapping.label)
    else:
        scores = list(map(ColumnPattern.of, sample.find(SCORES) or sample.find(("label",))))
    if is_likely and not scores and len(others := _number_columns(sample)) == 1:
        # Of an unknown name, only a column of 0 and 1 is taken for a verdict on the pair.
        scores = [
            ColumnPattern.of(key) for key in others if set(map(as_number, sample.values(key))) == {0, 1}
        ]
    if not scores or (sample.model in ("scorer", "classifier") and not sample.is_named):
        return None
    if not pair and is_likely:
        pair = tuple(text_columns(sample))
    values = sample.values(scores[0])
    numbers = [each for each in map(as_number, values) if each is not None]
    if len(pair) != 2 or 2 * len(numbers) <= len(values):
        return None
    is_graded = spelling(scores[0].columns[0]) in map(spelling, SCORES) or not all(
        map(float.is_integer, numbers)
    )
    # Whole numbers past 1 are classes, such as those of NLI, which have no order.
    return (pair, scores[0]) if is_graded or sample.is_named or (is_likely and max(numbers) <= 1) else None
