"""Tagging: CoNLL files, and labels aligned to subwords as transformers' recipe aligns them."""

from functools import cache
from pathlib import Path

import pytest
from helpers import BERT, REUSES_FIXTURES, ROBERTA, auto_tokenizer, write
from hypothesis import given, settings
from hypothesis import strategies as st

SENTENCES = [(["Ada", "Lovelace", "#", '"'], ["B-PER", "I-PER", "O", "O"]), (["In", "Ulm"], ["O", "B-LOC"])]
WORDS = ["Ada", "unbelievably", "don't", "U.S.", "\u200b", "你好", "🦉", "café", "3.14", "“", "#"]


def sentence(words, tags):
    return {"tokens": words.split(), "ner_tags": tags.split()}


def as_conll(line, gap="\n", before=""):
    blocks = (
        "".join(line(at, *pair) for at, pair in enumerate(zip(*each, strict=True), 1)) for each in SENTENCES
    )
    return gap.join(before + block for block in blocks)


def tags_of(dataset):
    names = dataset.features["ner_tags"].feature.names
    return [(row["tokens"], [names[each] for each in row["ner_tags"]]) for row in dataset]


@cache
def for_words(model):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(model, add_prefix_space=True)


@pytest.mark.parametrize("model", [BERT, ROBERTA])
@settings(REUSES_FIXTURES, max_examples=12)
@given(st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(["O", "B-X", "B-Y"])), max_size=12))
def test_each_words_first_token_has_its_tag(prepare, model, pairs):
    words, tags = zip(("Well", "O"), *pairs, strict=True)
    (row,), _, _ = prepare([{"tokens": words, "ner_tags": tags}], "-m", model, "--ignore", "token")
    encoded = for_words(model)(list(words), is_split_into_words=True)
    owners = encoded.word_ids()
    firsts = [None if at and owner == owners[at - 1] else owner for at, owner in enumerate(owners)]
    assert (row["tokens"], row["input_ids"]) == (list(words), encoded["input_ids"])
    assert row["labels"] == [-100 if each is None else row["ner_tags"][each] for each in firsts]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.conll", as_conll(lambda at, word, tag: f"{word} {tag}\n")),
        ("a.txt", as_conll(lambda at, word, tag: f"{word}\t{tag}\r\n", "\r\n\r\n")),
        ("a.tsv", "word\ttag\n" + as_conll(lambda at, word, tag: f"{word}\t{tag}\n", "\t\n")),
        ("eng.train", "-DOCSTART- -X- -X- O\n\n" + as_conll(lambda at, word, tag: f"{word} NN I-NP {tag}\n")),
        ("a.iob2", as_conll(lambda at, word, tag: f"{at}\t{word}\t{tag}\t-\n", before="# sent_id = 1\n")),
    ],
)
def test_conll_as_it_is_saved(prepare, name, text):
    assert tags_of(prepare(text, name=name)[0]) == SENTENCES


def test_flags_that_name_the_columns_take_each_line_for_a_row(lint):
    text = "word\ttag\n" + as_conll(lambda at, word, tag: f"{word}\t{tag}\n")
    assert lint(text, "--prompt", "word", "--answer", "tag", name="a.tsv").json["summary"]["rows"] == 6


def test_a_line_without_its_tag_is_found_by_its_sentence(lint):
    (finding,) = lint("Ada B-PER\nleft O\n\nIn O\nUlm\nnow O\n", name="a.conll").json["findings"][:1]
    assert (finding["rule"], finding["row"], finding["line"]) == ("tags/count", 2, 4)


def test_a_file_in_iob1_is_left_alone(lint):
    rows = [sentence(f"Ada left Ulm{n}", "I-PER O I-LOC") for n in range(3)]
    assert lint(rows, "--ignore", "target").found == []


def test_an_entity_past_the_limit_is_an_error_and_prepare_splits_between_entities(lint, prepare):
    row = sentence("we saw a lot of New York City today", "O O O O O B-LOC I-LOC I-LOC O")
    flags = "-m", BERT, "--max-length", 8, "--ignore", "target"
    assert lint([row], *flags).status == 1
    assert lint([sentence("Ulm is a town that we saw today", "B-LOC O O O O O O O")], *flags).status == 0
    dataset = prepare([row], *flags)[0]
    assert [" ".join(words) for words, _ in tags_of(dataset)] == ["we saw a lot of", "New York City today"]


