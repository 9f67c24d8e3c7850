"""A second run reuses the results of the chunks that have not changed, and reports the same."""

import json
import random
from pathlib import Path

import pytest
from helpers import (
    GPT2,
    INSTRUCT,
    TRL_TEMPLATES,
    chat,
    in_process_of_its_own,
    manual_texts,
    many_rows_for,
    text_rows,
    write,
)
from PIL import Image
from savers import content, parquet

from tokcheck.engine import result_cache

SECRET = "ghp_" + "Zx81Qw7LmN04bVc5Rt92Yu36Io15Pa73Sd60"
FLAGS = "-m", INSTRUCT, "--format", "json", "-j", 1, "--engine", "fast"
CHUNK_BYTES = 25_000


def rows(count=1200):
    generator, words = random.Random(0), " ".join(manual_texts()[:80]).split()
    made = [chat(f"Is Xylotrim {at} safe?", " ".join(generator.choices(words, k=32))) for at in range(count)]
    made[300:303] = [made[0], chat("My key?", f"It is {SECRET}."), chat("A  b?", "")]
    return made


@pytest.fixture
def cached(tokcheck, monkeypatch, tmp_path):
    """Lint with the cache and without it. Gives the share of the chunks that had to be processed."""
    processed, process = [], result_cache.process_batch
    monkeypatch.setattr(result_cache, "process_batch", lambda *task: processed.append(1) or process(*task))
    monkeypatch.setattr(result_cache, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr("tokcheck.io.chunks.CHUNK_BYTES", CHUNK_BYTES)
    monkeypatch.setattr(result_cache, "LEAST_INPUT_BYTES", 0)
    monkeypatch.setenv("TOKCHECK_IGNORE", "tokenizer/loader-drift")  # It is slow, and never cached.

    def call(*flags, name="data.jsonl", command="lint"):
        processed.clear()
        result = tokcheck(command, name, *FLAGS, "--cache", *flags)
        chunks = len(processed)
        assert result == tokcheck(command, name, *FLAGS, "--no-cache", *flags)
        assert (result.err, len(processed)) == ("", chunks)
        return chunks

    return call


def entries():
    return sorted(Path("cache/results").iterdir())


def test_a_second_run_pays_for_the_chunks_that_changed(cached):
    data = rows()
    write("data.jsonl", data)
    assert (cached() > 10, cached() <= 1) == (True, True)
    for edited in ([*data, chat("New?", "")], [chat("New?", ""), *data], data[:500] + data[501:]):
        write("data.jsonl", edited)
        assert 1 <= cached() <= 4


@pytest.mark.parametrize("name", ["array.json", "commas.csv", "rows.parquet"])
def test_other_formats_are_cached_too(cached, name):
    flat = [
        {"question": row["messages"][0]["content"], "answer": row["messages"][1]["content"]} for row in rows()
    ]
    write(name, parquet(flat) if name.endswith("parquet") else content(name, flat))
    assert (cached(name=name) > 5, cached(name=name) <= 1) == (True, True)


@pytest.mark.parametrize(
    "flags",
    [
        ("--max-length", 64),
        ("--train-on", "all"),
        ("--ignore", "whitespace"),
        ("--max-findings", 3),
        ("--tokenizer", GPT2, "--chat-template", TRL_TEMPLATES / "qwen2_5.jinja"),
        ("--chat-template", TRL_TEMPLATES / "qwen3.jinja"),
        ("--format", "sarif"),
    ],
    ids=str,
)
def test_a_result_is_not_used_under_other_settings(cached, flags):
    write("data.jsonl", rows())
    cached()
    assert cached(*flags) > 10


TEMPLATE = "{% for m in messages %}MARK{{ m.content }}<|im_end|>{% endfor %}"
PACK = """version = 1
[[rules]]
id = "own/drug"
severity = "error"
summary = "A drug."
hint = "Remove it."
explanation = "No."
failing = ["{0}"]
passing = ["Owls"]
patterns = [{{name = "A drug", regex = "{0}"}}]
"""


@pytest.mark.parametrize(
    ("setting", "name", "texts"),
    [
        (
            'chat-template = "own"',
            "own",
            [TEMPLATE.replace("MARK", each) for each in "AB"],
        ),
        ('terms = "own"', "own", ["Xylotrim", "safe"]),
        ('packs = ["own"]', "own", [PACK.format("Xylotrim 7"), PACK.format("Xylotrim 8")]),
        (
            'eval = ["own.jsonl"]',
            "own.jsonl",
            [json.dumps({"question": each["messages"][1]["content"]}) for each in rows()[7:9]],
        ),
    ],
    ids=["template", "glossary", "pack", "benchmark"],
)
def test_an_edit_of_a_file_that_a_setting_names_is_noticed(cached, setting, name, texts):
    write("data.jsonl", rows()), write("tokcheck.toml", setting)
    for text in texts:
        write(name, text)
        assert cached() > 10


def test_findings_that_were_only_counted_are_listed_once_the_earlier_ones_are_mended(cached):
    data = rows()
    data[::100] = [chat(f"Blank {at}?", "") for at in range(12)]
    write("data.jsonl", data)
    cached("--max-findings", 2)
    data[:200:100] = [chat(f"Blank {at}?", "No.") for at in range(2)]
    write("data.jsonl", data)
    assert cached("--max-findings", 2) < 10


def test_rows_with_images_are_always_checked(cached):
    Image.new("RGB", (8, 8)).save("owl.png")
    write("data.jsonl", [row | {"images": ["owl.png"]} for row in rows()])
    cached()
    Path("owl.png").unlink()
    assert cached() > 10


def test_no_entry_holds_text_and_damaged_ones_are_made_again(cached):
    write("data.jsonl", rows())
    cached()
    stored = b"".join(each.read_bytes() for each in entries())
    assert [
        word for word in (SECRET[4:14], "Xylotrim", "messages", "data.jsonl") if word.encode() in stored
    ] == []
    first, second, third, fourth, *_ = entries()
    whole = first.read_bytes()
    first.write_bytes(whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:])
    second.write_bytes(b""), third.write_bytes(whole), fourth.write_bytes(whole[:100])
    assert (cached() >= 4, cached() <= 1) == (True, True)


