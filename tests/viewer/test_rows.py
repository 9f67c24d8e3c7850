"""What the viewer knows of the rows agrees with `lint`, `show` and the tokenizer."""

import gzip
import json
import re
import shutil

import pytest
from helpers import (
    BERT,
    CHECKOUT,
    INSTRUCT,
    MINILM,
    REUSES_FIXTURES,
    auto_tokenizer,
    chat,
    manual_texts,
    write,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from savers import content

from tokcheck.commands.view.pages import Facet
from tokcheck.commands.view.rows import Filters
from tokcheck.viewer.choices import parse_lengths
from tokcheck.viewer.row_page import RowPage


def page_text(session, position, width=100):
    return "\n".join(
        each.plain.rstrip() for each in RowPage(session.details.read(position)).lines(width, False)
    )


def numbers(session, **filters):
    session.table.search_on(filters.get("search", ""), 60)
    return [session.table.listing(at).place.row for at in session.table.select(Filters(**filters))]


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("tokcheck.io.chunks.CHUNK_BYTES", 4096)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "commas.csv", "table.parquet"])
def test_every_row_has_the_findings_of_lint_and_the_tokenizers_length(session, lint, name):
    texts = [text + "\xa0Yes." * (at % 7 == 0) for at, text in enumerate(manual_texts()[:40])]
    rows = [{"question": f"Topic {at % 38}?", "answer": texts[at % 38]} for at in range(40)]
    lines = "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    data = {"a.jsonl": lines, "a.jsonl.gz": gzip.compress(lines)}.get(name) or content(name, rows)
    flags = "-m", INSTRUCT, "--max-length", 120, "--ignore", "vocab"
    expected = [each for each in lint(data, *flags, name=name).json["findings"] if each["row"]]
    viewed = session(name, *flags)
    assert viewed.details.read_first().findings == viewed.details.read(0).findings != []
    write(name, "The viewer has its own copy by now.")

    details = [viewed.details.read(at) for at in range(40)]
    found = [(each.row, each.line, each.rule, each.message) for one in details for each in one.findings]
    assert sorted(found) == sorted(
        (each["row"], each["line"], each["rule"], each["message"]) for each in expected
    )
    assert len(viewed.table.pages) > 1
    for rule in ("dataset/duplicate", "whitespace/unusual-space", "length/answer-cut"):
        assert numbers(viewed, rule=rule) == [each["row"] for each in expected if each["rule"] == rule] != []
    turns = (chat(row["question"], row["answer"])["messages"] for row in rows)
    lengths = [len(auto_tokenizer(INSTRUCT).apply_chat_template(each)["input_ids"]) for each in turns]
    assert viewed.table.lengths.tolist() == lengths == [each.row.tokens.length for each in details]
    assert numbers(viewed, search="TOPIC 1?") == [2, 40]


def test_a_prepared_folder_is_filtered_by_source_and_split(session, tokcheck):
    for name, size in (("a", 12), ("b", 8)):
        write(
            f"{name}.jsonl", [chat(text[:90], f"Mark{name}.") for text in manual_texts()[size * 3 :][:size]]
        )
    flags = "-m", INSTRUCT, "--test-size", 5, "--columns", "tokens"
    assert tokcheck("prepare", "a.jsonl", "b.jsonl", *flags, "-o", "out").status == 0
    viewed = session("out")
    counts = viewed.table.facet_counts()
    assert [counts[Facet("split", each)] for each in ("train", "test")] == [15, 5]
    assert len(numbers(viewed, source="b.jsonl")) == 8
    assert numbers(viewed, source="b.jsonl") == numbers(viewed, search="markb")


@pytest.mark.parametrize(
    ("data", "flags", "shown"),
    [
        ("examples/reviews.csv", ("-m", BERT), ["Label: good", "[CLS] the pump is quiet"]),
        ("examples/orders.conll", ("-m", BERT), ["Hydrovexa/B-PRODUCT", "loss│[CLS] send the"]),
        ("examples/search.jsonl", ("-m", MINILM), ["Anchor: ", "Positive: "]),
        ("examples/sums.jsonl", (), ["Reference: ", "│<|im_start|>assistant↵"]),
        ("kto.jsonl", (), ["Label: undesirable", "Add --model", "│No."]),
        ("turns.jsonl", ("-m", INSTRUCT, "--unroll"), ["Part 1 of 2", "Part 2 of 2", "loss│Four."]),
    ],
)
def test_every_task_is_shown(session, data, flags, shown):
    shutil.copytree(CHECKOUT / "examples", "examples")
    write("kto.jsonl", [{"prompt": "Tea?", "completion": "No.", "label": False}])
    write("turns.jsonl", [chat("One?", "<think>Hm.</think>Two.", "Three?", "Four.")])
    text = page_text(session(data, *flags), 0)
    assert [each for each in shown if each not in text] == []


