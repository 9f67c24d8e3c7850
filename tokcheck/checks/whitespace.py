"""The whitespace/* rules check spaces and line ends in prose."""

import re
from collections.abc import Iterator
from functools import cache

from tokcheck.analysis.prose.language import EnglishTest, has_english_word, is_cjk_context
from tokcheck.analysis.prose.protected import MASK, without_quotations
from tokcheck.analysis.prose.running import WHOLE, LineKind, TextLayout
from tokcheck.analysis.prose.subjects import ODD_SPACES, SPACES
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.prose_check import ProseCheck
from tokcheck.checks.support.samples import prose
from tokcheck.checks.support.stages import examples
from tokcheck.core.edit import Change
from tokcheck.core.example import Example, Field
from tokcheck.core.patterns import regex
from tokcheck.core.rule import Violation
from tokcheck.core.screen import BLANK
from tokcheck.core.wording import character_name, count

_ODD_SPACES = "\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000"
_NO_BREAK = "\u00a0\u2007\u2009\u200a\u202f"
_SEPARATORS = {"\u2028": "\n", "\u2029": "\n\n"}
_SPACE_RUN = regex(f"[{_ODD_SPACES}][ {_ODD_SPACES}]*+|[\u2028\u2029]")
# Not beside the strokes of a drawing, nor in a row of numbers.
_REPEATED = regex(r"  (?<=[^\s\\/|_^]  )(?!(?<=\d  ) *+\d) *+(?=[^\s\\/|_^])")
_BULLET = regex(r"[ \t]*(?:[-*+•>]|\d{1,3}[.)])")
_BLANK_LINES = regex(r"\n(?:[ \t]*+\n){3,}+")
_AFTER_TRAILING = regex(r"\n(?:(?<=[ \t]\n)|(?<=[ \t]\r\n))")
_LEADING = regex(r"\n (?=[^\W\d_])")
_STOPS = tuple(".?!…。？！؟।")
_GAP = regex(f"[ {_ODD_SPACES}]{{2,}}+")
_BLANK_TO_FILL = regex("  [.,?!)）]|[(（]  ")
# Thai and its neighbours end a sentence with a wider space.
_SPACED_SCRIPT = regex("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")
# JSON turns an unescaped \right or \neq into a line end and the rest of the word.
_LOST_BACKSLASH = regex(r"\r(?:ight|ho\b|angle|m\b|ceil|floor|ef\b)|\n(?:eq|abla|otin)\b")
_INDENTS = regex(r"^(?:[ \t]{2}|[ \t]*+(?:[-*+•]|\d++[.)]) )", re.MULTILINE)


@examples.rule(
    "whitespace/unusual-space",
    "warning",
    fix="safe",
    hint="Replace it with a plain space or newline.",
    failing=prose("Owls hunt\u00a0at night."),
    passing=prose("It is 10\u00a0km away."),
    follows=("text/mojibake",),
)
def unusual_space(batch: Batch) -> Iterator[Violation]:
    """The text contains an unusual space, such as a no-break space.

    Unicode's other spaces and its line separators look like a plain space or newline, but split the next
    word into rare tokens, and the model learns to write them.

    These are not reported: code, a space inside a number or between a number and its unit, French spacing
    around punctuation, and the ideographic space in CJK text. Where the space may be deliberate, as after a
    short word in another language, the finding is an info and its fix is unsafe.
    """
    check = ProseCheck(_unusual_spaces, _name_space, ODD_SPACES, _clear_spaces, severity_in_doubt="info")
    return check.run(batch, batch.text.with_any(f"[{_ODD_SPACES}\u2028\u2029]"))


def _clear_spaces(layout: TextLayout, changes: list[Change]) -> list[Change]:
    text, gaps = layout.text, set(_clear_gaps(layout, changes))

    def is_clear(start: int, end: int, new: str) -> bool:
        if new != " ":
            return _follows_stop(text, start)
        if end - start > 1:
            return (start, end, new) in gaps
        if text[start - 1 : start] in ("", "\n"):
            return text[start] in _NO_BREAK  # The wider ones indent a paragraph.
        # Other languages tie a short word or an abbreviation to the next, and a dash to the word before.
        before = text[max(0, start - 4) : start]
        return layout.is_english or (before.isalpha() and text[end : end + 1].isalpha())

    return [change for change in layout.in_prose(changes) if is_clear(*change)]


