"""TRL's own trainers on what `prepare` writes. They need torch: `make test-trainers` runs them."""

import json
import math
from functools import partialmethod
from pathlib import Path

import pytest
import torch
import trl
from datasets import Dataset, load_dataset
from helpers import GPT2, INSTRUCT, TRL_TEMPLATES, assistant, auto_tokenizer, call, chat, system, user, write
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

ON_CPU = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no", "disable_tqdm": True}
FEW_STEPS = {"max_steps": 3, "per_device_train_batch_size": 2}
TEXTS = ["Owls hunt at night.", "1. Boil.\n\n2. Add  2 eggs", "def f(x):\n    return x\n", "你好 🦉 café"]
TOOLS = [{"type": "function", "function": {"name": "tide", "parameters": {"properties": {"at": {}}}}}]
CHATS = [chat(f"Row {n}?", text, "More?", "No.") for n, text in enumerate(TEXTS)]
SHAPES = {
    "text": [{"text": text} for text in TEXTS],
    "completion": [
        {"prompt": prompt, "completion": text} for prompt in ("Q:\n", "Some", "A: ") for text in TEXTS
    ],
    "chat": [*CHATS, {"messages": [system("Be brief."), user("Ping?"), assistant("Pong.")]}],
    "split chat": [{"prompt": row["messages"][:3], "completion": row["messages"][3:]} for row in CHATS],
}
PAIRS = {
    "text": [{"prompt": f"Sky {n}:", "chosen": " blue, mostly", "rejected": " green"} for n in range(4)],
    "ShareGPT": [
        {
            "conversations": [{"from": "human", "value": f"Sky {n}?"}],
            "chosen": {"from": "gpt", "value": "Blue."},
            "rejected": {"from": "gpt", "value": "Green, they say."},
        }
        for n in range(4)
    ],
}


def tiny_model(name=INSTRUCT):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=len(auto_tokenizer(name)), **sizes))


@pytest.fixture
def trainer_from_the_printed_lines(tokcheck, monkeypatch):
    """For a folder that stands in for the base model: its tokenizer, with tiny random weights."""

    def build(rows, *flags):
        tiny_model().save_pretrained("tiny")
        auto_tokenizer(INSTRUCT).save_pretrained("tiny")
        result = tokcheck("prepare", write("data.jsonl", rows), "-o", "out", "-m", "./tiny", *flags)
        assert result.status == 0, result.out + result.err
        for config in (trl.SFTConfig, trl.DPOConfig, trl.KTOConfig):
            monkeypatch.setattr(config, "__init__", partialmethod(config.__init__, **ON_CPU, **FEW_STEPS))
        names = {}
        exec(result.out.partition("To use them:")[2], names)
        return names["trainer"], names["dataset"]

    return build


def assert_it_learns(trainer):
    before = trainer.model.lm_head.weight.detach().clone()
    result = trainer.train()
    assert (result.global_step, math.isfinite(result.training_loss), result.training_loss > 0) == (
        3,
        True,
        True,
    )
    assert not torch.equal(before, trainer.model.lm_head.weight)


@pytest.mark.parametrize("format", ["arrow", "parquet", "jsonl"])
def test_sft_trains_on_the_ids_and_labels_as_they_are(trainer_from_the_printed_lines, format):
    calling = {"messages": [user("Tide?"), assistant("", tool_calls=[call({"at": 0.3})])], "tools": TOOLS}
    past_the_default_limit = chat("Read: " + " ".join(map(str, range(290))), "Done.")
    flags = (
        "--output-format",
        format,
        "--chat-template",
        TRL_TEMPLATES / "qwen2_5.jinja",
        "--max-length",
        2000,
    )
    trainer, dataset = trainer_from_the_printed_lines([*CHATS, calling, past_the_default_limit], *flags)
    assert max(dataset["length"]) > 1024
    for prepared, taken in zip(dataset, trainer.train_dataset, strict=True):
        batch = trainer.data_collator([taken])
        assert (batch["input_ids"][0].tolist(), batch["labels"][0].tolist()) == (
            prepared["input_ids"],
            prepared["labels"],
        )
    if format == "arrow":  # The others have given the same batches.
        assert_it_learns(trainer)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_the_loss_is_the_same_packed_and_unpacked(trainer_from_the_printed_lines, attention):
    def loss(*flags, **changes):
        rows = [chat(f"Row {n}?", " ".join(TEXTS[: n % 4 + 1])) for n in range(12)]
        trainer, dataset = trainer_from_the_printed_lines(rows, "--overwrite", *flags)
        trainer.model.set_attn_implementation(attention)
        with torch.no_grad():
            # Weights this large make what a token attends to show in its loss.
            for weight in trainer.model.parameters():
                weight.mul_(20)
        batch = trainer.data_collator(list(trainer.train_dataset)) | changes
        return trainer.compute_loss(trainer.model, batch).item(), len(dataset)

    packing = "--packing", "--max-length", 256
    (unpacked, rows), (packed, sequences) = loss(), loss(*packing)
    assert (packed, rows, sequences) == (pytest.approx(unpacked, rel=1e-5), 12, 4)
    assert loss(*packing, position_ids=None)[0] != pytest.approx(unpacked, rel=1e-3)


