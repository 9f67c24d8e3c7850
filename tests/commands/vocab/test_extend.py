"""`vocab extend`, with AutoTokenizer as the judge of what it wrote."""

import json
import re
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from helpers import (
    BERT,
    GPT2,
    INSTRUCT,
    ROBERTA,
    T5,
    assistant,
    auto_tokenizer,
    call,
    chat,
    manual_texts,
    read_lines,
    snapshot,
    text_rows,
    user,
    write,
)
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, LlamaTokenizer

from tokcheck.analysis.vocab.extension.candidates import is_recognizable
from tokcheck.commands.vocab import extend as extending
from tokcheck.engine.rules import RULES

LEARNING, UNSEEN = manual_texts()[::2], manual_texts()[1::2]
AWKWARD = [
    "",
    " ",
    "1234 5.67\n\n8",
    "consistently stented",
    "你好 🦉 café",
    "  two  spaces\tand a tab",
    "a,b.c-d",
]
SMALL_SIZE = 3000
PATTERN = "<|context|>{context}<|question|>{question}<|answer|>"
MARKERS = "--special", "<|context|>", "--special", "<|question|>,<|answer|>"


@cache
def _llama_model():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=900, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator(manual_texts(), trainer)
    return json.loads(tokenizer.to_str())["model"]


def base_tokenizer(name):
    """A Llama-style one is written first. It takes a text as one word, and falls back on bytes."""
    if name != "./llama":
        return auto_tokenizer(name)
    model = _llama_model()
    LlamaTokenizer(vocab=model["vocab"], merges=list(map(tuple, model["merges"]))).save_pretrained(name)
    return AutoTokenizer.from_pretrained(name)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """SmolLM2's tokenizer cut to its first tokens, since most of a test's time goes on saving and loading."""
    folder = tmp_path_factory.mktemp("small")
    auto_tokenizer(INSTRUCT).save_pretrained(folder)
    pipeline = json.loads((folder / "tokenizer.json").read_bytes())
    model = pipeline["model"]
    model["vocab"] = {token: id for token, id in model["vocab"].items() if id < SMALL_SIZE}
    model["merges"] = [pair for pair in model["merges"] if "".join(pair) in model["vocab"]]
    write(folder / "tokenizer.json", json.dumps(pipeline))
    return str(folder)


@pytest.fixture
def extend(tokcheck):
    def call(data, name, *flags, output="out"):
        result = tokcheck(
            "vocab", "extend", write("data.jsonl", data), "-m", name, "-o", output, *flags, "--format", "json"
        )
        assert result.status == 0, result.err
        return AutoTokenizer.from_pretrained(output), result.json

    return call


def total(tokenizer, texts):
    return sum(map(len, tokenizer(list(texts), add_special_tokens=False).input_ids))


@pytest.mark.parametrize(
    "name", [INSTRUCT, GPT2, pytest.param(ROBERTA, marks=pytest.mark.slow), BERT, T5, "./llama"]
)
@pytest.mark.slow
def test_an_extension_saves_tokens_and_damages_nothing(extend, tokcheck, name):
    base = base_tokenizer(name)
    extended, report = extend(text_rows(LEARNING), name, "--add", 200)
    assert len(extended) == len(base) + 200
    assert base.get_vocab().items() <= extended.get_vocab().items()
    assert (extended.chat_template, extended.special_tokens_map) == (
        base.chat_template,
        base.special_tokens_map,
    )
    assert extended.added_tokens_decoder == base.added_tokens_decoder

    record = json.loads(Path("out/tokcheck-vocab.json").read_text(encoding="utf-8"))
    pieces = {each["id"]: each["piece_ids"] for each in record["new_tokens"]}
    assert (record["version"], sorted(pieces)) == (1, list(range(len(base), len(extended))))
    for each in record["new_tokens"]:
        assert base.convert_tokens_to_ids(each["pieces"]) == each["piece_ids"]
        assert extended.convert_tokens_to_string([each["token"]]) == base.convert_tokens_to_string(
            each["pieces"]
        )
        assert not any(map(str.isdigit, each["text"]))
    for text in (*UNSEEN, *AWKWARD):
        before, after = base(text).input_ids, extended(text).input_ids
        assert extended.decode(after) == base.decode(before)
        if report["algorithm"] == "bpe":
            assert [old for id in after for old in pieces.get(id, [id])] == before

    unseen = 1 - total(extended, UNSEEN) / total(base, UNSEEN)
    assert unseen > 0.01
    assert report["saving"]["is_held_out"]
    assert report["saving"]["share"] == pytest.approx(unseen, rel=0.3)
    tokcheck("fix", "data.jsonl")  # It learns from the text as `prepare` would write it.
    cleaned = [row["text"] for row in read_lines("data.jsonl")]
    used = Counter(id for ids in extended(cleaned).input_ids for id in ids)
    assert [each["occurrences"] for each in record["new_tokens"]] == [used[id] for id in pieces]
    assert report["rare"] == sum(used[id] < 10 for id in pieces) > 0
    findings = tokcheck(
        "lint",
        "data.jsonl",
        "-m",
        name,
        "--tokenizer",
        "out",
        "--select",
        "tokenizer/mismatch",
        "--format",
        "json",
    ).json["findings"]
    assert [each["severity"] for each in findings] == ["info"]