def _follows_stop(text: str, position: int) -> bool:
    """Tell whether a sentence ends just before this place, whitespace aside."""
    return text[max(0, position - 20) : position].rstrip().rstrip("\"'”’)").endswith(_STOPS)


def _name_space(found: str) -> str:
    return character_name(found.strip(" ")[0])


def _unusual_spaces(text: str, field: Field, example: Example) -> Iterator[Change]:
    english = EnglishTest(text, example)
    keep_wide = "\u3000" in text and is_cjk_context(field.text, example)
    for run in _SPACE_RUN.finditer(text):
        start, end = run.span()
        while run[0] not in _SEPARATORS and text[start - 1 : start] == " ":
            start -= 1
        found = text[start:end]
        before, after = text[max(0, start - 1) : start], text[end : end + 1]
        is_cjk_spacing = keep_wide and "\u3000" in found
        is_indentation = before in ("", "\n") and len(found) > 1
        is_join = (field.joined_start and not before) or (field.joined_end and not after)
        is_binding = len(found) == 1 and found in _NO_BREAK and _binds(text, start, english)
        if not (is_cjk_spacing or is_indentation or is_join or is_binding):
            yield start, end, _SEPARATORS.get(found, " ")


def _binds(text: str, position: int, english: EnglishTest) -> bool:
    """Tell whether typography asks for a space here that does not break."""
    before, after = text[position - 1 : position], text[position + 1 : position + 2]
    if before.isdigit() and (after.isalnum() or (after and after in "%‰°€$£¥₽′″")):
        word = text[position + 1 : position + 12].split()[0]
        return word == "in" or not (word.isalpha() and word.islower() and has_english_word(word))
    if before and before in "€$£¥§№" and after.isdigit():
        return True
    if "\u1800" <= after <= "\u18af":  # In Mongolian it joins a suffix to its word.
        return True
    if before in ("«", "‹") or after in ("»", "›"):
        return True
    return after in (":", ";", "!", "?") and not english.holds_at(position, by_row=False)


@examples.rule(
    "whitespace/repeated",
    "info",
    fix="safe",
    hint="Use one space, and at most two blank lines.",
    failing=prose("Owls hunt  at night."),
    passing=prose("Bird    Hunts\nOwl     night\nFalcon  day"),
)
def repeated(batch: Batch) -> Iterator[Violation]:
    """The text has repeated spaces, or three or more blank lines.

    Each run of whitespace costs an extra token, and the model learns to copy it. The fix leaves one space,
    or one blank line. Code, tables, aligned columns, indentation and text in quotes are not reported. The
    fix is unsafe where the gaps may be deliberate layout, as in verse.
    """

    def describe(found: str) -> str:
        return count(found.count("\n") - 1, "blank line") if "\n" in found else count(len(found), "space")

    suspects = batch.text.having((b"^ \t\n", b" ", b" "), (b"\n", b"\n", b"\n"), (b" \t\n", b" \t", b"\n"))
    return ProseCheck(_repeats, describe, SPACES, _clear_gaps).run(batch, suspects)


