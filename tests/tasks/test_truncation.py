"""--overlong: what is given up, and what never is."""

import random
from itertools import pairwise

import pytest
from helpers import (
    BERT,
    GPT2,
    INSTRUCT,
    T5,
    TRL_TEMPLATES,
    assistant,
    auto_tokenizer,
    call,
    chat,
    supervised_text,
    system,
    user,
)

from tokcheck.checks.support.samples import PIXEL

FILLER = " ".join(f"Note {n} is about barn owls." for n in range(60))
LONG_PROMPT = f"Read this report. {FILLER} Which bird is it about?"
EXCHANGES = [text for n in range(8) for text in (f"Question number {n}?", f"Answer number {n}.")]
SHORT = chat("Ping?", "Pong.")


def limited(limit, how, model=INSTRUCT):
    return "-m", model, "--max-length", limit, "--overlong", how, "--max-rejected", "100%"


def length_of(messages):
    return len(auto_tokenizer(INSTRUCT).apply_chat_template(messages)["input_ids"])


def test_by_default_only_plain_text_is_split(prepare):
    flags = "-m", INSTRUCT, "--max-length", 64
    assert [each["source_row"] for each in prepare([SHORT, chat(*EXCHANGES)], *flags)[1]] == [2]
    rendered = auto_tokenizer(INSTRUCT).apply_chat_template(chat(*EXCHANGES)["messages"], tokenize=False)
    dataset, rejects, report = prepare([{"text": FILLER}, {"text": rendered.strip()}], *flags)
    assert ([each["source_row"] for each in rejects], set(dataset["source_row"])) == ([2], {1})
    assert report["output"]["parts"] == len(dataset) > 5


def test_truncate_gives_up_the_oldest_turns_and_no_more_than_it_must(prepare):
    messages = [system("Be brief."), *chat(*EXCHANGES, "Unanswered?")["messages"]]
    limit = length_of(messages[:1] + messages[-7:-1])
    dataset, _, report = prepare([{"messages": messages, "id": 7}], *limited(limit, "truncate"))
    assert (dataset[0]["messages"], dataset[0]["id"]) == (messages[:1] + messages[-7:-1], 7)
    assert (report["output"]["rows_truncated"], report["summary"]["errors"]) == (1, 0)


@pytest.mark.parametrize("long_turn", [0, 1])
def test_truncate_then_cuts_the_middle_of_the_prompt(prepare, long_turn):
    texts = ["Answer in one word, and say nothing else at all.", "Which bird is the report about, then?"]
    texts[long_turn] = LONG_PROMPT
    messages = [system(texts[0]), *chat("Old?", "Old.", texts[1], "Owls.")["messages"]]
    row = prepare([{"messages": messages}], *limited(96, "truncate"))[0][0]
    cut, whole = (row["messages"][at]["content"] for at in (long_turn, 1 - long_turn))
    head, tail = cut.split(" [...] ")
    assert (LONG_PROMPT.startswith(head), LONG_PROMPT.endswith(tail), whole) == (
        True,
        True,
        texts[1 - long_turn],
    )
    assert head.startswith("Read this report.")
    assert tail.endswith("Which bird is it about?")
    assert 88 <= row["length"] <= 96
    assert supervised_text(row, auto_tokenizer(INSTRUCT)) == ["Owls.<|im_end|>"]


@pytest.mark.parametrize("model", [GPT2, T5])
def test_truncating_a_completion_keeps_the_join_and_the_answer(prepare, model):
    row = prepare(
        [{"prompt": f"{LONG_PROMPT}\nA:", "completion": " Owls."}], *limited(48, "truncate", model)
    )[0][0]
    assert (row["prompt"].endswith("about?\nA:"), row["completion"], row["length"] <= 48) == (
        True,
        " Owls.",
        True,
    )
    assert row["labels"][-1] == auto_tokenizer(model).eos_token_id


def test_both_sides_of_a_pair_get_one_truncated_prompt(prepare):
    answers = {"chosen": [assistant("Owls, the barn kind.")], "rejected": [assistant("Owls.")]}
    pairs = [{"prompt": chat("Old?", "Old.", LONG_PROMPT)["messages"], **answers}]
    row = prepare(pairs, *limited(80, "truncate"))[0][0]
    assert answers.items() <= row.items()
    assert (len(row["prompt"]), length_of(row["prompt"] + row["chosen"])) == (1, row["length"])
    assert row["length"] <= 80


@pytest.mark.parametrize(
    ("row", "how", "why"),
    [
        (chat("Well?", FILLER), "truncate", "the answer leaves no room for a prompt"),
        (chat("Well?", FILLER), "split", "each of its exchanges is over the limit"),
        (chat(f"<image>{FILLER}", "Owls.", images=[PIXEL]), "truncate", "media or character offsets"),
        (chat(LONG_PROMPT, ""), "truncate", "past the limit of 64"),
    ],
)
def test_a_row_that_still_does_not_fit_is_rejected(prepare, row, how, why):
    dataset, rejects, _ = prepare([SHORT, row], *limited(64, how))
    assert len(dataset) == 1
    assert why in rejects[0]["reasons"][-1]["message"]


