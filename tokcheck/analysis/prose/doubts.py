"""Tell when the rest of a row depends on a text as it stands, so that no fix of it is safe."""

from collections.abc import Iterator, Sequence
from typing import Any

from tokcheck.analysis.prose.subjects import REACH, mentions
from tokcheck.core.edit import Change, changed
from tokcheck.core.example import ANSWER_ROLES, Example, Field
from tokcheck.core.patterns import regex
from tokcheck.core.screen import linear_test, utf8

# A value of a column that is not trained on, and the key that it lies under.
Cell = tuple[str, Any]

_TAG = r"(?:[BIESLU]-[\w.-]+|[A-Z][A-Z_]{0,9}\$?|[.,:])"
_TAGS = (
    r"(?s)\b[BI]-[A-Za-z_]+\W{1,4}(?:\S+\s+)?(?:O\b|[BI]-[A-Za-z])|\bO\W{1,4}(?:\S+\s+)?[BI]-[A-Za-z]"
    r"|\bO\W{1,4}O\W{1,4}O\b|(?:\S[/_|][A-Z]{2,5}\$?\s+\S*){3}"
    r"|\b(?:NOUN|PROPN|PRON|DET|ADP|NN[PS]?|VB[DGNPZ]|DT|PRP)\b\W+(?:\S+\s+){0,2}\W*"
    r"(?:NOUN|VERB|PUNCT|AUX|NN[PS]?|VB[DGNPZ])\b"
)
_LABELS = regex(rf"(?:{_TAG}|-?\d{{1,3}})(?:[ ,]++(?:{_TAG}|-?\d{{1,3}})){{2,}}+")
_TAG_KEY = regex(
    r"(?i)(?:^|_)(?:ner|u?pos|xpos|bio|iob2?|chunk|slot)(?:_?(?:tag|label)s?)?$|^(?:tokens|words)$"
)
_PLACE_KEY = regex(
    r"(?i)(?:span|word|token|char|pronoun|entity|mention|verb|head|tail|subj|obj).*(?:index|idx|pos|loc)"
)
_COUNT_KEY = regex(r"(?i)len|count|char|word|size")
_ONE_NUMBER = regex(r"\D{0,30}(\d{1,4})\D{0,30}")
_MATERIAL = regex(r"[:：\n] ?([^:：\n]++)\Z|[\"“«„「]([^\"“”«»\n]++)[\"”“»」]")
_WORD_BEFORE = regex(r"\w{1,8}[^\w\s]{0,2}\Z|\n\Z")
_WORD_AFTER = regex(r"[^\w\s]{0,2}\w{1,8}|\r?\n")
# Past this many characters of searching, a row is taken to hold a copy.
_MOST_SEARCHED = 200_000_000
_OFFSET_KEY = regex(
    r"(?:^|_)(?:start|end|begin)(?:s|_?(?:char|idx|index|pos|position|offset)s?)?$|offset|(?:^|_)spans?$|^entities$"
)
_CAMEL_HUMP = regex(r"(?<=[a-z])(?=[A-Z])")


def other_cells(record: dict[str, Any] | None, example: Example) -> list[Cell]:
    """List the lists, texts and numbers of the columns that are not trained on, at any depth."""
    trained = {field.path[0] for field in example.fields}
    # SQuAD keeps its offsets and other answers in the same object as the answer that is trained on.
    cells = [(key, value) for key, value in (record or {}).items() if key not in trained or key == "answers"]
    for key, value in cells:
        if isinstance(value, dict):
            cells += value.items()
        elif isinstance(value, list):
            cells += ((key, item) for item in value)
    return cells


def why_row_is_doubted(example: Example, cells: list[Cell], subject: str) -> str | None:
    """Say why no fix of what `subject` names is safe anywhere in the row."""
    texts = [field.text for field in example.fields] + [value for _, value in cells if type(value) is str]
    said = "\n".join(each if len(each) <= 2 * REACH else f"{each[:REACH]}\n{each[-REACH:]}" for each in texts)
    if mentions(subject, said):
        return "the row may be about it"
    if linear_test(_TAGS)(utf8(said)) or _has_tags(example.fields, cells):
        return "the row may have a tag for each word"
    if any(type(value) is int and _PLACE_KEY.search(key) for key, value in cells):
        return "another column has positions in the text"
    return "the answer may be a count of the text" if _answer_is_a_count(example.fields) else None


