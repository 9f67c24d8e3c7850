"""--test-size and --seed."""

import random
from functools import cache

import pytest
from helpers import GPT2, assistant, chat, manual_texts, system, user, write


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


def sides_of(dataset):
    return [set(dataset[split]["pair"]) for split in ("train", "test")]


def sentence(number, words):
    return " ".join(random.Random(number).choices(manual_words(), k=words))


@cache
def manual_words():
    return sorted({word for text in manual_texts() for word in text.split() if word.isalpha()})


@pytest.mark.parametrize(
    ("prompt", "twin"),
    [
        (lambda n: f"{sentence(n, 12)}?", "Please: {}".format),
        (lambda n: f"What is {n} + 1?", "Please: {}".format),
        (lambda n: f"Tell me the name of the owl that lives in barn {n}.", "Please: {}".format),
        (lambda n: sentence(n, 3), "{}! Thank you very much.".format),
        (lambda n: f"第{n}只猫头鹰吃什么？", "请问：{}".format),
        (lambda n: sentence(n, 80), lambda text: text.replace(" ", " indeed ", 2)),
    ],
)
def test_twins_stay_on_one_side_whichever_rules_run(prepare, prompt, twin):
    rows = [chat(form(prompt(n)), f"It is {n}.", pair=n) for form in (str, twin) for n in range(500)]
    dataset, _, _ = prepare(rows, "--test-size", "10%", "--ignore", "dataset")
    train, test = sides_of(dataset)
    assert (train & test, 90 <= len(dataset["test"]) <= 100) == (set(), True)


@pytest.mark.parametrize(
    "twin",
    [
        "Hi! {} Thanks.".format,
        "{} Think step by step, and put the final answer in a box at the end.".format,
        lambda text: f"{text[:120]}x{text[120:]}",
    ],
)
def test_much_the_same_prompt_stays_on_one_side_whatever_its_answer(prepare, twin):
    rows = [
        chat(form(sentence(n, 40)), answer, pair=n)
        for form, answer in ((str, "Yes."), (twin, "No."))
        for n in range(300)
    ]
    train, test = sides_of(prepare(rows, "--test-size", "10%")[0])
    assert (train & test, len(test)) == (set(), 30)


def test_reworded_questions_with_one_long_answer_stay_on_one_side(prepare):
    rows = [
        chat(sentence(n + shift, 5), sentence(n, 20), pair=n) for shift in (1000, 2000) for n in range(50)
    ]
    train, test = sides_of(prepare(rows, "--test-size", "20%")[0])
    assert (train & test, len(test)) == (set(), 10)


def test_a_large_group_of_near_duplicates_stays_whole_while_the_size_can_be_met(prepare):
    rows = [{"text": f"{sentence(0, 40)} {n} {sentence(1, 40)}", "pair": 0} for n in range(60)]
    rows += [{"text": sentence(n, 30), "pair": n} for n in range(2, 42)]
    train, test = sides_of(prepare(rows, "--test-size", "10%")[0])
    assert (train & test, len(test)) == (set(), 10)


def test_rows_that_all_follow_one_template_are_divided_with_a_notice(tokcheck):
    rows = [{"text": f"{sentence(0, 40)} {n} {sentence(1, 40)}"} for n in range(60)]
    result = tokcheck("prepare", write("data.jsonl", rows), "-o", "out", "--test-size", 6)
    assert ("54 train, 6 test" in result.out, "60 rows follow a few text" in result.err) == (True, True)
