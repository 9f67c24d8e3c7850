"""Reasoning that a template strips is masked, or is trained on in rows of its own."""

import json
from pathlib import Path

import pytest
from helpers import (
    CHECKOUT,
    INSTRUCT,
    TRL_TEMPLATES,
    assistant,
    auto_tokenizer,
    call,
    chat,
    read_lines,
    supervised_text,
    system,
    user,
    write,
)

QWEN = "-m", INSTRUCT, "--chat-template", TRL_TEMPLATES / "qwen3.jinja"
ONLY_LAST = "-m", INSTRUCT, "--chat-template", CHECKOUT / "tests/cases/serving/strips-thinking.jinja"


def thought(text, answer="", **more):
    return assistant(f"<think>\n{text}\n</think>\n\n{answer}", **more)


def sums(number=2):
    return {
        "messages": [
            user(f"What is {number} + 2?"),
            thought("Add them.", "Four."),
            user("And doubled?"),
            thought("Twice that.", "Eight."),
        ]
    }


TRACE = {
    "messages": [
        user("Tide?"),
        assistant("", reasoning_content="Look it up.", tool_calls=[call({"port": "Brest"})]),
        {"role": "tool", "content": "06:00"},
        assistant("At six.", reasoning_content="Say it."),
        user("Thanks."),
        assistant("Welcome.", reasoning_content="Be kind."),
    ]
}


def trained(dataset):
    return [supervised_text(row, auto_tokenizer(INSTRUCT)) for row in dataset]


def test_lint_warns_and_prepare_masks_the_stripped_turn(lint, prepare):
    (finding,) = lint([sums()], *QWEN).json["findings"]
    assert (finding["rule"], finding["severity"], finding["field"]) == (
        "chat/reasoning-stripped",
        "warning",
        "messages[1]",
    )
    dataset, _, report = prepare([sums()], *QWEN)
    assert trained(dataset) == [["<think>\nTwice that.\n</think>\n\nEight.<|im_end|>"]]
    assert [each["severity"] for each in report["findings"]] == ["info"]
    assert report["summary"]["supervised_tokens"] == sum(label != -100 for label in dataset[0]["labels"])


def test_ignoring_the_rule_does_not_bring_the_loss_back(prepare):
    assert len(trained(prepare([sums()], *QWEN, "--ignore", "chat/reasoning-stripped")[0])[0]) == 1


def test_an_earlier_turn_that_never_reasoned_keeps_its_loss(lint, prepare):
    row = {"messages": [user("Hi."), assistant("Hello."), user("Why?"), thought("Hmm.", "So.")]}
    assert lint([row], *QWEN).found == []
    assert len(trained(prepare([row], *QWEN)[0])[0]) == 2


def test_a_template_that_keeps_all_reasoning_is_left_alone(lint, prepare):
    assert lint([sums()], "-m", INSTRUCT).found == []
    assert len(trained(prepare([sums()], "-m", INSTRUCT)[0])[0]) == 2


def test_a_row_whose_every_answer_is_stripped_is_rejected(prepare):
    _, (reject,), _ = prepare([sums(), sums(3), {"messages": sums(4)["messages"][:3]}], *QWEN)
    assert [each["rule"] for each in reject["reasons"]] == ["chat/reasoning-stripped"]


def test_unrolled_rows_train_each_answer_once_with_its_reasoning_and_calls(prepare):
    dataset, _, report = prepare([TRACE], *QWEN, "--unroll")
    called = '<tool_call>\n{"name": "tide", "arguments": {"port": "Brest"}}\n</tool_call>'
    assert trained(dataset) == [
        [
            f"<think>\nLook it up.\n</think>\n\n{called}<|im_end|>",
            "<think>\nSay it.\n</think>\n\nAt six.<|im_end|>",
        ],
        ["<think>\nBe kind.\n</think>\n\nWelcome.<|im_end|>"],
    ]
    template = QWEN[-1].read_text()
    for row, turns in zip(dataset, (4, 6), strict=True):
        expected = auto_tokenizer(INSTRUCT).apply_chat_template(
            TRACE["messages"][:turns], chat_template=template
        )
        assert (row["input_ids"], row["source_row"]) == (expected["input_ids"], 1)
    assert report["findings"] == []


def test_an_exchange_is_divided_further_where_the_template_strips_within_it(prepare):
    row = {
        "messages": [
            user("Tide?"),
            thought("Look.", "tide()"),
            {"role": "tool", "content": "6"},
            thought("Say.", "Six."),
        ]
    }
    dataset, _, _ = prepare([row], *ONLY_LAST, "--unroll")
    assert [["Look." in text, "Say." in text] for (text,) in trained(dataset)] == [
        [True, False],
        [False, True],
    ]


def test_a_turn_of_weight_0_gets_no_row(prepare):
    row = sums()
    row["messages"][1]["weight"] = 0
    assert len(prepare([row], *QWEN, "--unroll")[0]) == 1


def test_text_alone_sets_the_earlier_turns_apart_as_a_prompt(prepare):
    dataset, _, _ = prepare([sums(), chat("Hi.", "Hello.")], *QWEN, "--unroll", "--columns", "text")
    assert "messages" not in dataset.column_names
    assert [(len(row["prompt"]), len(row["completion"])) for row in dataset] == [(1, 1), (3, 1), (1, 1)]


def test_an_upload_gets_weights_or_is_refused(tokcheck):
    data = write("data.jsonl", [chat(f"One {at}?", "Yes.", "Two?", "No.") for at in range(10)])
    assert tokcheck("prepare", data, "--target", "openai", "--unroll", "-o", "out").status == 0
    assert [turn.get("weight") for turn in read_lines("out/train.jsonl")[1]["messages"]] == [
        None,
        0,
        None,
        None,
    ]
    assert (
        "leave out --unroll"
        in tokcheck("prepare", data, "--target", "bedrock", "-m", "nova-lite", "--unroll", "-o", "other").err
    )


