"""`prepare` mixes sources by their shares, samples them to a budget, and packs the rows."""

import json
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import BERT, INSTRUCT, chat, load_prepared, manual_texts, read_lines, text_rows, write
from hypothesis import given
from hypothesis import strategies as st

import tokcheck as api
from tokcheck.dataset.packing import pack
from tokcheck.targets.pricing.batches import packed_sequences

PATHS = "math.jsonl", "chat.json", "talk.csv"
MODEL = "-m", INSTRUCT


def words(generator, most):
    return (
        " ".join(
            generator.choices(
                manual_texts()[0].split() + manual_texts()[9].split(), k=generator.randint(2, most)
            )
        ).replace(",", "")
        + "."
    )


@pytest.fixture
def mixed(tokcheck):
    """Three sources in three formats, with answers of different lengths."""
    generator = random.Random(0)
    write(PATHS[0], [chat(f"Sum {at}?", words(generator, 10)) for at in range(600)])
    write(
        PATHS[1],
        json.dumps([{"instruction": f"Say {at}.", "output": words(generator, 60)} for at in range(200)]),
    )
    write(
        PATHS[2],
        "question,answer\n"
        + "".join(f"Why {at}?,{words(generator, 20).replace(chr(34), '')}\n" for at in range(50)),
    )

    def call(*flags, paths=PATHS, status=0):
        result = tokcheck(
            "prepare",
            *paths,
            "-o",
            "out",
            "--overwrite",
            "--format",
            "json",
            "--ignore",
            "whitespace,punctuation",
            *flags,
        )
        assert result.status == status, result.out + result.err
        return (
            (load_prepared("out"), result.json)
            if status == 0
            else result.err or result.json["output"]["refusal"]
        )

    return call


def measured(dataset, unit="supervised"):
    totals = Counter()
    for row in dataset:
        sizes = {
            "rows": 1,
            "tokens": row["length"],
            "supervised": sum(label != -100 for label in row["labels"]),
        }
        totals[row["source_path"]] += sizes[unit]
    return [totals[path] for path in PATHS]


@pytest.mark.parametrize(
    ("flags", "unit", "budget", "size"),
    [
        (("--tokens", "3K"), "supervised", "supervised", 3000),
        (("--tokens", "8,000", "--mix-by", "tokens"), "tokens", "tokens", 8000),
        (("--rows", 200, "--mix-by", "rows"), "rows", "rows", 200),
        (("--rows", 200), "supervised", "rows", 200),
        (("--tokens", 3000, "--mix-by", "rows"), "rows", "supervised", 3000),
    ],
)
def test_shares_and_budget_are_met_within_one_row(mixed, flags, unit, budget, size):
    dataset, report = mixed(*MODEL, "--mix", "50,30,20", *flags)
    one_row = {"rows": 1, "tokens": 140, "supervised": 100}
    shares = measured(dataset, unit)
    assert np.abs(np.array(shares) - np.array([0.5, 0.3, 0.2]) * sum(shares)).max() <= one_row[unit]
    assert 0 <= size - sum(measured(dataset, budget)) < one_row[budget]
    listed = report["output"]["mix"]["sources"]
    assert [each["supervised_tokens"] for each in listed] == measured(dataset)
    assert report["output"]["tokens"] == report["summary"]["cost"]["billed_tokens"] == sum(dataset["length"])
    assert json.loads(Path("out/tokcheck.json").read_text())["mix"]["sources"] == listed


def test_rows_are_interleaved_and_are_those_that_prepare_would_write(mixed):
    whole = {(row["source_path"], row["source_row"]): row for row in mixed(*MODEL)[0]}
    dataset, _ = mixed(*MODEL, "--mix", "2,1,1", "--mix-by", "rows")
    assert all(row == whole[row["source_path"], row["source_row"]] for row in dataset)
    assert measured(dataset, "rows") == [100, 50, 50]
    assert all(len(set(dataset["source_path"][at : at + 4])) == 3 for at in range(0, 200, 4))


def test_shares_count_what_is_left_after_the_rejects(mixed):
    write(PATHS[0], read_lines(PATHS[0])[:30] * 9)
    assert measured(mixed(*MODEL, "--mix", "1,1,0", "--mix-by", "rows")[0], "rows") == [30, 30, 0]


def test_a_sample_follows_the_seed_and_not_the_order(mixed):
    def questions(*flags):
        dataset, _ = mixed("--rows", 40, *flags, paths=PATHS[:1])
        return {row["messages"][0]["content"] for row in dataset}

    first = questions()
    write(PATHS[0], read_lines(PATHS[0])[::-1])
    assert (len(first), questions() == first, len(questions("--seed", 1) & first) < 12) == (40, True, True)