def test_fix_never_changes_a_word(tokcheck):
    write("a.jsonl", [{"tokens": ["“", "a\u00a0b", " ", "”"], "ner_tags": ["O", "B-X", "O", "O"]}])
    before = Path("a.jsonl").read_bytes()
    tokcheck("fix", "a.jsonl", "--unsafe")
    assert Path("a.jsonl").read_bytes() == before


@pytest.mark.parametrize(
    "entities",
    [
        {"entities": [{"start": 14, "end": 18, "label": "LOC"}, {"start": 0, "end": 8, "label": "PER"}]},
        {"spans": [{"start_offset": 0, "end_offset": 9, "type": "PER", "text": "Åda Love"}, [14, 18, "LOC"]]},
        {"label": [[0, 8, "PER"], [14, 18, "LOC"], [14, 18, "LOC"]]},
    ],
)
def test_entity_spans_become_tags(prepare, entities):
    text = "Åda Love 🦉 to Lyon, 北京."
    dataset = prepare([{"text": text, **entities}], "-m", BERT)[0]
    words, tags = "Åda Love 🦉 to Lyon , 北 京 .", "B-PER I-PER O O B-LOC O O O O"
    assert (tags_of(dataset), dataset[0]["text"]) == ([(words.split(), tags.split())], text)
    assert dataset[0]["input_ids"] == auto_tokenizer(BERT)(text)["input_ids"]


@pytest.mark.parametrize(
    ("span", "words"),
    [
        ([6, 11, "LOC"], "text of 10 characters"),
        ([3, 8, "LOC"], "overlaps"),
        ({"start": 7, "end": 10, "label": "LOC", "text": "Lyon"}, 'select "yon" instead of "Lyon"'),
    ],
)
def test_a_span_that_no_words_can_have(lint, span, words):
    rows = [{"text": "Visit Lyon", "entities": [[0, 5, "ACT"], span]}, {"text": "Stay", "entities": []}]
    (finding,) = lint(rows).json["findings"]
    assert (finding["rule"], finding["field"], words in finding["message"]) == (
        "tags/invalid-span",
        "entities[1]",
        True,
    )


@pytest.mark.parametrize("later", ["", "Sentence: {}"])
def test_a_table_with_a_row_for_each_word(prepare, later):
    lines = ["Sentence #,Word,POS,Tag"]
    for number, (words, tags) in enumerate(SENTENCES):
        for at, (word, tag) in enumerate(zip(words, tags, strict=True)):
            quoted = word.replace('"', '""')
            lines.append(f'{(later if at else "Sentence: {}").format(number)},"{quoted}",NN,{tag}')
    assert tags_of(prepare("\n".join(lines), name="a.csv")[0]) == SENTENCES


def test_rows_of_one_word_are_not_taken_for_sentences(lint):
    flags = "--task", "tagging", "--text", "w", "--label", "t"
    (finding,) = lint("w,t\nAda,B-PER\nleft,O\n", *flags, name="a.csv").json["findings"]
    assert "each row has one word" in finding["message"]


def test_a_numbered_table_of_ten_columns_is_not_conllu(lint):
    header = "index genre filename year old_index source1 source2 sentence1 sentence2 score".split()
    rows = [[str(n), "news", "a", "2012", "1", "none", "none", f"A {n}.", "B.", "1.4"] for n in range(9)]
    report = lint("\n".join(map("\t".join, [header, *rows])), name="a.tsv").json["summary"]
    assert (report["task"], report["rows"]) == ("embedding", 9)
    lines = "1 Hi hi INTJ UH _ 0 root _ _", "2 you you PRON PRP _ 1 vocative _ _"
    words = "# text = Hi you\n" + "\n".join(lines).replace(" ", "\t")
    assert lint(words, name="a.txt").json["summary"]["classes"] == {"INTJ": 1, "PRON": 1}


def test_the_other_columns_of_a_split_row_stay_with_their_words(prepare):
    row = sentence("a b c d e f g h", "O O O O O O O B-X") | {"pos_tags": list("ABCDEFGH")}
    dataset = prepare([row], "-m", BERT, "--max-length", 8)[0]
    assert list(map("".join, dataset["pos_tags"])) == ["ABCDEF", "GH"]


def test_a_zero_for_the_o(lint):
    rows = [sentence("Ada left", "B-PER O"), sentence("Bob left", "B-PER 0")]
    assert lint(rows).found == [("tags/invalid-sequence", 2)]
