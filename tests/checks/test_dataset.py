"""Duplicates, near-duplicates, conflicts and leakage."""

import json
import random
import string

import pytest
from helpers import INSTRUCT, assistant, auto_tokenizer, chat, system, user, write
from savers import content

GENERATOR = random.Random(0)
WORDS = ["".join(GENERATOR.choices(string.ascii_lowercase, k=GENERATOR.randint(2, 9))) for _ in range(5000)]
NEAR = "--select", "dataset/near-duplicate"


def test_duplicates_are_found_across_files_and_name_the_first(tokcheck):
    write("a.jsonl", "\n" + json.dumps(chat("Hi", "Yo")))
    reordered = {"id": 7, "messages": [{"content": "Hi", "role": "user", "at": 1}, assistant("Yo", weight=1)]}
    write("b.jsonl", [chat("Hi", "yo"), reordered, chat("Hi", "Yo", tools=[{"name": "tide"}])])
    (finding,) = tokcheck(
        "lint", "a.jsonl", "b.jsonl", "./a.jsonl", "--select", "dataset/duplicate", "--format", "json"
    ).json["findings"]
    assert (finding["path"], finding["row"], finding["message"]) == ("b.jsonl", 2, "Same as a.jsonl:2")


def texts(generator, how_many, length):
    return [generator.choices(WORDS, k=length) for _ in range(how_many)]


def with_changes(generator, words, changes):
    changed = set(generator.sample(range(len(words)), changes))
    return [generator.choice(WORDS) if at in changed else word for at, word in enumerate(words)]


@pytest.mark.parametrize(("length", "changes"), [(15, 1), (40, 1), (100, 2), (1000, 20)])
def test_nearly_all_near_copies_are_found_and_name_their_originals(lint, length, changes):
    generator = random.Random(length)
    originals = texts(generator, 300, length)
    copies = [with_changes(generator, words, changes) for words in originals]
    findings = lint([{"text": " ".join(words)} for words in originals + copies], *NEAR).json["findings"]
    assert len(findings) >= 0.95 * len(copies)
    assert all(each["message"].endswith(f"line {each['row'] - 300}") for each in findings)