def _clear_gaps(layout: TextLayout, changes: list[Change]) -> list[Change]:
    """Pick the gaps that set sentences or paragraphs apart, or that are a slip between two words."""
    text = layout.text

    @cache
    def inner_gaps(line: int) -> list[int]:
        """List the width of each run of spaces inside the line's sentences."""
        words = layout.lines[line].strip()
        return [len(gap[0]) for gap in _GAP.finditer(words) if not _follows_stop(words, gap.start())]

    @cache
    def has_slips(line: int) -> bool:
        widths = inner_gaps(line)
        # Gaps on neighbouring lines may be columns, however badly they line up.
        near = (at for at in (line - 2, line - 1, line + 1, line + 2) if at in layout.paragraph_at(line))
        if not widths or any(map(inner_gaps, near)) or _BLANK_TO_FILL.search(layout.lines[line]):
            return False
        if (kind := layout.kinds[line]) is LineKind.SENTENCE:
            return min(widths) <= 3  # Where every gap is wide, they may be blanks to fill in.
        return widths == [2] and (kind is LineKind.ITEM or _is_phrase(layout.lines[line].strip()))

    def is_clear(start: int, end: int, new: str) -> bool:
        if new != " ":
            return all(layout.kinds[at] in (*WHOLE, LineKind.BLOCK) for at in layout.lines_around(start, end))
        if _is_between_signs(text, start, end):
            return False
        line = layout.line_at(start)
        is_sentence = layout.kinds[line] is LineKind.SENTENCE
        if _follows_stop(text, start):
            return end - start <= 4 or is_sentence
        # Many gaps before capitals may set cells apart, and so may one beside a figure outside a sentence.
        is_cell = len(inner_gaps(line)) > 2 and not text[end : end + 1].islower()
        is_figure = not is_sentence and any(map(str.isdigit, text[start - 1 : end + 1]))
        return has_slips(line) and not (is_cell or is_figure or _SPACED_SCRIPT.match(text, start - 1))

    return [change for change in layout.in_prose(changes) if is_clear(*change)]


def _is_between_signs(text: str, start: int, end: int) -> bool:
    """Tell whether neither side of a gap is a word. Its width may then be part of a code, as in Morse."""
    before, after = text[max(0, start - 20) : start].split()[-1:], text[end : end + 20].split()[:1]
    return not any(map(str.isalnum, "".join(before + after)))


def _is_phrase(words: str) -> bool:
    """Tell whether a few words begin as a sentence does, and go on in lower case after their gap."""
    return words[0].isupper() and words.partition("  ")[2][:1].islower()


def _repeats(text: str, field: Field, example: Example) -> list[Change]:
    # The spaces after a list's bullet set the indentation of the item.
    runs = _REPEATED.finditer(without_quotations(text)) if _REPEATED.search(text) else ()
    changes = [(*run.span(), " ") for run in runs if not _follows_bullet(text, run.start())]
    for run in _BLANK_LINES.finditer(text, len(text) - len(text.lstrip()), len(text.rstrip())):
        start, end = run.span()
        if not text[start - 1] == text[end] == MASK:
            changes.append((start, end, "\n\n"))
    return sorted(changes)


def _follows_bullet(text: str, position: int) -> bool:
    return _BULLET.fullmatch(text[max(0, position - 12) : position].rpartition("\n")[2]) is not None


@examples.rule(
    "whitespace/edge",
    "info",
    fix="safe",
    hint="Remove the whitespace.",
    failing=prose(" Owls hunt at night. "),
    passing=prose("Owls hunt  \nat night."),
)
def edge(batch: Batch) -> Iterator[Violation]:
    """A field or a line starts or ends with stray whitespace.

    A leading space changes the first token of an answer, and a trailing space comes between the answer and
    its stop token. These are not reported: the place where a prompt meets its completion, the end of a
    completion, the edges of code, indentation, Markdown hard breaks, and one newline at the end of a plain
    text.
    """
    suspects = batch.text.having((b"\0", BLANK), (BLANK, b"\0"), (b" \t", b"\n\r"), (b"\n", b" ", b"^ \t\n"))
    return ProseCheck(_edges, _name_stray, SPACES, _clear_edges).run(batch, suspects)


def _name_stray(found: str) -> str:
    return "Stray line break" if "\n" in found else "Stray space"


def _clear_edges(layout: TextLayout, changes: list[Change]) -> list[Change]:
    text = layout.text

    def is_clear(start: int, end: int) -> bool:
        space, kind = text[start:end], layout.kinds[layout.line_at(end)]
        if end == len(text) or text[end] in "\r\n":
            # A tab may end an empty cell.
            return "\t" not in space or kind in (LineKind.SENTENCE, LineKind.BLANK)
        indent = len(space.rpartition("\n")[2].expandtabs())
        if start:
            return kind is LineKind.SENTENCE and layout.is_all_whole and not layout.may_be_code
        if not indent or kind is LineKind.SENTENCE:
            return True
        # Words in lower case may be a line of code, or go on from the prompt.
        is_title = not text[end].islower() or text[end:].strip().isalpha()
        return indent == 1 and is_title and (layout.is_one_line or kind in WHOLE)

    return [change for change in layout.in_prose(changes) if is_clear(change[0], change[1])]