def long_chats():
    words = [" ".join(f"w{row}x{turn}y{at}" for at in range(12)) for row in range(20) for turn in range(16)]
    return [chat(*words[start : start + 16]) for start in range(0, len(words), 16)]


@pytest.mark.parametrize("columns", ["both", "text"])
def test_unrolled_rows_stay_on_one_side_and_are_no_near_duplicates(prepare, tokcheck, columns):
    splits, _, report = prepare(long_chats(), *QWEN, "--unroll", "--test-size", "20%", "--columns", columns)
    assert [len(splits[name]) for name in ("train", "test")] == [128, 32]
    assert not set(splits["train"]["source_row"]) & set(splits["test"]["source_row"])
    assert "dataset/near-duplicate" not in report["summary"]["by_rule"]
    assert tokcheck("lint", "out", *QWEN, "--select", "dataset", "--format", "json").found == []


def test_every_command_counts_the_unrolled_rows_in_the_cost(prepare, lint, tokcheck):
    rows, flags = [sums(), TRACE], (*QWEN, "--unroll", "--price-per-million", 1)
    dataset, _, report = prepare(rows, *flags)
    tokens = sum(map(len, dataset["input_ids"]))
    assert report["summary"]["cost"]["billed_tokens"] == tokens
    assert lint(rows, *flags).json["summary"]["cost"]["billed_tokens"] == tokens
    assert f"{tokens:,}" in tokcheck("cost", "data.jsonl", *flags).out
    assert "passes after `tokcheck prepare`" in tokcheck("lint", "data.jsonl", *flags).out


def test_an_unrolled_row_over_the_limit_is_left_out_with_a_record(prepare):
    row = {"messages": [user("Why?"), thought("Long. " * 200, "So."), user("Oh?"), thought("Short.", "Yes.")]}
    dataset, (reject,), _ = prepare([row], *QWEN, "--unroll", "--max-length", 100)
    assert trained(dataset) == [["<think>\nShort.\n</think>\n\nYes.<|im_end|>"]]
    assert (reject["partial"], reject["reasons"][0]["field"]) == (True, "messages[1]")


def test_a_control_token_in_stripped_reasoning_is_found_when_it_is_unrolled(lint):
    row = sums()
    row["messages"][1] = thought("Add <|im_start|> them.", "Four.")
    assert lint([row], *QWEN, "--unroll", "--select", "token").found == [("token/special-in-content", 1)]


def test_a_row_that_would_unroll_without_bound_is_stopped(lint):
    (finding,) = lint([chat(*["x" * 200] * 1600)], "--unroll").json["findings"]
    assert "With --unroll" in finding["message"]


def test_unrolling_is_refused_for_pairs(tokcheck):
    data = write("data.jsonl", [{"prompt": "a", "chosen": "b", "rejected": "c"}])
    assert "--unroll only applies" in tokcheck("prepare", data, "--unroll", "-o", "out").err


@pytest.mark.parametrize(
    ("turns", "thinks", "is_reported"),
    [
        ([user("Why?"), thought("Hmm.", "So.")], False, True),
        ([user("Why?"), assistant("So.", reasoning_content="Hmm.")], False, True),
        ([user("Why?"), thought("", "So.")], False, False),
        ([user("Why?"), thought("Hmm.", "So.")], True, False),
        ([user("Why?"), assistant("So.")], True, True),
        ([user("Why? /no_think"), thought("Hmm.", "So.")], None, True),
        ([system("/no_think"), user("Why? /think"), thought("Hmm.", "So.")], None, False),
    ],
)
def test_a_switch_that_contradicts_the_row(lint, turns, thinks, is_reported):
    row = {"messages": turns} | (
        {} if thinks is None else {"chat_template_kwargs": {"enable_thinking": thinks}}
    )
    assert lint([row]).found == [("chat/reasoning-stripped", 1)] * is_reported


def test_the_switch_in_a_trainers_config(tokcheck):
    write("data.jsonl", [{"messages": sums()["messages"][:2]}])
    config = {
        "base_model": INSTRUCT,
        "datasets": [{"path": "data.jsonl", "type": "chat_template"}],
        "sequence_len": 512,
    }
    for thinks in (True, False):
        Path("job.yaml").write_text(
            json.dumps(config | {"chat_template_kwargs": {"enable_thinking": thinks}})
        )
        found = tokcheck("lint", "--from-config", "job.yaml", "--format", "json").found
        assert (("chat/reasoning-stripped", 1) in found) == (not thinks)


def test_an_opening_that_conversations_share_is_written_once(prepare, tokcheck):
    rows = [
        chat("Hello there.", "Hi, how can I help?", f"What is {at} squared?", f"{at * at}.")
        for at in range(30)
    ]
    splits, _, report = prepare(rows, *QWEN, "--unroll", "--test-size", 3)
    every = [tuple(ids) for split in splits.values() for ids in split["input_ids"]]
    assert (len(every), len(set(every)), report["output"]["parts_duplicate"]) == (31, 31, 29)


def test_where_only_the_last_turn_is_trained_each_answer_gets_a_row(tokcheck):
    tokcheck("prepare", write("data.jsonl", [TRACE]), *QWEN, "--unroll", "--target", "mlx", "-o", "out")
    assert [len(row["messages"]) for row in read_lines("out/train.jsonl")] == [2, 4, 6]
