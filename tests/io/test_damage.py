"""Files that are cut off, corrupt, huge or not data at all."""

import json
import pickle
import random
import tarfile
import zipfile
from pathlib import Path

import pytest
from helpers import chat, write
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from savers import COMPRESSORS, SAVERS, cells, content, dump, parquet, saved, workbook

ROWS = [chat(f"Où est le n° {n}, [s'il] vous plaît?", f'Là: "{n}"\n\\ {{ok}}.', id=f"r{n}") for n in range(8)]
TEXTS = "".join(f"Row {n} has words.\n\n" for n in range(40)).encode()
FILES = {name: content(name, ROWS) for name in SAVERS} | {
    "lines.txt": TEXTS,
    "paragraphs.md": TEXTS,
    "genes.fasta": b">one\nACGT\nACGT\n>two\nGGCC\n",
    **{f"lines.jsonl.{suffix}": pack(content("lines.jsonl", ROWS)) for suffix, pack in COMPRESSORS.items()},
    "array.json.gz": COMPRESSORS["gz"](content("array.json", ROWS)),
    "lines.txt.bz2": COMPRESSORS["bz2"](TEXTS),
}
# Cut between two rows, these are whole files with fewer rows, and nothing could tell.
OPEN_ENDED = ("jsonl", "ndjson", "csv", "tsv", "txt", "md", "fasta", "pretty.json", "run-on.json")
FEW = settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
NOISE = st.sampled_from(
    [b"", b'"', b"\\", b"{", b"}", b"[", b"]", b",", b":", b"\n", b"\t", b"\xff", b"\0", b"9"]
)
MUTATIONS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), NOISE), min_size=1, max_size=3)


def accounted_for(tokcheck, name, data):
    """Prepare the file, and check that each row is either kept or rejected. Gives the report."""
    result = tokcheck("prepare", write(name, data), "-o", "out", "--overwrite", "--format", "json")
    report = result.json
    assert not any("The check failed" in finding["message"] for finding in report["findings"])
    assert report["output"]["rows_kept"] + report["output"]["rows_rejected"] == report["summary"]["rows"]
    assert result.status == 0 or report["summary"]["errors"]
    return report


@pytest.mark.parametrize("name", FILES)
@FEW
@given(share=st.floats(0, 1))
@pytest.mark.slow
def test_a_cut_off_file_never_passes(tokcheck, name, share):
    data = FILES[name].rstrip(b"\n")
    report = accounted_for(tokcheck, name, data[: int(share * (len(data) - 1))])
    assert report["summary"]["errors"] or name.endswith(OPEN_ENDED)


@pytest.mark.parametrize("name", FILES)
@FEW
@given(mutations=MUTATIONS)
@pytest.mark.slow
def test_a_mutated_file_loses_no_row_in_silence(tokcheck, name, mutations):
    data = FILES[name]
    for share, length, noise in mutations:
        at = int(share * len(data))
        data = data[:at] + noise + data[at + length :]
    report = accounted_for(tokcheck, name, data)
    # In plain text a newline more or less is no fault.
    # A row that is joined to the header makes a wider header, which is no fault either.
    may_differ = name.endswith(("txt", "md", "fasta")) or (
        name.endswith("sv") and data.split(b"\n")[0] != FILES[name].split(b"\n")[0]
    )
    if not report["summary"]["errors"] and not may_differ:
        assert report["summary"]["rows"] == (40 if "txt" in name else len(ROWS))


JSON_LAYOUTS = [
    name for name in SAVERS if name.endswith(".json") and name not in ("pandas.json", "columns.json")
]


@pytest.mark.parametrize("name", JSON_LAYOUTS)
@pytest.mark.parametrize("row", [1, 3, 8])
@pytest.mark.parametrize("broken", ["{}',", '"{}', '"a"b{}"', "[{}", "NaN", '"a\nb"', '{{"k": 1,}}', '"\\q"'])
def test_a_broken_json_row_costs_only_itself(lint, name, row, broken):
    data = FILES[name].replace(b'"r%d"' % (row - 1), broken.format("x").encode())
    result = lint(data, "--select", "file/invalid-json", name=name)
    assert ("file/invalid-json", row) in result.found
    # The last one may take the closing bracket with it.
    assert row == 8 or (len(result.found), result.json["summary"]["rows"]) == (1, 8)


@pytest.mark.parametrize(
    ("data", "row", "cause"),
    [
        ('[\n{"text": "a"}\n{"text": "b"}\n]', 1, "comma is missing"),
        ('[{"text": "a"}, {"text": "b"},]', 2, "trailing comma"),
        ('{"text": "a"\n},\n{"text": "b"\n}', 1, "trailing comma"),
        ('[\n {"text": "a"},\n {\n  "text": "b",\n }\n]', 2, "Line 4, column 14: a trailing comma"),
        ('// Notes\n[\n {"text": "a"}\n]', 1, "comment"),
    ],
)
def test_errors_between_rows_are_named(lint, data, row, cause):
    report = lint(data, name="a.json").json
    (finding,) = report["findings"]
    assert (finding["rule"], finding["row"], report["summary"]["rows"]) == ("file/invalid-json", row, 2)
    assert cause in finding["message"]


def tar(file):
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.jsonl"))


