import re
from collections import Counter

import pytest
from helpers import (
    BERT,
    GPT2,
    INSTRUCT,
    REUSES_FIXTURES,
    T5,
    auto_tokenizer,
    chat,
    manual_texts,
    text_rows,
    write,
)
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tokcheck.analysis.vocab import words
from tokcheck.core.example import Field
from tokcheck.core.row import Row
from tokcheck.core.screen import Screen
from tokcheck.engine.rules import RULES


def screened(texts):
    rows = [Row(number, number, b"") for number in range(1, len(texts) + 1)]
    return Screen(rows, [Field(("text",), "text", text) for text in texts])


def tallied(chunks, **limits):
    tally, before = words.WordTally(**limits), 0
    for texts in chunks:
        if counts := words.count_words(screened(texts)):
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
        expected[word.encode()] = [total, 0, numbers[0], numbers[0], len(numbers)]
    tally = tallied(chunks)
    assert dict(zip(tally.words, tally.stats.tolist(), strict=True)) == expected


def test_the_tally_is_bounded_and_keeps_the_common_words():
    tally = tallied([[f"common common word{n}a word{n}b"] for n in range(100)], capacity=20)
    assert len(tally.words) <= 20
    assert tally.stats[tally.words.index(b"common"), 0] == 200


@given(st.lists(st.text("ab \n", max_size=5), max_size=6))
def test_a_screen_finds_the_fields_that_a_plain_search_does(texts):
    screen = screened(texts)
    expected = [text for text in texts if re.search(r"[ab] \n|^ |b\Z", text)]
    by_bytes = screen.having((b"ab", b" ", b"\n"), (b"\0", b" "), (b"b", b"\0"))
    assert [field.text for _, field in by_bytes] == expected
    assert [field.text for _, field in screen.matching(r"[ab] \n|\x00 |b\x00")] == expected


@given(st.lists(st.text(st.sampled_from("a\0\x7f\x80é猫\ud83d\ude00🦉"), max_size=5), max_size=6))
def test_a_screen_knows_the_characters_of_its_fields(texts):
    assert screened(texts).characters() == set("".join(texts))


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


@pytest.fixture
def terms(tokcheck):
    def call(data, *flags, model=INSTRUCT):
        result = tokcheck("terms", write("data.jsonl", data), "-m", model, "--format", "json", *flags)
        assert result.status == 0, result.err
        return result.json

    return call


def counts(report):
    return {term["term"]: (term["occurrences"], term["rows"]) for term in report["terms"]}


FORMS = ["Xylotrim", "xylotrim", "XYLOTRIM.", "“Xylotrim”", "Ксилотрим", "ксилотрим,", "the", "用Xylotrim治"]


@settings(REUSES_FIXTURES, max_examples=20)
@given(
    st.lists(st.lists(st.sampled_from(FORMS), min_size=1, max_size=5).map(" ".join), min_size=1, max_size=6)
)
@example(["Ксилотрим ксилотрим,", "ксилотрим,"])
def test_a_row_counts_once_however_it_spells_a_term(terms, texts):
    expected = {}
    for key in ("xylotrim", "ксилотрим"):
        if found := [text.lower().count(key) for text in texts if key in text.lower()]:
            expected[key] = sum(found), len(found)
    report = terms(text_rows(texts), "--min-occurrences", 1)
    assert {term.lower(): each for term, each in counts(report).items()} == expected


def test_terms_are_ranked_by_extra_tokens_with_their_pieces_and_first_place(terms):
    report = terms("\n" + "".join(f'{{"text": "{each}"}}\n' for each in ["Hydrovexa " * 3, "Xylotrim " * 4]))
    pieces = [each.lstrip("Ġ") for each in auto_tokenizer(INSTRUCT).tokenize(" Xylotrim")]
    assert report["terms"][0] == {
        "term": "Xylotrim",
        "pieces": pieces,
        "occurrences": 4,
        "rows": 1,
        "extra_tokens": 4 * (len(pieces) - 1),
        "first": {"path": "data.jsonl", "row": 2, "line": 3},
        "in_glossary": False,
    }
    assert report["terms"][1]["term"] == "Hydrovexa"


