"""A training row that holds a held-out item is found, however it is wrapped."""

import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
from helpers import INSTRUCT, assistant, auto_tokenizer, chat, manual_texts, system, text_rows, user, write
from hypothesis import given
from hypothesis import strategies as st

from tokcheck.analysis.dedup.containment import ENOUGH, build_index, find_matches, shared_ngrams
from tokcheck.analysis.dedup.ngrams import N, words_of

ITEM = (
    "Mira reads 22 pages on each weekday and twice as many at the weekend. How many pages does Mira "
    "read in two weeks?"
)
INSTRUCTION = (
    "Think step by step, show all of your working, check it twice, and give the final number alone "
    "on the last line. "
)


@pytest.fixture
def leaked(lint):
    def call(rows, items, *flags):
        held_out = write("held-out.jsonl", [{"question": each} for each in items])
        return [row for _, row in lint(rows, "--eval", held_out, "--select", "dataset/leakage", *flags).found]

    return call


@pytest.mark.parametrize(
    "row",
    [
        chat(f"Solve this. {ITEM} Put it in a box.", "396"),
        chat(ITEM.upper().replace(" ", "\u00a0").replace("?", ""), "396"),
        chat(ITEM.replace("Mira", "Jon"), "396"),
        chat(ITEM.replace("Mira", "Míra").replace("pages", "pa\u200bges"), "396"),
        chat("Hi.", "Hello.", "Give me a puzzle.", ITEM),
        {"messages": [system(f"For example: {ITEM} 396"), user("6 times 7?"), assistant("42")]},
        {"instruction": ITEM[:69], "input": ITEM[69:], "output": "396"},
        {"text": f"Today's puzzle. {ITEM} It is 396."},
        {"prompt": "A puzzle:", "chosen": " None.", "rejected": f" {ITEM}"},
    ],
)
def test_an_item_is_found_in_any_part_of_a_row(leaked, row):
    assert leaked([row], [ITEM]) == [1]


def test_stored_ids_are_decoded(leaked):
    assert leaked(
        [{"input_ids": auto_tokenizer(INSTRUCT).encode(f"Solve. {ITEM} 396")}], [ITEM], "-m", INSTRUCT
    ) == [1]


