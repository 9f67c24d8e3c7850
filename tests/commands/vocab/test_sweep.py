"""`vocab sweep` and `vocab train`."""

import json
import math
import random
import statistics
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import GPT2, manual_texts, snapshot, text_rows, write
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer

from tokcheck.analysis.vocab.corpus import Sampler, Sampling, Snippet, texts_in, total_size
from tokcheck.analysis.vocab.counting import count_by_word
from tokcheck.analysis.vocab.domains import DOMAINS
from tokcheck.analysis.vocab.merges import MergeHistory
from tokcheck.analysis.vocab.sizing import Score, grid, paper_rule, recommend
from tokcheck.analysis.vocab.training import train_plain_bpe

_random = random.Random(0)
GENOME = "".join(_random.choices("ACGT", k=60_000))
FRAGMENTS = ["C", "CC", "c1ccccc1", "C(=O)O", "N", "Cl", "C#N", "[N+](=O)[O-]", "O", "S(=O)(=O)", "(C)"]
MOLECULES = ["".join(_random.choices(FRAGMENTS, k=_random.randint(3, 12))) for _ in range(1500)]
TEXTS = {"text": manual_texts(), "dna": [GENOME], "smiles": MOLECULES}

# The R² tables of He, Zeng and Jiang (EMNLP 2025), by thousands of tokens.
PAPER = {
    "text": (
        "2 5 10 20 25 27.5 30 32.5 35 37.5 40 50",
        "6939 7735 8340 8911 9119 9198 9372 9344 9397 9408 9425 9414",
    ),
    "dna": (
        ".5 1 2 2.5 3 3.5 4 4.5 5 6 7 8 10",
        "9294 9541 9604 9646 9676 9696 9727 9730 9734 9736 9744 9739 9742",
    ),
    "smiles": (".5 1 1.5 2 2.5 3 3.5 4 5 8", "9201 9643 9659 9677 9687 9741 9735 9749 9751 9746"),
}


def paper_curve(domain):
    return [
        (round(float(size) * 1000), int(r2) / 1e4)
        for size, r2 in zip(*map(str.split, PAPER[domain]), strict=True)
    ]


def scores(curve, medians=None):
    medians = medians or [100] * len(curve)
    return [
        Score(size, r2, -1, 4, 0, 0, median, size, size / 1e5, 1)
        for (size, r2), median in zip(curve, medians, strict=True)
    ]


@pytest.fixture
def sweep(tokcheck):
    def call(texts, *flags):
        return tokcheck(
            "vocab", "sweep", write("data.jsonl", text_rows(texts)), *flags, "--format", "json"
        ).json

    return call


