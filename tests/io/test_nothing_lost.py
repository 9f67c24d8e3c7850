"""With no flags, no command destroys a file, writes where it was not asked to, or reports on a stale one."""

import csv
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import GPT2, chat, in_process_of_its_own, manual_texts, read_lines, snapshot, text_rows, write

from tokcheck.report.formats import FORMATS
from tokcheck.report.progress import TerminalObserver

ROWS = [chat(f"Where does owl  {n} sleep?", f"It sleeps in barn {n}.") for n in range(30)]


@pytest.fixture
def meanwhile(monkeypatch):
    """Do something once, in the middle of a run."""

    def arrange(action):
        pending = [action]
        monkeypatch.setattr(TerminalObserver, "advance", lambda self, amount: pending and pending.pop()())

    return arrange


@pytest.mark.parametrize("name", ["out/notes.txt", "out/rejects.jsonl", "out"])
@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_what_appears_at_the_output_during_a_run_is_kept(tokcheck, meanwhile, name, flags):
    meanwhile(lambda: write(name, "Mine."))
    result = tokcheck("prepare", write("data.jsonl", ROWS), "-o", "out", *flags)
    assert (result.status, Path(name).read_text(), sorted(map(str, Path().iterdir()))) == (
        2,
        "Mine.",
        ["data.jsonl", "out"],
    )


@pytest.mark.parametrize(("flags", "status", "rows"), [([], 2, 1), (["--overwrite"], 0, 30)])
def test_another_runs_dataset_is_replaced_only_when_asked(tokcheck, meanwhile, flags, status, rows):
    tokcheck("prepare", write("other.jsonl", ROWS[:1]), "-o", "other", "--output-format", "jsonl")
    meanwhile(lambda: Path("other").rename("out"))
    result = tokcheck("prepare", write("data.jsonl", ROWS), "-o", "out", "--output-format", "jsonl", *flags)
    assert (result.status, len(read_lines("out/train.jsonl"))) == (status, rows)


def test_a_file_that_arrives_at_the_last_moment_is_kept(tokcheck):
    tokcheck("prepare", write("data.jsonl", ROWS), "-o", "out")
    at_the_swap = """
import sys
pending = ["out/notes.txt"]
def watch(event, arguments):
    if event == "os.rename" and str(arguments[0]).endswith("/out") and pending:
        open(pending.pop(), "w").write("Mine.")
sys.addaudithook(watch)
"""
    before = snapshot() | {Path("out/notes.txt"): b"Mine."}
    run = in_process_of_its_own("prepare", "data.jsonl", "-o", "out", "--overwrite", before=at_the_swap)
    assert (run.returncode, snapshot()) == (2, before)


def test_a_refused_run_keeps_a_users_file_of_rejects(tokcheck):
    tokcheck("prepare", write("data.jsonl", ROWS), "-o", "out")
    write("out.rejects.jsonl", ROWS)
    assert tokcheck("prepare", write("bad.jsonl", [{}]), "-o", "out", "--overwrite").status == 2
    assert read_lines("out.rejects.jsonl") == ROWS


def replace_file():
    write("new", ROWS[:3]).replace("data.jsonl")


def append_to_file():
    with Path("data.jsonl").open("a") as file:
        file.write("{}\n")


def edit_and_keep_the_size_and_time():
    before = Path("data.jsonl").stat()
    write("data.jsonl", Path("data.jsonl").read_text().replace("owl", "bat"))
    os.utime("data.jsonl", ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "command",
    [
        "lint data.jsonl",
        "lint data.jsonl --write-baseline baseline.json -o report.txt",
        "lint other.jsonl --eval data.jsonl",
        "fix data.jsonl",
        "fix data.jsonl --diff",
        "prepare data.jsonl -o out",
        "show data.jsonl:1",
        f"stats data.jsonl -m {GPT2} --text messages[0].content --per-row rows.csv",
        f"cost data.jsonl -m {GPT2} --text messages[0].content",
        f"terms data.jsonl -m {GPT2}",
        f"compare data.jsonl -m {GPT2}",
        f"vocab extend data.jsonl -m {GPT2} --add 1 -o out",
        "vocab train data.jsonl --size 270 -o out",
    ],
)
def test_every_command_stops_when_an_input_is_replaced(tokcheck, meanwhile, command):
    write("data.jsonl", ROWS), write("other.jsonl", ROWS)
    meanwhile(replace_file)
    result = tokcheck(*command.split())
    assert (result.status, result.out, "data.jsonl changed while" in result.err) == (2, "", True)
    assert (sorted(map(str, Path().iterdir())), read_lines("data.jsonl")) == (
        ["data.jsonl", "other.jsonl"],
        ROWS[:3],
    )


