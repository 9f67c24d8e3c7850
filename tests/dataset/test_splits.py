"""Held-out data never joins the training data unasked."""

import io
import json
from pathlib import Path

import openpyxl
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, load_from_disk
from helpers import GPT2, chat, read_lines, text_rows, write

from tokcheck.io.sources.split_names import split_name

TRAIN, TEST = ["Owls hunt.", "Bats fly.", "Moles dig."], ["Cats nap.", "Dogs bark."]
APART = {"train": TRAIN, "test": TEST}


def workbook(sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, texts in sheets.items():
        sheet = book.create_sheet(name)
        for text in ("text", *texts):
            sheet.append([text])
    book.save(saved)
    return write("data.xlsx", saved.getvalue())


def document(parts, wrap=lambda rows: rows):
    return write("data.json", json.dumps({name: wrap(text_rows(texts)) for name, texts in parts.items()}))


def files(pattern, folder=None):
    def save(parts):
        paths = [write(pattern.format(name), text_rows(texts)) for name, texts in parts.items()]
        return folder or " ".join(map(str, paths))

    return save


def column(place):
    def save(parts):
        return write("data.jsonl", [{"text": text, **place(name)} for name in parts for text in parts[name]])

    return save


LAYOUTS = {
    "lists": document,
    "wrapped lists": lambda parts: document(parts, lambda rows: {"version": 2, "data": rows}),
    "keyed rows": lambda parts: document(parts, lambda rows: {f"id{n}": row for n, row in enumerate(rows)}),
    "sheets": workbook,
    "titled sheets": lambda parts: workbook({f"{name.title()} set": parts[name] for name in parts}),
    "folders": files("data/{}/en/rows.jsonl", "data"),
    "a glob": files("data/{}/rows.jsonl", "data/**/*.jsonl"),
    "shards": files("data/{}-00000-of-00001-a09b74.jsonl", "data"),
    "named files": files("{}.jsonl"),
    "paired names": files("data/gsm8k_{}.jsonl", "data"),
    "a column": column(lambda name: {"Split": name}),
    "named folders": lambda parts: files("data/{}/en/rows.jsonl")(parts),
    "endings": files("data.{}"),
    "lists by language": lambda parts: write(
        "data.json", json.dumps({"en": {name: text_rows(parts[name]) for name in parts}, "fr": {"train": []}})
    ),
    "lists at two depths": lambda parts: write(
        "data.json",
        json.dumps(
            {
                "train": text_rows(parts["train"]),
                "test": {"easy": text_rows(parts["test"][:1]), "hard": text_rows(parts["test"][1:])},
            }
        ),
    ),
    "Chinese sheets": lambda parts: workbook({"训练集": parts["train"], "测试集": parts["test"]}),
    "a column of longer names": column(lambda name: {"split": f"{name}_sft"}),
    "a column of another name": column(lambda name: {"ml_use": name}),
    "a flag": column(lambda name: {"is_test": name == "test"}),
    "a nested column": column(lambda name: {"extra_info": {"split": name.upper()}}),
}


@pytest.fixture
def prepared(tokcheck):
    def call(paths, *flags):
        result = tokcheck("prepare", *str(paths).split(), "-o", "out", "--overwrite", *flags)
        assert result.status == 0, result.out + result.err
        dataset = load_from_disk("out", keep_in_memory=True)
        if isinstance(dataset, Dataset):
            return sorted(dataset["text"])
        return {name: list(split["text"]) for name, split in dataset.items()}

    return call


@pytest.mark.parametrize("save", LAYOUTS.values(), ids=LAYOUTS)
def test_named_splits_stay_apart_and_a_shared_row_leaves_train(prepared, save):
    paths = save({"train": TRAIN + TEST[:1], "test": TEST})
    assert prepared(paths) == APART
    assert prepared(paths, "--merge-splits") == sorted(TRAIN + TEST)


@pytest.mark.parametrize(
    "name", ["lists", "wrapped lists", "keyed rows", "lists at two depths", "sheets", "folders"]
)
def test_split_picks_one(prepared, name):
    assert prepared(LAYOUTS[name](APART), "--split", "test") == sorted(TEST)


@pytest.mark.parametrize("name", ["lists", "sheets", "named files", "a column"])
def test_only_training_rows_are_priced_and_a_new_split_is_refused(tokcheck, name):
    paths = str(LAYOUTS[name](APART)).split()
    report = tokcheck("prepare", *paths, "-m", GPT2, "-o", "out", "--format", "json").json
    assert report["summary"]["cost"]["billed_tokens"] == sum(load_from_disk("out")["train"]["length"])
    refused = tokcheck("prepare", *paths, "-o", "anew", "--test-size", 1)
    assert (refused.status > 0, "--merge-splits" in refused.out + refused.err) == (True, True)


@pytest.mark.parametrize(
    ("save", "held_out"),
    [
        (lambda: document({"examples": TRAIN, "held_out": TEST}), "data.json[held_out]"),
        (lambda: workbook({"Sales": TRAIN, "Dev": TEST}), "data.xlsx[Dev]"),
        (
            lambda: workbook({"Sales": TRAIN[:1], "Training": TRAIN[1:], "Development": TEST}),
            "data.xlsx[Development]",
        ),
        (lambda: files("{}.jsonl")({"train": TRAIN, "test_from_train": TEST}), "test_from_train.jsonl"),
        (lambda: files("{}.jsonl")({"data": TRAIN, "test": TEST}), "test.jsonl"),
        (lambda: files("d/{}.jsonl", "d")({"train": TRAIN, "evalSet_v2": TEST}), "d/evalSet_v2.jsonl"),
    ],
)
def test_what_may_be_held_out_is_refused_with_the_flags_that_settle_it(tokcheck, prepared, save, held_out):
    paths = str(save())
    result = tokcheck("prepare", *paths.split(), "-o", "out")
    assert (result.status, Path("out").exists()) == (2, False)
    assert all(each in result.err for each in (held_out, "--eval", "--merge-splits"))
    assert prepared(paths, "--eval", held_out) == sorted(TRAIN)
    assert prepared(paths, "--merge-splits") == sorted(TRAIN + TEST)


def test_rows_marked_as_test_among_unmarked_ones_are_refused(tokcheck):
    result = tokcheck("prepare", LAYOUTS["a column"]({"": TRAIN, "test": TEST}), "-o", "out")
    assert (result.status, "a column marks rows as test" in result.out) == (1, True)
    write(
        "data.jsonl",
        [{"question": text, "answer": "So.", "split": "test" * (text in TEST)} for text in TRAIN + TEST],
    )
    assert "needs `tokcheck prepare`" in tokcheck("lint", "data.jsonl").out


def test_a_folder_outranks_the_subjects_of_its_files(prepared):
    (
        write("data/train/unit_tests.jsonl", text_rows(TRAIN)),
        write("data/test/train_times.jsonl", text_rows(TEST)),
    )
    assert prepared("data") == APART


def test_a_column_of_classes_names_splits_too(prepared):
    rows = [{"text": text, "split": int(text in TEST)} for text in TRAIN + TEST]
    Dataset.from_list(rows).cast_column("split", ClassLabel(names=["train", "test"])).save_to_disk("saved")
    assert prepared("saved") == APART


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("system", [[], [{"role": "system", "content": "Be brief."}]])
def test_a_prompt_of_the_test_split_leaves_train(tokcheck, by_column, system):
    parts = {
        "train": [chat(f"Who is owl {n}?", "A bird.") for n in range(4)],
        "test": [{"messages": system + chat("Who is owl 2?", "Hedwig.")["messages"]}],
    }
    for name, rows in parts.items():
        write(
            f"data/{'ab'[name == 'test'] if by_column else name}.jsonl",
            [row | {"split": name} for row in rows] if by_column else rows,
        )
    assert tokcheck("lint", "data", "--format", "json", "--select", "dataset/leakage").found == [
        ("dataset/leakage", 3)
    ]
    tokcheck("prepare", "data", "-o", "out")
    assert list(load_from_disk("out")["train"]["source_row"]) == [1, 2, 4]


def test_fix_removes_the_training_copy_of_a_test_row(tokcheck):
    path = document({"train": TRAIN + TEST[:1], "test": TEST})
    tokcheck("fix", path, "--unsafe")
    assert json.loads(path.read_text()) == {name: text_rows(texts) for name, texts in APART.items()}


@pytest.mark.parametrize(
    "save",
    [
        lambda: files("test/{}.jsonl", "test")({"a": TRAIN, "b": TEST}),
        lambda: files("dev/{}/rows.jsonl")({"a": TRAIN, "b": TEST}),
        lambda: files("{}.jsonl")({"devices": TRAIN, "latest": TEST}),
        lambda: files("{}.jsonl")({"test-1": TRAIN, "test-2": TEST}),
        lambda: files("{}.jsonl")({"train": TRAIN, "more": TEST}),
        lambda: files("{}.jsonl")({"strength_training": TRAIN, "web_development": TEST}),
        lambda: column(lambda name: {"subset": name})({"math": TRAIN, "testing": TEST}),
        lambda: write("data.json", json.dumps({"data": text_rows(TRAIN), "more": {"rows": text_rows(TEST)}})),
        lambda: LAYOUTS["a column"]({"test": TRAIN + TEST}),
        lambda: LAYOUTS["wrapped lists"]({"english": TRAIN, "french": TEST}),
    ],
)
def test_other_data_is_one_dataset(prepared, save):
    assert prepared(save()) == sorted(TRAIN + TEST)


def test_a_file_beside_a_saved_dataset_joins_its_training_split(prepared):
    splits = {"test_sft": TEST, "train_sft": TRAIN[:2]}
    DatasetDict({name: Dataset.from_list(text_rows(splits[name])) for name in splits}).save_to_disk("saved")
    write("more.jsonl", text_rows(TRAIN[2:]))
    assert list(prepared("saved more.jsonl").items()) == [("train_sft", TRAIN), ("test_sft", TEST)]


def test_a_prepared_folder_keeps_its_splits_and_evaluates_on_validation(tokcheck, prepared):
    source = document({"test": TEST[:1], "validation": TEST[1:], "train": TRAIN})
    out = tokcheck("prepare", source, "-m", GPT2, "-o", "first", "--output-format", "jsonl").out
    assert 'train_dataset=dataset["train"]' in out
    assert 'eval_dataset=dataset["validation"]' in out
    assert [row["text"] for row in read_lines("first/test.jsonl")] == TEST[:1]
    assert prepared("first", "--text", "text")["train"] == TRAIN


def test_fix_rewrites_every_split_of_a_file(tokcheck):
    path = document({"train": ["Owls  hunt at night."], "test": ["Cats  nap in the sun."]})
    assert tokcheck("fix", path).status == 0
    assert "  " not in path.read_text()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("training_data", ("train", ())),
        ("testSet", ("test", ())),
        ("Held-out", ("holdout", ())),
        ("dev2", ("dev", ())),
        ("math.val", ("val", ("math",))),
        *((name, None) for name in ("devices", "values", "contest", "constraints", "medieval")),
    ],
)
def test_split_names(name, expected):
    assert (split_name(name) and split_name(name)[:2]) == expected