def trained_apart(texts, domain, size):
    tokenizer = Tokenizer(models.BPE())
    is_text = domain == "text"
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False) if is_text else None
    alphabet = pre_tokenizers.ByteLevel.alphabet() if is_text else []
    trainer = trainers.BpeTrainer(
        vocab_size=size, min_frequency=2, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


@pytest.mark.parametrize("domain", TEXTS)
def test_the_sweep_equals_training_each_size_apart(sweep, domain):
    sampler = Sampler(DOMAINS[domain].sampling)
    sampler.add([[text] for text in TEXTS[domain]], is_held_out=False)
    corpus = sampler.corpus().holding_out(0.05)
    learning, held_out = texts_in(corpus.learning), texts_in(corpus.held_out)
    report = sweep(TEXTS[domain], "--domain", domain, "--sizes", "300,450,600")
    assert [each["size"] for each in report["sizes"]] == [300, 450, 600]
    for score in report["sizes"]:
        tokenizer = trained_apart(learning, domain, score["size"])
        counts = sorted(Counter(id for each in tokenizer.encode_batch(learning) for id in each.ids).values())[
            ::-1
        ]
        logs = [math.log(rank) for rank in range(1, len(counts) + 1)], list(map(math.log, counts))
        expected = {
            "r2": statistics.correlation(*logs) ** 2,
            "slope": statistics.linear_regression(*logs).slope,
            "bytes_per_token": len("".join(held_out).encode())
            / sum(map(len, tokenizer.encode_batch(held_out))),
            "rare_share": 1 - sum(each >= 10 for each in counts) / score["size"],
            "median_count": statistics.median(counts),
        }
        assert {key: score[key] for key in expected} == pytest.approx(expected, rel=1e-9)


def counter_for(texts):
    return lambda tokenizer: np.bincount([id for each in tokenizer.encode_batch(texts) for id in each.ids])


@given(
    st.lists(st.text("ACG", min_size=1, max_size=30), min_size=1, max_size=8),
    st.text("ACGX", min_size=1, max_size=30),
)
def test_undoing_merges_equals_encoding_again(texts, other):
    texts = [*texts, "ACG"]
    history = MergeHistory(train_plain_bpe(texts, DOMAINS["dna"], 40))
    for size, counts, unknown in history.counts_at(
        range(history.alphabet, history.largest + 1), counter_for([other])
    ):
        tokenizer = trained_apart(texts, "dna", size)
        ids = [id for part in other.split("X") for id in tokenizer.encode(part).ids]
        assert (counts.tolist(), unknown) == (np.bincount(ids, minlength=size).tolist(), other.count("X"))


@given(st.lists(st.text("ab's1. \n\t\x1c\u00a0\u2028猫", min_size=1, max_size=20), min_size=1, max_size=5))
def test_counting_by_word_equals_encoding_whole_texts(texts):
    tokenizer, passages = train_plain_bpe(texts * 2, DOMAINS["text"], 400), [Snippet(0, texts, 1)]
    assert count_by_word(tokenizer, passages, int).tolist() == counter_for(texts)(tokenizer).tolist()


def test_two_merges_that_make_one_token_are_not_undone():
    vocabulary = {token: id for id, token in enumerate(["a", "b", "c", "bc", "ab", "abc", "cc"])}
    merges = [("b", "c"), ("a", "b"), ("ab", "c"), ("a", "bc"), ("c", "c")]
    history = MergeHistory(Tokenizer(models.BPE(vocabulary, merges)))
    found = {size: counts.tolist() for size, counts, _ in history.counts_at([7, 5], counter_for(["abc"]))}
    assert found == {7: [0, 0, 0, 0, 0, 1, 0], 5: [1, 0, 0, 1, 0]}


@pytest.mark.parametrize(
    ("domain", "fitted", "default", "fit_size"),
    [("text", 30_000, 40_000, 30_000), ("dna", 4000, 4000, 2500), ("smiles", 3000, 3000, 1500)],
)
def test_the_rules_on_the_papers_tables(domain, fitted, default, fit_size):
    curve = paper_curve(domain)
    assert paper_rule(curve, 0.003, 2).size == fitted
    assert paper_rule(curve, 0.001, 2).size == default
    assert (paper_rule(curve, 0.001, 2).stopped_at is None) == (domain == "text")
    assert recommend(scores(curve), False, None).fit_size == fit_size


CURVE = [(1000, 0.8), (2000, 0.9), (4000, 0.95), (6000, 0.952), (8000, 0.955)]


@pytest.mark.parametrize(
    ("curve", "medians", "ran_out", "cap", "expected"),
    [
        (CURVE, None, True, None, (4000, None)),
        (CURVE, [90, 20, 19, 9, 2], False, None, (2000, "corpus size")),
        (CURVE, [19, 9, 5, 3, 2], True, None, (None, "corpus size")),
        (CURVE[:4], None, True, None, (4000, "corpus size")),
        (CURVE[:4], None, False, None, (4000, "largest size")),
        (CURVE, None, False, 0.04, (4000, None)),
        (CURVE, None, False, 0.039, (2000, "embedding share")),
        (CURVE, None, False, 0.001, (None, "embedding share")),
    ],
)
def test_what_limits_a_recommendation(curve, medians, ran_out, cap, expected):
    found = recommend(scores(curve, medians), ran_out, cap)
    assert (found.size, found.limited_by) == expected


def test_the_grid():
    assert grid(500, 4000) == [500, 710, 1000, 1400, 2000, 2800, 4000]
    assert grid(500, 256_000)[-3:] == [128_000, 181_000, 256_000]


def test_the_compute_trade_off_and_its_cap(sweep):
    flags = "--sizes", "300,600,1200", "--hidden-size", 100, "--params", "1M"
    small, _, large = sweep(manual_texts(), *flags, "--untied")["sizes"]
    assert (large["embedding_parameters"], large["embedding_share"]) == (240_000, 240_000 / 1_240_000)
    tokens = small["bytes_per_token"] / large["bytes_per_token"]
    assert (small["relative_flops"], large["relative_flops"]) == pytest.approx((1, tokens * 1.12 / 1.03))
    capped = sweep(manual_texts(), *flags, "--max-embedding-share", "6%")
    assert (capped["recommended"], capped["limited_by"]) == (600, "embedding share")


def test_a_small_corpus_is_said_to_be_too_small(tokcheck):
    data = write("data.jsonl", text_rows(manual_texts()[:5]))
    out = " ".join(tokcheck("vocab", "sweep", data, "--sizes", "300,32k").out.split())
    for words in (
        "too small to tell",
        "cannot reach 32,000",
        "too short to hold any out",
        "A pretrained model must keep its tokenizer",
    ):
        assert words in out
    result = tokcheck("vocab", "train", data, "-o", "out")
    assert (result.status, Path("out").exists()) == (2, False)
    assert "too small to tell" in result.err


def test_a_character_that_was_never_seen_is_unknown(sweep):
    rows = [molecule + chr(0x4E00 + at) for at, molecule in enumerate(MOLECULES[:200])]
    (score,) = sweep(rows, "--domain", "smiles", "--sizes", 300)["sizes"]
    assert 0.05 < score["unknown_rate"] < 0.5


def test_the_domain_and_its_column_are_found_and_the_configs_model_is_not_loaded(tokcheck):
    write("tokcheck.toml", 'model = "./nowhere"')
    write("a.csv", "id,SMILES,active\n" + "".join(f"{n},{each},0\n" for n, each in enumerate(MOLECULES)))
    write("b.fasta", f">one\n{GENOME.lower()}\n")
    for name, domain, size in (
        ("a.csv", "smiles", sum(map(len, MOLECULES))),
        ("b.fasta", "dna", len(GENOME)),
    ):
        report = tokcheck("vocab", "sweep", name, "--sizes", 200, "--format", "json").json
        assert (report["domain"], report["summary"]["text_bytes"]) == (domain, size)
    mapped = tokcheck("vocab", "sweep", "a.csv", "--text", "SMILES", "--sizes", 200, "--format", "json")
    assert mapped.json["domain"] == "smiles"


def test_overlapping_kmers_are_read_as_their_sequence(sweep):
    pieces = [GENOME[at : at + 100] for at in range(0, 20_000, 100)]
    kmers = [" ".join(each[at : at + 6] for at in range(95)) for each in pieces]
    assert sweep(kmers, "--sizes", "100,200") == sweep(pieces, "--sizes", "100,200")


def test_the_plot(tokcheck):
    data = write("data.jsonl", text_rows(manual_texts()))
    result = tokcheck("vocab", "sweep", data, "--plot", "plots/zipf.svg")
    assert "# recommended" in result.out
    assert ElementTree.parse("plots/zipf.svg").getroot().tag.endswith("svg")
    assert "Frequency by rank" in Path("plots/zipf.svg").read_text(encoding="utf-8")
    tokcheck("vocab", "sweep", data, "--sizes", 300, "--plot", "zipf.png")
    assert Path("zipf.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("sweep --sizes 4000,many", "--sizes cannot have 'many'"),
        ("sweep --sizes 100", "alphabet alone takes 256"),
        ("sweep --domain dna", "The text is not DNA"),
        ("sweep --domain smiles", "The text is not SMILES"),
        ("sweep --domain smile", 'Did you mean "smiles"?'),
        ("sweep --params lots", "such as 135M"),
        ("sweep --max-embedding-share 20", "such as 20% or 0.2"),
        ("sweep --plot zipf.gif", ".png, .svg, .pdf"),
        ("train -o out --size 100", "alone take 261"),
        ("train -o out --size 100 --algorithm unigram", "too small"),
        ("train -o out --size 500 --special context", "is not a marker"),
        ("train -o out --size 500 --special (e.g.)", "already occurs in the text"),
        ("train -o . --size 500", "would replace the input"),
    ],
)
def test_faulty_options(tokcheck, arguments, words):
    data = write("data.jsonl", text_rows([*manual_texts()[:50], "(e.g.)"]))
    before = snapshot()
    result = tokcheck("vocab", *arguments.split(), data)
    assert (result.status, snapshot()) == (2, before)
    assert words in result.err