def test_names_with_digits_are_terms_and_numbers_and_hashes_are_not(terms):
    names = "AcmeCorp IL-6-induced, HbA1c (Ki-67) anti-CD200 COVID-19."
    junk = "1234567 3.14159 a3f9c2e 550e8400-e29b-41d4-a716-446655440000 D41D8CD98F hours-2 x2345 2024-01-15"
    found = counts(terms(text_rows([f"{names} {junk}"] * 2)))
    assert set(found) == {"AcmeCorp", "IL-6", "HbA1c", "Ki-67", "CD200", "COVID-19"}


def test_a_pair_with_a_slash_is_two_terms_and_a_path_is_none(terms):
    paths = "bin/xylotrim.py a/b/xylotrim ./xylotrim xylotrim/a/b acme.io/xylotrim"
    found = counts(terms(text_rows([f"Vemurafenib/Dabrafenib (IL-6/IL-10). {paths}"] * 2)))
    assert set(found) == {"Vemurafenib", "Dabrafenib", "IL-6", "IL-10"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'Term,Meaning\nheart failure,"Bad, usually"\nHeart Failure,The same\n'),
        ("a.tsv", "heart failure\tBad\n"),
        ("a.json", '["heart failure"]'),
    ],
)
def test_a_glossary_may_be_a_table_or_a_list(terms, name, content):
    report = terms(text_rows(["In heart\n  failure."]), "--terms", write(name, content))
    assert counts(report) == {"heart failure": (1, 1)}


def test_a_common_word_in_capitals_is_no_term(terms):
    assert len(auto_tokenizer(INSTRUCT).tokenize(" UNDERSTANDING")) >= 3
    assert terms(text_rows(["UNDERSTANDING, UNDERSTANDING"]))["terms"] == []


def test_thresholds_and_the_length_of_the_list(terms, lint):
    rows = text_rows(["Xylotrim xylotrim Hydrovexa", "Xylotrim Hydrovexa", "Hydrovexa", "Quorbanix"])
    assert set(counts(terms(rows))) == {"Xylotrim", "Hydrovexa"}
    assert set(counts(terms(rows, "--min-occurrences", 1))) == {"Xylotrim", "Hydrovexa", "Quorbanix"}
    assert counts(terms(rows, "--min-pieces", 5)) == {}
    assert set(counts(terms(text_rows(["owlish, owlish"]), "--min-pieces", 2))) == {"owlish"}
    assert set(counts(terms(rows, "--top", 1))) == {"Hydrovexa"}
    write("tokcheck.toml", "min-rows = 3")
    assert set(counts(terms(rows))) == {"Hydrovexa"}
    assert [each["term"] for each in lint(rows, "-m", INSTRUCT).json["terms"]] == ["Hydrovexa"]


def test_the_top_of_a_short_list_is_the_top_of_the_whole(terms):
    rows = text_rows(manual_texts())
    whole = terms(rows, "--top", 0, model=BERT)["terms"]
    assert len(whole) > 10
    assert terms(rows, "--top", 5, model=BERT)["terms"] == whole[:5]


def test_a_glossary_is_always_reported(terms, lint):
    rows = text_rows(
        ["Heart failure, says the WHO.", "Who knows C++? 他用深度学习. No heart failures, heart failure."]
    )
    write(
        "glossary.txt",
        "# Ours\r\nheart  failure\r\nWHO\r\n\r\nC++\r\n深度学习\r\nXylotrim\r\n".encode("utf-16"),
    )
    report = terms(rows, "--terms", "glossary.txt", "--top", 1)
    expected = {"heart failure": (2, 2), "WHO": (1, 1), "C++": (1, 1), "深度学习": (1, 1), "Xylotrim": (0, 0)}
    assert counts(report) == expected
    assert report["terms"][-1]["first"] is None
    write("tokcheck.toml", 'terms = ["heart failure", "WHO", "Xylotrim"]')
    assert lint(rows, "-m", INSTRUCT, "--select", "vocab").found == [("vocab/fragmented-term", 1)]


def test_a_glossary_in_the_config_is_found_beside_it_and_listed_once(tokcheck):
    write("data/tokcheck.toml", 'terms = "words.txt"')
    write("data/words.txt", "xylotrim\n")
    data = write("data/rows.jsonl", text_rows(["Xylotrim, Xylotrim"]))
    assert counts(tokcheck("terms", data, "-m", GPT2, "--format", "json").json) == {"xylotrim": (2, 1)}


