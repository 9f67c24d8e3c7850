"""Rows that are rendered or tokenized already get the checks of conversations."""

import json
from pathlib import Path

import pytest
from helpers import INSTRUCT, T5, TRL_TEMPLATES, assistant, auto_tokenizer, chat, system, user, write

STRUCTURE = "--select", "chat,row,tool,labels"
TURNS = chat("Why?", "Because.", "Truly?", "Yes.")["messages"]


def rendered(turns, name="smollm2", **options):
    template = (TRL_TEMPLATES / f"{name}.jinja").read_text()
    return auto_tokenizer(INSTRUCT).apply_chat_template(
        turns, chat_template=template, tokenize=False, **options
    )


@pytest.mark.parametrize("name", "smollm2 qwen3 llama3_1 gemma3 phi3 phi4 deepseekv3 glm4moe".split())
def test_the_turns_of_each_family_are_recovered(lint, name):
    rows = [{"text": rendered(each, name)} for each in (TURNS, TURNS[:3], TURNS[:1])]
    assert lint(rows, *STRUCTURE).found == [("chat/ends-on-user", 2), ("chat/no-assistant", 3)]


def test_a_closing_bracket_opens_the_answer(lint):
    rows = [{"text": rendered(each, "mistral")} for each in (TURNS, TURNS[:3])]
    assert lint(rows, *STRUCTURE).found == [("row/empty-answer", 2)]


def test_the_headers_of_any_template_are_learnt(lint):
    flags = "-m", INSTRUCT, "--chat-template", TRL_TEMPLATES / "cohere.jinja"
    rows = [{"text": rendered(each, "cohere")} for each in (TURNS, TURNS[:3])]
    assert lint(rows, *flags, *STRUCTURE).found == [("chat/ends-on-user", 2)]


@pytest.mark.parametrize("is_tokenized", [False, True])
@pytest.mark.parametrize(
    ("turns", "rule"),
    [
        (TURNS, None),
        ([user("Why?"), user("Well?"), assistant("So.")], "chat/role-order"),
        ([*TURNS[:2], system("Be brief."), *TURNS[2:]], "chat/misplaced-system"),
        (TURNS[1:2], "chat/no-user"),
        ([user("Why?"), assistant("")], "row/empty-answer"),
        ([user(""), assistant("So.")], "row/empty-prompt"),
        ([user("Why?"), assistant("<think>Hmm. So.")], "chat/unbalanced-think"),
        ([user("Why?"), assistant('<tool_call>{"name": "a"</tool_call>')], "tool/inline-call"),
        (
            [user("Why?"), assistant('<tool_call>{"name": "a"}</tool_call>'), *TURNS[2:]],
            "tool/missing-result",
        ),
    ],
)
def test_a_stored_row_has_the_finding_of_its_conversation(lint, turns, rule, is_tokenized):
    text = rendered(turns)
    row = {"input_ids": auto_tokenizer(INSTRUCT).encode(text)} if is_tokenized else {"text": text}
    expected = [(rule, 1)] * bool(rule)
    assert (
        lint([row], "-m", INSTRUCT, *STRUCTURE).found
        == lint([{"messages": turns}], *STRUCTURE).found
        == expected
    )


def test_a_fix_for_conversations_leaves_rendered_text_alone(fix):
    before = write("data.jsonl", [{"text": rendered(TURNS[:3])}]).read_bytes()
    assert fix(before, "--unsafe", *STRUCTURE)[0] == before


def test_a_generation_prompt_after_the_last_answer(lint):
    (finding,) = lint([{"text": rendered(TURNS, add_generation_prompt=True)}], *STRUCTURE).json["findings"]
    assert "add_generation_prompt=False" in finding["hint"]


def test_text_that_only_speaks_of_markers_and_prompts_that_await_an_answer_are_fine(lint):
    assert lint([{"text": "ChatML opens a turn with <|im_start|>user and so on."}], *STRUCTURE).found == []
    prompt = {"prompt": rendered(TURNS[:3], add_generation_prompt=True), "answer": "4"}
    assert lint([prompt], "--task", "rl", *STRUCTURE).found == []
    assert lint([{"text": "<s>[INST] Is [/INST] a marker? [/INST] Yes.</s>"}], *STRUCTURE).found == []


def test_an_answer_that_was_rendered_alone(lint):
    prompt, alone = rendered(TURNS[:1]), rendered(TURNS[1:2])
    answer = rendered(TURNS[:2]).removeprefix(prompt)
    rows = [
        {"prompt": prompt, "chosen": answer, "rejected": each.replace("Because", "No")}
        for each in (answer, alone)
    ]
    (finding,) = lint(rows, *STRUCTURE).json["findings"]
    assert (finding["rule"], finding["row"], finding["field"]) == ("chat/role-in-answer", 2, "rejected")