@pytest.mark.parametrize("algorithm", ["bpe", "unigram", "wordpiece"])
@pytest.mark.parametrize("domain", TEXTS)
def test_auto_tokenizer_loads_what_is_trained(tokcheck, domain, algorithm):
    texts = {"text": manual_texts()[:300], "dna": [GENOME[:8000]], "smiles": MOLECULES[:300]}[domain]
    size = 600 if domain == "text" else 200
    flags = "--domain", domain, "--algorithm", algorithm, "--size", size, "--special", "<|task|>"
    result = tokcheck("vocab", "train", write("data.jsonl", text_rows(texts)), "-o", "out", *flags)
    assert result.status == 0, result.err
    tokenizer = AutoTokenizer.from_pretrained("out")
    assert len(tokenizer) == size
    assert (
        json.loads(Path("out/tokenizer.json").read_text(encoding="utf-8"))["model"]["type"].lower()
        == algorithm
    )
    assert tokenizer.tokenize("<|task|>") == ["<|task|>"]
    assert len(tokenizer.all_special_ids) == 6
    sample = {
        "text": "The class of an object",
        "dna": f"{GENOME[-700:]}NRA",
        "smiles": "N#C[C@H](Br)c1ccccc1" * 20,
    }[domain]
    if domain == "text" and algorithm != "wordpiece":
        sample += "\n\t🦉  猫 "
    ids = tokenizer(sample).input_ids
    assert tokenizer.decode(ids, skip_special_tokens=True) == sample
    assert len(ids) < len(sample.encode())
    assert (ids[0] == tokenizer.cls_token_id) == (algorithm == "wordpiece")
    assert tokenizer([sample, sample[:3]], padding=True).input_ids[1][-1] == tokenizer.pad_token_id
    assert domain != "dna" or tokenizer(sample.lower()).input_ids == ids
    assert tokcheck("lint", "data.jsonl", "-m", "./out", "--max-length", 10_000).status == 0