def why_changes_are_doubted(
    example: Example, cells: list[Cell], changes: dict[int, list[Change]]
) -> str | None:
    """Say why the changes, keyed by the `id` of their field, would put the row at odds with itself."""
    if not any(changes.values()):
        return None
    results = [(field, changed(field.text, changes.get(id(field), ()))) for field in example.fields]
    edited = [(field.text, new) for field, new in results if changes.get(id(field))]
    counts = {value for key, value in cells if type(value) is int and _COUNT_KEY.search(key)}
    if counts and any(counts & (_counts(old) - _counts(new)) for old, new in edited):
        return "another column counts the text"

    spans = {value.strip() for _, value in cells if type(value) is str}
    answers = [(field, new) for field, new in results if field.role in ANSWER_ROLES]
    prompts = [(field, new) for field, new in results if field.role not in ANSWER_ROLES]
    searches = len(spans) + (bool(answers) and len(results) + sum(map(len, changes.values())))
    if searches * sum(len(new) for _, new in results) > _MOST_SEARCHED:
        return "the row is too long to search for copies of the text"
    if any(span in old and span not in new and span != old.strip() for span in spans for old, new in edited):
        return "another column quotes the text"
    if _breaks_copy(answers, prompts, changes) or _breaks_copy(prompts, answers, changes):
        return "the answer must stay a copy of the prompt's words"
    return None


def _has_tags(fields: Sequence[Field], cells: list[Cell]) -> bool:
    """Tell whether a list, or a text that is nothing but labels, has an item for each word of a text."""
    sizes = set()
    for key, value in (*cells, *(("", field.text) for field in fields)):
        if type(value) is list and len(value) > 1 and all(map(_is_label, value)):
            if _TAG_KEY.search(key) or _is_span(value, fields):
                return True
            sizes.add(len(value))
        elif type(value) is str:
            labels = value[:REACH].strip("[] \n").replace("'", "")
            if _LABELS.fullmatch(labels):
                sizes.add(len(labels.replace(", ", " ").split()) if "[" in value else len(labels.split()))
    texts = (each for field in fields for each in (field.text, *_materials(field.text)))
    return bool(sizes) and any(len(each.split()) in sizes and not _LABELS.fullmatch(each) for each in texts)


def _is_label(item: Any) -> bool:
    return type(item) in (int, bool) or (type(item) is str and " " not in item)


def _is_span(items: list[Any], fields: Sequence[Field]) -> bool:
    longest = max(len(field.text) for field in fields)
    return list(map(type, items)) == [int, int] and 0 <= items[0] < items[1] <= longest and items[1] > 5


def _materials(text: str) -> Iterator[str]:
    """Yield what an instruction may be about: text in quotes, or after its last colon or line break."""
    return (found[1] or found[2] for found in _MATERIAL.finditer(text[-REACH:].rstrip("\n")))


def _counts(text: str) -> set[int]:
    return {len(text), len(text.split())}


def _answer_is_a_count(fields: Sequence[Field]) -> bool:
    """Tell whether the answer is the length of a text in the prompt, in whatever language."""
    number = _ONE_NUMBER.fullmatch(fields[-1].text) if fields[-1].role in ANSWER_ROLES else None
    if not number:
        return False
    texts = [each for field in fields[-3:-1] for each in _materials(field.text)]
    texts += [field.text for field in fields[1:-1][-1:]]  # The input that follows an instruction.
    return any(int(number[1]) in (*_counts(each), each.count(" ")) for each in texts)


def _breaks_copy(
    one_side: list[tuple[Field, str]], other_side: list[tuple[Field, str]], changes: dict[int, list[Change]]
) -> bool:
    """Tell whether words that both sides have would change on the first alone."""
    if not other_side:
        return False
    old = "\0".join(field.text for field, _ in other_side)
    new = "\0".join(text for _, text in other_side)
    for field, result in one_side:
        if field.text.strip() in old and result.strip() not in new:
            return True
        stretches = {_with_words(field.text, start, end) for start, end, _ in changes.get(id(field), ())}
        if any(each and each in new for each in stretches):
            return True
    return False


def _with_words(text: str, start: int, end: int) -> str:
    """Give a stretch of text with the word on each side, or "" for space that a copy would leave out."""
    before = _WORD_BEFORE.search(text, max(0, start - 10), start)
    after = _WORD_AFTER.match(text, end)
    stretch = text[before.start() if before else start : after.end() if after else end]
    is_edge = text[start:end].isspace() and not (before and after and stretch.strip())
    return "" if is_edge or not (before or after) else stretch


def has_offsets(cells: list[Cell]) -> bool:
    """Tell whether another column seems to point into the text, as in extractive QA or tagged spans."""
    # A list of that form is a start, an end and a label.
    return any(
        list(map(type, value)) == [int, int, str] if isinstance(value, list) else _is_offset(key, value)
        for key, value in cells
    )


def _is_offset(key: str, value: Any) -> bool:
    is_number = type(value) is int or (type(value) is str and value.isdigit())
    return is_number and _OFFSET_KEY.search(_CAMEL_HUMP.sub("_", key).lower()) is not None