def test_a_source_that_is_too_small_is_refused_with_what_is_possible(mixed):
    flags = *MODEL, "--mix", "50,30,20"
    refusal = mixed(*flags, "--tokens", "20K", status=1)
    assert refusal.startswith("talk.csv has")
    most, repeats = re.search(r"--tokens (\d+), or add --max-repeats (\d+)", refusal).groups()
    assert sum(measured(mixed(*flags, "--tokens", most)[0])) == int(most)
    assert mixed(*flags, "--tokens", "20K", "--max-repeats", int(repeats) - 1, status=1)
    assert mixed(*flags, "--tokens", "20K", "--max-repeats", repeats)


def test_repeats_are_even_counted_and_never_cross_the_split(mixed, tokcheck):
    splits, report = mixed(
        *MODEL, "--mix", "1,1,2", "--mix-by", "rows", "--rows", 240, "--max-repeats", 3, "--test-size", "10%"
    )
    train, test = (
        Counter(zip(splits[name]["source_path"], splits[name]["source_row"], strict=True))
        for name in ("train", "test")
    )
    assert (train.total(), set(test.values()), train.keys() & test.keys()) == (240, {1}, set())
    assert 24 <= test.total() <= 30
    assert {copies for (path, _), copies in train.items() if path == PATHS[2]} == {2, 3}
    ledger = report["output"]
    assert ledger["repeats"] == 240 - len(train) == sum(each["repeats"] for each in ledger["mix"]["sources"])
    assert (
        ledger["rows_written"]
        == ledger["rows_kept"] - ledger["rows_not_sampled"] + ledger["repeats"]
        == 240 + test.total()
    )
    assert (
        "dataset/duplicate"
        not in tokcheck("lint", "out", *MODEL, "--format", "json").json["summary"]["by_rule"]
    )


def test_a_folder_has_one_share_and_its_test_split_stays_whole(mixed):
    rows = read_lines(PATHS[0])
    write("sums/train.jsonl", rows[:500]), write("sums/test.jsonl", rows[500:])
    splits, _ = mixed("--mix", "3,1", "--mix-by", "rows", "--rows", 80, paths=("sums", PATHS[2]))
    assert (Counter(splits["train"]["source_path"]), len(splits["test"])) == (
        {"sums/train.jsonl": 60, PATHS[2]: 20},
        100,
    )


def test_the_parts_of_a_long_text_are_sampled_one_by_one(mixed):
    write("book.jsonl", text_rows(["\n\n".join(manual_texts()[:200])]))
    dataset, _ = mixed(*MODEL, "--max-length", 128, "--tokens", 2000, paths=["book.jsonl"])
    assert 2000 - 128 < sum(dataset["length"]) <= 2000


def test_the_config_gives_shares_by_path(mixed):
    write("tokcheck.toml", 'mix-by = "rows"\nrows = 100\n[mix]\n"talk.csv" = 1\n"*.jsonl" = 3\n')
    for paths in ((), PATHS[::2], ("./talk.csv", PATHS[0])):
        dataset, _ = mixed(paths=paths)
        assert Counter(Path(each).name for each in dataset["source_path"]) == {PATHS[0]: 75, PATHS[2]: 25}
    assert "no share for chat.json" in mixed(status=2)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((*MODEL, "--mix", "50,50"), "2 shares for 3 paths"),
        ((*MODEL, "--mix", "a,b,c"), "such as 50,30,20"),
        ((*MODEL, "--mix", "1,-1,1"), "such as 50,30,20"),
        ((*MODEL, "--mix", "1,nan,1"), "such as 50,30,20"),
        ((*MODEL, "--mix", "0,0,0"), "no share above 0"),
        (("--mix", "1,1,1"), "--mix-by rows"),
        (("--tokens", "1M"), "add --model"),
        ((*MODEL, "--tokens", "1M", "--rows", 5), "give only one"),
        ((*MODEL, "--tokens", "lots"), "such as 5000"),
        (("--packing",), "without --model"),
        ((*MODEL, "--packing", "--columns", "text"), "only token ids can be packed"),
        ((*MODEL, "--packing", "--target", "mlx"), "only token ids can be packed"),
    ],
)
def test_settings_that_cannot_be_met(mixed, flags, cause):
    assert cause in mixed(*flags, status=2)


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_every_format_has_the_same_rows(mixed, tokcheck, format):
    import pyarrow.parquet

    for flags in (("--mix", "1,1,1"), ("--rows", 99, "--packing", "--max-length", 256)):
        expected = list(mixed(*MODEL, *flags)[0])
        tokcheck(
            "prepare",
            *PATHS,
            *MODEL,
            *flags,
            "--output-format",
            format,
            "-o",
            "other",
            "--overwrite",
            "--ignore",
            "whitespace,punctuation",
        )
        file = next(Path("other").glob("train*"))
        assert (
            read_lines(file) if format == "jsonl" else pyarrow.parquet.read_table(file).to_pylist()
        ) == expected


