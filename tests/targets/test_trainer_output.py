"""What `prepare` writes for Axolotl, LLaMA-Factory, Unsloth and mlx-lm. `make parity` loads it in each."""

import json
from pathlib import Path

import pytest
import yaml
from datasets import load_from_disk
from helpers import (
    BASE,
    INSTRUCT,
    TRL_TEMPLATES,
    assistant,
    auto_tokenizer,
    chat,
    read_lines,
    supervised_text,
    user,
    write,
)

import tokcheck as library

ROWS = [chat(f"Ping {n}?", f"Pong {n}.", id=n) for n in range(6)]
WEIGHTED = {"messages": [user("A?"), assistant("No.", weight=0), user("B?"), assistant("Yes.")]}
MODEL = "-m", INSTRUCT


def printed_config(result):
    return yaml.safe_load(result.out.partition("To use them:")[2])


@pytest.mark.parametrize(
    ("target", "held_out"), [("axolotl", "test"), ("llamafactory", "validation"), ("unsloth", "test")]
)
def test_only_the_ids_are_written_and_the_provenance_lies_beside_them(tokcheck, target, held_out):
    data = write("a.jsonl", [{"messages": []}, *ROWS])
    assert tokcheck("prepare", data, *MODEL, "--target", target, "--test-size", 2, "-o", "out").status == 0
    dataset, places = load_from_disk("out"), read_lines("out/provenance.jsonl")
    assert dataset.column_names == {
        name: ["input_ids", "attention_mask", "labels"] for name in ("train", held_out)
    }
    for name, split in dataset.items():
        expected = [[f"Pong {each['source_row'] - 2}.<|im_end|>"] for each in places if each["split"] == name]
        assert [supervised_text(row, auto_tokenizer(INSTRUCT)) for row in split] == expected
    assert tokcheck("lint", "out", *MODEL).out.endswith("Passed: no findings.\n")


@pytest.mark.parametrize("target", ["axolotl", "llamafactory", "mlx"])
@pytest.mark.parametrize("flags", [[], ["--test-size", 2]])
def test_the_printed_config_passes_the_gate(tokcheck, target, flags):
    result = tokcheck("prepare", write("a.jsonl", ROWS), *MODEL, "--target", target, *flags, "-o", "out")
    write("job.yaml", json.dumps(printed_config(result)))
    gate = tokcheck(
        "lint", "--from-config", "job.yaml", "--format", "json", "--fail-on", "warning", "--fail-on-skip"
    )
    assert (gate.status, gate.json["summary"]["rows"], gate.json["model"]["target"]) == (
        0,
        4 if flags else 6,
        target,
    )


def test_llama_factory_fails_on_the_usual_output(tokcheck):
    tokcheck("prepare", write("a.jsonl", ROWS), *MODEL, "-o", "out")
    write("job.yaml", json.dumps({"model_name_or_path": INSTRUCT, "tokenized_path": "out"}))
    result = tokcheck("lint", "--from-config", "job.yaml")
    assert (result.status, "collator fails on other columns" in result.out) == (1, True)


def test_mlx_gets_messages_and_no_turn_that_is_weighted_out(tokcheck):
    last_out = {"messages": [*WEIGHTED["messages"][2:], *WEIGHTED["messages"][:2]]}
    files = (
        write("a.jsonl", [WEIGHTED, last_out]),
        write("b.jsonl", [{"prompt": "C?", "completion": "So.", "id": 1}]),
    )
    result = tokcheck("prepare", *files, *MODEL, "--target", "mlx", "-o", "out", "--ignore", "chat")
    assert read_lines("out/train.jsonl") == [WEIGHTED, chat("C?", "So.")]
    assert [each["reasons"][0]["rule"] for each in read_lines("out/rejects.jsonl")] == [
        "target/trainer-fails"
    ]
    assert printed_config(result)["mask_prompt"] is True


def test_a_config_gives_the_model_the_columns_the_limit_and_the_held_out_data(tokcheck):
    entry = {"type": "chat_template", "field_messages": "talk"}
    write("a.jsonl", [{"talk": WEIGHTED["messages"]}]), write("b.jsonl", [{"talk": ROWS[0]["messages"]}])
    config = {"datasets": [{"path": "a.jsonl", **entry}], "test_datasets": [{"path": "b.jsonl", **entry}]}
    write(
        "job.yaml",
        json.dumps({"base_model": INSTRUCT, "sequence_len": 99, "chat_template": "llama3", **config}),
    )
    result = tokcheck("prepare", "--from-config", "job.yaml", "-o", "out")
    dataset = load_from_disk("out")
    assert supervised_text(dataset["train"][0], auto_tokenizer(INSTRUCT)) == ["Yes.<|im_end|>"]
    assert (printed_config(result)["sequence_len"], dataset.num_rows) == (99, {"train": 1, "validation": 1})


def test_a_mask_that_prepare_would_not_follow_stops_it(tokcheck):
    entry = {"path": str(write("a.jsonl", ROWS)), "type": "chat_template", "message_field_training": "learn"}
    write("job.yaml", json.dumps({"base_model": INSTRUCT, "datasets": [entry]}))
    assert tokcheck("lint", "--from-config", "job.yaml", "--fail-on-skip").status == 0
    assert tokcheck("prepare", "--from-config", "job.yaml", "-o", "out").status == 1