def test_packed_rows_are_trained_on_and_evaluated(trainer_from_the_printed_lines):
    trainer, _ = trainer_from_the_printed_lines(CHATS, "--packing", "--test-size", 1)
    assert_it_learns(trainer)
    assert math.isfinite(trainer.evaluate()["eval_loss"])


def test_stats_packs_as_trl_does(tokcheck):
    rows = [{"text": " owl" * (1 + n * n % 211)} for n in range(700)]
    report = tokcheck("stats", write("data.jsonl", rows), "-m", GPT2, "--format", "json").json
    encoded = Dataset.from_dict(
        {"input_ids": auto_tokenizer(GPT2)([f"{row['text']}<|endoftext|>" for row in rows])["input_ids"]}
    )
    assert len(report["limits"]) > 1
    for each in report["limits"]:
        assert each["packed_sequences"] == len(trl.pack_dataset(encoded, each["max_length"], "bfd"))


def test_a_test_split_of_tokens_alone_is_evaluated(trainer_from_the_printed_lines):
    trainer, _ = trainer_from_the_printed_lines(CHATS, "--test-size", 1, "--columns", "tokens")
    assert_it_learns(trainer)
    assert math.isfinite(trainer.evaluate()["eval_loss"])


@pytest.mark.parametrize("shape", PAIRS)
def test_dpo_trains_on_preference_output(trainer_from_the_printed_lines, shape):
    trainer, dataset = trainer_from_the_printed_lines(PAIRS[shape])
    assert isinstance(trainer, trl.DPOTrainer)
    for prepared, taken in zip(dataset, trainer.train_dataset, strict=True):
        longer = max(len(taken["chosen_ids"]), len(taken["rejected_ids"]))
        assert len(taken["prompt_ids"]) + longer == prepared["length"]
    assert_it_learns(trainer)


@pytest.mark.parametrize("template", [None, "qwen3.jinja", "llama3.jinja", "gemma.jinja"])
@pytest.mark.parametrize("method", ["DPO", "KTO"])
def test_the_supervised_tokens_are_trls_completions(
    tokcheck, trainer_from_the_printed_lines, method, template
):
    def answers(n, text):
        pair = {"chosen": [assistant(text)], "rejected": [assistant("Nobody knows.")]}
        return pair if method == "DPO" else {"completion": [assistant(text)], "label": n % 2 == 0}

    rows = [{"prompt": CHATS[n]["messages"][:3], **answers(n, text)} for n, text in enumerate(TEXTS)]
    flags = ("--chat-template", TRL_TEMPLATES / template, "--ignore", "template,token") if template else ()
    trainer, _ = trainer_from_the_printed_lines(rows, "--no-fix", *flags)
    names = ("chosen_ids", "rejected_ids") if method == "DPO" else ("completion_ids",)
    taken = sum(len(row[name]) for row in trainer.train_dataset for name in names)
    assert json.loads(Path("out/tokcheck.json").read_text())["supervised_tokens"] == taken


def test_a_merge_across_one_answers_join_moves_both_completions(trainer_from_the_printed_lines):
    rows = [{"prompt": f"{n}. Some", "chosen": "thing blue", "rejected": " green"} for n in range(4)]
    trainer, _ = trainer_from_the_printed_lines(rows, "--no-fix")
    taken = sum(len(row["chosen_ids"] + row["rejected_ids"]) for row in trainer.train_dataset)
    assert json.loads(Path("out/tokcheck.json").read_text())["supervised_tokens"] == taken


CHAT_PAIRS = [
    {"prompt": row["messages"][:1], "chosen": row["messages"][1:2], "rejected": [assistant("Pass.")]}
    for row in CHATS
]
JUDGED = [{**row, "label": n % 2 == 0} for n, row in enumerate(SHAPES["split chat"])]
ROWS = {"SFT": CHATS, "DPO": CHAT_PAIRS, "KTO": JUDGED}
TEXT_ONLY = ("--columns", "text")
THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


