"""What tokcheck predicts of `load_dataset`, against the real thing."""

import pytest
from helpers import assistant, call, chat, user
from hypothesis import given
from hypothesis import strategies as st

from tokcheck.io.loader_numbers import as_loader_reads, loader_safe_literal

FILLER = [{"text": f"Row {n}. " + "word " * 2000 + "end", "n": 1, "empty": None} for n in range(1200)]


def calling(*arguments):
    return [
        {"messages": [user(f"Tide {n}?"), assistant("", tool_calls=[call(each)])]}
        for n, each in enumerate(arguments)
    ]


def loads_unchanged(rows):
    from datasets import load_dataset
    from datasets.exceptions import DatasetGenerationError

    try:
        loaded = load_dataset("json", data_files="data.jsonl", split="train", cache_dir="loader-cache")
    except DatasetGenerationError:
        return False
    return all(got[key] == row[key] for row, got in zip(rows, loaded, strict=True) for key in row)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"text": "A", "id": 1}, {"text": "B", "id": "two"}], []),
        ([{"text": "A", "id": 1}, {"text": "B", "id": "2"}], ["file/mixed-types"]),
        ([{"text": "A", "id": 1}, {"text": "B", "id": None}, {"text": "C", "id": 2.5}], []),
        ([{"text": "A", "m": {"a": 1}}, {"text": "B", "m": {"a": "2", "b": 1}}], []),
        ([chat("A?", "42"), chat("B?", [{"type": "text", "text": "No."}])], ["file/mixed-types"]),
        ([{"prompt": "When?", "completion": "2024-03-01T10:11"}], ["file/loader-changes-value"]),
        ([{"prompt": "When?", "completion": "2024-13-01"}], []),
        (calling({"depth": 0.3}), ["file/loader-changes-value"]),
        (calling({"depth": 0.5, "day": "2024-03-01"}, {"depth": "2"}), []),
        ([*FILLER, {"text": "Last.", "n": 2}], []),
        ([*FILLER, {"text": "Last.", "n": "two"}], ["file/mixed-types"]),
        ([*FILLER, {"text": "Last.", "new": 1}], ["file/mixed-types"]),
        ([*FILLER, {"text": "Last.", "empty": "no longer"}], ["file/mixed-types"]),
    ],
    ids=range(13),
)
def test_a_finding_means_that_the_loader_fails_or_changes_a_value(lint, rows, expected):
    assert [rule for rule, _ in lint(rows, "--select", "file").found] == expected
    assert loads_unchanged(rows) == (not expected)


def test_mixed_types_in_a_trained_path_are_an_error(lint):
    rows = [chat("A?", "One.", tools=[{"name": "a"}]), chat("B?", "Two.", tools='[{"name": "b"}]')]
    (finding,) = lint(rows).json["findings"]
    assert (finding["rule"], finding["severity"], finding["row"]) == ("file/mixed-types", "error", 2)


def test_a_wrong_type_is_not_also_a_mixed_type(lint):
    assert lint([chat("A?", "42"), chat("B?", 4)]).found == [("row/wrong-type", 2)]


@given(st.floats(-1e6, 1e6).map(lambda number: round(number, 6)) | st.sampled_from([1e-12, 3e-7, 2.5e20]))
def test_the_loaders_arithmetic(number):
    from pandas.io.json import ujson_loads

    assert as_loader_reads(repr(number)) == ujson_loads(repr(number))
    literal = loader_safe_literal(number)
    assert float(literal) == ujson_loads(literal) == number
