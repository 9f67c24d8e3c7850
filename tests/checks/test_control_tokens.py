"""Text that spells a control token: by chance, as a spare stop, or with no model to ask."""

import pytest
from helpers import BASE, GPT2, INSTRUCT, auto_tokenizer, chat, read_lines, supervised_text, write

RULE = "token/special-in-content"
USAGE = "usage: $0 <filename>"
FILENAME = 6


def as_text(text):
    return auto_tokenizer(INSTRUCT).encode(text, add_special_tokens=False, split_special_tokens=True)


@pytest.mark.parametrize(
    "row", [chat("Help?", USAGE), {"prompt": "Help?\n", "completion": USAGE}, {"text": USAGE + "."}]
)
def test_prepare_keeps_a_collision_as_text_and_its_folder_passes(tokcheck, lint, prepare, row):
    linted = lint([row], "-m", INSTRUCT).json
    assert [(each["rule"], "tokcheck prepare" in each["hint"]) for each in linted["findings"]] == [
        (RULE, True)
    ]
    dataset, rejects, report = prepare([row], "-m", INSTRUCT)
    (written,) = dataset
    answer = row.get("text", USAGE)
    assert [each for each in written["labels"] if each >= 0] == [*as_text(answer), 2]
    assert (rejects, report["findings"], report["summary"]["tokens"]) == ([], [], linted["summary"]["tokens"])
    assert tokcheck("lint", "out", "-m", INSTRUCT, "--format", "json").found == []


def test_other_ids_beside_a_collision_are_still_a_mismatch(prepare, lint):
    dataset, _, _ = prepare([chat("Help?", USAGE)], "-m", INSTRUCT)
    row = {**chat("Help?", USAGE + " [options]"), "input_ids": dataset[0]["input_ids"]}
    assert ("tokenizer/ids-mismatch", 1) in lint([row], "-m", INSTRUCT).found


def test_the_parts_of_a_split_row_keep_it_as_text(prepare):
    dataset, rejects, _ = prepare(
        [{"text": f"Run it. {USAGE} then wait.\n\n" * 20}], "-m", INSTRUCT, "--max-length", 40
    )
    assert (len(dataset) > 5, rejects) == (True, [])
    assert all(part["input_ids"] == [*as_text(part["text"]), 2] and part["length"] <= 40 for part in dataset)


@pytest.mark.parametrize(
    ("row", "flags"),
    [
        (chat("Help?", USAGE), ["-m", INSTRUCT, "--columns", "text"]),
        (chat("Help?", USAGE), ["-m", INSTRUCT, "--target", "together"]),
        ({"prompt": "Help?\n", "chosen": USAGE, "rejected": "No."}, ["-m", INSTRUCT]),
        ({"prompt": "Help?\n", "completion": USAGE, "label": True}, ["-m", INSTRUCT]),
        (chat("Help?", f"{USAGE} <|im_start|> too"), ["-m", INSTRUCT]),
        ({"prompt": "Help?\n", "completion": "One <|im_start|> two"}, ["-m", BASE]),
        ({"prompt": "Help?\n", "completion": "One <|endoftext|> two"}, ["-m", GPT2]),
    ],
)
def test_it_stays_an_error_where_the_text_is_tokenized_later_or_the_token_is_in_use(tokcheck, row, flags):
    result = tokcheck("prepare", write("data.jsonl", [row]), "-o", "out", "--format", "json", *flags)
    assert (result.status, (RULE, 1) in result.found) == (1, True)


def test_a_token_that_is_meant_stays_a_token(prepare):
    ignored = prepare([chat("Help?", USAGE)], "-m", INSTRUCT, "--ignore", RULE)[0]
    rendered = prepare([{"text": "<filename>a.py\nprint(1)"}], "-m", INSTRUCT)[0]
    assert all(FILENAME in each[0]["input_ids"] for each in (ignored, rendered))


@pytest.mark.parametrize("ending", ["<|endoftext|>", "<|endoftext|>\n", "<|im_end|>\n<|endoftext|>"])
@pytest.mark.parametrize("answer", ["Done.", f"{USAGE}."])
def test_trailing_stop_tokens_are_stripped(prepare, answer, ending):
    for row in (chat("Help?", answer + ending), {"prompt": "Help?\n", "completion": answer + ending}):
        (written,), _, _ = prepare([row], "-m", INSTRUCT)
        assert supervised_text(written, auto_tokenizer(INSTRUCT)) == [answer + "<|im_end|>"]
        assert not {0, FILENAME} & set(written["input_ids"])


@pytest.mark.parametrize(
    "row",
    [
        chat("Ping?", "It ends with <|im_end|> and goes on."),
        chat("Ping?<|eot_id|>", "Pong."),
        chat("Ping?", "Pong.</s>\nAnd you?"),
        {"prompt": "Ping?", "completion": " Pong.<|endoftext|> Next."},
        {"text": "Owls hunt.<|im_start|> They sleep."},
    ],
)
def test_with_no_model_a_well_known_token_is_a_warning_and_the_rule_is_still_skipped(lint, row):
    result = lint([row])
    assert [(each["rule"], each["severity"]) for each in result.json["findings"]] == [(RULE, "warning")]
    assert (result.status, RULE in [each["rule"] for each in result.json["skipped"]]) == (0, True)


@pytest.mark.parametrize(
    "row",
    [
        {"text": "<s>[INST] Ping? [/INST] Pong.</s>"},
        {"text": "Be brief.\n<|user|>\nPing?\n<|assistant|>\nPong."},
        {"text": "Owls hunt.<|endoftext|>"},
        {"text": "The <unk> hunts at <unk> speed."},
        {
            "prompt": "<|im_start|>user\nPing?<|im_end|>\n<|im_start|>assistant\n",
            "completion": "Pong.<|im_end|>",
        },
        {"prompt": "Ping?", "completion": " Pong.<|endoftext|>"},
        chat("Price?", "It costs <s>ten</s> five euros."),
        chat("Help?", USAGE),
        chat("How does a turn end?", "With `<|im_end|>` in ChatML."),
    ],
)
def test_with_no_model_these_are_left_alone(lint, row):
    assert lint([row]).found == []


def test_with_no_model_the_fix_strips_the_stop_token_of_a_turn(fix):
    fix([chat("Ping?", "Pong.<|im_end|>")])
    assert read_lines("data.jsonl") == [chat("Ping?", "Pong.")]


def test_to_a_closed_model_content_is_only_text(lint):
    assert RULE not in dict(lint([chat("Ping?", "A <|im_end|> B")], "-m", "gpt-4.1-mini").found)
