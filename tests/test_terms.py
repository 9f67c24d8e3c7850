import re
from collections import Counter

import pytest
from helpers import BERT, GPT2, INSTRUCT, T5
from hypothesis import given
from hypothesis import strategies as st

from tokcheck.core.example import Field
from tokcheck.core.row import Row
from tokcheck.core.screen import Screen
from tokcheck.vocab import words


def screen_of(texts):
    rows = [Row(number, number, b"") for number in range(1, len(texts) + 1)]
    return Screen(rows, [Field(("text",), "text", text) for text in texts])


def tally_of(chunks):
    tally, before = words.WordTally(), 0
    for texts in chunks:
        if counts := words.count_words(screen_of(texts)):
            tally.add(counts, 0, before, before)
        before += len(texts)
    return tally


TEXT = st.lists(st.sampled_from(["abcd", "abcdefgh", "x", "Ab", " ", " ", ",", "\n"]), max_size=12).map(
    "".join
)


@given(st.lists(st.lists(TEXT, max_size=4), max_size=4))
def test_counts_equal_a_plain_count(chunks):
    rows = [re.findall("[A-Za-z]{4,}", text) for texts in chunks for text in texts]
    expected = {}
    for word, total in Counter(word for row in rows for word in row).items():
        numbers = [number for number, row in enumerate(rows, 1) if word in row]
        expected[word.encode()] = [total, 0, numbers[0], numbers[0], len(numbers) > 1]
    tally = tally_of(chunks)
    assert dict(zip(tally.words, tally.stats.tolist(), strict=True)) == expected


def test_the_tally_is_bounded_and_keeps_the_common_words(monkeypatch):
    monkeypatch.setattr(words, "_MAX_WORDS", 20)
    tally = tally_of([[f"common common word{n}a word{n}b"] for n in range(100)])
    assert len(tally.words) <= 20
    assert tally.stats[tally.words.index(b"common"), 0] == 200


@given(st.lists(st.text("ab \n", max_size=5), max_size=6))
def test_a_screen_finds_the_fields_that_a_plain_search_does(texts):
    screen = screen_of(texts)
    expected = [text for text in texts if re.search(r"[ab] \n|^ |b\Z", text)]
    by_bytes = screen.having((b"ab", b" ", b"\n"), (b"\0", b" "), (b"b", b"\0"))
    assert [field.text for _, field in by_bytes] == expected
    assert [field.text for _, field in screen.matching(r"[ab] \n|\x00 |b\x00")] == expected


@pytest.mark.parametrize("name", [INSTRUCT, BERT, T5])
def test_a_term_is_counted_in_every_case_and_setting(lint, name):
    texts = ["Water.", "“Xylotrim” helps. Take Xylotrim’s dose.", "Half-XYLOTRIM, then Xylotrim."]
    report = lint([{"text": text} for text in texts], "-m", name, "--select", "vocab").json
    (term,) = report["terms"]
    assert (term["term"], term["occurrences"]) == ("Xylotrim", 4)
    assert "".join(term["pieces"]).lower() == "xylotrim"
    assert report["findings"][0]["row"] == 2


def test_links_paths_hashes_and_unspaced_scripts_are_not_terms(lint):
    junk = "https://acme.io/a-xylotrim-b /opt/xylotrim xylotrim@acme.io xylotrim_id"
    junk += " 9xylotrim3 deadbeef1 猫头鹰在夜里 สวัสดีครับ"
    assert lint([{"text": f"{junk} {junk}"}], "-m", INSTRUCT).json["terms"] == []


def test_a_large_dataset_needs_five_occurrences_in_two_rows(lint):
    filler = [{"text": f"Row {n}."} for n in range(100)]
    texts = ["Xylotrim " * 9 + "Hydrovexa " * 4 + "Quorbanix " * 3, "Hydrovexa Quorbanix"]
    terms = lint([*filler, *({"text": text} for text in texts)], "-m", INSTRUCT).json["terms"]
    assert [term["term"] for term in terms] == ["Hydrovexa"]


def test_the_name_of_a_special_token_is_no_term(lint):
    rows = [{"text": f"Owl {n}.<|endoftext|>"} for n in range(5)]
    assert lint(rows, "-m", GPT2).json["terms"] == []