def _edges(text: str, field: Field, example: Example) -> Iterator[Change]:
    first, last = len(text) - len(text.lstrip(" \t\r\n")), len(text.rstrip(" \t\r\n"))
    if first and not field.joined_start and text[first] != MASK:
        # A first line that is indented like later ones keeps its indentation.
        is_indented = "\n " in text[first:last] or "\n\t" in text[first:last]
        keep = len(text[:first].rpartition("\n")[2]) if is_indented else 0
        if first > keep:
            yield 0, first - keep, ""

    changes = []
    for newline in _AFTER_TRAILING.finditer(text, first, last):
        start = end = newline.start() - (text[newline.start() - 1] == "\r")
        while text[start - 1] in " \t":
            start -= 1
        is_hard_break = text.endswith("  ", start, end) and text[start - 1] != "\n"
        next_text = text[end : end + 3].lstrip("\r\n")[:1]
        is_beside_code = text[start - 1] == MASK or (text[start - 1] == "\n" and next_text == MASK)
        if not (is_hard_break or is_beside_code or _LOST_BACKSLASH.match(text, end)):
            changes.append((start, end, ""))
    leading = [run.end() for run in _LEADING.finditer(text, first, last)]
    # Lines that share a leading space, or that lie among indented ones, are laid out that way.
    if len(leading) == 1 and not _INDENTS.search(text, first, last):
        at = leading[0]
        # Anywhere but between two sentences, the space indents code or says that a header goes on.
        if _follows_stop(text, at) and not text[at].islower():
            changes.append((at - 1, at, ""))
    yield from sorted(changes)

    ends_document = field.role == "text" and text[last:] in ("\n", "\r\n")
    if last < len(text) and not field.joined_end and text[last - 1] != MASK and not ends_document:
        yield last, len(text), ""


@examples.rule(
    "whitespace/line-ending",
    "info",
    fix="safe",
    hint="End each line with a line feed (LF) only.",
    failing=prose("Owls hunt.\r\nBats hunt."),
    passing=prose("Owls hunt.\nBats hunt."),
)
def line_ending(batch: Batch) -> Iterator[Violation]:
    """The text contains a carriage return.

    Windows line endings cost a token each, and the model learns to write them. This rule checks the prose
    inside a row. The lines of the file itself may end either way.
    """
    check = ProseCheck(_carriage_returns, _name_line_end, SPACES, _clear_line_ends)
    return check.run(batch, batch.text.matching("\r"))


def _name_line_end(found: str) -> str:
    return "A Windows line ending (CRLF)" if "\n" in found else "A carriage return (CR) with no line feed"


def _clear_line_ends(layout: TextLayout, changes: list[Change]) -> list[Change]:
    """Pick all of the changes or none, so that a field is not left with two kinds of line end."""
    text = layout.text
    # Inside a sentence, a bare CR may redraw a line or stand for a lost backslash.
    are_ends = all(text[end - 1] == "\n" or _follows_stop(text, start) for start, end, _ in changes)
    return changes if are_ends and layout.is_mostly_prose and layout.in_prose(changes) else []


def _carriage_returns(text: str, field: Field, example: Example) -> Iterator[Change]:
    first = len(text) - len(text.lstrip()) if field.joined_start else 0
    last = len(text.rstrip())
    if not field.joined_end and text[last - 1] != MASK:
        last = len(text)
    for run in re.compile(r"\r++\n?").finditer(text, first, last):
        start, end = run.span()
        between_code = text[start - 1 : start] == MASK and text[end : end + 1] == MASK
        if not between_code and not _LOST_BACKSLASH.match(text, start):
            yield start, end, "\n" * (1 if "\n" in run[0] else len(run[0]))