@pytest.mark.parametrize(
    "change", [append_to_file, edit_and_keep_the_size_and_time, Path("data.jsonl").unlink]
)
def test_any_change_counts_even_one_that_makes_the_run_fail(tokcheck, meanwhile, monkeypatch, change):
    monkeypatch.setattr("tokcheck.io.chunks.CHUNK_BYTES", 500)
    meanwhile(change)
    result = tokcheck("prepare", write("data.jsonl", ROWS), "-o", "out")
    assert (result.status, "data.jsonl changed while" in result.err, Path("out").exists()) == (2, True, False)


def test_a_file_at_a_url_that_changes(tokcheck, meanwhile):
    import fsspec

    store = fsspec.filesystem("memory")
    store.pipe("/changing.jsonl", b'{"text": "Owls."}\n')
    meanwhile(lambda: store.pipe("/changing.jsonl", b'{"text": "Bats."}\n'))
    assert "changed while" in tokcheck("lint", "memory://changing.jsonl").err


def test_fix_leaves_a_file_that_a_generator_holds_open(tokcheck):
    write("a.jsonl", ROWS), write("data.jsonl", ROWS)
    program = "f = open('data.jsonl', 'a'); print(flush=True); f.write(input() + '\\n'); f.close()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1, text=True) as generator:
        generator.stdout.readline()
        result = tokcheck("fix", "a.jsonl", "data.jsonl")
        assert tokcheck("fix", "data.jsonl", "--diff").status == 0
        generator.communicate('{"text": "Later."}\n')
    assert (result.status, f"(process {generator.pid}) has it open" in result.err) == (2, True)
    assert (read_lines("a.jsonl"), read_lines("data.jsonl")) == (ROWS, [*ROWS, {"text": "Later."}])


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells a reader from a writer.")
def test_a_reader_does_not_hold_up_a_fix(tokcheck):
    with write("data.jsonl", ROWS).open("rb"):
        assert "Rewrote data.jsonl" in tokcheck("fix", "data.jsonl").out


@pytest.mark.parametrize(
    ("command", "name", "content"),
    [
        ("lint data.jsonl -o", "valid.jsonl", ROWS),
        ("lint data.jsonl -o", "notes.md", "## Notes\n"),
        ("lint data.jsonl -o", "page.html", "<!doctype html><title>Mine</title>"),
        ("lint data.jsonl -o", "run.json", '{"version": 1, "model": {"name": "x"}, "data": []}'),
        ("lint data.jsonl -o", "baseline.json", '{"tokcheck_baseline": true, "version": 1, "findings": []}'),
        ("lint data.jsonl --write-baseline", "valid.jsonl", [{"text": 'Use "tokcheck_baseline".'}]),
        (f"stats data.jsonl -m {GPT2} --per-row", "other.csv", "path,text\na,Owls.\n"),
        (f"stats data.jsonl -m {GPT2} --per-row", "other.parquet", "PAR1"),
        ("vocab sweep data.jsonl --plot", "photo.png", "A photo."),
    ],
)
def test_a_report_replaces_no_other_file(tokcheck, command, name, content):
    write("data.jsonl", text_rows(["Owls hunt."])), write(name, content)
    before = snapshot()
    result = tokcheck(*command.split(), name)
    assert (result.status, f"would replace {name}" in result.err, snapshot()) == (2, True, before)