@pytest.mark.parametrize("length", [15, 100, 1000])
def test_rows_that_share_half_their_words_are_not_near(lint, length):
    generator = random.Random(length)
    (opening,) = texts(generator, 1, length // 2)
    rows = [{"text": " ".join(opening + words)} for words in texts(generator, 300, length - length // 2)]
    assert lint(rows, *NEAR).found == []


def test_a_shared_system_prompt_or_context_makes_no_near_copy(lint):
    generator = random.Random(0)
    long, *short = map(" ".join, texts(generator, 1, 500) + texts(generator, 100, 12))
    rows = [{"messages": [system(long), user(text), assistant("Yes.")]} for text in short[:50]]
    rows += [chat(f"{long} {text}?", text) for text in short[50:]]
    assert lint(rows, *NEAR).found == []


def test_text_without_spaces_has_near_copies_too(lint):
    text = "フクロウは夜に開けた野原の上を飛び、耳で獲物を探して、昼は古い納屋の中で静かに眠ります。"
    rows = [{"text": text}, {"text": "コウモリは洞窟に住み、音の反響で虫を見つけます。"}]
    rows.append({"text": text.replace("古い", "暗い")})
    assert lint(rows, *NEAR).found == [("dataset/near-duplicate", 3)]


def test_a_row_gets_one_dataset_finding(lint):
    question, answer = map(" ".join, texts(random.Random(0), 2, 30))
    answers = (answer, answer, f"{answer} again", "Something else.")
    assert lint([chat(question, each) for each in answers], "--select", "dataset").found == [
        ("dataset/duplicate", 2),
        ("dataset/near-duplicate", 3),
        ("dataset/conflicting-answers", 4),
    ]


def test_feedback_rows_may_share_a_prompt(lint):
    rows = [{"prompt": "Sky:", "completion": word, "label": word == " blue"} for word in (" blue", " red")]
    assert lint(rows, "--select", "dataset").found == []


TRAINING = [chat("Who hunts at night?", "Owls."), chat("Who sleeps by day?", "Bats.")]


@pytest.mark.parametrize(
    ("name", "held_out", "what"),
    [
        ("lines.jsonl", [TRAINING[1]], "row"),
        ("array.json", [chat("Who sleeps by day?", "Moths.")], "prompt"),
        ("commas.csv", [{"question": "who  sleeps by DAY?", "answer": "Bats."}], "prompt"),
        ("table.parquet", [{"instruction": "Who sleeps by day?"}], "prompt"),
        ("lines.jsonl", [{"messages": [system("Be brief."), user("Who sleeps by day?")]}], "prompt"),
    ],
)
def test_leakage_is_found_whatever_the_held_out_row_format(lint, name, held_out, what):
    result = lint(TRAINING, "--eval", write(name, content(name, held_out)))
    assert (result.status, result.found) == (1, [("dataset/leakage", 2)])
    assert result.json["findings"][0]["message"].startswith(f"The {what} is also at {name}")


def test_prepare_leaves_leaked_rows_out_and_held_out_rows_too(prepare):
    held_out = write("test.jsonl", [TRAINING[0], chat("Who digs?", "Moles.")])
    dataset, (reject,), _ = prepare(TRAINING, "--eval", held_out)
    assert list(dataset["source_row"]) == [2]
    assert [reason["rule"] for reason in reject["reasons"]] == ["dataset/leakage"]


def test_a_held_out_file_inside_the_folder_is_not_trained_on(tokcheck):
    write("data/train.jsonl", TRAINING)
    write("data/test.jsonl", [TRAINING[0], chat("Who digs?", "Moles.")])
    findings = tokcheck("lint", "data", "--eval", "data/test.jsonl", "--format", "json").json["findings"]
    assert [(each["path"], each["row"]) for each in findings] == [("data/train.jsonl", 1)]


@pytest.mark.parametrize("held_out", ["", "{\n", '{"q": "Who sleeps by day?"}\n', None])
def test_held_out_data_that_cannot_be_compared_never_passes(lint, held_out):
    if held_out is not None:
        write("test.jsonl", held_out)
    result = lint(TRAINING, "--eval", "test.jsonl", "--fail-on-skip", "--select", "dataset")
    assert result.status != 0
    assert "test.jsonl" in result.out + result.err


ASKED = "Which owl hunts by day in Lapland?"
CHATML = f"<|im_start|>user\n{ASKED}<|im_end|>\n<|im_start|>assistant\nThe hawk owl.<|im_end|>"


def stored(text):
    return {"input_ids": auto_tokenizer(INSTRUCT)(text)["input_ids"]}


@pytest.mark.parametrize(
    "make",
    [
        lambda: chat(ASKED, "The hawk owl.", "Are you sure?", "Yes."),
        lambda: chat("Hi", "Hello.", ASKED, "The hawk owl."),
        lambda: {"text": CHATML},
        lambda: {"text": f"<s>[INST] <<SYS>>\nBe brief.\n<</SYS>>\n\n{ASKED} [/INST] The hawk owl.</s>"},
        lambda: {"text": f"Write a response.\n\n### Instruction:\n{ASKED}\n\n### Response:\nThe hawk owl."},
        lambda: stored(CHATML),
    ],
)
def test_a_prompt_is_found_inside_another_form_on_either_side(lint, make):
    plain = {"question": ASKED, "answer": "None."}
    for training, held_out in ((make(), plain), (plain, make())):
        flags = "-m", INSTRUCT, "--select", "dataset/leakage", "--eval", write("test.jsonl", [held_out])
        assert lint([training], *flags).found == [("dataset/leakage", 1)]


def test_a_turn_is_placed_at_its_row_in_a_later_file_and_chunk(tokcheck):
    write("a.jsonl", TRAINING)
    filler = [chat(f"Row {n}?", "x" * 1000) for n in range(1200)]
    write("b.jsonl", [*filler, chat("Hi", "Hello.", ASKED, "The hawk owl.")])
    flags = "--eval", write("test.jsonl", [{"question": ASKED}]), "--select", "dataset/leakage"
    (finding,) = tokcheck("lint", "a.jsonl", "b.jsonl", *flags, "--format", "json").json["findings"]
    assert (finding["path"], finding["row"]) == ("b.jsonl", 1201)


def test_a_short_or_common_turn_is_no_leak(lint):
    common = "Could you explain that in more detail?"
    rows = [chat(f"Owl {n}?", "Yes.", common, "No.", "Why?", "So.") for n in range(5)]
    held_out = write("test.jsonl", [{"question": common}, {"question": "Why?"}])
    assert lint(rows, "--eval", held_out, "--select", "dataset/leakage").found == []


def test_held_out_data_need_not_have_the_mapped_columns(lint):
    flags = "--prompt", "q", "--answer", "r", "--eval", write("test.jsonl", TRAINING), "--select", "dataset"
    assert lint([{"q": "Who sleeps by day?", "r": "Bats."}], *flags).found == [("dataset/leakage", 1)]


@pytest.mark.parametrize("stem", ["electroc", "электрокардио", "https_example_org_path_" * 3])
def test_words_that_only_begin_alike_are_different_words(lint, stem):
    rows = [{"text": " ".join(f"{n}{stem}{ending}" for n in range(20))} for ending in ("ogram", "autery")]
    assert lint(rows, *NEAR).found == []


@pytest.mark.parametrize(
    "text",
    [
        "Совы охотятся ночью, а днём «спят» в старых сараях у реки.",
        "Über Äcker jägt die Éule früh für größere Mäuse.",
    ],
)
def test_case_and_punctuation_count_in_no_script(lint, text):
    rows = [{"text": text}, {"text": text.upper().replace("«", "").replace("»", "")}]
    assert lint(rows, *NEAR).found == [("dataset/near-duplicate", 2)]