def test_with_eval_the_saving_is_exactly_that_of_the_result(extend, small, tokcheck):
    held_out = write("test.jsonl", text_rows(UNSEEN))
    extended, report = extend(text_rows(LEARNING), small, "--add", 50, "--eval", held_out)
    tokcheck("fix", held_out)
    cleaned = [row["text"] for row in read_lines(held_out)]
    saving = report["saving"]
    assert (saving["before"], saving["after"]) == (
        total(auto_tokenizer(small), cleaned),
        total(extended, cleaned),
    )


def test_what_each_row_has_alone_saves_nothing_on_held_out_rows(extend):
    base, texts = base_tokenizer("./llama"), [chr(0x4E00 + n) * 12 for n in range(20)]
    extended, report = extend(text_rows(texts), "./llama", "--add", 20)
    assert total(extended, texts) < total(base, texts) / 2
    assert (report["saving"]["share"], report["is_worth_it"]) == (0, False)


@pytest.mark.parametrize("name", [INSTRUCT, GPT2, BERT, T5, "./llama"])
def test_named_terms_become_one_token_and_other_words_keep_theirs(extend, name):
    base = base_tokenizer(name)
    write("glossary.txt", "Xylotrim\nstent\nXylotrimase\nIL-6\nCOVID-19\nheart failure\n")
    extended, report = extend(
        text_rows(["Xylotrim helps. A stent does not."]), name, "--terms", "glossary.txt"
    )
    for text in ("a Xylotrim", "a Xylotrimase", "a stent"):
        assert len(extended.tokenize(text)) == len(base.tokenize("a")) + 1
    assert len(extended.tokenize("Xylotrim")) == 1
    assert extended.decode(extended("consistently").input_ids) == base.decode(base("consistently").input_ids)
    rare, split = report["warnings"]
    assert "Xylotrim" in rare
    assert "heart·failure" in split or name == "./llama"
    assert (len(extended.tokenize("a IL-6")) == len(base.tokenize("a")) + 1) == (name in (T5, "./llama"))
    assert extended.tokenize("in 1919") == base.tokenize("in 1919")


def test_added_tokens_keep_their_ids_through_two_extensions(extend, small):
    base = AutoTokenizer.from_pretrained(small)
    base.add_special_tokens({"pad_token": "<|pad|>"})
    base.add_tokens(["owlish"])
    base.save_pretrained("base")
    once, _ = extend(text_rows(LEARNING), "./base", "--add", 10, "--special", "<|answer|>")
    twice, _ = extend(text_rows(LEARNING), "./out", "--add", 10, "--special", "<|more|>", output="again")
    assert once.convert_tokens_to_ids(["<|pad|>", "owlish", "<|answer|>"]) == [
        SMALL_SIZE + at for at in (0, 1, 12)
    ]
    assert once.get_vocab().items() <= twice.get_vocab().items()
    record = json.loads(Path("again/tokcheck-vocab.json").read_text(encoding="utf-8"))
    assert [each["id"] for each in record["new_tokens"]] == list(range(SMALL_SIZE + 2, SMALL_SIZE + 24))
    assert sorted(twice.get_vocab().values()) == list(range(SMALL_SIZE + 24))
    assert twice.decode(twice("<|answer|>a<|more|><|pad|>").input_ids, skip_special_tokens=True) == "a"


