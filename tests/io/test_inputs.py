"""Folders, globs, pipes, saved datasets and Hub addresses."""

import json
import os
import threading
from pathlib import Path

import pytest
from helpers import INSTRUCT, chat, in_process_of_its_own, text_rows, write
from savers import COMPRESSORS, content, parquet


def texts(*words):
    return [{"text": word} for word in words]


@pytest.fixture
def files_of(tokcheck):
    def call(*arguments):
        result = tokcheck("lint", *arguments, "--format", "json")
        assert result.status == 0, result.out + result.err
        return [(Path(file["path"]).as_posix(), file["rows"]) for file in result.json["files"]]

    return call


def test_a_folder_gives_its_data_and_names_the_rest(tokcheck, files_of):
    write("d/b.jsonl.zst", COMPRESSORS["zst"](content("lines.jsonl", texts("A", "B"))))
    write("d/a b/é.csv", "text\nC\n")
    write("d/one.json", '{\n"text": "D"}')
    write("d/story.md", "E\n")
    others = ["LICENSE.txt", "README.md", "config.json", "plot.png", "run.json", "tokcheck.toml"]
    for name in others:
        write(f"d/{name}", "" if name.endswith("toml") else '{"seed": 1, "text_field": "text"}')
    write("d/.cache/x.jsonl", "broken")
    Path("d/loop").symlink_to(".")
    assert tokcheck("prepare", "d", "-o", "d/out").status == 0

    data = [("d/a b/é.csv", 1), ("d/b.jsonl.zst", 2), ("d/one.json", 1), ("d/story.md", 1)]
    assert files_of("d") == files_of("d/*") == files_of("d", "d/one.json", "d/a b") == data
    passed_over = tokcheck("lint", "d", "--format", "json").json["passed_over"]
    assert sorted(Path(each).name for each in passed_over) == sorted([*others, "loop", "out"])
    assert files_of("d/README.md", "--text", "seed") == [("d/README.md", 1)]


def test_globs(tokcheck, files_of):
    for name in ("d/1.jsonl", "d/e/2.jsonl", "d/3.json", "d/[x].jsonl"):
        write(name, texts(name))
    tokcheck("prepare", "d/3.json", "-o", "d/out")
    assert [path for path, _ in files_of("d/**/*.jsonl")] == ["d/1.jsonl", "d/[x].jsonl", "d/e/2.jsonl"]
    assert files_of("d/[x].jsonl") == [("d/[x].jsonl", 1)]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("absent.jsonl", "No such file"),
        ("d", "no data file is in this folder"),
        ("*.csv", "no data file matches"),
        ("nowhere://bucket/a.jsonl", "Protocol not known"),
        ("memory://absent/a.jsonl", "nothing is there"),
        ("hf://models/a/b", "hf://datasets/ORG/NAME"),
    ],
)
def test_a_path_that_cannot_be_read_fails_and_stops_no_other(tokcheck, path, cause):
    write("d/README.md", "Notes.")
    alone = tokcheck("lint", path)
    assert (alone.status, alone.out) == (2, "")
    assert cause in alone.err

    other = write("other.jsonl", texts("Fine.", ""))
    result = tokcheck("lint", path, other, "--format", "json", "--fail-on", "never")
    assert (result.status, result.found) == (2, [("file/unreadable", None), ("row/empty-answer", 2)])
    assert tokcheck("prepare", path, other, "-o", "out", "--ignore", "file/unreadable").status == 2
    assert not Path("out/tokcheck.json").exists()


@pytest.mark.parametrize(
    "name", ["lines.jsonl", "array.json", "semicolons.csv", "table.parquet", "book.xlsx"]
)
def test_standard_input_in_an_ascii_locale(tmp_path, name):
    rows = [{"question": "Où?", "answer": "Là."}, {"question": "Et?", "answer": ""}]
    with write(tmp_path / "piped", COMPRESSORS["gz"](content(name, rows))).open("rb") as piped:
        environment = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "TMPDIR": str(tmp_path)}
        result = in_process_of_its_own("lint", "-", stdin=piped, environment=environment)
    assert result.returncode == 1
    assert "row/empty-answer" in result.stdout
    assert "2 in <stdin>" in result.stdout
    assert [each.name for each in tmp_path.iterdir()] == ["piped"]


def test_a_named_pipe(files_of):
    os.mkfifo("pipe")
    writer = threading.Thread(target=write, args=("pipe", texts("A", "B")))
    writer.start()
    assert files_of("pipe") == [("pipe", 2)]
    writer.join()