@pytest.mark.parametrize(
    ("method", "first_row", "flags"),
    [
        *((method, {name: None}, ()) for method in ROWS for name in ("image", "images")),
        *((method, THINKING, flags) for method, flags in (("SFT", TEXT_ONLY), ("DPO", ()), ("KTO", ()))),
        ("SFT", {"seq_lengths": 7}, ()),
        ("SFT", {"labels": "birds"}, TEXT_ONLY),
        ("SFT", {"assistant_masks": 1}, TEXT_ONLY),
        ("DPO", {"ref_chosen_logps": -1.5}, ()),
        ("KTO", {"ref_logps": -1.5}, ()),
    ],
    ids=str,
)
def test_a_column_that_crashes_trl_is_reported_and_prepared_away(
    tokcheck, trainer_from_the_printed_lines, method, first_row, flags
):
    rows = [ROWS[method][0] | first_row, *ROWS[method][1:]]
    trainer, dataset = trainer_from_the_printed_lines(rows, *flags)
    assert_it_learns(trainer)
    [(name, value)] = first_row.items()
    assert dataset[0][name if first_row is THINKING else f"original_{name}"] == value
    assert "would take the column" not in tokcheck("lint", "out", "-m", "./tiny").out

    raw = load_dataset("json", data_files="data.jsonl", split="train", cache_dir="cache")
    with pytest.raises((TypeError, ValueError, RuntimeError)):
        type(trainer)("./tiny", args=trainer.args, train_dataset=raw).train()
    said = tokcheck("lint", "data.jsonl", "-m", "./tiny").out
    assert f'"{name}"' in said
    assert "passes after `tokcheck prepare`" in said


@pytest.mark.parametrize("format", ["arrow", "parquet", "jsonl"])
def test_dpo_tokenizes_tool_calls_as_they_were_counted(trainer_from_the_printed_lines, format):
    rows = [
        {**row, "chosen": [assistant("", tool_calls=[call(arguments)])], "tools": TOOLS}
        for row, arguments in zip(
            CHAT_PAIRS, ({"at": 0.25}, {"at": "noon"}, {"z": 1, "a": 2}, {}), strict=True
        )
    ]
    flags = "--chat-template", TRL_TEMPLATES / "qwen2_5.jinja", "--output-format", format
    trainer, dataset = trainer_from_the_printed_lines(rows, *flags)
    lengths = [len(row["prompt_ids"] + row["chosen_ids"]) for row in trainer.train_dataset]
    assert lengths == list(dataset["length"])
    if format == "arrow":
        assert_it_learns(trainer)


def test_kto_trains_on_judged_answers(trainer_from_the_printed_lines):
    rows = [{**row, "label": n % 2 == 0} for n, row in enumerate(CHATS)]
    assert_it_learns(trainer_from_the_printed_lines(rows)[0])


@pytest.mark.parametrize(
    ("shape", "model"), [*((shape, INSTRUCT) for shape in SHAPES), ("text", GPT2), ("completion", GPT2)]
)
def test_the_ids_are_those_that_sft_makes_of_the_raw_rows(prepare, shape, model):
    rows = SHAPES[shape]
    ours, _, _ = prepare(rows, "-m", model, "--train-on", "all", "--no-fix")
    trainer = trl.SFTTrainer(
        tiny_model(model),
        trl.SFTConfig("checkpoints", **ON_CPU),
        train_dataset=Dataset.from_list(rows),
        processing_class=AutoTokenizer.from_pretrained(model),
    )
    batches = [trainer.data_collator([row]) for row in trainer.train_dataset]
    for column in ("input_ids", "labels"):
        assert list(ours[column]) == [batch[column][0].tolist() for batch in batches]


def test_the_printed_lines_give_an_extended_tokenizer_its_rows(tokcheck, trainer_from_the_printed_lines):
    rows = [{"question": f"Owl {n}?", "answer": "Grey."} for n in range(4)]
    tokcheck(
        "vocab", "extend", write("data.jsonl", rows), "-m", INSTRUCT, "--special", "<|q|>", "-o", "marked"
    )
    flags = "--tokenizer", "./marked", "--prompt", "<|q|>{question}"
    trainer, dataset = trainer_from_the_printed_lines(rows, *flags)
    assert len(auto_tokenizer(INSTRUCT)) in dataset[0]["input_ids"]
    assert math.isfinite(trainer.train().training_loss)