def test_characters_that_were_spelt_in_bytes_become_tokens_and_then_words(extend):
    base, text = base_tokenizer("./llama"), "猫头鹰在夜里"
    extended, report = extend(text_rows(f"{text} {n}" for n in range(30)), "./llama", "--add", 12)
    assert (len(base.tokenize(text)), extended.tokenize(text)) == (19, [f"▁{text}"])
    assert extended.decode(extended(text).input_ids) == base.decode(base(text).input_ids)
    assert [report["new_tokens"][-1]["piece_ids"]] == [base.encode(text, add_special_tokens=False)]


def test_it_says_when_the_data_runs_out_and_when_it_is_not_worth_it(tokcheck, small):
    command = "vocab", "extend", "data.jsonl", "-m", small, "-o", "out", "--overwrite", "--add"
    write("data.jsonl", text_rows(["Take Xylotrim."]))
    out = " ".join(tokcheck(*command, 100).out.split())
    for words in (
        "only 4 tokens to add, of the 100",
        "too rare to train",
        "too few to hold any out",
        "too few rows to tell",
    ):
        assert words in out
    write("data.jsonl", text_rows(LEARNING))
    assert "Extending is not worth it" in tokcheck(*command, 2).out


@pytest.mark.parametrize("name", [INSTRUCT, GPT2])
def test_markers_in_a_pattern_are_taken_as_intended(extend, tokcheck, name):
    rows = [{"context": f"Owl {n} is grey.", "question": "Its colour?", "answer": "Grey."} for n in range(3)]
    mapping = "--prompt", PATTERN, "--answer", "answer"
    extended, report = extend(rows, name, *MARKERS, *mapping)
    pieces = len(auto_tokenizer(name).tokenize("<|context|>"))
    assert report["markers"][0]["tokens_saved"] == 3 * (pieces - 1)
    assert set(auto_tokenizer(name).all_special_tokens) < set(extended.all_special_tokens)

    model = "-m", name, "--tokenizer", "out", "--ignore", "dataset"
    assert tokcheck("lint", "data.jsonl", *model, *mapping, "--fail-on", "warning").status == 0
    assert (
        tokcheck(
            "prepare", "data.jsonl", *model, *mapping, "-o", "prepared", "--output-format", "jsonl"
        ).status
        == 0
    )
    ids = json.loads(Path("prepared/train.jsonl").read_text().splitlines()[0])["input_ids"]
    assert [id for id in ids if id >= len(auto_tokenizer(name))] == [each["id"] for each in report["markers"]]
    assert tokcheck("lint", "prepared", *model, "--fail-on", "warning").status == 0

    write("data.jsonl", [rows[0] | {"question": "Is <|answer|> forged?"}])
    assert ("token/special-in-content", 1) in tokcheck(
        "lint", "data.jsonl", *model, *mapping, "--format", "json"
    ).found


def test_it_warns_of_unknown_text_and_of_a_marker_that_the_pattern_lacks(extend):
    _, report = extend([{"a": "鸮 owl"}], BERT, "--special", "<|c|>", "--text", "<|context|>{a}")
    unknown, unused = report["warnings"]
    assert unknown.startswith("50.0% of the text's tokens are unknown")
    assert unused.endswith("does not write <|c|>.")