def test_split_repeats_the_system_turn_and_rejects_only_the_exchange_that_cannot_fit(prepare):
    turns = chat(*EXCHANGES[:8], "Tell me all.", FILLER, *EXCHANGES[8:])["messages"]
    dataset, (reject,), report = prepare([{"messages": [system("Be brief."), *turns]}], *limited(64, "split"))
    assert {part[0]["content"] for part in dataset["messages"]} == {"Be brief."}
    assert [turn for part in dataset["messages"] for turn in part[1:]] == turns[:8] + turns[10:]
    assert list(dataset["length"]) == [length_of(part) for part in dataset["messages"]]
    assert (len(dataset), max(dataset["length"]) <= 64) == (4, True)
    assert (reject["partial"], reject["reasons"][0]["field"]) == (True, "messages[9]")
    assert (report["output"]["rows_rejected"], report["output"]["parts_rejected"]) == (0, 1)


def test_split_keeps_a_call_with_its_result(prepare):
    def exchange(n):
        asked = assistant("", tool_calls=[call({"day": n})])
        return [
            user(f"Tide {n}?"),
            asked,
            user("Hurry."),
            {"role": "tool", "content": "06:00"},
            assistant("Six."),
        ]

    row = {"messages": exchange(1) + exchange(2) + exchange(3), "tools": [{"name": "tide", "parameters": {}}]}
    flags = "--chat-template", TRL_TEMPLATES / "qwen2_5.jinja", "--ignore", "tool"
    whole = prepare([row], "-m", INSTRUCT, *flags)[0][0]["length"]
    dataset, _, _ = prepare([row], *limited(whole - 1, "split"), *flags)
    assert list(dataset["messages"]) == [exchange(1) + exchange(2), exchange(3)]
    assert list(dataset["tools"]) == [row["tools"]] * 2


def test_text_is_cut_at_paragraphs_then_sentences_and_not_inside_code(prepare):
    code = "```python\nx = 1. + y\n\nz = 2\n```"
    paragraphs = [
        "Mr. Hoot lives in a barn. " * 3 + "He hunts.",
        code,
        "Owls wait. " * 3 + "Then go.",
        FILLER,
    ]
    parts = list(prepare([{"text": "\n\n".join(paragraphs)}], *limited(40, "split", GPT2))[0]["text"])
    assert parts[:2] == [paragraphs[0], "\n\n".join(paragraphs[1:3])]
    assert " ".join(parts[2:]) == FILLER
    assert all(part.endswith("owls.") for part in parts[2:])


@pytest.mark.parametrize("model", [GPT2, BERT])
@pytest.mark.parametrize(
    "text",
    [
        "".join(random.Random(0).choices("ACGT ", [9, 9, 9, 9, 1], k=3000)),
        "猫头鹰在夜里捕食。" * 60,
        "x\u0304 👩\u200d🔧" * 90,
    ],
    ids=["DNA", "Chinese", "clusters"],
)
def test_splitting_text_loses_nothing(prepare, model, text):
    dataset, _, _ = prepare([{"text": text}], *limited(50, "split", model), "--no-fix")
    assert "".join("".join(dataset["text"]).split()) == "".join(text.split())
    assert not any(part.startswith(("\u0304", "\u200d", "🔧")) for part in dataset["text"])
    ending = auto_tokenizer(model).eos_token or ""
    assert (
        list(dataset["input_ids"])
        == auto_tokenizer(model)([part + ending for part in dataset["text"]])["input_ids"]
    )
    assert max(dataset["length"]) <= 50


def test_overlap_repeats_whole_sentences_within_its_budget(prepare):
    parts = list(prepare([{"text": FILLER}], *limited(64, "split", GPT2), "--overlap", 20)[0]["text"])
    rejoined = parts[0]
    for earlier, later in pairwise(parts):
        shared = earlier[earlier.index(later[: later.index(".")]) :]
        assert later.startswith(shared)
        assert 10 <= len(auto_tokenizer(GPT2).encode(shared)) <= 20
        rejoined += later.removeprefix(shared)
    assert rejoined == FILLER


def test_truncated_text_keeps_its_beginning(prepare):
    (row,) = prepare([{"text": FILLER}], *limited(64, "truncate", GPT2))[0]
    assert (FILLER.startswith(row["text"]), 50 < row["length"] <= 64) == (True, True)


def test_a_rendered_conversation_is_not_truncated(prepare):
    rows = [{"text": "Owls."}, {"text": f"<s>[INST] {FILLER} [/INST] Owls. </s>"}]
    dataset, _, report = prepare(rows, *limited(64, "truncate", GPT2), "--ignore", "template")
    assert (len(dataset), "would remove its answer" in report["findings"][0]["message"]) == (1, True)


def test_rows_that_truncation_makes_alike_are_duplicates(prepare):
    rows = [chat(f"{n}. {FILLER}", "Owls.", "Thanks!", "Welcome.") for n in range(3)]
    dataset, rejects, _ = prepare(rows, *limited(64, "truncate"))
    assert (len(dataset), [each["reasons"][0]["rule"] for each in rejects]) == (1, ["dataset/duplicate"] * 2)
