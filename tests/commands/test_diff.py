"""`diff` says which rows, tokens and findings changed between two versions."""

import csv
import json
import random
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
from helpers import (
    BASE,
    INSTRUCT,
    REUSES_FIXTURES,
    TRL_TEMPLATES,
    assistant,
    chat,
    manual_texts,
    system,
    text_rows,
    user,
    write,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import tokcheck as api

ROWS = [
    chat("When do I prune a plum tree?", "Prune it in early summer."),
    chat("How deep do tulip bulbs go?", "About three times their height."),
    chat("Why are my tomato leaves yellow?", "They most often lack nitrogen."),
    chat("Can mint grow in shade?", "Yes, it does well in half shade."),
]
KEY = "sk-" + "7fQ2mXv9LpR4tZc8NwB3hYd6"


@pytest.fixture
def diff(tokcheck):
    def call(old, new, *flags, names=("old.jsonl", "new.jsonl")):
        return tokcheck("diff", *map(write, names, (old, new)), "--format", "json", *flags)

    return call


def counts(result):
    return tuple(result.json["summary"][name] for name in ("added", "removed", "edited", "unchanged"))


def test_order_container_and_row_format_do_not_count(tokcheck):
    pairs = [[turn["content"] for turn in row["messages"]] for row in ROWS]
    write("a.jsonl", [row | {"score": at} for at, row in enumerate(ROWS)])
    write(
        "b.json",
        json.dumps(
            [{"instruction": one, "output": other, "score": at} for at, (one, other) in enumerate(pairs)][
                ::-1
            ]
        ),
    )
    parquet.write_table(
        pa.Table.from_pylist([row | {"score": at} for at, row in enumerate(ROWS)]), "c.parquet"
    )
    with Path("d.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["question", "answer", "score"], *([*pair, at] for at, pair in enumerate(pairs))]
        )
    for name in ("b.json", "c.parquet", "d.csv"):
        result = tokcheck("diff", "a.jsonl", name, "-m", INSTRUCT, "--format", "json")
        summary = result.json["summary"]
        assert (counts(result), summary["other_columns"], summary["ids_changed"], result.status) == (
            (0, 0, 0, 4),
            0,
            0,
            0,
        )


@pytest.mark.parametrize(
    ("row", "field", "before", "after"),
    [
        (
            chat("When do I prune a plum tree?", "Never."),
            "messages[1].content",
            "Prune it in early summer.",
            "Never.",
        ),
        (
            chat("Plums: when?", "Prune it in early summer."),
            "messages[0].content",
            "When do I prune a plum tree?",
            "Plums: when?",
        ),
        (
            chat("When do I prune a pear tree?", "Prune it in late summer."),
            "messages[0].content",
            "When do I prune a plum tree?",
            "When do I prune a pear tree?",
        ),
        ({"messages": [system("Be brief."), *ROWS[0]["messages"]]}, "messages[0].content", None, "Be brief."),
        (
            {"messages": [*ROWS[0]["messages"], user("Why?"), assistant("Disease.")]},
            "messages[2].content",
            None,
            "Why?",
        ),
    ],
)
def test_an_edit_is_paired_and_shown(diff, row, field, before, after):
    result = diff(ROWS, [*ROWS[:0:-1], row])
    (edited,) = result.json["edited"]
    assert (counts(result), edited["old"]["row"], edited["new"]["row"]) == ((0, 0, 1, 3), 1, 4)
    assert edited["edits"][0] == {"field": field, "before": before, "after": after}


def test_a_label_and_a_weight_are_edits_and_another_column_is_not(diff):
    reviews = [{"text": f"Review {at}", "label": "ab"[at % 2], "id": at} for at in range(6)]
    result = diff(reviews, [reviews[0] | {"label": "b"}, reviews[1] | {"id": 99}, *reviews[2:]])
    assert (counts(result), result.json["summary"]["other_columns"]) == ((0, 0, 1, 5), 1)
    assert result.json["edited"][0]["edits"] == [{"field": "label", "before": '"a"', "after": '"b"'}]
    long = chat("Hi.", "Yo.", "Why?", "So.")
    assert counts(diff([long], [json.loads(json.dumps(long).replace('"Yo."', '"Yo.", "weight": 0'))])) == (
        0,
        0,
        1,
        0,
    )


def test_unrelated_rows_and_copies_are_added_or_removed(diff):
    result = diff(ROWS[:3], [ROWS[0], ROWS[0], ROWS[1], ROWS[3]])
    assert counts(result) == (2, 1, 0, 2)
    assert [each["row"] for each in result.json["added"]] == [2, 4]
    assert result.json["removed"][0]["text"].startswith("Why are my tomato")


def test_near_copies_are_each_paired_with_their_own_edit(diff):
    texts = [
        f"{manual_texts()[0]} {manual_texts()[1]} It goes to room {at} of house {at}." for at in range(9)
    ]
    result = diff(text_rows(texts), text_rows(f"Note: {text}" for text in texts[::-1]), "--select", "row")
    assert {(each["old"]["row"], each["new"]["row"]) for each in result.json["edited"]} == {
        (at, 10 - at) for at in range(1, 10)
    }


def test_many_edits_are_paired_across_chunks(diff):
    words = " ".join(manual_texts()[:50]).split()
    texts = [" ".join(random.Random(at).choices(words, k=60)) * 3 for at in range(2000)]
    edited = [f"{text} The end." if at % 4 == 0 else text for at, text in enumerate(texts)]
    result = diff(text_rows(texts), text_rows(edited[:0:-1]), "--select", "row")
    assert counts(result) == (0, 1, 499, 1500)
    assert {each["edits"][0]["after"][-9:] for each in result.json["edited"]} == {" The end."}


@settings(REUSES_FIXTURES, max_examples=30)
@given(
    *[
        st.lists(
            st.sampled_from([*ROWS, chat("Can mint grow in shade?", "No."), {"txt": 1}]),
            min_size=1,
            max_size=6,
        )
    ]
    * 2
)
def test_every_row_is_accounted_for(diff, old, new):
    added, removed, edited, unchanged = counts(diff(old, new, "--select", "row"))
    assert (removed + edited + unchanged, added + edited + unchanged) == (len(old), len(new))


def test_only_new_findings_fail_it(diff):
    blank, other = chat("Why?", ""), chat("How so?", " ")
    assert diff([*ROWS, blank], [blank, *ROWS[1:]]).status == 0
    result = diff([*ROWS, blank], [*ROWS, other])
    assert (result.status, result.found, result.json["summary"]["gone_by_rule"]) == (
        1,
        [("row/empty-answer", 5)],
        {"row/empty-answer": 1},
    )
    assert [diff(ROWS, ROWS + ROWS[:1], *flags).status for flags in ((), ("--fail-on", "warning"))] == [0, 1]


def test_tokens_lengths_and_cost_are_those_of_lint(diff, lint):
    report = diff(ROWS[:2], ROWS, "-m", INSTRUCT).json
    for version, rows in (("old", ROWS[:2]), ("new", ROWS)):
        summary = lint(rows, "-m", INSTRUCT).json["summary"]
        expected = summary["tokens"], summary["lengths"]["max"], summary["cost"]["usd"]
        assert tuple(report[version][name] for name in ("tokens", "max", "cost_usd")) == expected


def test_two_templates_and_two_masks(tokcheck):
    data = write(
        "data.jsonl", [ROWS[0], {"messages": [system("Hi."), *chat("A?", "B.", "C?", "D.")["messages"]]}]
    )
    command = "diff", data, "-m", INSTRUCT, "--format", "json"
    report = tokcheck(*command, "--old-chat-template", TRL_TEMPLATES / "qwen2_5.jinja").json
    (change,) = report["encoded_otherwise"]
    assert (change["row"], change["kind"], change["token"]) == (1, "ids", 6)
    assert (change["old"][:7], change["new"][:11]) == (" Q·wen·", " a· helpful")
    (change,) = tokcheck(*command, "--old-train-on", "last").json["encoded_otherwise"]
    assert (change["row"], change["kind"], change["old"][:4], change["new"][:4]) == (
        2,
        "loss",
        "B·.·",
        "[B·.",
    )


def test_two_models_and_two_prepared_folders(tokcheck):
    data = write("data.jsonl", text_rows(["Owls hunt."]))
    assert (
        tokcheck("diff", data, "-m", INSTRUCT, "--old-model", BASE, "--format", "json").json["summary"][
            "ids_changed"
        ]
        == 1
    )
    write(data, ROWS)
    for folder, flags in (("a", ()), ("b", ("--chat-template", TRL_TEMPLATES / "qwen2_5.jinja"))):
        tokcheck("prepare", data, "-m", INSTRUCT, *flags, "-o", folder)
    for old, changed in (("data.jsonl", 0), ("b", 4)):
        summary = tokcheck("diff", old, "a", "-m", INSTRUCT, "--format", "json").json["summary"]
        assert [summary[name] for name in ("unchanged", "ids_changed", "loss_changed")] == [4, changed, 0]


def test_against_a_commit(tokcheck, monkeypatch):
    def git(*arguments):
        subprocess.run(
            ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments],
            check=True,
            capture_output=True,
        )

    write("tokcheck.toml", '[[overrides]]\npaths = ["data/*.csv"]\nprompt = "q"\nanswer = "a"\n')
    write("data/a.csv", "q,a\nWhy?,Because.\nHow?,Slowly.\n"), write("data/b.jsonl", ROWS)
    git("init"), git("add", "."), git("commit", "-m", "First")
    write("data/a.csv", "q,a\nHow?,Fast.\n"), write("data/c.jsonl", [chat("New?", "Yes.")])
    against = "--against", "HEAD", "--format", "json"
    result = tokcheck("diff", "data", *against)
    assert (counts(result), result.json["removed"][0]["path"]) == ((1, 1, 1, 4), "HEAD:data/a.csv")
    monkeypatch.chdir("data")
    assert counts(tokcheck("diff", "a.csv", *against)) == (0, 1, 1, 0)
    assert counts(tokcheck("diff", "c.jsonl", *against)) == (1, 0, 0, 0)
    assert "nowhere is not a commit" in tokcheck("diff", "a.csv", "--against", "nowhere").err