def test_saved_datasets(tokcheck, files_of):
    from datasets import Dataset, DatasetDict, load_from_disk

    splits = {"train": texts("A", "B", "C", "D", " "), "test": texts("E", "F")}
    DatasetDict({name: Dataset.from_list(rows) for name, rows in splits.items()}).save_to_disk(
        "d/saved", num_shards={"train": 3, "test": 1}
    )
    load_from_disk("d/saved/test").map(lambda row: {"n": 1})  # It leaves a cache file beside the shard.
    both = [("d/saved/train", 5), ("d/saved/test", 2)]
    assert files_of("d/saved", "--ignore", "row") == files_of("d", "--ignore", "row") == both
    assert files_of("d/saved", "--split", "test") == files_of("d/saved/test") == both[1:]
    assert tokcheck("lint", "d/saved", "--format", "json").found == [("row/empty-answer", 5)]
    assert "choose from train, test" in tokcheck("lint", "d/saved", "--split", "dev").err
    assert tokcheck("prepare", "d/saved", "-o", "out").status == 0
    assert load_from_disk("out").num_rows == {"train": 4, "test": 2}

    Path("d/saved/train/data-00001-of-00003.arrow").unlink()
    write("d/saved/test/state.json", "{")
    findings = tokcheck("lint", "d/saved", "--format", "json").json["findings"]
    assert "data-00001-of-00003.arrow is missing" in findings[0]["message"]
    assert "state.json" in findings[1]["message"]


def test_a_prepared_folder_is_read_when_it_is_named(tokcheck, prepare):
    _, _, report = prepare([chat("Hi", "Yo"), chat("Hi", "Yo"), chat("Why?", "So.")], "-m", INSTRUCT)
    again = tokcheck("lint", "out", "-m", INSTRUCT, "--format", "json").json
    assert (again["files"][0]["shape"], again["summary"]["rows"], again["findings"]) == (
        "pre-tokenized",
        2,
        [],
    )
    for total in ("tokens", "supervised_tokens"):
        assert again["summary"][total] == report["output"][total]
    assert "would replace the input" in tokcheck("prepare", "out", "-o", "out", "--overwrite").err


CARD = """---
configs:
- config_name: birds
  data_files: [{split: train, path: train.jsonl}, {split: test, path: test.jsonl}]
- config_name: bats
  data_files: bats.jsonl
---
"""


def test_a_hub_address_goes_through_datasets(tokcheck, files_of, monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    write("acme/owls/data/train-00000-of-00001.parquet", parquet(texts("A", "B", "C")))
    write("acme/owls/data/test-00000-of-00001.parquet", parquet(texts("D")))
    address = "hf://datasets/acme/owls"

    def rows(*arguments):
        return [rows for _, rows in files_of(*arguments)]

    assert rows(address) == [3, 1]
    assert rows(address, "--split", "test") == [1]
    assert rows(address, "--split", "train[:2]") == [2]
    unknown = tokcheck("lint", address, "--split", "dev")
    assert unknown.status == 2
    assert "'train', 'test'" in unknown.err

    write("acme/zoo/README.md", CARD)
    for name, words in (("train", "AB"), ("test", "C"), ("bats", "DEFG")):
        write(f"acme/zoo/{name}.jsonl", texts(*words))
    assert "--subset" in tokcheck("lint", "hf://datasets/acme/zoo").err
    assert rows("hf://datasets/acme/zoo", "--subset", "bats") == [4]


def test_each_file_can_have_its_own_mapping(files_of):
    write(
        "tokcheck.toml",
        '[[overrides]]\npaths = ["*.csv"]\ntext = "smiles"\n'
        '[[overrides]]\npaths = ["*.txt"]\ntext-unit = "file"',
    )
    write("d/a.csv", "smiles,active\nCCO,0\n")
    write("d/b.txt", "One.\nTwo.\n")
    assert files_of("d") == [("d/a.csv", 1), ("d/b.txt", 1)]


@pytest.mark.parametrize(
    ("key", "rows"), [("devices", 1), ("values", 1), ("dev", 2), ("testSet", 2), ("val_2", 2)]
)
def test_only_a_splits_name_makes_a_list_of_other_objects_rows(lint, key, rows):
    document = json.dumps({"data": text_rows(["Owls."]), key: [{"name": "gpu0"}]})
    assert lint(document, name="a.json").json["summary"]["rows"] == rows


@pytest.mark.parametrize("answer", ["Pong.", ""])
def test_a_text_report_beside_the_data_is_not_data(tokcheck, answer):
    tokcheck("lint", write("d/a.jsonl", [chat("Ping?", answer)]), "-o", "d/report.txt")
    assert tokcheck("lint", "d", "--format", "json").json["passed_over"] == ["d/report.txt"]


def test_an_invisible_character_does_not_hide_a_key(lint):
    assert lint([{"te\u200bxt": "Owls."}]).found == [("target/needs-prepare", None)]