def test_the_cache_is_bounded_and_need_not_be_writable(cached, monkeypatch):
    write("data.jsonl", text_rows(json.dumps(row) for row in rows())), write("cache", "a file in the way")
    assert cached() == cached() > 10
    Path("cache").unlink()
    monkeypatch.setattr(result_cache, "MOST_BYTES", 200_000)
    cached()
    assert 100_000 < sum(each.stat().st_size for each in entries()) <= 200_000


def test_cost_is_cached(cached):
    write("data.jsonl", rows())
    assert (cached(command="cost") > 10, cached(command="cost") <= 1) == (True, True)


@pytest.mark.slow
def test_other_processes_find_the_entries(tokcheck, monkeypatch, tmp_path):
    write("data.jsonl", rows(11000))
    monkeypatch.setenv("TOKCHECK_CACHE_DIR", str(tmp_path / "cache"))
    seen = []
    for jobs in (2, 2, 1):
        out = in_process_of_its_own("lint", "data.jsonl", *FLAGS[:4], "--cache", "-j", jobs).stdout
        seen.append((out, [each.read_bytes() for each in entries()]))
    assert (seen[0] == seen[1] == seen[2], len(seen[0][1]) > 2) == (True, True)


@pytest.mark.parametrize("task", ["classification", "tagging", "embedding", "rl"])
def test_every_task_is_cached(cached, task):
    write("data.jsonl", many_rows_for(task)[:160])
    assert (cached("--task", task) > 1, cached("--task", task) <= 1) == (True, True)


def test_mapped_columns_are_cached_for_their_own_mapping(cached):
    write(
        "data.jsonl",
        [{"a": f"Topic {n}?", "b": row["messages"][1]["content"]} for n, row in enumerate(rows())],
    )
    first, again, other = (cached("--prompt", one, "--answer", two) for one, two in ("ab", "ab", "ba"))
    assert (first > 5, again <= 1, other) == (True, True, first)