def test_classes_are_mixed_by_their_tokens(tokcheck):
    for name in "ab":
        write(
            f"{name}.jsonl",
            [{"text": f"Review {name} {at}", "label": ("good", "bad")[at % 2]} for at in range(40)],
        )
    report = tokcheck(
        "prepare", "a.jsonl", "b.jsonl", "-m", BERT, "--mix", "3,1", "-o", "out", "--format", "json"
    ).json
    assert (report["output"]["mix"]["by"], Counter(load_prepared("out")["source_path"])) == (
        "tokens",
        {"a.jsonl": 40, "b.jsonl": 13},
    )


def test_the_python_api_mixes_datasets_in_memory(tmp_path, monkeypatch):
    from datasets import Dataset

    monkeypatch.chdir(tmp_path)
    one, other = ([chat(f"{name} {at}?", "Yes.") for at in range(30)] for name in ("Sum", "Why"))
    dataset, _ = api.prepare([Dataset.from_list(one), other], model=INSTRUCT, mix=[2, 1], tokens=90)
    assert Counter(dataset["source_path"]) == {"<data 1>": 20, "<data 2>": 10}


def test_packed_rows_hold_every_row_whole_with_its_lengths(mixed, tokcheck):
    flags = *MODEL, "--max-length", 512, "--test-size", 50
    unpacked, _ = mixed(*flags)
    packed, report = mixed(*flags, "--packing")
    for name, split in packed.items():
        found = {}
        for row in split:
            ends = np.cumsum([0, *row["seq_lengths"]]).tolist()
            assert ends[-1] == len(row["input_ids"]) == row["length"] <= 512
            for at, origin in enumerate(zip(row["source_path"], row["source_row"], strict=True)):
                found[origin] = [row[key][ends[at] : ends[at + 1]] for key in ("input_ids", "labels")]
        assert found == {
            (row["source_path"], row["source_row"]): [row["input_ids"], row["labels"]]
            for row in unpacked[name]
        }
        assert (
            len(split)
            == packed_sequences(np.array(unpacked[name]["length"]), 512)
            == report["output"]["splits"][name]
        )
    assert report["output"]["packing"]["fill"] > 0.96
    gate = tokcheck("lint", "out", *MODEL, "--max-length", 512, "--format", "json")
    assert (gate.status, gate.json["summary"]["warnings"], gate.json["summary"]["tokens"]) == (
        0,
        0,
        report["output"]["tokens"],
    )
    assert "packed already" in tokcheck("prepare", "out", *MODEL, "--packing", "-o", "again").err


def test_no_token_is_predicted_across_a_boundary_and_stored_padding_is_left_out(mixed):
    write(
        "ids.jsonl",
        [
            {"input_ids": [at + 9, 8, 2, 0], "attention_mask": [1, 1, 1, 0], "labels": [at + 9, 8, 2, -100]}
            for at in range(2)
        ],
    )
    (row,), _ = mixed(*MODEL, "--packing", paths=["ids.jsonl"])
    assert (row["input_ids"], row["labels"]) == ([9, 8, 2, 10, 8, 2], [-100, 8, 2, -100, 8, 2])


@pytest.mark.parametrize(
    ("target", "setting"), [("axolotl", "sample_packing: true"), ("unsloth", "packing=True")]
)
def test_a_target_that_packs_by_itself_gets_its_setting(mixed, tokcheck, target, setting):
    printed = tokcheck("prepare", PATHS[0], *MODEL, "--packing", "--target", target, "-o", "out").out
    assert (setting in printed, len(load_prepared("out"))) == (True, 600)


def test_a_config_of_trl_that_packs_gets_rows_that_are_not_packed(mixed, tokcheck):
    write(
        "job.yaml",
        json.dumps(
            {
                "model_name_or_path": INSTRUCT,
                "dataset_name": PATHS[0],
                "packing": True,
                "assistant_only_loss": True,
            }
        ),
    )
    printed = tokcheck("prepare", PATHS[0], "--from-config", "job.yaml", "-o", "out").out
    assert ("packing=True" in printed, len(load_prepared("out"))) == (True, 600)


def test_llama_factory_gets_a_mask_that_numbers_the_sequences(mixed, tokcheck):
    (row,), _ = mixed(*MODEL, "--packing", "--rows", 3, "--target", "llamafactory")
    (origin,) = read_lines("out/provenance.jsonl")
    lengths = np.bincount(row["attention_mask"])[1:].tolist()
    assert (len(lengths), len(origin["source_row"])) == (3, 3)
    assert row["position_ids"] == [at for length in lengths for at in range(length)]
    assert "needs-prepare" not in tokcheck("lint", "out", *MODEL, "--target", "llamafactory").out


@given(st.lists(st.integers(1, 40), min_size=1, max_size=60), st.integers(1, 40), st.integers(-9, 9))
def test_packing_loses_no_row_and_overfills_no_sequence(lengths, room, seed):
    lengths = np.array(lengths, np.int32)
    order, starts = pack(lengths, room, seed)
    assert sorted(order) == list(range(len(lengths)))
    assert all(len(own) == 1 or 0 < own.sum() <= room for own in np.split(lengths[order], starts[1:-1]))
    assert len(starts) - 1 == packed_sequences(lengths, room)