def test_auto_takes_the_sweeps_size(tokcheck, sweep):
    size = sweep(manual_texts())["recommended"]
    assert tokcheck("vocab", "train", "data.jsonl", "-o", "out", "--format", "json").json["size"] == size
    assert len(AutoTokenizer.from_pretrained("out")) == size


def test_only_a_tokenizer_that_tokcheck_wrote_is_replaced(tokcheck):
    train = "vocab", "train", write("data.jsonl", text_rows(manual_texts()[:50])), "--size", 300, "-o"
    assert tokcheck(*train, "out").status == 0
    assert "add --overwrite" in tokcheck(*train, "out").err
    assert tokcheck(*train, "out", "--overwrite").status == 0
    write("out/notes.txt", "Mine.")
    assert "notes.txt was not written by tokcheck" in tokcheck(*train, "out", "--overwrite").err
    tokcheck("prepare", "data.jsonl", "-m", GPT2, "-o", "prepared")
    assert "did not write it" in tokcheck(*train, "prepared", "--overwrite").err


@given(st.lists(st.text("ab ", min_size=1, max_size=40).filter(str.strip), max_size=60), st.randoms())
def test_a_sample_is_bounded_and_does_not_depend_on_the_order(texts, random):
    def sample(rows):
        sampler = Sampler(Sampling(200 / 1e6))
        sampler.add([[text] for text in rows], is_held_out=False)
        return sampler.corpus()

    corpus = sample(texts)
    assert corpus == sample(random.sample(texts, len(texts)))
    assert total_size(corpus.learning) <= 200
    assert corpus.is_sampled == (sum(map(len, texts)) > 200)
    divided = corpus.holding_out(0.2)
    assert not set(texts_in(divided.learning)) & set(texts_in(divided.held_out))
    assert sorted(texts_in(divided.learning + divided.held_out)) == sorted(texts_in(corpus.learning))


def test_a_long_row_is_cut_before_spaces_and_nothing_is_lost():
    text, sampler = " ".join(manual_texts()), Sampler(Sampling())
    sampler.add([[text]], is_held_out=False)
    passages = sorted(texts_in(sampler.corpus().learning), key=text.index)
    assert "".join(passages) == text
    assert len(passages) > 10
    assert all(each.startswith(" ") for each in passages[1:])