def test_text_and_markdown_show_rows_as_text_and_hide_secrets(tokcheck):
    write("old.jsonl", ROWS)
    write(
        "new.jsonl",
        [chat("When do I prune a plum tree?", f"Use {KEY}"), *ROWS[1:3], chat("```\n@all <b>", "\x1b[2J Hi")],
    )
    for format in ("text", "markdown", "json"):
        report = tokcheck("diff", "old.jsonl", "new.jsonl", "--format", format).out
        assert not any(each in report for each in (KEY[8:], "\x1b"))
    assert tokcheck("diff", "old.jsonl", "new.jsonl", "-o", "report.md").status == 1
    page = Path("report.md").read_text()
    assert (
        page.startswith("## tokcheck diff: failed"),
        "````diff" in page,
        "\n- Prune it in early summer.\n" in page,
    ) == (True,) * 3
    assert tokcheck("diff", "old.jsonl", "old.jsonl", "-o", "report.md").status == 0
    assert "not an earlier report" in tokcheck("diff", "old.jsonl", "new.jsonl", "-o", "old.jsonl").err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("a.jsonl",), "Name two versions"),
        (("a.jsonl", "absent.jsonl"), "Cannot read absent.jsonl"),
        (("a.jsonl", "b.parquet"), "b.parquet cannot be compared"),
    ],
)
def test_what_cannot_be_compared(tokcheck, arguments, cause):
    write("a.jsonl", ROWS), write("b.parquet", b"PAR1 cut")
    result = tokcheck("diff", *arguments)
    assert (result.status, cause in result.err) == (2, True), result.err


