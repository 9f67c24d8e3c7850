"""The result does not depend on where the chunks run."""

import gzip
import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import INSTRUCT, SPAWN, chat, in_process_of_its_own, snapshot, write
from savers import content

ROWS = 5000
WAYS = {
    "one job": (["--jobs", 1], ""),
    "fork": (["--jobs", 2], ""),
    "spawn": (["--jobs", 3], SPAWN),
    "reference": (["--jobs", 2, "--engine", "reference"], ""),
}


@pytest.fixture(scope="module")
def data():
    """Five chunks, with a fault of some kind in every hundred rows."""
    generator = random.Random(0)
    words = "the owl hunts at night over Xylotrim fields café 你好 1999".split()
    lines = [json.dumps(chat(f"Row {n}?", " ".join(generator.choices(words, k=150)))) for n in range(ROWS)]
    faults = ["{", lines[0], json.dumps(chat("A  b?", "\x04 c")), json.dumps(chat("Hi", "")), "\n" + lines[1]]
    for at in range(99, ROWS, 100):
        lines[at] = faults[at // 100 % len(faults)]
    return "\n".join(lines).encode()


@pytest.mark.slow
def test_reports_and_prepared_folders_are_the_same_every_way(tokcheck, data):
    write("data.jsonl", data)
    outputs = {}
    for name, (flags, before) in WAYS.items():
        common = "data.jsonl", "-m", INSTRUCT, "--format", "json", "--max-findings", 7, *flags
        lint = in_process_of_its_own("lint", *common, before=before)
        prepare = in_process_of_its_own("prepare", *common, "-o", "out", "--overwrite", before=before)
        assert (lint.returncode, prepare.returncode, lint.stderr, prepare.stderr) == (1, 0, "", ""), name
        outputs[name] = (
            lint.stdout,
            prepare.stdout,
            {file.name: file.read_bytes() for file in Path("out").iterdir()},
        )
    assert [name for name in WAYS if outputs[name] != outputs["one job"]] == []

    report = json.loads(outputs["fork"][0])
    assert report["summary"]["rows"] == ROWS
    assert report["summary"]["by_rule"]["file/invalid-json"] == 10
    broken = [
        (each["row"], each["line"]) for each in report["findings"] if each["rule"] == "file/invalid-json"
    ]
    assert broken == [(100 + 500 * n, 100 + 501 * n) for n in range(7)]


@pytest.mark.slow
def test_gzip_gives_the_same_report(tokcheck, data):
    reports, flags = [], ("-m", INSTRUCT, "--jobs", 2, "--max-findings", 3)
    for saved in (data, gzip.compress(data, 0)):
        reports.append(in_process_of_its_own("lint", write("data.jsonl", saved), *flags).stdout)
    assert "Xylotrim" in reports[0]
    assert reports[0] == reports[1]


def test_a_small_file_starts_no_worker(lint, monkeypatch):
    monkeypatch.setattr("tokcheck.engine.executors.dispatch.in_workers", None)
    assert lint([{"text": "Owls."}], "--jobs", 8).status == 0


KILLS = {
    "checking": "import tokcheck.engine.executors.dispatch as e; e.process_batch = die",
    "writing": "import tokcheck.dataset.shards as e; e.write_shard, e.LARGEST_SHARD = die, 1",
    "sending": """import io
class Half(io.BufferedWriter):
    def write(self, data):
        is_result = len(data) > 20_000 and multiprocessing.parent_process()
        die(self.raw.write(data[:99])) if is_result else super().write(data)
os.fdopen = lambda fd, mode: Half(io.FileIO(fd, mode)) if mode == "wb" else open(fd, mode)""",
}


@pytest.mark.parametrize("moment", KILLS)
def test_a_killed_worker_ends_the_run(tokcheck, data, moment):
    # Leaving as a script does shows that no thread is left waiting either.
    program = f"""import multiprocessing, os, sys
multiprocessing.set_start_method("fork")
def die(*arguments): os.kill(os.getpid(), 9)
{KILLS[moment]}
from tokcheck.cli.main import run
sys.exit(run())"""
    run = in_process_of_its_own(
        "prepare", write("data.jsonl", data), "-o", "out", "--jobs", 2, before=program
    )
    assert (run.returncode, "worker process was killed" in run.stderr, "Traceback" in run.stderr) == (
        2,
        True,
        False,
    )
    assert [path.name for path in Path().iterdir()] == ["data.jsonl"]


def test_ctrl_c_stops_busy_workers_and_leaves_nothing(tokcheck, data):
    stall = """import os, time, tokcheck.engine.executors.dispatch as e
e.process_batch = lambda *_: (os.write(1, b"%d\\n" % os.getpid()), time.sleep(999))
from tokcheck.cli.main import main
main()"""
    Path("tmp").mkdir()
    command = [sys.executable, "-c", stall, "prepare", write("data.jsonl", data), "-o", "out", "--jobs", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        command, env=os.environ | {"TMPDIR": "tmp"}, start_new_session=True, **pipes
    ) as process:
        workers = [int(process.stdout.readline()) for _ in range(2)]
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        assert (process.wait(60), process.stderr.read().strip()) == (130, b"")
    for worker in workers:
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)
    assert set(map(str, snapshot())) == {"data.jsonl", "tmp"}


@pytest.mark.parametrize("name", ["array.json", "commas.csv", "table.parquet"])
@pytest.mark.slow
def test_other_file_formats_and_a_mapping_reach_the_workers(tokcheck, name):
    generator = random.Random(0)
    rows = [{"q": f"Row {n}?", "a": generator.randbytes(500).hex() if n % 900 else ""} for n in range(4000)]
    flags = write(name, content(name, rows)), "--prompt", "q", "--answer", "a", "--system", "Be brief."
    spawned = in_process_of_its_own("lint", *flags, "--format", "json", "--jobs", 2, before=SPAWN)
    here = tokcheck("lint", *flags, "--format", "json", "--jobs", 1)
    assert (spawned.stdout, spawned.stderr) == (here.out, "")
    assert here.found[1:] == [("row/empty-answer", n + 1) for n in range(0, 4000, 900)]


@pytest.mark.slow
def test_a_scripts_workers_start_whatever_its_path_holds_and_prints(tokcheck, data):
    write("lib/sitecustomize.py", "print('Starting', end='', flush=True)")
    script = """import pathlib, sys, tokcheck
sys.path.insert(0, pathlib.Path("lib"))
print(tokcheck.lint("data.jsonl", jobs=2).summary.rows)"""
    rows = tokcheck("lint", write("data.jsonl", data), "--format", "json").json["summary"]["rows"]
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == (f"{rows}\n", "")
