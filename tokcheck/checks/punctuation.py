"""The punctuation/* rules keep prose to one spelling of each mark."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby

from tokcheck.analysis.prose import language
from tokcheck.analysis.prose.protected import mask_match, without_quotations
from tokcheck.analysis.prose.running import WHOLE, LineKind, TextLayout
from tokcheck.analysis.prose.subjects import MARKS, QUOTES, VARIANTS
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.prose_check import ProseCheck
from tokcheck.checks.support.samples import prose
from tokcheck.checks.support.stages import examples
from tokcheck.core.edit import Change
from tokcheck.core.example import Example, Field
from tokcheck.core.patterns import regex
from tokcheck.core.row import Row
from tokcheck.core.rule import Violation
from tokcheck.core.wording import character_name

_CURLY = regex("[‘’“”]")
_ANY_QUOTE = regex('[‘’“”"]')
_CLOSING_QUOTE = regex(r"[’'](?!\w)")
# Straightened, a quote would close a literal in code, or change a regex's class of characters.
_LITERAL = regex(r"(?<!\w)[rfbuNE]?'[^'\n]*+'(?!\w)|\[[^\s\[\]]{0,20}[‘’“”]{2}[^\s\[\]]{0,20}\]")
_OTHER_CONVENTIONS = regex("[„‚«»‹›「」]|”(?<!\\S.)\\w|“(?<=[\\w.,!?].)(?!\\w)")
_OPENS = r"(?<![^\s(\[{/*_:—–‘“\"'\x01-])"
# Each place where English has a curly mark. The last branch is any other place.
_QUOTE_USE = regex(
    rf"(?P<opening>{_OPENS}[“\"](?=\S))|(?P<closing>(?<=\S)[”\"](?!\w))|(?P<single>{_OPENS}‘(?=\S))"
    r"|(?P<apostrophe>(?<=[^\W\d]|\x01)’(?=[^\W\d])|(?<=[\d.])’(?=s\b)|(?<=[sxz])’|(?<=in)’|(?<!\S)’(?=\d\d|\w{1,5}\b))"
    r"|(?P<end>(?<=\S)’(?!\w))|(?P<letter>(?<=\w)‘)|[‘’“”]"
)
# As ASCII, the other full-width signs could become markup, an operator or a control token.
_PLAIN_VARIANT = regex("[…\u2010\u2011０-９Ａ-Ｚａ-ｚ，．！？；：（）％＄＆]")
_ATTACHED_MARK = regex(r"\S[,.?!](?!\S)")
_LOOSE_MARK = regex(r"(?<!\S)[,.?!]++(?!\S)")
_SPLIT_WORD = regex(r"\w (?:['’](?:s|re|ll|ve|d|m)|n['’]t)\b|\( \w|-LRB-|@[-,.]@")
_VARIANT = regex("[…\u2010\u2011\uff01-\uff5e]")
# Not before an ellipsis, a decimal or a file ending, and not after an operator or a blank to fill in.
_SPACE_BEFORE_MARK = regex(r" (?<=[^\W_] |[)\]%\"”’] ) ?(,|\.(?! \.)|[?!]++)(?=[\s\"”')]|\Z)")
# After one of these a mark is being talked about: "ends with a ?".
_NAMES_A_MARK = frozenset(
    """a an the with by or and of use uses using type press write writes put add insert character symbol
    sign""".split()
)
_COMMAND = regex(
    r"\b(?:git|pip3?|npm|npx|docker|cd|cp|mv|ls|grep|find|cmake|pytest|ruff)\b|\s--?[a-z]"
    r"|(?i:run|execute|type) \S+(?: \S+)?$|[A-Za-z][./][A-Za-z]+$"
)


@examples.rule(
    "punctuation/quotes",
    "info",
    fix="safe",
    hint="Use straight quotes, or add --ignore punctuation.",
    failing=prose("The owl’s call is “twit twoo”."),
    passing=prose("Die Eule ruft „Schuhu“."),
    follows=("text/mojibake",),
)
def quotes(batch: Batch) -> Iterator[Violation]:
    """The text contains curly quotes or apostrophes.

    Tokenizers know "don't" but split "don’t" into rarer pieces, and a mix of the two teaches both
    spellings. Code, French, CJK and right-to-left text, and other conventions such as „…“ and «…», are not
    reported. The fix is safe only in English text whose quotes open and close in the usual way.
    """
    check = ProseCheck(_curly_quotes, character_name, QUOTES, _clear_quotes)
    return check.run(batch, _outside_cjk(batch, _CURLY.pattern))


def _outside_cjk(batch: Batch, characters: str) -> Iterator[tuple[Row, Field]]:
    """Yield the fields that have one of these marks, but for CJK text, to which they belong."""
    suspects = batch.text.with_any(characters)
    return (
        (row, field)
        for row, field in suspects
        if row.example and not language.is_cjk_context(field.text, row.example)
    )


def _clear_quotes(layout: TextLayout, changes: list[Change]) -> list[Change]:
    """Pick all of a paragraph's changes or none, so that the two ends of a quotation stay alike."""
    clear = []
    for lines, group in groupby(changes, lambda change: layout.paragraph_at(layout.line_at(change[0]))):
        marks, paragraph = list(group), "\n".join(layout.lines[lines.start : lines.stop])
        # A few words with a quotation may be a command and its argument.
        openings = (start for start, _, _ in marks if layout.text[start] in "“‘")
        if (
            layout.in_prose(marks) == marks
            and all(layout.kinds[layout.line_at(start)] in WHOLE for start in openings)
            and _quotes_as_english_does(paragraph)
            and ((len(paragraph) < 200 and layout.is_english) or language.is_english(paragraph))
        ):
            clear += marks
    return clear