def test_a_file_that_appears_where_the_report_goes_is_kept(tokcheck, meanwhile):
    meanwhile(lambda: write("report.txt", "Mine."))
    assert tokcheck("lint", write("data.jsonl", ROWS), "-o", "report.txt").status == 2
    assert Path("report.txt").read_text() == "Mine."


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("rows", [text_rows(["Owls hunt."]), [{}, *ROWS]], ids=["clean", "faulty"])
def test_an_earlier_report_is_replaced(tokcheck, format, rows):
    write("report", "")
    tokcheck("lint", write("data.jsonl", rows), "--format", format, "-o", "report")
    assert tokcheck("lint", write("next.jsonl", text_rows(["Bats."])), "-o", "report").status == 0
    assert "next.jsonl" in Path("report").read_text()


@pytest.mark.parametrize(
    "command",
    [
        *(f"stats data.jsonl -m {GPT2} --per-row rows.{ending}" for ending in ("csv", "parquet")),
        *(f"vocab sweep data.jsonl --sizes 300,400 --plot zipf.{ending}" for ending in ("png", "svg", "pdf")),
    ],
)
def test_an_earlier_table_or_plot_is_replaced(tokcheck, command):
    write("data.jsonl", text_rows(manual_texts()[:30]))
    assert [tokcheck(*command.split()).status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("name", ["=1+1.jsonl", "+a.jsonl", "@a.jsonl", "＝a.jsonl"])
def test_a_path_in_a_table_is_no_formula(tokcheck, name):
    tokcheck("stats", write(name, text_rows(["Owls."])), "-m", GPT2, "--per-row", "rows.csv")
    assert next(csv.DictReader(Path("rows.csv").read_text().splitlines()))["path"] == f"./{name}"


@pytest.mark.parametrize(
    ("listed", "named"),
    [
        ("../outside", []),
        ("../outside/*.jsonl", []),
        ("link.jsonl", []),
        ("linked", []),
        (".", []),
        (".", ["."]),
        (".", ["*.jsonl"]),
    ],
)
def test_fix_writes_outside_the_project_only_when_told_to(tokcheck, monkeypatch, listed, named):
    outside = write("outside/data.jsonl", ROWS).absolute()
    write("project/tokcheck.toml", f'paths = ["own.jsonl", "{listed}"]'), write("project/own.jsonl", ROWS)
    monkeypatch.chdir("project")
    Path("link.jsonl").symlink_to(outside), Path("linked").symlink_to(outside.parent)
    assert "name it on the command line" in " ".join(tokcheck("fix", *named).out.split())
    assert (read_lines(outside), read_lines("own.jsonl") != ROWS) == (ROWS, True)
    tokcheck("fix", "link.jsonl" if listed == "." else listed)
    assert read_lines(outside) == read_lines("own.jsonl")


def readers(path):
    return stat.S_IMODE(path.stat().st_mode) & 0o044


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644], ids=oct)
@pytest.mark.parametrize(
    "command",
    [
        "prepare data.jsonl open.jsonl -o out --test-size 5",
        "prepare data.jsonl -o out --prompt missing --answer missing",
        "lint data.jsonl -o out",
        "lint data.jsonl --write-baseline out",
        f"stats data.jsonl -m {GPT2} --per-row out.csv",
        "vocab train data.jsonl --size 300 -o out",
    ],
)
def test_an_output_is_as_private_as_its_source(tokcheck, command, mode):
    write("data.jsonl", text_rows(manual_texts()[:20])).chmod(mode), write("open.jsonl", text_rows(["Owls."]))
    usual = os.umask(0o022)
    try:
        tokcheck(*command.split())
    finally:
        os.umask(usual)
    files = [path for path in (*Path().glob("out*"), *Path().glob("out/**/*")) if path.is_file()]
    assert set(map(readers, files)) == {mode & 0o044}


def test_rows_from_a_pipe_are_not_private(tokcheck):
    in_process_of_its_own("prepare", "-", "-o", "out", input='{"text": "Owls."}', umask=0o022)
    assert readers(Path("out/tokcheck.json")) == 0o044