def labelled(*pieces):
    """The pieces take turns to be masked and to carry loss."""
    ids = [auto_tokenizer(INSTRUCT).encode(each) for each in pieces]
    labels = [id if at % 2 else -100 for at, own in enumerate(ids) for id in own]
    return {"input_ids": [id for own in ids for id in own], "labels": labels}


ASKED, HEADER, ANSWER = "<|im_start|>user\nWhy?<|im_end|>\n", "<|im_start|>assistant\n", "So.<|im_end|>"


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ((ASKED + HEADER, ANSWER, f"\n{ASKED}{HEADER}", ANSWER), None),
        ((ASKED + HEADER, f"{ANSWER}\n", ASKED + HEADER, f"{ANSWER}\n"), None),
        ((ASKED + HEADER[:-1], f"\n{ANSWER}"), None),
        (("", ASKED + HEADER + ANSWER), None),
        (("<|user|>Why?<|assistant|>", "So.<|user|>", "Oh?<|assistant|>", "Yes.<|user|>"), None),
        ((ASKED, HEADER + ANSWER), "The assistant's header"),
        ((ASKED + HEADER, f"{ANSWER}\n{ASKED}{HEADER}{ANSWER}"), "A user turn"),
        (("<|im_start|>system\n", f"Be brief.<|im_end|>\n{ASKED}{HEADER}{ANSWER}"), "A system turn"),
    ],
)
def test_loss_on_a_prompt(lint, pieces, expected):
    findings = lint([labelled(*pieces)], "-m", INSTRUCT, *STRUCTURE).json["findings"]
    assert [each["message"] for each in findings] == [f"{expected} carries loss"] * bool(expected)


def test_a_mask_and_padding_are_read_too(lint):
    row = labelled(ASKED, HEADER + ANSWER)
    mask = [int(label != -100) for label in row.pop("labels")]
    padded = {
        "input_ids": [0, 0, *row["input_ids"]],
        "assistant_masks": [0, 0, *mask],
        "attention_mask": [0, 0] + [1] * len(mask),
    }
    assert lint([padded], "-m", INSTRUCT, *STRUCTURE).found == [("labels/prompt-trained", 1)]


def test_the_decoders_start_token_is_the_models_own(lint):
    target = auto_tokenizer(T5)(text_target="Haus").input_ids
    rows = [{"input_ids": [366, 1], "labels": labels} for labels in (target, [0, *target], [*target, -100])]
    assert lint(rows, "-m", T5, "--select", "labels").found == [("labels/decoder-start", 2)]


@pytest.mark.parametrize("printed", [str, json.dumps])
def test_text_that_is_a_printed_list_of_turns(lint, printed):
    rows = [{"text": printed(TURNS)}, {"text": printed([{"role": "cook", "pay": 3}])}]
    assert lint(rows, *STRUCTURE).found == [("row/stringified", 1)]


def test_a_stop_token_that_the_tokenizer_spells_in_pieces(lint):
    auto_tokenizer(INSTRUCT).save_pretrained("model")
    flags = "-m", "model", "--select", "token/missing-stop"
    assert lint([{"text": "Owls hunt."}], *flags).found == []
    config = json.loads(Path("model/tokenizer_config.json").read_text())
    write("model/tokenizer_config.json", json.dumps(config | {"split_special_tokens": True}))
    assert "as plain text" in lint([{"text": "Owls hunt."}], *flags).json["findings"][0]["message"]


def test_a_system_turn_inside_both_answers_leaves_the_prompt_as_it_is(lint, prepare):
    pair = {
        "prompt": TURNS[:1],
        **{side: [system("Be brief."), assistant(side)] for side in ("chosen", "rejected")},
    }
    assert set(lint([pair], *STRUCTURE).found) == {("chat/role-in-answer", 1)}
    assert prepare([pair], "--ignore", "chat/role-in-answer")[0][0]["prompt"] == TURNS[:1]


def test_padding_on_the_left_is_no_doubled_token(lint):
    row = labelled("<|im_end|>" * 3 + ASKED + HEADER, ANSWER)
    row["attention_mask"] = [0] * 3 + [1] * (len(row["labels"]) - 3)
    assert lint([row], "-m", INSTRUCT).found == []


def test_stored_labels_that_prepare_passed_on_are_still_checked(tokcheck):
    ids = auto_tokenizer(INSTRUCT).apply_chat_template(chat("Ping?", "Pong.")["messages"])["input_ids"]
    write("a.jsonl", [{"input_ids": ids, "labels": [-100] * 4 + ids[4:]}])
    assert tokcheck("prepare", "a.jsonl", "-m", INSTRUCT, "-o", "out").status == 0
    found = tokcheck("lint", "out", "-m", INSTRUCT, "--select", "labels", "--format", "json").found
    assert found == [("labels/prompt-trained", 1)]
