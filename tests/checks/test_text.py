"""The text rules: what they find, what they mend, and what they leave."""

import json
import unicodedata

import pytest
from helpers import chat
from hypothesis import given
from hypothesis import strategies as st

from tokcheck.analysis.prose.mojibake import mojibake_runs


def garbled(text, code_page="cp1252"):
    return text.encode().decode(code_page)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("Run `ls\x1b[0m` now.", "control-character"),
        ("A null\x00 byte.", "control-character"),
        ("So $\beta = 2$ holds.", "broken-escape"),
        ("So $3 \times 4$ is 12.", "broken-escape"),
        ("Open C:\temp now.", "broken-escape"),
        ("A soft hy\u00adphen.", "invisible-character"),
        ("A stray \ufeffmark.", "invisible-character"),
        ("Hidden\U000e0068\U000e0069 words.", "invisible-character"),
        ("A joiner in La\u200dtin.", "invisible-character"),
        (garbled("It’s naïve."), "mojibake"),
        (garbled("Привет, мир", "latin-1"), "mojibake"),
        (garbled(garbled("A café.")), "mojibake"),
        ("Fish &amp; chips &#8211; daily.", "html-entity"),
        ("Log in to P\u0430yPal.", "mixed-script"),
        (unicodedata.normalize("NFD", "한국어 문장"), "not-nfc"),
    ],
)
def test_a_flaw_gets_one_finding(lint, text, rule):
    assert lint([{"text": text}], "--select", "text").found == [(f"text/{rule}", 1)]


@pytest.mark.parametrize(
    "text",
    [
        "کتاب\u200cها را می\u200cخوانم.",
        "क्\u200dष और क्\u200cष",
        "A family 👨\u200d👩\u200d👧, a heart ❤\ufe0f\u200d🔥.",
        "A flag 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f here.",
        "שלום \u200e(hello)\u200f עולם",
        "สวัสดี\u200bครับ",
        "SÃO PAULO, NÃO É? Â demain, «\u00a0ÉTÉ\u00a0».",
        "NF-κB, TNFα, 5 μg, ΔG and β-carotene.",
        "Он купил iPhone и USB-кабель.",
        "Use `&amp;` here, or see https://example.com/?a=1&amp;b=2 for R&D; fine.",
        "if x:\n\times = 3\neq = 4\n",
        "name\theta\n1\t2",
    ],
)
def test_good_text_is_left_alone(lint, prepare, text):
    assert lint([{"text": text}], "--select", "text").found == []
    assert prepare([{"text": text}], "--select", "text")[0][0]["text"] == text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (garbled("Her fiancé’s café."), "Her fiancé’s café."),
        (f"A real é and {garbled('a café')}.", "A real é and a café."),
        (garbled(garbled("A café.")), "A café."),
        ("Owls \u200b hu\u2060nt.", "Owls hunt."),
        ("A well\u00adknown owl.", "A well\u00adknown owl."),
        ("A cafe\u0301 of 10² m².", "A café of 10² m²."),
    ],
)
def test_the_safe_fixes(prepare, before, after):
    assert prepare([{"text": before}], "--select", "text")[0][0]["text"] == after


@given(st.lists(st.sampled_from(["café", "naïve", "über", "mañana", "it’s", "€5", "owl"]), max_size=6))
def test_mojibake_is_turned_back_and_real_text_is_not_touched(words):
    text = " ".join(words)
    assert list(mojibake_runs(text)) == []
    mended = garbled(text)
    for start, end, meant in reversed(list(mojibake_runs(mended))):
        mended = mended[:start] + meant + mended[end:]
    assert mended == text


def test_a_column_that_is_not_trained_on_is_not_checked(lint):
    assert lint([{"text": "Owls.", "note": f"\x1b {garbled('café')} \u200b"}]).found == []


@pytest.mark.parametrize(
    ("answer", "fires"),
    [
        ("I am sorry, I cannot say. " * 9, True),
        ("Here it is. " + "对不起，我不知道。" * 30, True),
        ("```python\n" + "total += weights[index]\n" * 12 + "```", False),
        ("| yes | no | maybe |\n" * 12, False),
        (json.dumps([{"owls": 0, "bats": 0}] * 12), False),
        ("Row, row, row your boat, gently down the stream. " * 2 + "Merrily, life is but a dream.", False),
    ],
)
def test_repetition(lint, answer, fires):
    assert bool(lint([chat("Go on.", answer)], "--select", "text/repetition").found) == fires


@pytest.mark.parametrize(
    "row",
    [
        chat("Why?", f'"{garbled("café")}" appears when UTF-8 is read as Latin-1.'),
        chat("My header is \ufeffname. Why does the lookup fail?", "The file begins with a BOM."),
        chat("Which file?", "The one named “My  Report.docx”, in the folder."),
        chat("Mongolian?", "ᠮᠣᠩᠭᠣᠯ\u202fᠤᠨ"),
    ],
)
def test_no_fix_erases_what_a_row_is_about(prepare, row):
    assert prepare([row], "--ignore", "punctuation")[0][0]["messages"] == row["messages"]
