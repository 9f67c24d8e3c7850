"""Data at a URL, from a server of the test's own and from fsspec's store in memory."""

import gzip
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import pytest
from helpers import chat, read_lines, snapshot, write
from savers import content

from tokcheck.io import chunks

ROWS = [{"question": f"Why  {n}?", "answer": "So." * (n % 7)} for n in range(40)]


class Ranges(SimpleHTTPRequestHandler):
    gives_ranges = True

    def do_GET(self):
        asked, file = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""), Path(self.path[1:])
        if not (asked and self.gives_ranges and file.is_file()):
            return super().do_GET()
        data = file.read_bytes()[int(asked[1]) : int(asked[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(tokcheck, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 500)
    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.parametrize(
    "name",
    [
        "lines.jsonl",
        "lines.jsonl.gz",
        "array.json",
        "commas.csv",
        "table.parquet",
        "stream.arrow",
        "book.xlsx",
    ],
)
def test_a_url_gives_the_report_of_the_file(tokcheck, site, name):
    saved = content(name.removesuffix(".gz"), ROWS)
    write(name, gzip.compress(saved) if name.endswith(".gz") else saved)
    local = tokcheck("lint", name, "--format", "json")
    assert tokcheck("lint", site + name, "--format", "json").out.replace(site, "") == local.out
    assert local.json["summary"]["rows"] == len(ROWS)


def test_prepare_reads_one_and_fix_leaves_it(tokcheck, site):
    url = site + str(write("a.jsonl", ROWS))
    before = snapshot()
    assert ("cannot be rewritten" in " ".join(tokcheck("fix", url).err.split()), snapshot()) == (True, before)
    assert tokcheck("prepare", url, "-o", "out").status == 0
    assert {each["source_path"] for each in read_lines("out/rejects.jsonl")} == {url}


def test_a_missing_file_and_a_server_without_ranges_stop_the_run(tokcheck, site, monkeypatch):
    missing = tokcheck("lint", f"{site}gone.jsonl")
    assert (missing.status, "nothing is there" in missing.err) == (2, True)
    monkeypatch.setattr(Ranges, "gives_ranges", False)
    whole = tokcheck("lint", site + str(write("a.jsonl", ROWS)))
    assert (whole.status, "download it first" in whole.err) == (2, True)


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("", ["deep/train.jsonl", "test.jsonl"]),
        ("/*.jsonl", ["test.jsonl"]),
        ("[train]", ["deep/train.jsonl"]),
    ],
)
def test_a_folder_or_glob_at_a_url(tokcheck, path, found):
    for name in ("test.jsonl", "deep/train.jsonl", ".cache/a.jsonl", "README.md"):
        fsspec.filesystem("memory").pipe(f"/set/{name}", content("lines.jsonl", [chat(name, "Yes.")]))
    files = tokcheck("lint", f"memory://set{path}", "--format", "json").json["files"]
    assert [file["path"].partition("set/")[2] for file in files] == found
