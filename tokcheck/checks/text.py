"""The text/* rules find characters that should not be there."""

import html
import re
import unicodedata
from collections.abc import Iterator

from tokcheck.analysis.prose.doubts import has_offsets, other_cells
from tokcheck.analysis.prose.language import has_right_to_left
from tokcheck.analysis.prose.mojibake import SUSPECT, mojibake_runs
from tokcheck.analysis.prose.protected import MASK, prose_only
from tokcheck.analysis.prose.running import TextLayout
from tokcheck.analysis.prose.subjects import ACCENTS, CHARACTERS, LIGATURES
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.prose_check import PROSE_ROLES, ProseCheck
from tokcheck.checks.support.samples import chat, prose, rows
from tokcheck.checks.support.stages import examples
from tokcheck.checks.support.violations import in_field, is_trained
from tokcheck.core.edit import Change, Splice
from tokcheck.core.example import ANSWER_ROLES, Example, Field
from tokcheck.core.paths import value_at
from tokcheck.core.patterns import regex
from tokcheck.core.row import Cause, Row
from tokcheck.core.rule import Sample, Violation
from tokcheck.core.wording import character_name, quoted
from tokcheck.io.strict_json import SURROGATE

_CONTROL = regex("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_ESCAPES = {"\a": "a", "\b": "b", "\t": "t", "\n": "n", "\v": "v", "\f": "f", "\r": "r"}
# These control characters have no other reason to stand before these letters.
_SURELY_ESCAPED = (
    r"\f(?:rac|orall|lat|box)|\x08(?:eta|egin|ar|f|inom|ox|ig|ullet|mod|old|ot|ack)"
    r"|\a(?:lpha|pprox|ngle|rc)|\v(?:ec|ar|dots)"
)
# A tab or a line break may be just that, unless what follows is plainly TeX or a Windows path.
_LIKELY_ESCAPED = (
    r"\t(?:imes\b|heta\b|ext(?:bf|it|rm)?\{|frac\{|ilde\{|riangle\b)"
    r"|\r(?:ight[)\]}|.\\]|ightarrow|angle\b|ho\b|ceil\b|floor\b|m\b|ef\{)"
    r"|\n(?:abla|eq|otin)\b|\b[C-Z]:(?:\\[\w .-]{1,40}){0,8}[\a\x08\t\v\f][a-z]\w"
    r"|\bC:(?:\\[\w.-]{1,40}){0,8}[\n\r][a-z]\w*\\"
)
_BROKEN_ESCAPE = regex(f"({_SURELY_ESCAPED})|{_LIKELY_ESCAPED}")
_ESCAPE_SCREEN = f"{_SURELY_ESCAPED}|{_LIKELY_ESCAPED}".replace(r"\b", "")
_MATHS = regex(r"\$|\\[a-zA-Z(\[]|\d \t|[_^]\{")
_INVISIBLE = "\u00ad\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff\U000e0000-\U000e007f"
_INVISIBLE_RUN = regex(f"[{_INVISIBLE}]+")
# A soft hyphen shows at the end of a line, and PDFs have it for a real one. An override reverses its text,
# and the invisible operators are maths.
_MAY_SHOW = regex("[\u00ad\u202e\u2061-\u2064]")
_DECOMPOSED = regex(
    "[^\x01\u0300-\u036f][\u0300-\u036f\u3099\u309a]++|[\u1100-\u1112][\u1161-\u1175][\u11a8-\u11c2]?"
)
_ENTITY = r"&(?:[a-zA-Z]{2,8}|#\d{2,6}|#x[0-9a-fA-F]{2,5});"
# Some scrapers took out every &. Only the usual entities are known so, since "issue #12;" is none.
_BARE_ENTITY = (
    r"(?:#(?:3[4689]|133|14[5-9]|15[01]|160|82[12]\d|8230)|quot|apos|nbsp|amp|[lg]t|[mn]dash|[lr][sd]quo);"
)
_ENTITY_SCREEN = f"{_ENTITY}|{_BARE_ENTITY}"
_ANY_ENTITY = regex(rf"{_ENTITY}|(?:(?<![\w&;])|(?=#|quot|nbsp)(?<!&)){_BARE_ENTITY}")
_NOT_AN_ENTITY = regex(
    r"(?i)(?:\b(?:issue|bug|ticket|pr|request|no\.?|number|item|room|rule|step|see|and|in|of|at"
    r"|is|was)|,) #\d+; "
    r"|(?:\d|\b(?:an|the|my|his|her|your|guitar|tube|op|one))[ -]amp;|aliquot;"
)
_ABOUT_MARKUP = regex(r"(?i)\b(?:html|xml|entit(?:y|ies)|escap\w+)\b")
# Not α, β, κ, μ, ν or ρ, which science writes beside Latin letters.
_LOOK_ALIKES = "аеорсухіјѕԁАВЕКМНОРСТХІЈЅοΑΒΕΖΗΙΚΜΝΟΡΤΥΧ"
_MIXED_WORD = regex(f"(?<![^\\W\\d_])[A-Za-z{_LOOK_ALIKES}]++(?![^\\W\\d_])")
_LIGATURE = "[\ufb00-\ufb06]"
_PROBE = 24
_MIN_REPEATS = 5


@examples.rule(
    "text/lone-surrogate",
    "error",
    fix="unsafe",
    hint="Restore the whole character or remove the half. Cut text by characters, not by UTF-16 units.",
    failing=Sample(r'{"text": "Well done \ud83d"}'),
    passing=Sample(r'{"text": "Well done \ud83d\ude00"}'),
    blocking=True,
)
def lone_surrogate(batch: Batch) -> Iterator[Violation]:
    """The text contains half of a character (a lone UTF-16 surrogate).

    This happens when JavaScript or Java cuts a string in the middle of an emoji. `datasets` cannot load the
    file, and tokenizers raise a misleading TypeError. The fix removes the half. It is unsafe, because it
    hides that text was lost.
    """
    for violation in filter(is_trained, batch.errors(Cause.SURROGATE)):
        row = violation.at
        assert isinstance(row, Row)
        # One in a key has its object's path, and is left.
        if isinstance(text := value_at(row.record, violation.path), str) and _may_move_text(row):
            violation.edits = [Splice(violation.path, *half.span(), "") for half in SURROGATE.finditer(text)]
        yield violation


def _may_move_text(row: Row) -> bool:
    return row.example is not None and not has_offsets(other_cells(row.record, row.example))


def _broken_escapes(text: str) -> Iterator[re.Match[str]]:
    for match in _BROKEN_ESCAPE.finditer(text):
        around = text[max(0, match.start() - 80) : match.end() + 80]
        # In code, a tab or a newline before a name such as `imes` or `eq` is only layout.
        begins_line = match[0][0] == "\n" or text[max(0, match.start() - 1) : match.start()] in "\n\t"
        in_maths = _MATHS.search(around) if not begins_line else around.count("$") > 1
        if match[1] or match[0][0] not in _ESCAPES or in_maths or "{" in match[0]:
            yield match


def _restored(wreck: str) -> str:
    return "".join(f"\\{_ESCAPES[each]}" if each in _ESCAPES else each for each in wreck)


@examples.rule(
    "text/broken-escape",
    "warning",
    fix="unsafe",
    hint="Restore the backslash, and double it when writing JSON by hand.",
    failing=Sample(r'{"text": "Half is $\frac{1}{2}$."}'),
    passing=Sample(r'{"text": "Half is $\\frac{1}{2}$."}'),
    rare=_ESCAPE_SCREEN,
)
def broken_escape(batch: Batch) -> Iterator[Violation]:
    """A LaTeX command or a Windows path has lost its backslash.

    JSON and Python read the start of \\frac, \\times or \\beta as a control character, and the model learns
    the damaged text. The fix restores the backslash. It is unsafe, because it is a guess.
    """
    for row, field in batch.matching(_ESCAPE_SCREEN):
        if field.role not in ("data", "words") and (wrecks := list(_broken_escapes(field.text))):
            message = f"This was probably {_restored(wrecks[0][0])[-40:]}"
            violation = in_field(message, row, field, *wrecks[0].span())
            if _may_move_text(row):
                violation.edits = [Splice(field.path, *each.span(), _restored(each[0])) for each in wrecks]
            yield violation


@examples.rule(
    "text/mojibake",
    "warning",
    fix="safe",
    hint="Correct the characters, or export the data again and read its source as UTF-8.",
    failing=prose("Her fiancÃ© came."),
    passing=prose("Il a dit « CAFÉ », não é verdade?"),
)
def mojibake(batch: Batch) -> Iterator[Violation]:
    """UTF-8 text was read as Windows-1252 or Latin-1.

    One letter has become two or three, as in "fiancÃ©", and the model learns to write them. The fix
    restores only sequences that cannot be real text. A sequence that has also lost a byte is not detected.
    """

    def describe(found: str) -> str:
        return f"{quoted(found)} should be {quoted(''.join(each[2] for each in mojibake_runs(found)) or '?')}"

    check = ProseCheck(lambda text, field, example: mojibake_runs(text), describe, CHARACTERS, is_damage=True)
    return check.run(batch, batch.text.among("[Â-ô]").matching(SUSPECT))


@examples.rule(
    "text/control-character",
    "warning",
    fix="unsafe",
    hint="Remove the character, or replace it with a space.",
    failing=prose("Owls\x1b[0m hunt."),
    passing=prose("Owls\thunt."),
)
def control_character(batch: Batch) -> Iterator[Violation]:
    """The text contains a control character other than a tab or a line break.

    Control characters come from terminals, PDFs and fixed-width exports, and some tokenizers drop them.
    They are reported in code too, but the fix replaces them only in prose. It is unsafe, because the
    character may stand for a letter that was lost.
    """
    suspects = [*batch.text.with_controls(), *batch.text.with_any("[\x80-\x9f]")]
    for row, field in {id(field): (row, field) for row, field in suspects}.values():
        explained = [range(start, end) for start, end, _ in mojibake_runs(field.text)]
        if escape := next(_broken_escapes(field.text), None):
            explained += (range(*each.span()) for each in _BROKEN_ESCAPE.finditer(field.text, escape.start()))
        positions = {at for span in explained for at in span}
        if found := [each.start() for each in _CONTROL.finditer(field.text) if each.start() not in positions]:
            violation = in_field(character_name(field.text[found[0]]), row, field, found[0], found[0] + 1)
            if field.role in PROSE_ROLES:
                masked = prose_only(field.text.replace(MASK, "\x02"))  # The mask is a control character too.
                violation.edits = [Splice(field.path, at, at + 1, " ") for at in found if masked[at] != MASK]
            yield violation


@examples.rule(
    "text/invisible-character",
    "warning",
    fix="safe",
    hint="Remove the character.",
    failing=prose("Owls hu\u200bnt at night."),
    passing=prose("می\u200cخواهم 👩\u200d🔧"),
    follows=("text/mojibake",),
)
def invisible_character(batch: Batch) -> Iterator[Violation]:
    """The text contains an invisible character.

    A zero-width space, soft hyphen or stray byte-order mark splits its word into rare tokens, and Unicode
    tag characters can hide instructions. Removing a soft hyphen is unsafe, because it may stand for a real
    hyphen.

    These are not reported: code, joiners in emoji and in scripts that need them, direction marks in
    right-to-left text, and the zero-width space in Thai and similar scripts.
    """
    check = ProseCheck(_invisibles, _name_first, CHARACTERS, _clear_invisibles, is_damage=True)
    return check.run(batch, batch.text.with_any(f"[{_INVISIBLE}]"))


def _name_first(found: str) -> str:
    return character_name(found[0])


def _clear_invisibles(layout: TextLayout, changes: list[Change]) -> list[Change]:
    def is_clear(start: int, end: int) -> bool:
        joins_numbers = layout.text[start - 1 : start].isdigit() and layout.text[end : end + 1].isdigit()
        return not joins_numbers and not _MAY_SHOW.search(layout.text, start, end)

    return [change for change in layout.in_prose(changes) if is_clear(change[0], change[1])]


def _invisibles(text: str, field: Field, example: Example) -> Iterator[Change]:
    is_bidirectional = any(has_right_to_left(each.text) for each in (field, *example.fields[:20]))
    for run in _INVISIBLE_RUN.finditer(text):
        start, end = run.span()
        beside = text[max(0, start - 1) : start] + text[end : end + 1]
        if beside.startswith("\U0001f3f4"):
            continue  # A flag is spelt in tag characters.
        if run[0].strip("\ufeff\u00ad") and (is_bidirectional or any(map(_may_need_joiner, beside))):
            continue
        if beside == "  ":
            end += 1
        yield start, end, ""


def _may_need_joiner(character: str) -> bool:
    """Tell whether a character lies past Latin, Greek and Cyrillic, and is neither punctuation nor CJK."""
    ranges = (("\0", "\u052f"), ("\u1e00", "\u20cf"), ("\u2e80", "\ud7ff"), ("\uff00", "\uffef"))
    return not any(first <= character <= last for first, last in ranges)


@examples.rule(
    "text/replacement-character",
    "warning",
    hint="Get the text from its source again, with the right encoding.",
    failing=prose("Her fianc\ufffd came."),
    passing=prose("A decoder writes `\ufffd` for a bad byte."),
)
def replacement_character(batch: Batch) -> Iterator[Violation]:
    """The text contains U+FFFD, which marks a lost character.

    The character was lost before this file was written, so it cannot be recovered from the file. The model
    learns to write U+FFFD in its place. Code is not checked.
    """

    def find(text: str, field: Field, example: Example) -> Iterator[Change]:
        return ((*run.span(), "") for run in re.finditer("\ufffd+", text))

    check = ProseCheck(find, lambda found: "A character was lost here", has_fix=False, is_damage=True)
    return check.run(batch, batch.text.with_any("\ufffd"))


@examples.rule(
    "text/not-nfc",
    "info",
    fix="safe",
    hint='Normalize the text to NFC, as unicodedata.normalize("NFC", text) does.',
    failing=prose("Her fiance\u0301 came."),
    passing=prose("The mean x\u0304 is 10²."),
)
def not_nfc(batch: Batch) -> Iterator[Violation]:
    """An accent is stored separately from its letter.

    macOS and some PDFs write text this way. It looks the same as what users type, but becomes different
    tokens, and more of them. The fix composes accents, Hangul and kana, and changes nothing else.
    """

    def find(text: str, field: Field, example: Example) -> Iterator[Change]:
        for cluster in _DECOMPOSED.finditer(text):
            if len(composed := unicodedata.normalize("NFC", cluster[0][:20])) < len(cluster[0]) <= 20:
                yield *cluster.span(), composed

    check = ProseCheck(
        find, lambda found: f"{unicodedata.normalize('NFC', found)} is stored as separate characters", ACCENTS
    )
    return check.run(batch, batch.text.with_any("[\u0300-\u036f\u3099\u309a\u1161-\u1175]"))


@examples.rule(
    "text/ligature",
    "warning",
    fix="safe",
    hint="Replace the ligature with its separate letters.",
    failing=prose("The \ufb01rst owl \ufb02ew off."),
    passing=prose("The æsthetic of the œuvre."),
)
def ligature(batch: Batch) -> Iterator[Violation]:
    """The text contains a ligature, such as U+FB01 for "fi".

    Ligatures are common in text from PDFs. The word looks right, but becomes rare tokens that no user will
    type. Letters such as æ and œ are fine, and code is not checked.
    """

    def find(text: str, field: Field, example: Example) -> Iterator[Change]:
        return (
            (*each.span(), unicodedata.normalize("NFKC", each[0])) for each in re.finditer(_LIGATURE, text)
        )

    def in_words(layout: TextLayout, changes: list[Change]) -> list[Change]:
        """Keep the changes inside a word. A ligature that stands alone is being shown."""
        text = layout.text
        return [
            each
            for each in changes
            if any(map(str.isalpha, (text[each[0] - 1 : each[0]], text[each[1] : each[1] + 1])))
        ]

    check = ProseCheck(find, _name_first, LIGATURES, in_words)
    return check.run(batch, batch.text.with_any(_LIGATURE))


@examples.rule(
    "text/html-entity",
    "info",
    fix="unsafe",
    hint="Replace the entity with the character that it stands for.",
    failing=prose("Owls &amp; bats hunt at night."),
    passing=prose("In HTML, write &amp; for an ampersand."),
    rare=_ENTITY_SCREEN,
)
def html_entity(batch: Batch) -> Iterator[Violation]:
    """The text contains an HTML entity.

    Entities are left over from scraping, and the model learns to write them. An entity that has lost its &,
    such as #36; or quot;, counts too. Code, and rows that discuss HTML, XML or escaping, are not reported.
    The fix decodes the entity. It is unsafe, because the entity may be deliberate.
    """

    def find(text: str, field: Field, example: Example) -> Iterator[Change]:
        if not any(_ABOUT_MARKUP.search(each.text) for each in (field, *example.fields[:20])):
            meant_so = {each.start() + each[0].rindex(";") + 1 for each in _NOT_AN_ENTITY.finditer(text)}
            for entity in _ANY_ENTITY.finditer(text):
                (start, end), meant = entity.span(), _decoded(entity[0])
                if meant not in ("", "\ufffd") and not meant.endswith(";") and end not in meant_so:
                    # A space may have taken the place of the &, as in "it #39;s".
                    closes = meant in ("'", "’") or (meant in '"”' and not text[end : end + 1].isalnum())
                    is_spare = text.endswith(" " if closes else "  ", 0, start)
                    yield start - (is_spare and entity[0][0] != "&"), end, meant

    check = ProseCheck(find, lambda found: f"{found.strip()} stands for {quoted(_decoded(found.strip()))}")
    return check.run(batch, batch.matching(_ENTITY_SCREEN))


def _decoded(entity: str) -> str:
    return html.unescape(f"&{entity.removeprefix('&')}")


@examples.rule(
    "text/mixed-script",
    "warning",
    hint="Retype the word in one alphabet.",
    failing=prose("Owls hunt in the d\u0430rk."),
    passing=prose("TNFα is given at 5 μg a dose."),
)
def mixed_script(batch: Batch) -> Iterator[Violation]:
    """A word mixes Latin letters with Cyrillic or Greek look-alikes.

    This comes from a switched keyboard layout, from OCR, or from text that was made to evade a filter. The
    word looks right, but becomes different tokens. Greek letters that look Greek, as in TNFα, are fine.
    """

    def find(text: str, field: Field, example: Example) -> Iterator[Change]:
        for word in _MIXED_WORD.finditer(text):
            latin = len(word[0].encode("ascii", "ignore"))
            # In Greek, a capital beside Latin ones may be a variable.
            if max(2, len(word[0]) / 2) <= latin < len(word[0]) and not (word[0].isupper() and latin < 3):
                yield *word.span(), ""

    def describe(found: str) -> str:
        return f"{quoted(found)} has {character_name(next(each for each in found if not each.isascii()))}"

    suspects = batch.text.among(f"[{_LOOK_ALIKES}]").matching(
        f"[A-Za-z][{_LOOK_ALIKES}]|[{_LOOK_ALIKES}][A-Za-z]"
    )
    return ProseCheck(find, describe, has_fix=False, is_damage=True).run(batch, suspects)


@examples.rule(
    "text/repetition",
    "warning",
    hint="Remove the row, or cut the answer where it begins to loop.",
    failing=rows(chat("user: Advice?", f"assistant: {'Eat a banana! ' * 12}Done.")),
    passing=rows(chat("user: Count.", f"assistant: {', '.join(f'{n} bananas' for n in range(20))}.")),
)
def repetition(batch: Batch) -> Iterator[Violation]:
    """An answer is mostly one phrase, repeated five times or more.

    Usually the model that generated the answer fell into a loop, and your model would learn to do the same.
    Code, tables and answers of under 120 characters are not reported.
    """
    for row, field in zip(batch.text.rows, batch.text.fields, strict=True):
        text = field.text
        if len(text) < _MIN_REPEATS * _PROBE or field.role not in ANSWER_ROLES:
            continue
        # A loop that fills most of the text passes through its middle.
        start = len(text) // 2
        probe = text[start : start + _PROBE]
        again = text.find(probe, start + 1, start + len(text) // _MIN_REPEATS + _PROBE)
        if again < 0:
            continue
        phrase = text[start:again]
        times = text.count(phrase)
        is_loop = times >= _MIN_REPEATS and 2 * times * len(phrase) > len(text) and phrase * 2 in text
        if is_loop and any(map(str.isalpha, phrase)) and prose_only(text)[start] != MASK:
            share = times * len(phrase) / len(text)
            message = f"A phrase is repeated {times:,} times, which is {share:.0%} of the answer"
            yield in_field(message, row, field, start, again)
