"""tokcheck show."""

import json

import pytest
from helpers import BERT, GPT2, INSTRUCT, T5, auto_tokenizer, chat, write


@pytest.fixture
def show(tokcheck):
    def call(data, row, *flags, name="data.jsonl"):
        return tokcheck("show", f"{write(name, data)}:{row}", *flags)

    return call


def lines_in_state(out, state):
    """The text view's lines whose gutter says so."""
    view = out.split("\nText\n")[1].split("\n\n")[0]
    gutters = (line.partition("│ ") for line in view.split("\n"))
    return [text for gutter, _, text in gutters if gutter.split()[1:] == [state]]


def test_without_colour_it_shows_the_loss_the_boundaries_and_the_special_tokens(show):
    result = show([chat("Hi", "Yo"), chat("Ping?", "Pong.")], 2, "-m", INSTRUCT)
    assert result.status == 0
    assert "\x1b" not in result.out
    assert lines_in_state(result.out, "loss") == ["Pong.<|im_end|>"]
    assert "P¦ong¦.¦⟦<|im_end|>⟧" in result.out
    assert "38 tokens, 4 with loss" in result.out


def test_the_cut_and_its_finding_are_shown(show):
    out = show([chat("Ping?", "Pong.")], 1, "-m", INSTRUCT, "--max-length", 35).out
    assert lines_in_state(out, "loss") == ["Pong"]
    assert lines_in_state(out, "cut") == [".<|im_end|>↵"]
    assert "error length/answer-cut" in out


def test_the_trainers_own_limit_is_named_when_none_is_given(show):
    rows = [{"text": "Owls hunt. " * 400}]
    assert "TRL cuts at 1,024" in show(rows, 1, "-m", INSTRUCT).out
    assert "TRL cuts" not in show(rows, 1, "-m", INSTRUCT, "--max-length", 2048).out


def test_ids_can_be_listed(show):
    assert "Hello=15496¦ world=995¦" in show([{"text": "Hello world"}], 1, "-m", GPT2, "--ids").out


def test_a_newline_is_told_from_a_backslash_and_nothing_takes_effect(show):
    out = show([{"text": 'print("\\n")\n\x1b[31m'}], 1, "-m", INSTRUCT).out
    assert lines_in_state(out, "loss")[0] == 'print("\\n")↵'
    assert "<U+001B>" in out
    assert "\x1b" not in out


def test_the_tokens_are_those_that_prepare_writes(show, prepare):
    row = chat("Où ça? 🦉", "日本語で。", "Encore?", "Non.")
    (sequence,) = show([row], 1, "-m", INSTRUCT, "--format", "json").json["sequences"]
    (prepared,), _, _ = prepare([row], "-m", INSTRUCT)
    assert sequence["input_ids"] == prepared["input_ids"]
    labels = [id if token["loss"] else -100 for token in sequence["tokens"] for id in token["ids"]]
    assert labels == prepared["labels"]
    text = "".join(token["text"] for token in sequence["tokens"])
    assert text == auto_tokenizer(INSTRUCT).apply_chat_template(row["messages"], tokenize=False)


@pytest.mark.parametrize(
    ("row", "model", "names"),
    [
        ({"prompt": "Sky:", "chosen": " blue", "rejected": " a deep red"}, GPT2, ["chosen", "rejected"]),
        ({"prompt": "In German: house", "completion": "Haus"}, T5, ["input", "target"]),
        ({"text": "Owls hunt."}, BERT, ["row"]),
        ({"input_ids": [15496, 995]}, GPT2, ["row"]),
    ],
)
def test_each_sequence_of_a_row_is_shown(show, row, model, names):
    sequences = show([row], 1, "-m", model, "--format", "json").json["sequences"]
    assert [each["name"] for each in sequences] == names
    assert show([row], 1, "-m", model).out.count("\nText\n") == len(names)


def test_the_chosen_side_is_named_rightly_when_it_is_the_shorter(show):
    row = {"prompt": "Sky:", "chosen": " blue", "rejected": " a deep red"}
    chosen, _ = show([row], 1, "-m", GPT2, "--format", "json").json["sequences"]
    assert [token["text"] for token in chosen["tokens"] if token["loss"]] == [" blue", "<|endoftext|>"]


def test_the_findings_are_the_rows_own_duplicates_included(show):
    rows = [{"text": "Owls  hunt."}, {"text": "Bats “hunt”."}, {"text": "Owls  hunt."}]
    findings = show(rows, 3, "--format", "json").json["findings"]
    assert [each["rule"] for each in findings] == ["dataset/duplicate", "whitespace/repeated"]


def test_without_a_model_it_shows_the_fields(show):
    out = show("question,answer\nWho?,Owls.\n", 1, name="data.csv").out
    assert "user: question\n  Who?\n" in out
    assert "Add --model" in out


def test_a_row_that_does_not_parse_is_shown_raw(show):
    out = show('{"text": "Owls."}\n{"text": "Ba\n', 2, "-m", GPT2).out
    assert '{"text": "Ba\n' in out
    assert "error file/invalid-json" in out


def test_a_line_finds_the_record_that_it_is_in(show):
    document = json.dumps([{"text": "Owls."}, {"text": "Bats."}, {"text": "Moths."}], indent=1)
    shown = show(document, 6, "--line", "--format", "json", name="data.json").json
    assert (shown["row"], shown["line"]) == (2, 5)


def test_a_row_in_a_later_chunk_is_found(show):
    rows = [{"text": f"Owl {n} hunts. " + "Bats too. " * 100} for n in range(1, 2501)]
    assert "Owl 2400 hunts." in show(rows, 2400).out


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("data.jsonl:2", "data.jsonl has 1 row."),
        ("data.jsonl:0", "as in data.jsonl:1"),
        ("data.jsonl", "as in data.jsonl:1"),
        ("absent.jsonl:1", "Cannot read absent.jsonl"),
    ],
)
def test_a_place_that_is_not_there_is_an_error(tokcheck, place, message):
    write("data.jsonl", [{"text": "Owls."}])
    result = tokcheck("show", place)
    assert result.status == 2
    assert message in result.err
