"""The manifest of a prepared folder, and `lint` on the folder as the gate before a job."""

import hashlib
import json
from pathlib import Path

import pytest
from helpers import BASE, GPT2, INSTRUCT, TRL_TEMPLATES, auto_tokenizer, chat, write

ROWS = [chat(f"Ping  {n}?", "Pong.") for n in range(4)]
PAIRS = [{"prompt": f"Sky {n}:", "chosen": " blue", "rejected": " green"} for n in range(4)]


@pytest.fixture
def gate(tokcheck):
    def call(*flags, folder="out"):
        result = tokcheck("lint", folder, *flags, "--format", "json")
        found = [each for each in result.json["findings"] if each["severity"] != "info"]
        assert result.status == bool(found)
        return [(each["rule"], each["message"]) for each in found]

    return call


@pytest.fixture
def prepared(tokcheck):
    def call(*flags, rows=ROWS, model=INSTRUCT):
        assert tokcheck("prepare", write("data.jsonl", rows), "-o", "out", "-m", model, *flags).status == 0
        return json.loads(Path("out/tokcheck.json").read_text())

    return call


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def test_the_manifest_says_what_went_in_and_came_out(prepared):
    manifest = prepared("--max-length", 64, "--epochs", 2, "--test-size", 1, rows=ROWS + ROWS[:1])
    assert manifest["inputs"] == [
        {"path": "data.jsonl", "sha256": sha256("data.jsonl"), "rows": 5, "settings": {}}
    ]
    written = {
        path.relative_to("out").as_posix(): sha256(path) for path in Path("out").rglob("*") if path.is_file()
    }
    assert manifest["files"] == {name: each for name, each in written.items() if name != "tokcheck.json"}
    assert (manifest["version"], manifest["max_length"], manifest["settings"]["epochs"]) == (1, 64, 2)
    assert (manifest["edits_by_rule"], manifest["rejected_by_rule"]) == (
        {"whitespace/repeated": 4},
        {"dataset/duplicate": 1},
    )
    assert (manifest["tokens"], manifest["cost"]["billed_tokens"]) == (4 * 40, 2 * 3 * 40)


def test_fingerprints_do_not_drift(prepared):
    """Folders that users keep hold these."""
    assert prepared()["fingerprints"] == {
        "tokenizer": "42284a4f59315f6ec57cc017360daa6895f4bace7a0c56976dc80f3d5627412d",
        "template": "593f32e4d81644e55de7da0760c84fabb435ec49f048545826d03f70e214bddd",
    }


@pytest.mark.parametrize("format", ["arrow", "parquet", "jsonl"])
@pytest.mark.parametrize(
    ("rows", "flags"), [(ROWS, []), (ROWS, ["--columns", "tokens", "--test-size", 1]), (PAIRS, ["--as-chat"])]
)
def test_the_gate_passes_until_a_shard_changes(prepared, gate, format, rows, flags):
    manifest = prepared("--output-format", format, *flags, rows=rows)
    write("out/rejects.jsonl", "Mended.")
    assert gate("-m", INSTRUCT) == []
    shard = next(name for name in manifest["files"] if name.endswith(format))
    write(f"out/{shard}", Path(f"out/{shard}").read_bytes().replace(b"data.jsonl", b"data.jsonL"))
    assert gate("-m", INSTRUCT, "--select", "row") == [
        ("file/changed", f"{shard} has changed since it was prepared")
    ]
    Path(f"out/{shard}").unlink()
    assert ("file/changed", f"{shard} cannot be read: No such file or directory") in gate()


def test_one_split_is_gated_too_and_an_added_shard_is_noticed(tokcheck, prepared, gate):
    prepared("--test-size", 1)
    assert "tokenizer/ids-mismatch" in dict(gate("-m", BASE, folder="out/test"))
    prepared("--output-format", "jsonl", "--overwrite")
    assert "tokenizer/ids-mismatch" in dict(gate("-m", BASE, folder="out/train.jsonl"))
    write("out/train-more.jsonl", [chat("More?", "More.")])
    assert gate() == [("file/changed", "train-more.jsonl was added after the folder was prepared")]
    assert "output of `tokcheck prepare`" in tokcheck("fix", "out").err


@pytest.mark.parametrize("columns", ["both", "tokens", "text"])
def test_another_tokenizer_or_template_fails_the_gate_once(prepared, gate, columns):
    template = "--chat-template", TRL_TEMPLATES / "qwen2_5.jinja"
    prepared("--columns", columns, *template)
    assert gate("-m", INSTRUCT, *template) == []
    for flags, other in (
        (["-m", INSTRUCT], "different chat template"),
        (["-m", GPT2, *template], "different tokenizer"),
    ):
        ((rule, message),) = gate(*flags, "--select", "tokenizer")[-1:]
        assert (rule, other in message) == ("tokenizer/ids-mismatch", True)
    assert len(gate("-m", INSTRUCT)) == 1


def test_a_tokenizer_is_known_by_what_it_does(prepared, gate):
    from transformers import AutoTokenizer

    prepared("--columns", "tokens")
    auto_tokenizer(INSTRUCT).save_pretrained("copy")
    assert gate("-m", INSTRUCT, "--tokenizer", "copy") == []
    extended = AutoTokenizer.from_pretrained("copy")
    extended.add_tokens(["Xylotrim"])
    extended.save_pretrained("extended")
    assert [rule for rule, _ in gate("-m", INSTRUCT, "--tokenizer", "extended")] == ["tokenizer/ids-mismatch"]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"version": 2}, "upgrade tokcheck"),
        ({"files": 3}, "damaged"),
        ({"files": {"../data.jsonl": ""}}, "outside"),
    ],
)
def test_a_manifest_that_cannot_be_used_fails_the_gate(prepared, gate, change, why):
    write("out/tokcheck.json", json.dumps(prepared() | change))
    ((rule, message),) = gate("-m", INSTRUCT)
    assert (rule, why in message) == ("file/changed", True)