@pytest.mark.parametrize(
    "item",
    [
        "果园里有十八行果树，每行二十五棵，暴风雨过后还剩下多少棵？",
        "りんごが三つあります。二つ食べたら、残りはいくつになりますか。",
        "สวนแห่งหนึ่งมีต้นไม้สิบแปดแถวแถวละยี่สิบห้าต้นมีทั้งหมดกี่ต้น",
        "В саду восемнадцать рядов по двадцать пять деревьев. Сколько всего деревьев в этом саду?",
        "과수원에 나무가 열여덟 줄 있고 한 줄에 스물다섯 그루가 있으면 모두 몇 그루입니까?",
    ],
)
def test_any_script(leaked, item):
    assert leaked([chat(f"请回答：{item[:-1]}好", "405"), chat(item[: len(item) // 2], "1")], [item]) == [1]


def test_a_short_item_must_be_there_whole(leaked):
    rows = [
        chat(f"Quick: {each} Thanks.", "Yes.")
        for each in ("What is 12 + 30?", "What is 12 - 30?", "What is 12 + 31?", "Why is it so?")
    ]
    assert leaked(rows, ["What is 12 + 30?", "Why?"]) == [1]


def test_a_short_item_that_many_rows_have_is_a_stock_phrase(leaked):
    stock = "Summarize the text above in one line."
    assert leaked([chat(f"Owl {at} hunts. {stock}", "Yes.") for at in range(5)], [stock]) == []


def test_wording_that_many_items_share_counts_for_nothing(leaked):
    countries = "France Peru Japan Chad Fiji Laos".split()
    items = [f"{INSTRUCTION}What is the capital of {each}?" for each in countries] + [INSTRUCTION + ITEM]
    rows = [
        chat(each, "A city.")
        for each in (items[0].replace("France", "Spain"), f"Hi. {items[1]}", ITEM + " Go.", INSTRUCTION)
    ]
    assert leaked(rows, items) == [2, 3]


def test_wording_that_many_training_rows_share_counts_for_nothing(leaked):
    rows = [chat(f"{INSTRUCTION}What is {at} times {at + 1}?", "Much.") for at in range(6)]
    assert leaked(
        [*rows, chat(f"So. {INSTRUCTION}What is 60 times 7?", "420")], [f"{INSTRUCTION}What is 60 times 7?"]
    ) == [7]


def test_an_item_that_every_row_has_as_its_example_is_found_in_each(leaked):
    assert len(leaked([chat(f"Example: {ITEM} Now: {at} + 1?", "More.") for at in range(9)], [ITEM])) == 9


def test_the_finding_names_the_item_and_shows_the_overlap_and_each_benchmark_is_counted(prepare, tokcheck):
    write("a.jsonl", [{"question": "Ping?"}, {"question": ITEM}])
    write("b.jsonl", text_rows(manual_texts()[:3]))
    rows = [
        chat(f"Solve this. {ITEM}".replace("weeks", "months"), "1"),
        *(chat(f"Hi {at}", "Yo") for at in range(9)),
    ]
    dataset, (reject,), report = prepare(rows, "--eval", "a.jsonl", "--eval", "b.jsonl")
    (finding,) = report["findings"]
    assert finding["message"] == "The row contains 96% of the prompt at a.jsonl:2"
    assert finding["excerpt"]["culprit"].startswith("Mira reads")
    assert (len(dataset), reject["source_row"]) == (9, 1)
    counts = [
        {"path": "a.jsonl", "rows": 2, "training_rows": 1, "rows_found": 1},
        {"path": "b.jsonl", "rows": 3, "training_rows": 0, "rows_found": 0},
    ]
    assert (
        report["summary"]["benchmarks"]
        == json.loads(Path("out/tokcheck.json").read_text())["benchmarks"]
        == counts
    )
    assert (
        "2 in a.jsonl; 1 found, in 1 training row" in tokcheck("lint", "data.jsonl", "--eval", "a.jsonl").out
    )


def test_the_index_is_cached_holds_no_text_and_follows_the_file(leaked, monkeypatch):
    monkeypatch.setenv("TOKCHECK_CACHE_DIR", "cache")
    monkeypatch.delenv("TOKCHECK_CACHE")
    rows = [chat(f"So. {ITEM}", "1"), chat("Ping?", "Pong.")]
    assert leaked(rows, [ITEM, "ping?"]) == [1, 2]
    (entry,) = Path("cache/benchmarks").iterdir()
    assert b"weekday" not in entry.read_bytes().lower()
    with monkeypatch.context() as patch:
        patch.setattr("tokcheck.engine.benchmarks._read", None)
        assert leaked(rows, [ITEM, "ping?"]) == [1, 2]
    entry.write_bytes(os.urandom(99))
    assert leaked(rows, [ITEM, "ping?"]) == [1, 2]
    assert (leaked(rows, ["ping?"]), len(list(entry.parent.iterdir()))) == ([2], 1)


def test_rows_are_found_in_every_chunk(leaked):
    texts, generator = manual_texts(), random.Random(0)
    rows = [chat(" ".join(generator.sample(texts[at % 99].split(), 12) * 9), "Yes.") for at in range(3000)]
    rows[2900] = chat(f"So. {ITEM}", "1")
    assert leaked(rows, [ITEM]) == [2901]


WORDS = st.lists(st.sampled_from("abc"), min_size=12, max_size=20)


@given(WORDS, st.lists(st.lists(st.sampled_from("abc"), max_size=60), max_size=4), st.integers(0, 20))
def test_the_share_is_that_of_the_words_which_shared_runs_cover(item, texts, kept):
    texts = [*texts, ["x", *item[:kept], "y", *item[kept + 1 :]]]
    words = words_of([" ".join(item)])
    found = find_matches(
        words_of(map(" ".join, texts)), build_index([(words, shared_ngrams(words, np.zeros(1, int)))])
    )
    expected = {}
    for at, text in enumerate(texts):
        starts = [
            start for start in range(len(item) - N + 1) if "".join(item[start : start + N]) in "".join(text)
        ]
        share = len({start + offset for start in starts for offset in range(N)}) / len(item)
        expected |= {at: pytest.approx(share)} if share >= ENOUGH else {}
    assert dict(zip(found["text"].tolist(), found["share"].tolist(), strict=True)) == expected


@pytest.mark.parametrize("as_row", [chat, lambda question, answer: {"text": f"Q: {question} {answer}"}])
def test_an_edited_question_is_found_however_many_solutions_it_has(leaked, as_row):
    rows = [as_row(ITEM.replace("two weeks", "a month"), f"Way {at} gives 792.") for at in range(9)]
    assert leaked(rows, [ITEM]) == list(range(1, 10))


def test_a_question_is_found_without_its_passage(lint):
    asked = "In which year did the first owl reach the island?"
    write("held-out.jsonl", [{"context": manual_texts()[0] * 3, "question": asked, "answer": "1902"}])
    rows = [chat(f"Quiz: {asked}", "1902"), chat("In which year?", "1902")]
    assert lint(rows, "--eval", "held-out.jsonl", "--select", "dataset").found == [("dataset/leakage", 1)]


def test_a_blank_prompt_is_no_item(lint):
    write("held-out.jsonl", [chat(" ", "Yes."), chat("Why?", "So.")])
    assert lint([chat(" ", "No.")], "--eval", "held-out.jsonl", "--select", "dataset").found == []


def test_a_benchmark_with_other_columns_needs_only_a_prompt(lint):
    write("held-out.jsonl", [{"ctx": ITEM, "endings": ["a", "b"]}])
    rows, flags = [chat(f"Go on: {ITEM}", "396")], ("--eval", "held-out.jsonl", "--select", "dataset")
    assert 'columns are "ctx", "endings"' in lint(rows, *flags).err.replace(" and ", ", ")
    write("tokcheck.toml", '[[overrides]]\npaths = ["held-out.jsonl"]\nprompt = "ctx"')
    assert lint(rows, *flags).found == [("dataset/leakage", 1)]