def test_the_python_api(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = api.diff(ROWS[:3], [*ROWS[1:], chat("Why?", "")])
    assert ([result.summary[name] for name in ("added", "removed")], result.passed) == ([2, 1], False)
    assert api.diff(ROWS, model=INSTRUCT, old_train_on="all").summary["loss_changed"] == 4


def test_answers_that_changed_places_are_two_edits(diff):
    old, new = ({"prompt": "Capital?", "chosen": one, "rejected": other} for one, other in ("AB", "BA"))
    (edited,) = diff([old], [new]).json["edited"]
    assert [tuple(each.values()) for each in edited["edits"]] == [
        ("chosen", "A", "B"),
        ("rejected", "B", "A"),
    ]


def test_an_edited_row_keeps_the_findings_that_it_had(diff):
    asked = "When do I prune a plum tree in a small garden?"
    kept = diff([*ROWS[1:], chat(asked, "")], [chat(asked.replace("small", "large"), ""), *ROWS[1:]])
    assert (kept.status, counts(kept), kept.json["findings"], kept.json["summary"]["gone_by_rule"]) == (
        0,
        (0, 0, 1, 3),
        [],
        {},
    )
    worse = diff(
        [chat(asked, "")],
        [chat(f"{asked} {KEY}", ""), *(chat(f"{at}?", "") for at in range(3))],
        "--max-findings",
        2,
    )
    assert (worse.json["summary"]["new_by_rule"], len(worse.json["findings"])) == (
        {"content/secret": 1, "row/empty-answer": 3},
        3,
    )