def _quotes_as_english_does(paragraph: str) -> bool:
    """Tell whether each mark is an apostrophe, opens a quotation, or closes one that is open."""
    is_open = has_single = False
    uses = (_QUOTE_USE.match(paragraph, each.start()) for each in _ANY_QUOTE.finditer(paragraph))
    for mark in filter(None, uses):
        use = mark.lastgroup
        if use is None or (mark[0] == "”" and not is_open) or (use == "end" and not has_single):
            return False
        is_open = use == "opening" or (is_open and use != "closing")
        has_single = has_single or use == "single"
    return True


def _curly_quotes(text: str, field: Field, example: Example) -> Iterator[Change]:
    if _OTHER_CONVENTIONS.search(text) or language.has_right_to_left(text):
        return
    if language.is_french(text):
        return
    unquoted = without_quotations(text) if "“" in text or "”" in text else text
    closers = _CLOSING_QUOTE.finditer(text) if "‘" in text else ()
    last_closer = max((each.start() for each in closers), default=0)
    for quote in _CURLY.finditer(_LITERAL.sub(mask_match, text)):
        start, end = quote.span()
        before, after = text[start - 1 : start], text[end : end + 1]
        if before == after == " ":
            continue  # The character itself is the subject.
        if quote[0] in "“”":
            # Straightened inside straight quotes, it would seem to close them.
            if unquoted[start] == quote[0]:
                yield start, end, '"'
        elif quote[0] == "’" or not _is_okina(text, start, last_closer):
            yield start, end, "'"


def _is_okina(text: str, at: int, last_closer: int) -> bool:
    """Tell whether the mark is a letter: inside a word, as in Hawai‘i, or never closed, as in ‘ohana."""
    before, after = text[at - 1 : at], text[at + 1 : at + 2]
    return before.isalpha() or (bool(after) and after.lower() in "aeiouāēīōū" and at >= last_closer)


@examples.rule(
    "punctuation/variant",
    "info",
    fix="safe",
    hint="Use the ASCII form, or add --ignore punctuation.",
    failing=prose("Wait… owls hunt at night！"),
    passing=prose("猫头鹰在夜里捕食！"),
    follows=("text/mojibake",),
)
def variant(batch: Batch) -> Iterator[Violation]:
    """The text contains a Unicode variant of ASCII punctuation.

    The ellipsis character, Unicode hyphens, and full-width forms outside CJK text each have an ASCII
    form that the tokenizer knows better. En and em dashes, minus signs and primes are left alone.
    """
    check = ProseCheck(_variants, character_name, VARIANTS, _clear_variants)
    return check.run(batch, _outside_cjk(batch, _VARIANT.pattern))


def _clear_variants(layout: TextLayout, changes: list[Change]) -> list[Change]:
    are_plain = all(_PLAIN_VARIANT.match(layout.text, start) for start, _, _ in changes)
    return layout.in_prose(changes) if are_plain else []