def test_the_baseline_and_the_least_severity_hide_findings(session, tokcheck):
    old = [chat("A?", "It\xa0is so."), chat("B?", "So."), chat("B?", "So.")]
    tokcheck("lint", write("a.jsonl", old), "--write-baseline", "known.json")
    write("a.jsonl", [*old, chat("C?", "It\xa0was so."), chat("D?", "It is  so, we think.")])
    assert numbers(session("a.jsonl"), severity="info") == [1, 3, 4, 5]
    viewed = session("a.jsonl", "--baseline", "known.json", "--min-severity", "warning")
    assert numbers(viewed, severity="info") == [4]
    assert [len(viewed.details.read(at).findings) for at in range(5)] == [0, 0, 0, 1, 0]


def marked(text):
    """Each line that has carets under it, with the marked part in brackets."""
    found = re.findall(r"(?m)^(.{4}│.*)\n( +)(\^+)$", text)
    return [
        f"{line[5 : len(gap)]}[{line[len(gap) :][: len(own)]}]{line[len(gap + own) :]}"
        for line, gap, own in found
    ]


def test_a_finding_is_marked_in_its_own_field_whatever_the_tokenizer_does_to_the_text(session):
    write(
        "a.jsonl",
        [{"sentence1": "We like Paris ", "sentence2": "We like Paris and  Zürich a lot.", "label": "x"}],
    )
    text = page_text(session("a.jsonl", "-m", BERT), 0)
    assert marked(text) == [
        "[CLS] we like paris[SEP] we like paris and[ ]zurich a lot.[SEP]",
    ]


def test_equal_turns_each_get_their_own_mark(session):
    text = page_text(
        session(write("a.jsonl", [chat(*["Well?", "I think that it\xa0is so."] * 2)]), "-m", INSTRUCT), 0
    )
    assert marked(text) == ["I think that it[<U+00A0>]is so.<|im_end|>"] * 2
    assert re.findall(r"space (messages\[\d\])", text) == ["messages[1]", "messages[3]"]


def test_a_very_long_row_shows_its_start_and_the_place_of_the_cut(session):
    viewed = session(
        write("a.jsonl", [{"text": "one " * 9000 + "two " * 9000}]), "-m", INSTRUCT, "--max-length", 8100
    )
    text = page_text(viewed, 0)
    assert ("100 tokens not shown" in text, "✂ the limit of 8,100" in text, "cut │ two" in text) == (
        True,
    ) * 3


def test_any_text_fits_the_width_and_none_is_lost(session):
    @given(
        st.lists(st.text("ab 字é\n\t\x1b🦉-", min_size=1, max_size=200), min_size=8, max_size=8),
        st.integers(30, 90),
    )
    @settings(REUSES_FIXTURES, max_examples=4)
    def check(texts, width):
        rows = [{"prompt": "Say", "chosen": f" x{text}", "rejected": " no"} for text in texts]
        viewed = session(write("a.jsonl", rows), "-m", INSTRUCT, "--select", "row")
        for at, text in enumerate(texts):
            lines = list(RowPage(viewed.details.read(at)).lines(width, False))
            assert max(each.cell_len for each in lines) <= width
            assert all(each.plain.isprintable() for each in lines)
            assert sum(each.plain.count("字") for each in lines) == text.count("字")

    check()


@pytest.mark.parametrize(
    ("text", "lengths"),
    [
        ("100-500", (100, 500)),
        ("500 to 100", (100, 500)),
        (">1,024", (1025, None)),
        ("<=5", (0, 5)),
        ("long", None),
    ],
)
def test_a_range_of_lengths(text, lengths):
    assert parse_lengths(text) == lengths
