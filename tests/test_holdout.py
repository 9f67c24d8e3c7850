"""--test-size and --seed."""

import pytest
from helpers import GPT2, assistant, chat, system, user, write


def prompts(split, key=lambda row: row["messages"][0]["content"]):
    return {key(row).lower() for row in split}


@pytest.mark.parametrize(("size", "rows"), [("0.2", 24), ("10%", 12), ("30", 30)])
def test_the_splits_share_no_prompt_and_keep_input_order(tokcheck, prepare, size, rows):
    data = [chat((str.lower, str.upper)[n // 80](f"Question {n % 40}?"), f"Answer {n}.") for n in range(120)]
    dataset, _, report = prepare(data, "--test-size", size)
    assert report["output"]["splits"] == dataset.num_rows == {"train": 120 - rows, "test": rows}
    assert not prompts(dataset["train"]) & prompts(dataset["test"])
    assert all(list(each["source_row"]) == sorted(each["source_row"]) for each in dataset.values())
    assert tokcheck("lint", "out/train", "--eval", "out/test").status == 0


def test_the_seed_decides_and_the_order_of_the_rows_does_not(prepare):
    rows = [chat(f"Question {n}?", "Yes.") for n in range(50)]
    held = [
        prompts(prepare(data, "--test-size", 10, "--seed", seed)[0]["test"])
        for data, seed in ((rows, 1), (rows[::-1], 1), (rows, 2))
    ]
    assert held[0] == held[1] != held[2]


@pytest.mark.parametrize("seed", range(4))
def test_a_question_stays_with_the_conversations_that_ask_it(tokcheck, prepare, seed):
    question = "What does the owl number {} eat at night?".format
    rows = [chat(question(n), "Mice.") for n in range(12)]
    rows += [chat(question(n), "Mice.", f"Sure {n}?", "Yes.") for n in range(0, 12, 2)]
    rows += [chat(f"Hello {n}!", "Hi.", question(n), "Voles.") for n in range(12)]
    prepare(rows, "--test-size", "30%", "--seed", seed)
    assert tokcheck("lint", "out/train", "--eval", "out/test", "--select", "dataset/leakage").status == 0


def test_judged_answers_stay_with_their_prompt(prepare):
    rows = [{"prompt": f"Q{n % 5}:", "completion": f" a{n}", "label": n % 2 == 0} for n in range(50)]
    dataset, _, _ = prepare(rows, "--test-size", 3)
    assert (len(set(dataset["test"]["prompt"])), len(dataset["test"])) == (1, 10)


def test_boilerplate_does_not_make_one_lump(prepare):
    rows = [{"messages": [system(f"Text {n}."), user("Summarize it."), assistant("So.")]} for n in range(10)]
    assert prepare(rows, "--test-size", 2)[0].num_rows == {"train": 8, "test": 2}


def test_the_parts_of_a_row_stay_together_and_only_training_rows_are_billed(tokcheck, prepare):
    rows = [{"text": " ".join(f"Owl {n} hunts on night {day}." for day in range(20))} for n in range(10)]
    dataset, _, report = prepare(rows, "-m", GPT2, "--max-length", 40, "--test-size", "20%")
    assert (len(set(dataset["test"]["source_row"])), len(set(dataset["train"]["source_row"]))) == (2, 8)
    assert report["summary"]["cost"]["billed_tokens"] == sum(dataset["train"]["length"])
    assert (
        tokcheck("lint", "out", "-m", GPT2, "--format", "json").json["summary"]["cost"]
        == report["summary"]["cost"]
    )


@pytest.mark.parametrize(("question", "size"), [("Same?", 1), ("Question {}?", 4)])
def test_a_split_that_would_be_empty_is_refused(tokcheck, question, size):
    rows = [chat(question.format(n), f"Answer {n}.") for n in range(4)]
    result = tokcheck("prepare", write("data.jsonl", rows), "-o", "out", "--test-size", size)
    assert (result.status, "leaves one split of these 4 rows empty" in result.out) == (1, True)


def test_a_footer_that_split_rows_share_does_not_bind_them(prepare):
    footer = "All rights are reserved by the owls of this barn."
    rows = [{"text": f"Owl number {n} hunts by night, in the old barn.\n\n{footer}"} for n in range(40)]
    dataset, _, _ = prepare(rows, "-m", GPT2, "--max-length", 16, "--test-size", "20%")
    assert dataset.num_rows == {"train": 64, "test": 16}


def test_a_size_of_zero_makes_no_split(prepare):
    assert len(prepare([chat("A?", "B."), chat("C?", "D.")], "--test-size", "0%")[0]) == 2