def test_the_configs_glossary_is_added_only_when_nothing_else_is_named(extend, small):
    write("tokcheck.toml", 'terms = ["Xylotrim"]')
    for flags, origin in (((), "glossary"), (("--add", 2), "data")):
        _, report = extend(text_rows(LEARNING), small, *flags, "--overwrite")
        assert {each["origin"] for each in report["new_tokens"]} == {origin}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--special", "context"], "as in '<|context|>'"),
        (["--special", "Question:"], "is not a marker"),
        (["--special", "<|a b|>"], "is not a marker"),
        (["--special", "<|seen|>"], "already occurs in the text, first at data.jsonl:2"),
        (["--special", "<|im_end|>"], "already has the token <|im_end|>"),
        (["--special", "<|é|>"], "choose a marker in ASCII"),
        (["--special", "<|task|>", "-m", "openai/whisper-tiny"], "as a timestamp"),
        ([], "Say what to add"),
        (["--terms", "whole.txt"], "There is nothing to add"),
        (["--add", 5, "--resize-model"], "needs torch"),
        (["--add", 5, "-m", "gpt-4.1-mini"], "a hosted service's model"),
    ],
)
def test_refusals_write_nothing(tokcheck, flags, words):
    write("whole.txt", "water\n")
    data = write("data.jsonl", [chat("Ping?", "Pong."), chat("Ping?", "It is<|seen|>here.")])
    before = snapshot()
    result = tokcheck("vocab", "extend", data, "-m", INSTRUCT, "-o", "out", *flags)
    assert (result.status, snapshot()) == (2, before)
    assert words in result.err


def test_the_base_tokenizer_is_never_replaced(extend, small, tokcheck):
    extend(text_rows(LEARNING), small, "--add", 5)
    result = tokcheck("vocab", "extend", "data.jsonl", "-m", "./out", "-o", "out", "--add", 5, "--overwrite")
    assert "would replace the input" in result.err


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda loaded: setattr(loaded, "chat_template", "{{ messages }}"), "the chat template would change"),
        (lambda loaded: setattr(loaded, "eos_token", "<|endoftext|>"), "the special tokens would change"),
        (lambda loaded: loaded.add_tokens(["the"]), "in another way"),
        (
            lambda loaded: setattr(loaded.backend_tokenizer, "model", models.BPE({"a": 0}, [])),
            "no longer have id",
        ),
        (lambda loaded: setattr(loaded.backend_tokenizer, "decoder", None), "decode to other text"),
    ],
)
def test_a_tokenizer_that_does_not_load_as_it_was_saved_is_not_written(
    tokcheck, small, monkeypatch, harm, words
):
    def save_harmed(*arguments, save=extending.save_extended):
        harm(loaded := save(*arguments))
        return loaded

    monkeypatch.setattr(extending, "save_extended", save_harmed)
    result = tokcheck(
        "vocab", "extend", write("data.jsonl", text_rows(LEARNING)), "-m", small, "-o", "out", "--add", 20
    )
    assert (result.status, Path("out").exists()) == (2, False)
    assert words in result.err


def test_nothing_is_learnt_that_training_would_not_see(extend):
    turns = (
        [user(f"Is Xylotrim\u2009safe {n}?"), assistant("", tool_calls=[call({"zanzibarqux": [{"a": "b"}]})])]
        for n in range(30)
    )
    _, report = extend([{"messages": each} for each in turns], GPT2, "--add", 50)
    assert {each["text"].strip() in "Xylotrim" for each in report["new_tokens"]} == {True}


def test_a_folder_with_only_the_tokenizer_is_trained_on_its_base(extend, small, tokcheck):
    extend(text_rows(["Take Xylotrim."] * 20), small, "--add", 2)
    lines = tokcheck("prepare", "data.jsonl", "-m", "out", "--max-length", 64, "-o", "prepared").out
    assert f'AutoModelForCausalLM.from_pretrained("{small}",dtype="float32"' in "".join(lines.split())
    assert 'AutoTokenizer.from_pretrained("out")' in lines


def test_held_out_text_and_the_glossary_are_cleaned_as_the_data_is(extend, small):
    texts = [f"Sjo\u0308gren’s case {n}." for n in range(20)]
    write("glossary.txt", "Sjo\u0308gren"), write("held.jsonl", text_rows(texts))
    _, report = extend(text_rows(texts), small, "--terms", "glossary.txt", "--eval", "held.jsonl")
    assert report["terms"][0]["occurrences"] == 20
    assert report["saving"]["before"] == total(
        auto_tokenizer(small), [f"Sjögren's case {n}." for n in range(20)]
    )


def learned(report):
    return [each["text"] for each in report["new_tokens"]]


