"""`stats`: the counts, and what each limit would do."""

import csv
import itertools
import statistics
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import (
    GPT2,
    INSTRUCT,
    T5,
    TRL_TEMPLATES,
    assistant,
    auto_tokenizer,
    call,
    chat,
    system,
    user,
    write,
)
from hypothesis import given
from hypothesis import strategies as st

from tokcheck.targets.pricing.batches import packed_sequences, padded_sum

CHATS = [
    chat(f"{'Ask this. ' * (n % 23)}Well {n}?", "An owl hunts. " * (1 + n % 17) + "So.") for n in range(120)
]


@pytest.fixture
def stats(tokcheck):
    def call(rows, *flags):
        return tokcheck("stats", write("data.jsonl", rows), *flags, "--format", "json").json

    return call


def texts_of(lengths):
    """With its EOS, each has that many of GPT-2's tokens."""
    return [{"text": " owl" * (length - 1)} for length in lengths]


def test_tokens_by_role_add_up_to_what_lint_counts(stats, lint):
    rows = [
        {"messages": [system("Be brief."), user("Name an owl."), assistant("The barn owl, for one.")]}
    ] * 2
    summary, linted = stats(rows, "-m", INSTRUCT)["summary"], lint(rows, "-m", INSTRUCT).json["summary"]
    alone = {
        each["role"]: 2 * len(auto_tokenizer(INSTRUCT).encode(each["content"]))
        for each in rows[0]["messages"]
    }
    assert summary["by_role"] == alone
    assert summary["template_tokens"] == 2 * (5 + 5 + 6) == linted["tokens"] - sum(alone.values())
    assert (summary["tokens"], summary["supervised_tokens"]) == (
        linted["tokens"],
        linted["supervised_tokens"],
    )
    assert (summary["words"], summary["tokens_per_word"]) == (20, round(sum(alone.values()) / 20, 3))


def test_tools_count_only_where_the_template_prints_them(stats):
    turns = [user("Tide?"), assistant("", tool_calls=[call({"at": 6})]), {"role": "tool", "content": "06:00"}]
    row = {"messages": [*turns, assistant("Six.")], "tools": [{"name": "tide", "parameters": {}}]}
    template = TRL_TEMPLATES / "qwen2_5.jinja"

    def length(messages, **options):
        tokenizer = auto_tokenizer(INSTRUCT)
        return len(
            tokenizer.apply_chat_template(messages, chat_template=template.read_text(), **options)[
                "input_ids"
            ]
        )

    without = length([turns[0], assistant(""), *row["messages"][2:]])
    by_role = stats([row], "-m", INSTRUCT, "--chat-template", template)["summary"]["by_role"]
    assert (by_role["tools"], by_role["tool"]) == (length(row["messages"], tools=row["tools"]) - without, 5)
    assert "tools" not in stats([row], "-m", INSTRUCT)["summary"]["by_role"]


@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        (CHATS, ["-m", INSTRUCT]),
        (CHATS, ["-m", INSTRUCT, "--train-on", "all"]),
        (
            [
                {"prompt": row["messages"][0]["content"], "completion": " Yes. " * (n % 30)}
                for n, row in enumerate(CHATS)
            ],
            ["-m", GPT2],
        ),
        (
            [{"prompt": "Say so. " * n, "completion": "So. " * (1 + n * 7 % 40)} for n in range(1, 60)],
            ["-m", T5],
        ),
    ],
)
def test_the_table_agrees_with_lint_at_each_limit(stats, lint, rows, flags):
    limits = stats(rows, *flags, "--max-length", 70)["limits"]
    assert 70 in [each["max_length"] for each in limits]
    assert sum(each["answers_cut"] for each in limits) > 0
    for each in limits:
        summary = lint(rows, *flags, "--max-length", each["max_length"]).json["summary"]
        found = [summary["by_rule"].get(f"length/answer-{kind}", 0) for kind in ("cut", "lost")]
        assert [each["answers_cut"], each["answers_lost"]] == found
        assert (each["rows_cut"], each["tokens_kept"]) == (
            summary["lengths"]["over_limit"],
            summary["cost"]["billed_tokens"],
        )


