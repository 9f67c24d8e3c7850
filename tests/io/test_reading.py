"""Files as people save them, and as they break."""

import gzip
import json
from pathlib import Path

import pytest
from helpers import REUSES_FIXTURES, chat, write
from hypothesis import given, settings
from hypothesis import strategies as st

from tokcheck.io import chunks
from tokcheck.io.readers.json_records import parse_lines
from tokcheck.io.readers.jsonl import JsonLines, read_chunk
from tokcheck.io.stream import open_stream
from tokcheck.io.strict_json import parse_strictly

TEXTS = ["Café crème.", "Über naïve œuvres."]
CLEAN = "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in TEXTS)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n \n" + CLEAN.replace("\n", "\n\n"),
        *(
            f"\ufeff{CLEAN}".encode(codec)
            for codec in ("utf-8", "utf-16-be", "utf-16-le", "utf-32-be", "utf-32-le")
        ),
        gzip.compress(CLEAN.encode("utf-8-sig"), mtime=0),
        gzip.compress(CLEAN.encode("utf-16"), mtime=0),
    ],
)
def test_the_same_rows_however_they_were_saved(prepare, data):
    assert list(prepare(data)[0]["text"]) == TEXTS


def test_rows_count_records_and_lines_count_lines(lint):
    (finding,) = lint('\n{"text": "a"}\n\n\n{"text"\n').json["findings"]
    assert (finding["row"], finding["line"]) == (2, 5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "abc', "Column 10: the row is cut off"),
        ('{"text": "abc"', "cut off"),
        ('{"text": "abc",}', "trailing comma"),
        ('{"text": "abc"},', "trailing comma"),
        ("{'text': 'abc'}", "single quotes"),
        ('{"text": "NaN", "n": NaN}', "Column 22: NaN"),
        ('{"text": "a", "n": None}', "None is Python"),
        ('{"text": "a\tb"}', "control character"),
        ('{"text": "C:\\data"}', "backslash"),
        ('{"text": "a"}{"text": "b"}', "its own line"),
        ('{"text": "say "hi""}', "not escaped"),
        ('{"text": "a", "n": 1e999}', "too large"),
        (f'{{"text": "a", "n": {2**64}}}', "64 bits"),
        ("// A note", "a comment"),
        ("```", "code fence"),
        ('rest of a string"}', "rest of the row above"),
    ],
)
def test_invalid_json_names_its_cause(lint, line, cause):
    (finding,) = lint(f'{{"text": "fine"}}\n{line}\n').json["findings"]
    assert (finding["rule"], finding["row"]) == ("file/invalid-json", 2)
    assert cause in finding["message"]


@pytest.mark.parametrize(
    "line", ['{"text": "a", "m": [{"k": 1, "k": 1}]}', '{"text" : "a", "\\u0074ext" : "\\u003a"}']
)
def test_a_repeated_key_cannot_hide(lint, line):
    assert lint(line).found == [("file/duplicate-key", 1)]


def test_a_surrogate_outside_the_trained_text_still_stops_the_loader(lint):
    assert lint('{"text": "a", "note": "\\ud83d"}').found == [("file/encoding", 1)]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_rows_past_the_limits_do_not_stop_the_run(lint, compress):
    huge = b'{"text": "' + b"a" * (40 << 20) + b'"}'
    deep = b'{"text": "a", "n": ' + b"[" * 50_000 + b"]" * 50_000 + b"}"
    result = lint(compress(b"\n".join([b'{"text": "first"}', huge, deep, b'{"text": "two  spaces"}'])))
    assert result.found == [("file/row-too-large", 2), ("file/row-too-large", 3), ("whitespace/repeated", 4)]


def test_a_huge_first_row_does_not_make_the_columns_late(lint):
    assert lint(b'{"text": "' + b"a" * (33 << 20) + b'"}\n{"text": "b"}').found == [("file/row-too-large", 1)]


def test_a_cut_off_archive_keeps_its_rows_and_fails(lint):
    whole = gzip.compress("".join(f'{{"text": "Row {n}."}}\n' for n in range(5000)).encode())
    result = lint(whole[: len(whole) // 2])
    assert (result.status, result.found) == (1, [("file/unreadable", None)])
    assert 1000 < result.json["summary"]["rows"] < 5000


@REUSES_FIXTURES
@given(
    lines=st.lists(st.text("ab \r", max_size=12), max_size=20), size=st.integers(1, 30), packed=st.booleans()
)
def test_chunks_hold_every_line_once(tmp_path, monkeypatch, lines, size, packed):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", size)
    data = "\n".join(["{}", "{}", *lines]).encode()
    stream, _ = open_stream(str(write(tmp_path / "data", gzip.compress(data) if packed else data)), "data")
    pieces = [piece for chunk in JsonLines().cut(stream) if (piece := read_chunk(stream, chunk))]
    assert b"".join(pieces) == data
    assert all(piece.endswith(b"\n") for piece in pieces[:-1])


SEED = json.dumps(chat("Où: 1e5?", "Là.", n=[1.5, {"k": None, "j": 10**18}]), ensure_ascii=False).encode()
NOISE = st.sampled_from(
    [b'"', b"\\", b"{", b"]", b",", b":", b"\xff", b"\\ud800", b"99", b'"k":1,', b"\x00", b""]
)
MUTATIONS = st.lists(st.tuples(st.integers(0, len(SEED)), st.integers(0, 3), NOISE), max_size=3)


def mutated(mutations):
    line = SEED
    for at, length, noise in mutations:
        line = line[:at] + noise + line[at + length :]
    return line


@settings(max_examples=1500)
@given(MUTATIONS)
def test_the_fast_parser_agrees_with_the_strict_one(mutations):
    line = mutated(mutations)
    (row,), _ = parse_lines(line)
    assert (row.record, row.errors) == parse_strictly(line)


@settings(REUSES_FIXTURES, max_examples=25)
@given(st.lists(MUTATIONS, min_size=1, max_size=30))
def test_every_damaged_row_is_kept_or_rejected(prepare, damage):
    dataset, rejects, report = prepare(b"\n".join([SEED, *map(mutated, damage)]), "--max-rejected", "100%")
    assert sorted([*dataset["source_row"], *(each["source_row"] for each in rejects)]) == list(
        range(1, len(damage) + 2)
    )
    assert not any("The check failed" in finding["message"] for finding in report["findings"])


def test_a_path_with_spaces_and_accents(tokcheck):
    write("mes données/é.jsonl", [{"text": ""}])
    assert f"{Path('mes données/é.jsonl')}:1" in tokcheck("lint", "mes données/é.jsonl").out