@pytest.mark.parametrize("name", [GPT2, BERT, T5])
def test_the_summary_equals_a_plain_count(terms, name):
    texts = ["The owl hunts, by xylotrimming 42 voles.", "It said 𓅓 twice"]
    tokenizer, summary = auto_tokenizer(name), terms([chat(*texts)], model=name)["summary"]
    ids = [id for text in texts for id in tokenizer(text, add_special_tokens=False).input_ids]
    lettered = ["The", "owl", "hunts", "by", "xylotrimming", "voles", "It", "said", "𓅓", "twice"]
    pieces = [[each for each in tokenizer.tokenize(f" {word}") if each not in "Ġ▁"] for word in lettered]
    unknown = 0 if name == GPT2 else 1
    assert summary["tokens_per_word"] == len(ids) / 11
    assert summary["whole_word_share"] == sum(len(each) == 1 for each in pieces[:8] + pieces[9:]) / 10
    assert (summary["unknown_tokens"], summary["unknown_rate"]) == (unknown, unknown / len(ids))


def test_workers_give_the_same_terms(terms):
    rows = text_rows([f"{n} {text}" for n in range(14) for text in manual_texts()])
    flags = "--terms", write("glossary.txt", "base class\n"), "--top", 0, "--min-pieces", 2
    assert terms(rows, *flags, "--jobs", 1) == terms(rows, *flags, "--jobs", 2)


@pytest.mark.parametrize(
    ("data", "flags", "words"),
    [
        ('{"text": "Owls"}', [], "Add --model"),
        ('{"text": "Owls"}', ["-m", "gemini-2.5-flash"], "is not public"),
        ('{"text": "Owls"}', ["-m", GPT2, "--terms", "none.txt"], "Cannot read the glossary none.txt"),
        ('{"text": "Owls"}', ["-m", GPT2, "--min-rows", 0], "--min-rows cannot be 0"),
        ('{"bird": "Owls"}', ["-m", GPT2], "No row has text. data.jsonl:1: Cannot tell what"),
    ],
)
def test_terms_says_why_it_cannot_run(tokcheck, data, flags, words):
    result = tokcheck("terms", write("data.jsonl", data), *flags)
    assert (result.status, result.out) == (2, "")
    assert words in result.err


def test_the_text_report_says_what_it_left_out(tokcheck):
    data = write("data.jsonl", '{"text": "Xylotrim, Xylotrim"}\n{"text": \n')
    out = tokcheck("terms", data, "-m", INSTRUCT).out
    assert "Left out  1 row with no text to read" in out
    assert re.search(r"Xylotrim +X·yl·ot·rim +2 +1 +6 +line 1", out)


CORPUS = RULES["vocab/fragmented-corpus"]
GERMAN = "Sie werden nicht mit this that " + CORPUS.failing.data.partition("with")[2].partition("were")[0]


@pytest.mark.parametrize("name", [INSTRUCT, GPT2, BERT, T5])
def test_the_corpus_rule_needs_english_and_many_distinct_words(lint, name):
    def fires(data):
        return lint(data, "-m", name, "--select", CORPUS.id).found == [(CORPUS.id, None)]

    assert fires(CORPUS.failing.data)
    assert not fires(text_rows(manual_texts()))
    assert not fires(text_rows(["Those with cholecystectomy were followed."] * 50))
    assert not fires(text_rows([GERMAN]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("उल्लू रात में शिकार करते हैं और दिन में सोते हैं।" * 2, "Devanagari characters"),
        ("3.14159 2.71828 1.41421 1.73205 0.57721 1.61803", "digits"),
        ("🦉🦇🦊🦡🦔🦌🐿🦫🦦🦨🦝🦃🦆🦢🦩🦚", "emoji or rare symbols"),
    ],
)
def test_a_dense_row_is_named_with_its_cause_but_not_among_its_like(lint, text, cause):
    flags = "-m", INSTRUCT, "--select", "vocab/inefficient-text"
    (finding,) = lint(text_rows([*manual_texts()[:9], text]), *flags).json["findings"]
    assert finding["row"] == 10
    assert finding["message"].endswith(f"mostly for {cause}")
    assert lint(text_rows([text] * 9), *flags).found == []


def test_a_glossary_in_json_lines(tokcheck):
    files = write("a.jsonl", text_rows(["Owls."])), "--terms", write("terms.jsonl", ["Xylotrim", "IL-6"])
    found = tokcheck("terms", *files, "-m", INSTRUCT, "--format", "json").json["terms"]
    assert {each["term"] for each in found} == {"Xylotrim", "IL-6"}
