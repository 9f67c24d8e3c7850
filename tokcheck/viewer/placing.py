"""Find where a finding's excerpt lies among the tokens.

A template may trim a text, and a tokenizer may change its case, accents and spaces. So texts are compared by
their letters and digits alone. Where the place is in doubt, none is better than a wrong one.
"""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from tokcheck.core.example import Field
from tokcheck.core.finding import Excerpt, Finding
from tokcheck.core.paths import format_path
from tokcheck.viewer.passages import Mark, Passage

# So many letters do not also occur by chance in the template's own text.
_DISTINCTIVE = 24


class Letters(NamedTuple):
    """These are a text's letters and digits, in lower case and without accents, and the offset of each."""

    text: str
    offsets: list[int]


def place_findings(
    findings: list[Finding], passages: list[Passage], fields: Sequence[Field]
) -> list[Finding]:
    """Mark each finding in its passage, and return those that have no clear place."""
    if not any(each.excerpt for each in findings):
        return findings
    specials = {piece.text for passage in passages for piece in passage.pieces if piece.is_special}
    shown = [(passage, _letters(passage.text, specials)) for passage in passages]
    sources = [(format_path(field.path), _letters(field.text, specials).text) for field in fields]
    unplaced = []
    for finding in findings:
        place = None
        if excerpt := finding.excerpt and _without_ellipses(finding.excerpt):
            wanted = _letters(excerpt.before + excerpt.culprit + excerpt.after, specials)
            if wanted.text and any(path == finding.field and wanted.text in text for path, text in sources):
                place = _in_field(finding.field, excerpt, wanted, shown, sources)
            else:  # It quotes the rendered text or the raw row.
                place = _verbatim(finding.field, excerpt, passages)
        if place:
            place[0].marks.append(Mark(place[1], place[2], finding))
        else:
            unplaced.append(finding)
    return unplaced


def _without_ellipses(excerpt: Excerpt) -> Excerpt | None:
    culprit = excerpt.culprit if excerpt.after else excerpt.culprit.removesuffix("...") or excerpt.culprit
    return (
        Excerpt(excerpt.before.removeprefix("..."), culprit, excerpt.after.removesuffix("..."))
        if culprit
        else None
    )


def _letters(text: str, specials: set[str]) -> Letters:
    for special in specials:  # Such as <unk>, whose letters are not the row's.
        text = text.replace(special, " " * len(special))
    offsets = [at for at, character in enumerate(text) if character.isalnum()]
    return Letters("".join(unicodedata.normalize("NFKD", text[at].lower())[0] for at in offsets), offsets)


def _starts(needle: str, text: str) -> list[int]:
    starts = [text.find(needle)]
    while starts[-1] >= 0:
        starts.append(text.find(needle, starts[-1] + 1))
    return starts[:-1]


def _in_field(
    path: str | None,
    excerpt: Excerpt,
    wanted: Letters,
    shown: list[tuple[Passage, Letters]],
    sources: list[tuple[str, str]],
) -> tuple[Passage, int, int] | None:
    """Find the match that comes from this field. Matches follow each other as their fields do."""
    owners = [own for own, text in sources for _ in _starts(wanted.text, text)]
    matches = [(passage, own, at) for passage, own in shown for at in _starts(wanted.text, own.text)]
    if not matches or owners.count(path or "") > 1:
        return None
    if len(owners) > 1 and len(matches) != len(owners):
        return None
    if len(owners) == 1 and len(matches) > 1 and len(wanted.text) < _DISTINCTIVE:
        return None
    passage, letters, at = matches[owners.index(path or "")]
    offsets, text = letters.offsets[at : at + len(wanted.text)], passage.text
    start, end = len(excerpt.before), len(excerpt.before + excerpt.culprit)
    # The culprit lies between these letters of the excerpt.
    first, last = (sum(each < edge for each in wanted.offsets) for edge in (start, end))
    beside = max(first - 1, 0)
    moved = offsets[beside] - wanted.offsets[beside]
    if moved + start >= 0 and text.startswith(excerpt.culprit, moved + start):
        return passage, moved + start, moved + end
    if last > first:
        return passage, offsets[first], offsets[last - 1] + 1
    # The culprit has no letter and did not reach the tokens as it was, so the gap where it stood is marked.
    left = min(offsets[first - 1] + 1, len(text) - 1) if first else offsets[0]
    return passage, left, offsets[first] if first < len(offsets) else left + 1


def _verbatim(path: str | None, excerpt: Excerpt, passages: list[Passage]) -> tuple[Passage, int, int] | None:
    needle = excerpt.before + excerpt.culprit + excerpt.after
    found = [
        (passage, start)
        for passage in passages
        for at in _starts(needle, passage.lead + passage.text)
        if (start := at + len(excerpt.before) - len(passage.lead)) >= 0
    ]
    if len(found) > 1:  # The two answers of a pair may be alike.
        found = [each for each in found if (path or "").lower().startswith(each[0].title.lower())]
    return (*found[0], found[0][1] + len(excerpt.culprit)) if len(found) == 1 else None