def said(tokcheck, texts, name, *flags):
    data = write("data.jsonl", text_rows(texts))
    result = tokcheck("vocab", "extend", data, "-m", name, "-o", "out", "--overwrite", *flags)
    assert result.status == 0, result.err
    return " ".join(result.out.split())


KNEES = [
    f"A unicompartmental or bicompartmental knee (p<.0{n}, +/-{n}%); a tricompartmental one, x={n}."
    for n in range(30)
]


@pytest.mark.parametrize("name", [INSTRUCT, BERT, T5])
def test_only_words_and_their_beginnings_are_learned(extend, name):
    _, report = extend(text_rows(KNEES), name, "--add", 50)
    words = {" unicompartmental", " bicompartmental", " tricompartmental"}
    assert words <= set(learned(report))
    others = [text for text in learned(report) if not any(word.startswith(text) for word in words)]
    # T5 has no token for these letters after a space.
    assert sorted(others) == ([" a", " x"] if name == T5 else [])


def test_steps_are_counted_and_never_listed_among_the_best(tokcheck):
    # The step " cholecyst" stays in use, in words that are too rare to be added.
    endings = [first + second for first in "qxz" for second in "qxzjv"]
    texts = [f"After cholecystectomy {n}." for n in range(30)]
    texts += [f"The cholecyst{ending}." for ending in endings]
    out = said(tokcheck, texts, INSTRUCT, "--add", 3)
    assert "3 learned from the data, including 2 steps" in out
    assert re.findall(r'"(.*?)" \S+·', out) == [" cholecystectomy"]


def test_a_word_that_does_not_fit_gives_way_to_a_shorter_one(extend):
    texts = [f"After cholecystectomy {n}." for n in range(30)] + [f"A resection {n}." for n in range(12)]
    _, report = extend(text_rows(texts), INSTRUCT, "--add", 1)
    assert learned(report) == [" resection"]
    _, report = extend(text_rows(texts[:30]), INSTRUCT, "--add", 1, "--overwrite")
    assert learned(report) == [" chole"]


def test_a_word_is_learned_from_a_few_clauses_where_there_are_no_spaces(extend):
    base_tokenizer("./llama")
    texts = [f"{chr(0x4E00 + n)}猫头鹰{chr(0x5E00 + n)}" for n in range(12)]
    extended, _ = extend(text_rows(texts), "./llama", "--add", 5)
    assert extended.tokenize("猫头鹰")[-1] == "猫头鹰"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (each, True)
            for each in (" stent", "odds", "人工智能", "，", " ±", "```", "\n    ", "می\u200cشود")
        ),
        *((each, False) for each in ("<.", " (+/-", "=$<<", "(odds", "，我们", "\u2009", "我\ufffd")),
    ],
)
def test_what_a_learned_token_may_be(text, expected):
    assert is_recognizable(text) == expected


def test_the_advice_on_rare_tokens_clears_the_warning(tokcheck, small):
    advised = re.search(r"--add (\d+) leaves them out", said(tokcheck, LEARNING, small, "--add", 1500))
    assert "too rare" not in said(tokcheck, LEARNING, small, "--add", advised[1])


def test_nothing_advises_an_extension_that_is_not_worth_it(tokcheck):
    corpus = RULES["vocab/fragmented-corpus"]
    words = re.findall(r"[a-z]{9,}", corpus.failing.data)
    plain = "They said that this was one of the best days that they had had in a long time. "
    texts = [f"{plain}It was the {word}." for word in words] * 2
    out = said(tokcheck, texts, INSTRUCT, "--add", 4)
    assert "Extending is not worth it" in out
    assert f"Keep the tokenizer of {INSTRUCT}" in out
    assert "too rare to train. Wrote" in out
    for tokenizer in ((), ("--tokenizer", "out")):
        flags = "data.jsonl", "-m", INSTRUCT, *tokenizer
        linted = tokcheck("lint", *flags, "--select", "vocab", "--fail-on", "warning")
        assert (linted.status, f"info {corpus.id}" in linted.out) == (0, True)
        assert "extend" not in linted.out + tokcheck("terms", *flags).out