def zipped(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a.jsonl", "{}")


NOT_DATA = {
    "noise.jsonl": (random.Random(1).randbytes(5000), "binary data"),
    "noise.txt": (random.Random(2).randbytes(5000), "binary data"),
    "zeros.csv": (bytes(100), "binary data"),
    "page.jsonl": (b"<!DOCTYPE html>\n<html>\n<p>Not found</p>", "web page"),
    "words.parquet": (b"Entry not found.", "is not in that format"),
    "cut.parquet": (FILES["table.parquet"][:-20], "Parquet data is cut off or corrupt"),
    "cut.xlsx": (FILES["book.xlsx"][:-20], "cut off or corrupt"),
    "cut.arrow": (FILES["stream.arrow"][:-8], "cut off"),
    "cut.jsonl.zst": (FILES["lines.jsonl.zst"][:-5], "zstd data is cut off"),
    "second.jsonl.bz2": (
        FILES["lines.jsonl.bz2"] + b"X" + FILES["lines.jsonl.bz2"][1:],
        "bzip2 data is corrupt",
    ),
    "second.jsonl.xz": (FILES["lines.jsonl.xz"] + b"X" + FILES["lines.jsonl.xz"][1:], "xz data is corrupt"),
    "a.pdf": (b"%PDF-1.7\n", "PDF"),
    "a.pkl": (pickle.dumps(ROWS), "pickle"),
    "a.tar.gz": (saved(tar), "tar archive"),
    "a.zip": (saved(zipped), "zip archive"),
    "a.xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(50), "Office"),
}


@pytest.mark.parametrize("name", NOT_DATA)
def test_an_unreadable_file_is_named_and_the_others_are_checked(tokcheck, name):
    data, cause = NOT_DATA[name]
    others = write("other.jsonl", [{"text": ""}])
    result = tokcheck("lint", write(name, data), others, "--select", "row", "--format", "json")
    assert (result.status, result.found) == (1, [("file/unreadable", None), ("row/empty-answer", 1)])
    assert cause in result.json["findings"][0]["message"]


def test_rows_before_a_corrupt_row_group_are_checked(lint):
    data = parquet(
        [{"text": f"Row {n}."} for n in range(6)],
        row_group_size=2,
        write_page_checksum=True,
        compression="none",
        write_statistics=False,
    )
    result = lint(data.replace(b"Row 4", b"Row X"), name="a.parquet")
    assert (result.found, result.json["summary"]["rows"]) == ([("file/unreadable", None)], 4)


def test_prepare_writes_nothing_from_a_damaged_file(tokcheck):
    result = tokcheck("prepare", write("a.json", FILES["array.json"][:-2]), "-o", "out", "--ignore", "file")
    assert result.status == 1
    assert not Path("out/tokcheck.json").exists()


HUGE = "a" * (33 << 20)


def around(middle):
    return [{"text": "First."}, {"text": middle}, {"text": "Two  spaces."}]


TOO_LARGE = {
    **{
        name: lambda name=name: content(name, around(HUGE))
        for name in (
            "array.json",
            "minified.json",
            "keyed.json",
            "wrapped.json",
            "commas.csv",
            "table.parquet",
            "stream.arrow",
        )
    },
    "lines.csv": lambda: content("commas.csv", around(("a" * 999 + "\n") * 35_000)),
    "array.json.zst": lambda: COMPRESSORS["zst"](content("array.json", around(HUGE * 3))),
    "deep.json": lambda: dump(around("X")).replace('"X"', "[" * 50_000 + "]" * 50_000),
    "deep-objects.json": lambda: dump(around("X"), indent=1).replace('"X"', '{"a":' * 200 + "1" + "}" * 200),
    "deep.parquet": lambda: parquet_with_json("[" * 200 + "]" * 200),
    "lines.txt": lambda: f"First.\n{HUGE}\nTwo  spaces.",
    "paragraphs.md": lambda: "First.\n\n" + ("a" * 999 + "\n") * 35_000 + "\nTwo  spaces.",
    "book.xlsx": lambda: workbook_with(HUGE),
}


def parquet_with_json(text):
    import pyarrow as pa

    return parquet(
        pa.table({"text": pa.array([json.dumps("First."), text, json.dumps("Two  spaces.")], pa.json_())})
    )


def workbook_with(text):
    """openpyxl cuts a cell at Excel's own limit, so this edits the archive."""
    small = zipfile.ZipFile(write("small.xlsx", workbook(Data=cells(around("Middle")))))

    def save(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as large:
            for name in small.namelist():
                large.writestr(name, small.read(name).replace(b"Middle", text.encode()))

    return saved(save)


@pytest.mark.parametrize("name", TOO_LARGE)
@pytest.mark.slow
def test_the_limits_hold_in_every_format(lint, name):
    assert lint(TOO_LARGE[name](), name=name).found == [("file/row-too-large", 2), ("whitespace/repeated", 3)]


def test_the_limits_hold_in_fasta_and_in_cells(lint):
    data = ">a\nACGT\n>b\n" + ("A" * 999 + "\n") * 35_000 + ">c\n"
    assert lint(data, name="a.fa").found == [("file/row-too-large", 2), ("row/empty-answer", 3)]
    assert lint("messages\n" + "[" * 50_000, name="a.csv").found == [("row/wrong-type", 1)]
