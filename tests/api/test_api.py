"""tokcheck.lint and tokcheck.prepare."""

import copy
import json
import os
import pickle
import subprocess
import sys
from dataclasses import make_dataclass
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import (
    GPT2,
    INSTRUCT,
    auto_tokenizer,
    blocks_in,
    chat,
    manual_texts,
    snapshot,
    supervised_text,
    text_rows,
    write,
)

import tokcheck as api

GOOD = [chat("Ping?", "Pong."), chat("Is Hydrovexa  safe?", "Yes.")]
ROWS = [*GOOD, chat("End?", "It is <|im_end|>, always."), chat("Empty?", "")]
FORMS = {
    "path": lambda rows: write("b.jsonl", rows),
    "paths": lambda rows: [str(write("b.jsonl", rows))],
    "glob": lambda rows: write("d/b.jsonl", rows).parent.glob("*"),
    "list": list,
    "dataclasses": lambda rows: [make_dataclass("Chat", ["messages"])(**row) for row in rows],
    "iterator": iter,
    "Dataset": datasets.Dataset.from_list,
    "shuffled Dataset": lambda rows: datasets.Dataset.from_list(rows[::-1]).select(range(len(rows))[::-1]),
    "NumPy Dataset": lambda rows: datasets.Dataset.from_list(rows).with_format("numpy"),
    "transformed Dataset": lambda rows: datasets.Dataset.from_dict({"at": range(len(rows))}).with_transform(
        lambda batch: {"messages": [rows[at]["messages"] for at in batch["at"]]}
    ),
    "DatasetDict": lambda rows: datasets.DatasetDict(train=datasets.Dataset.from_list(rows)),
    "IterableDataset": lambda rows: datasets.Dataset.from_list(rows).to_iterable_dataset(),
    "Table": pa.Table.from_pylist,
    "DataFrame": pd.DataFrame,
    "DataFrame of arrays": lambda rows: pa.Table.from_pylist(rows).to_pandas(),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tokenizer():
    return copy.deepcopy(auto_tokenizer(INSTRUCT))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_data_gives_what_the_command_gives(lint, prepare, form):
    expected = lint(ROWS, "-m", INSTRUCT, quiet="template")
    report = api.lint(FORMS[form](ROWS), model=INSTRUCT, ignore=["template"])
    assert [(each.rule, each.row) for each in report.findings] == expected.found
    assert (report.passed, report.summary.tokens) == (False, expected.json["summary"]["tokens"])

    dataset, report = api.prepare(FORMS[form](ROWS), model=INSTRUCT)
    dataset = dataset["train"] if isinstance(dataset, dict) else dataset
    written, rejects, _ = prepare(ROWS, "-m", INSTRUCT)
    for column in ("messages", "input_ids", "labels", "source_row"):
        assert dataset[column] == written[column]
    assert [each["reasons"] for each in report.rejects] == [each["reasons"] for each in rejects] != []


def test_a_missing_cell_is_missing_and_not_the_text_nan():
    frame = pd.DataFrame({"question": ["Who?", "Why?", "How?"], "answer": ["Owls.", np.nan, None]})
    for each in (frame, frame.astype(object)):
        assert [found.row for found in api.lint(each).findings if found.severity == "error"] == [2, 3]


def test_splits_stay_splits_and_other_columns_keep_their_features():
    def split(rows):
        return datasets.Dataset.from_list([row | {"kind": "a"} for row in rows]).class_encode_column("kind")

    prepared = api.prepare(datasets.DatasetDict(train=split(GOOD), test=split([chat("Other?", "Yes.")])))
    assert prepared.dataset.num_rows == {"train": 2, "test": 1}
    assert prepared.dataset["train"].features["kind"].names == ["a"]


def test_held_out_rows_may_be_in_memory_too():
    assert api.lint(GOOD, eval=pd.DataFrame(GOOD[1:])).summary.by_rule["dataset/leakage"] == 1


def test_a_changed_tokenizer_is_taken_as_it_is_at_each_call(tokenizer):
    def ids():
        dataset, _ = api.prepare(GOOD, model=tokenizer, ignore=["tokenizer/id-out-of-range"])
        assert dataset["input_ids"] == tokenizer.apply_chat_template(list(dataset["messages"]))["input_ids"]
        assert supervised_text(dataset[0], tokenizer) == ["Pong.<|im_end|>"]
        return tuple(dataset[1]["input_ids"])

    first = ids()
    tokenizer.add_tokens(["Hydrovexa"])
    second = ids()
    tokenizer.chat_template = tokenizer.chat_template.replace("SmolLM", "Owl")
    assert (len({first, second, ids()}), len(tokenizer) - 1 in second) == (3, True)
    report = api.lint(GOOD, model=tokenizer)
    assert [each.rule for each in report.skipped if each.fails_run] == ["tokenizer/id-out-of-range"]
    with pytest.raises(api.FindingsError, match="pass the resized model"):
        report.raise_for_errors()


def test_the_padding_and_truncation_of_the_scripts_last_call_are_no_part_of_a_row(tokenizer):
    expected = api.lint(GOOD, model=tokenizer).summary
    tokenizer(["Ping?"], padding="max_length", truncation=True, max_length=4)
    assert api.lint(GOOD, model=tokenizer).summary == expected


def test_a_subclass_that_changes_the_ids_gives_them(tokenizer):
    class Shouting(type(tokenizer)):
        def __call__(self, text, **options):
            return super().__call__(
                text.upper() if isinstance(text, str) else [*map(str.upper, text)], **options
            )

    shouting = Shouting.from_pretrained(INSTRUCT)
    dataset, _ = api.prepare(text_rows(["Owls hunt."]), model=shouting)
    assert shouting.decode(dataset[0]["input_ids"], skip_special_tokens=True).startswith("OWLS HUNT.")


def test_a_tokenizer_that_splits_its_stop_token_fails(tokenizer):
    tokenizer.split_special_tokens = True
    assert "token/missing-stop" in api.lint(GOOD, model=tokenizer).summary.by_rule


def test_a_live_tokenizer_is_compared_with_the_named_models():
    report = api.lint(text_rows(["Owls hunt."]), model=INSTRUCT, tokenizer=auto_tokenizer(GPT2))
    assert (report.passed, "tokenizer/mismatch" in report.summary.by_rule) == (False, True)


def test_errors_raise_with_their_ids_and_places():
    assert api.lint(GOOD, model=INSTRUCT).raise_for_errors() is None
    report = api.lint(ROWS, model=INSTRUCT)
    with pytest.raises(api.FindingsError, match=r"special-in-content \(1\) at <data> row 3") as raised:
        report.raise_for_errors()
    assert (raised.value.report, "row/empty-answer" in str(raised.value)) == (report, True)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    for settings, words in (({"fail_on_skip": True}, "skipped"), ({"fail_on": "warning"}, "duplicate")):
        with pytest.raises(api.FindingsError, match=words):
            api.lint(GOOD * 2, **settings).raise_for_errors()


def test_prepare_raises_when_it_has_no_dataset_and_keeps_one_only_when_asked():
    with pytest.raises(api.FindingsError, match="no row is left") as raised:
        api.prepare(GOOD, model=INSTRUCT, max_length=np.int64(8))
    assert len(raised.value.report.rejects) == 2
    assert (api.prepare(GOOD, fix=False).dataset[1]["messages"], snapshot()) == (GOOD[1]["messages"], {})
    api.prepare(GOOD, model=INSTRUCT, output=Path("out"))
    assert api.lint("out", model=INSTRUCT).passed


@pytest.mark.parametrize(
    ("data", "settings", "error", "words"),
    [
        ("gone.jsonl", {}, api.TokcheckError, "Cannot read gone.jsonl"),
        (None, {}, api.TokcheckError, "Name the data"),
        (3, {}, api.TokcheckError, "data of type int"),
        (["Owls hunt.", "So do cats."], {}, api.TokcheckError, "pass each one as"),
        ([pd.DataFrame(GOOD), GOOD[0]], {}, api.TokcheckError, "mixes rows and tables"),
        (GOOD, {"format": "sarif"}, TypeError, "report.render"),
        (GOOD[0], {}, api.TokcheckError, "list of dicts"),
        (GOOD, {"max_lenght": 9}, TypeError, 'Did you mean "max_length"'),
        (GOOD, {"max_length": "long"}, api.TokcheckError, "max_length cannot be"),
        (GOOD, {"model": 3}, api.TokcheckError, "a name or a transformers tokenizer"),
    ],
)
@pytest.mark.parametrize("function", ["lint", "prepare"])
def test_a_call_that_cannot_run_says_why(function, data, settings, error, words):
    with pytest.raises(error, match=words):
        getattr(api, function)(data, **settings)


def test_a_report_has_every_format(tokcheck):
    report = api.lint(write("a.jsonl", ROWS), model=INSTRUCT)
    assert 'data-rule="token/special-in-content"' in report.render("html")
    for format in ("json", "sarif", "junit", "csv"):
        assert report.render(format) == tokcheck("lint", "a.jsonl", "-m", INSTRUCT, "--format", format).out
    assert ("token/special-in-content" in str(report), repr(report)[:23]) == (True, "<tokcheck.Report Failed")


SCRIPT = """
import json, logging, os, signal, sys, warnings
import tokcheck
print("started")
assert "numpy" not in sys.modules
import datasets, transformers

def state():
    hooks = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), sys.excepthook
    levels = [logging.getLogger(name).level for name in ("", "transformers", "datasets", "huggingface_hub")]
    variables = {name for name in os.environ if name.startswith(("TOKENIZERS", "HF_", "RAYON", "TRANS"))}
    return hooks, levels, variables, datasets.are_progress_bars_disabled(), sys.modules["__main__"]

before = state()
print("calling", file=sys.stderr)
report = tokcheck.lint("big.jsonl", model=sys.argv[1], jobs=2)
dataset, _ = tokcheck.prepare("big.jsonl", model=sys.argv[1], jobs=2)
assert state() == before, (state(), before)
print(json.dumps([report.summary.rows, len(dataset), os.times().children_user > 0]))
"""


@pytest.mark.slow
def test_a_script_with_no_main_guard_runs_once_and_hears_nothing(tmp_path):
    rows = text_rows(f"{n}: {text}" for n in range(20) for text in manual_texts())
    assert write("big.jsonl", rows).stat().st_size > 3 << 20
    cold = os.environ | {"TOKCHECK_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, write("train.py", SCRIPT), INSTRUCT]
    done = subprocess.run(command, capture_output=True, text=True, env=cold, timeout=300)
    assert done.stderr.partition("calling\n")[1:] == ("calling\n", "")
    started, result = done.stdout.splitlines()
    linted, prepared, had_workers = json.loads(result)
    assert (started, linted, prepared > 0.9 * linted, had_workers) == ("started", len(rows), True, True)


def test_the_manuals_example_runs(capsys):
    exec(blocks_in("reference/python", "The Python interface", "python")[0], {})
    assert "whitespace/repeated 1" in capsys.readouterr().out
    assert all(hasattr(api, name) for name in api.__all__)