@pytest.mark.parametrize(
    ("row", "flags", "words"),
    [
        (ROWS[0], ["--target", "axolotl"], "add --model"),
        (ROWS[0], ["--target", "llamafactory", *MODEL, "--columns", "text"], "leave out --columns"),
        (ROWS[0], ["--target", "mlx", "--output-format", "arrow"], "the format is jsonl"),
        ({"input_ids": [5, 6]}, ["--target", "mlx"], "cannot train on token ids"),
        ({"prompt": "A", "chosen": " b", "rejected": " c"}, ["--target", "axolotl", *MODEL], "only sft"),
    ],
)
def test_what_a_trainer_cannot_take_is_refused(tokcheck, row, flags, words):
    result = tokcheck("prepare", write("a.jsonl", [row]), *flags, "-o", "out")
    assert (result.status, words in result.err, Path("out").exists()) == (2, True, False)


def test_a_marked_part_is_never_trained_on_in_silence(lint, prepare):
    rows = [
        chat("Tide?", [{"type": "text", "text": "Hm.", "train": False}, {"type": "text", "text": " High."}]),
        *ROWS,
    ]
    assert lint(rows, "--select", "labels").found == [("labels/mask-ignored", 1)]
    assert lint(rows, "--select", "labels", "--target", "axolotl").found == []
    assert [each["reasons"][0]["rule"] for each in prepare(rows)[1]] == ["chat/bad-weight"]


def axolotl_config(rows, entry, **keys):
    datasets = [{"path": str(write("a.jsonl", rows)), **entry}]
    return write("job.yaml", json.dumps({"base_model": INSTRUCT, "datasets": datasets, **keys}))


def test_long_text_is_split_at_the_configs_limit(tokcheck):
    config = axolotl_config(
        [{"text": " ".join(f"Note {n}." for n in range(99))}], {"type": "completion"}, sequence_len=64
    )
    assert printed_config(tokcheck("prepare", "--from-config", config, "-o", "out"))["sequence_len"] == 64
    assert max(map(len, load_from_disk("out")["input_ids"])) <= 64


@pytest.mark.parametrize(
    ("row", "kind"), [(ROWS[0], "chat_template"), ({"instruction": "A?", "output": "B."}, "alpaca")]
)
def test_a_model_without_a_template_needs_one(tokcheck, row, kind):
    config = axolotl_config([row], {"type": kind}, base_model=BASE, chat_template="chatml")
    result = tokcheck("prepare", "--from-config", config, "-o", "out")
    assert (result.status, "--chat-template" in result.out) == (1, True)


def test_tools_under_another_name_are_rendered(tokcheck):
    row = ROWS[0] | {
        "functions": [{"type": "function", "function": {"name": "tide_table", "parameters": {}}}]
    }
    entry = {
        "type": "chat_template",
        "field_tools": "functions",
        "chat_template_jinja": str(TRL_TEMPLATES / "qwen2_5.jinja"),
    }
    tokcheck("prepare", "--from-config", axolotl_config([row], entry), "-o", "out")
    assert "tide_table" in auto_tokenizer(INSTRUCT).decode(load_from_disk("out")[0]["input_ids"])


def test_mlx_keeps_its_three_files_apart(tokcheck):
    for name, row in zip(("train", "valid", "test"), ROWS, strict=False):
        write(f"d/{name}.jsonl", [row])
    write("job.yaml", json.dumps({"model": INSTRUCT, "data": "d", "mask_prompt": True}))
    tokcheck("prepare", "--from-config", "job.yaml", "-o", "out")
    assert [read_lines(f"out/{name}.jsonl") for name in ("train", "valid", "test")] == [
        [{"messages": row["messages"]}] for row in ROWS[:3]
    ]


@pytest.mark.usefixtures("tokcheck")
def test_python_prepares_from_a_config():
    dataset, _ = library.prepare(from_config=axolotl_config(ROWS, {"type": "chat_template"}))
    assert (len(dataset), dataset.column_names) == (6, ["input_ids", "attention_mask", "labels"])
    with pytest.raises(library.TokcheckError, match="needs a file"):
        library.prepare(ROWS, model=INSTRUCT, target="mlx")


def test_axolotls_lines_carry_a_template_that_was_given_and_the_gate_needs_it(tokcheck):
    flags = "--target", "axolotl", "--chat-template", TRL_TEMPLATES / "qwen2_5.jinja"
    job = printed_config(tokcheck("prepare", write("a.jsonl", ROWS), *MODEL, *flags, "-o", "out"))
    assert (job["chat_template"], job["chat_template_jinja"]) == ("jinja", "out/chat_template.jinja")
    assert tokcheck("lint", "--from-config", write("job.yaml", json.dumps(job))).status == 0
    del job["chat_template"], job["chat_template_jinja"]
    gate = tokcheck("lint", "--from-config", write("job.yaml", json.dumps(job)), "--format", "json")
    assert (gate.status, gate.found) == (1, [("tokenizer/ids-mismatch", None)])


def test_sharegpt_tool_calls_are_sent_to_prepare_and_not_to_a_mapping_of_roles(tokcheck):
    turns = [
        {"from": "human", "value": "Tide?"},
        {"from": "function_call", "value": '{"name": "a", "arguments": {}}'},
    ]
    entry = {"path": str(write("a.jsonl", [{"conversations": turns}])), "type": "chat_template"}
    job = {"base_model": INSTRUCT, "datasets": [entry | {"field_messages": "conversations"}]}
    report = tokcheck("lint", "--from-config", write("job.yaml", json.dumps(job))).out
    assert ("converts function_call turns" in report, "message_property_mappings" in report) == (True, False)