@pytest.mark.parametrize(
    ("lengths", "limit", "why"),
    [
        ([20, 40, 64], 64, "cuts no row"),
        ([20] * 199 + [60], 64, "cuts no row"),
        ([20] * 199 + [900], 32, "cuts only 1 row (0.50%), and keeping every row whole needs 1,024"),
        ([20] * 50 + [900], 1024, "cuts no row"),
        ([20, 3000], 1024, "the most that the model allows, and still cuts 1 row"),
        ([2], 16, "cuts no row"),
    ],
)
def test_the_recommended_limit(stats, lengths, limit, why):
    report = stats(texts_of(lengths), "-m", GPT2)
    assert (report["recommended"]["max_length"], why in report["recommended"]["reason"]) == (limit, True)
    assert sum(bar["rows"] for bar in report["histogram"]) == len(lengths)
    for bar in report["histogram"]:
        assert bar["rows"] == sum(bar["low"] <= length <= bar["high"] for length in lengths)


@given(st.lists(st.integers(1, 99), min_size=1, max_size=6), st.integers(1, 7))
def test_padding_is_the_mean_over_every_shuffle(lengths, size):
    def padded(order):
        return sum(
            len(order[at : at + size]) * max(order[at : at + size]) for at in range(0, len(order), size)
        )

    expected = statistics.mean(map(padded, itertools.permutations(lengths)))
    assert padded_sum(np.array(lengths, np.int32), size) == pytest.approx(expected)


@given(st.lists(st.integers(1, 24), max_size=80), st.integers(1, 40))
def test_packing_equals_best_fit_row_by_row(lengths, limit):
    rooms = []
    for length in sorted((min(each, limit) for each in lengths), reverse=True):
        room = min((each for each in rooms if each >= length), default=None)
        rooms = [*rooms, limit] if room is None else rooms
        rooms[rooms.index(room or limit)] -= length
    assert packed_sequences(np.array(lengths, np.int32), limit) == len(rooms)


@pytest.mark.parametrize("name", ["rows.csv", "deep/rows.parquet"])
def test_files_places_and_the_table_of_rows(tokcheck, name):
    write("a.jsonl", '{"text": " owl owl"}\n\n{\n{"text": " owl owl owl owl"}')
    write("b.jsonl", texts_of([4]))
    printed = tokcheck("stats", "a.jsonl", "b.jsonl", "-m", GPT2, "--per-row", name).out
    assert "Left out  1 row that cannot be encoded" in printed
    assert "Longest   5 at a.jsonl:4 (row 3)\n          4 at b.jsonl:1\n" in printed
    assert ["a.jsonl", "3", "8", "8", "3", "5"] in [line.split() for line in printed.splitlines()]
    assert printed.isascii()
    is_csv = name.endswith("csv")
    table = (
        list(csv.DictReader(Path(name).read_text().splitlines()))
        if is_csv
        else pq.read_table(name).to_pylist()
    )
    cells = [
        tuple(str(row[key] or "") for key in ("path", "row", "line", "tokens", "text_tokens"))
        for row in table
    ]
    assert cells == [
        ("a.jsonl", "1", "1", "3", "2"),
        ("a.jsonl", "2", "3", "", ""),
        ("a.jsonl", "3", "4", "5", "4"),
        ("b.jsonl", "1", "1", "4", "3"),
    ]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["data.csv"], "Add --model"),
        (["data.csv", "-m", GPT2, "--per-row", "data.csv"], "would replace data.csv"),
        (["data.csv", "-m", GPT2, "--per-row", "rows.txt"], ".csv or .parquet"),
        (["data.csv", "-m", GPT2, "--batch-size", 0], "--batch-size"),
        (["data.csv", "missing.csv", "-m", GPT2], "Cannot read missing.csv"),
        (
            ["chats.jsonl", "-m", GPT2],
            "No row could be counted. chats.jsonl:1: openai-community/gpt2 has no chat",
        ),
    ],
)
def test_what_cannot_be_counted(tokcheck, arguments, advice):
    write("data.csv", "text\nOwls.\n")
    write("chats.jsonl", CHATS[:1])
    result = tokcheck("stats", *arguments)
    assert (result.status, advice in result.err) == (2, True)
