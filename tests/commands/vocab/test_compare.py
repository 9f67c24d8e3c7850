"""`compare`, against AutoTokenizer and plain arithmetic."""

import math
import statistics
from collections import Counter

import numpy as np
import pytest
from helpers import (
    BERT,
    GPT2,
    INSTRUCT,
    T5,
    auto_tokenizer,
    chat,
    in_process_of_its_own,
    manual_texts,
    text_rows,
    write,
)

from tokcheck.analysis.vocab.zipf import renyi_efficiency, zipf_fit


@pytest.fixture
def compare(tokcheck):
    def call(data, names, *flags):
        models = [each for name in names for each in ("-m", name)]
        report = tokcheck("compare", write("data.jsonl", data), *models, *flags, "--format", "json").json
        return {each["name"]: each for each in report["tokenizers"]}

    return call


def test_each_figure_equals_one_worked_out_apart(compare):
    texts = manual_texts()[:200]
    found = compare(text_rows(texts), [GPT2, BERT, T5])
    pieces = {
        name: [id for text in texts for id in auto_tokenizer(name).encode(text, add_special_tokens=False)]
        for name in (GPT2, BERT, T5)
    }
    pieces |= {"word-level": " ".join(texts).split(), "character-level": list("".join(texts))}
    assert list(found) == list(pieces)
    for name, tokens in pieces.items():
        counts = sorted(Counter(tokens).values(), reverse=True)
        logs = [math.log(rank) for rank in range(1, len(counts) + 1)], list(map(math.log, counts))
        entropy = math.log(sum((each / len(tokens)) ** 2.5 for each in counts)) / -1.5
        expected = {
            "text_tokens": len(tokens),
            "tokens_per_word": len(tokens) / len(pieces["word-level"]),
            "relative_cost": len(tokens) / len(pieces[GPT2]),
            "vocabulary_used": len(counts),
            "r2": statistics.correlation(*logs) ** 2,
            "renyi_efficiency": entropy / math.log(len(counts)),
        }
        assert {key: found[name][key] for key in expected} == pytest.approx(expected)


def test_rows_that_fit_are_rendered_where_there_is_a_template(compare):
    rows = [chat("Ping?", "Pong."), chat("Ping?", "owl " * 600), chat("Ping?", "owl " * 2000)]
    found = compare(rows, [INSTRUCT, GPT2, BERT])
    fitting = [
        (found[name]["rows_that_fit"], found[name]["rows_not_rendered"]) for name in (INSTRUCT, GPT2, BERT)
    ]
    assert fitting == [(3, 0), (2, 3), (1, 3)]
    length = len(auto_tokenizer(INSTRUCT).apply_chat_template(rows[0]["messages"], return_dict=False))
    for limit, expected in ((length, 1), (length - 1, 0)):
        assert compare(rows, [INSTRUCT], "--max-length", limit)[INSTRUCT]["rows_that_fit"] == expected


def test_unknown_and_lost_characters_are_counted_and_named(compare, tokcheck):
    found = compare(text_rows(["Let {x} be x² and {y}."]), [T5, GPT2])
    figures = ("unknown_characters", "unknown_examples", "lost_characters", "lost_examples")
    assert [found[T5][key] for key in figures] == [4, ["{", "}"], 1, ["²"]]
    assert [found[GPT2][key] for key in figures] == [0, [], 0, []]
    out = tokcheck("compare", "data.jsonl", "-m", T5, "-m", GPT2).out
    assert 't5-small: 4 unknown tokens, mostly for "{", "}"; it loses or changes "²".' in out


def test_the_configs_tokenizer_does_not_stand_in_for_the_models(compare):
    write("tokcheck.toml", f'model = "{INSTRUCT}"\ntokenizer = "{BERT}"\nrevision = "none"')
    assert compare(text_rows(["Owls hunt."]), [GPT2])[GPT2]["vocabulary_size"] == 50257


def test_a_pipe_serves_every_model():
    result = in_process_of_its_own(
        "compare", "-", "-m", GPT2, "-m", BERT, input='{"text": "Xylotrim helps"}\n'
    )
    sizes = [len(auto_tokenizer(name).tokenize("Xylotrim helps")) for name in (GPT2, BERT)]
    assert ["In", "the", "text", "alone", *map(str, sizes), "2", "14"] in map(
        str.split, result.stdout.splitlines()
    )


def test_it_needs_a_model(tokcheck):
    result = tokcheck("compare", write("data.jsonl", text_rows(["Owls"])))
    assert result.status == 2
    assert "Name the models" in result.err


def test_an_exact_power_law_and_an_even_spread():
    fit = zipf_fit(np.array([0, *(720720 // rank for rank in range(16, 0, -1))]))
    assert (fit.r2, fit.slope, math.exp(fit.intercept)) == pytest.approx((1, -1, 720720))
    assert zipf_fit(np.array([3, 3, 0, 3])) is None
    assert renyi_efficiency(np.array([3, 3, 0, 3])) == pytest.approx(1)