def _variants(text: str, field: Field, example: Example) -> Iterator[Change]:
    for found in _VARIANT.finditer(text):
        start, end = found.span()
        # One character at a time: NFKC on the whole text would also flatten superscripts.
        plain = "-" if found[0] in "\u2010\u2011" else unicodedata.normalize("NFKC", found[0])
        # A full-width mark has its space built in.
        runs_on = found[0] in "，！？；：" and text[end : end + 1].isalpha()
        yield start, end, plain + " " * runs_on


@examples.rule(
    "punctuation/spacing",
    "info",
    fix="safe",
    hint="Remove the space.",
    failing=prose("Owls hunt at night , and so do bats."),
    passing=prose("Où est le hibou ?"),
)
def spacing(batch: Batch) -> Iterator[Violation]:
    """The text has a space before a comma, full stop or similar mark.

    The space is usually left by a word tokenizer or by stripped markup, and the model learns to write it. A
    space before ? or ! is not reported in French, or where the language is unclear. The fix is unsafe if
    most of the text's punctuation has such a space, because something may depend on its word count.
    """
    check = ProseCheck(_spaces_before_marks, _name_mark, MARKS, _clear_spaces)
    return check.run(batch, batch.text.matching(r" (?:[,.]|[?!]+)[\s\x00\"”')]"))


def _clear_spaces(layout: TextLayout, changes: list[Change]) -> list[Change]:
    """Pick the changes in sentences whose other marks show that the space is a slip."""
    clear = []
    for at, group in groupby(layout.in_prose(changes), lambda change: layout.line_at(change[0])):
        marks, line = list(group), layout.lines[at]
        loose = len(_LOOSE_MARK.findall(line))
        # A word tokenizer leaves one space between tokens. Where there are two, a third mark must show it.
        is_tokenized = loose > max(1 + ("  " in line.strip()), len(_ATTACHED_MARK.findall(line)))
        is_sentence = layout.kinds[at] is LineKind.SENTENCE and not line.lstrip()[0].islower()
        # A mark that stays on its own, or one that ends no sentence, is a symbol. The others may be too.
        has_symbol = loose > len(marks) or any(
            mark != "," and layout.text[end + 1 : end + 2].islower() for _, end, mark in marks
        )
        has_blank = any(end - start > len(mark) + 1 for start, end, mark in marks)
        if is_sentence and not (is_tokenized or has_symbol or has_blank or _SPLIT_WORD.search(line)):
            clear += marks
    return clear


def _name_mark(found: str) -> str:
    return f'A space before "{found.strip()}"'


def _spaces_before_marks(text: str, field: Field, example: Example) -> Iterator[Change]:
    if not _SPACE_BEFORE_MARK.search(text):
        return
    english = language.EnglishTest(text, example)
    unquoted = without_quotations(text)
    # Text from a word tokenizer has the space before every mark, and is often in lower case.
    is_tokenized = " , " in text
    for found in _SPACE_BEFORE_MARK.finditer(text):
        start, end = found.span()
        mark = found[1]
        line = text[max(0, start - 100) : start].rpartition("\n")[2]
        word, following = line.split()[-1], text[end + 1 : end + 2]
        is_decimal = mark in ".," and word[-1].isdigit() and following.isdigit()
        if unquoted[start] != " " or word.lower() in _NAMES_A_MARK or is_decimal:
            continue
        if mark != "," and not is_tokenized and (following.islower() or following == "-"):
            continue  # The sentence goes on, so this is a symbol.
        if mark == "." and not _ends_sentence(line, is_tokenized):
            continue
        if mark in ",." or english.holds_at(start):
            yield start, end, mark


def _ends_sentence(line: str, is_tokenized: bool) -> bool:
    """Tell whether a dot after this text is a full stop, and not the current folder or an operator."""
    sentence = re.split(r"[.!?] ", line)[-1].lstrip("-*0123456789) ")
    if _COMMAND.search(sentence) or (len(line.split()[-1]) == 1 and not sentence[-1:].isdigit()):
        return False
    if sentence.isupper() and not is_tokenized:
        return False
    return is_tokenized or not sentence[:1].islower() or language.has_english_word(sentence)
