"""--executor ray gives what one process gives."""

import gzip
import json
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from datetime import date
from pathlib import Path

import pytest
from cluster import REMOVE_NODE
from helpers import BERT, INSTRUCT, SPAWN, chat, in_process_of_its_own, many_rows_for, snapshot, write
from savers import content, parquet

pytestmark = pytest.mark.slow

# So that a few megabytes make several partitions and shards.
SMALL_SHARDS = "import tokcheck.dataset.shards as shards; shards.LARGEST_SHARD = 1 << 20\n"
SMALL_GROUPS = "import tokcheck.engine.executors.ray_grouping as grouping; grouping.ROWS_FOR_A_TASK = 2000\n"
# Runs `action` in the driver, when the nth result of an activity has come.
MID_RUN = """
import itertools, os, pathlib, time
from tokcheck.report.progress import TerminalObserver as Observer
def begin(self, activity, total):
    self.steps = itertools.count(1) if activity == {activity!r} else itertools.repeat(0)
def advance(self, amount):
    if next(self.steps) == {nth}:
        {action}
Observer.begin, Observer.advance = begin, advance
"""
KILL_NODE = (
    f"open({REMOVE_NODE!r}, 'w').close()\n        while os.path.exists({REMOVE_NODE!r}): time.sleep(0.02)"
)
PATHS = "a.jsonl", "b.jsonl.gz", "c.parquet"
FLAGS = "-m", INSTRUCT, "--format", "json", "--max-findings", 0, "--eval", "test.jsonl"


@pytest.fixture(scope="module")
def server():
    options = (["unshare", *flags] for flags in (["--net"], ["--net", "--map-root-user"]))
    works = (each for each in options if not subprocess.run([*each, "true"], capture_output=True).returncode)
    if not shutil.which("unshare") or not (isolated := next(works, None)):
        pytest.skip("Ray is only started in a network namespace of its own")
    with tempfile.TemporaryDirectory(prefix="ray") as folder:
        environment = os.environ | {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_TMPDIR": folder,
            "HF_HUB_OFFLINE": "1",
        }
        command = [*isolated, sys.executable, Path(__file__).parents[1] / "support/cluster.py"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
            yield process


@pytest.fixture
def on_ray(server, tmp_path):
    def call(*arguments, before=""):
        program = f"{SMALL_SHARDS}{SMALL_GROUPS}{before}\nfrom tokcheck.cli.main import main\nmain()"
        command = [sys.executable, "-c", program, *map(str, arguments), "--ray-address", "ADDRESS"]
        print(json.dumps([command, str(tmp_path)]), file=server.stdin, flush=True)
        status, out, err, nodes_left = json.loads(server.stdout.readline())
        # Ray remarks that it has no network.
        return status, out, re.sub(r".*network_util.*\n", "", err), nodes_left

    return call


@pytest.fixture(autouse=True)
def _data(tokcheck, monkeypatch):
    """Copies, near copies, conflicts and leaks lie far apart, and in other files."""
    monkeypatch.setattr("tokcheck.dataset.shards.LARGEST_SHARD", 1 << 20)
    monkeypatch.setattr("tokcheck.core.shipped.clock", date.today)
    generator = random.Random(0)
    words = ["".join(generator.choices("etaoinshr", k=6)) for _ in range(3000)]
    rows = [
        chat(f"What of the row numbered {n}?", " ".join(generator.choices(words, k=130))) for n in range(6500)
    ]
    for at in range(500, len(rows), 250):
        question, answer = (turn["content"] for turn in rows[at // 30]["messages"])
        kinds = (
            (question, answer),
            (question, f"{answer} Yes."),
            (question, "No."),
            ("A  b?", ""),
            ("A?", "B.", question, "C."),
        )
        rows[at] = chat(*kinds[at // 250 % len(kinds)])
    write("a.jsonl", content("lines.jsonl", rows[:3300]) + b"{\n")
    write("b.jsonl.gz", gzip.compress(content("lines.jsonl", rows[3300:5800]), 1))
    write("c.parquet", parquet([row | {"score": at / 7} for at, row in enumerate(rows[5800:])]))
    write("test.jsonl", [rows[6001], {"question": "what of the row numbered 33?"}, chat("New?", "Yes.")])
    write(
        "tokcheck.toml", '[[overrides]]\npaths = ["b.jsonl.gz"]\nrows = ["1000-2000"]\nignore = ["dataset"]'
    )


def prepared():
    files = {path: data for path, data in snapshot().items() if path.parts[0] == "out"}
    shutil.rmtree("out")
    return files


def test_lint_finds_the_same_across_nodes_though_one_is_removed(tokcheck, on_ray):
    here = tokcheck("lint", *PATHS, *FLAGS, "-j", 1)
    rules = {"duplicate", "near-duplicate", "conflicting-answers", "leakage"}
    assert {f"dataset/{rule}" for rule in rules} < here.json["summary"]["by_rule"].keys()
    kill = MID_RUN.format(activity="Checking", nth=4, action=KILL_NODE)
    status, out, _, nodes_left = on_ray("lint", *PATHS, *FLAGS, before=kill)
    assert (status, out, nodes_left) == (1, here.out, 1)


def test_only_the_hashes_that_recur_reach_the_driver(tokcheck, on_ray):
    count = "from tokcheck.engine.merge import RunTotal as T; add = T.add_part; import sys\n"
    count += "T.add_part = lambda *a: (hasattr(a[3], 'signatures') and "
    count += "print(len(a[3].keys.rows), file=sys.stderr), add(*a))"
    arguments = "lint", *PATHS, *FLAGS[2:], "--select", "dataset/duplicate,dataset/leakage"
    status, out, rows, _ = on_ray(*arguments, before=count)
    assert (status, out) == (1, tokcheck(*arguments, "-j", 1).out)
    assert 20 < sum(map(int, rows.split())) < 100


def test_prepare_writes_the_same_folder_though_a_node_is_removed(tokcheck, on_ray):
    arguments = "prepare", *PATHS, *FLAGS, "-o", "out", "--test-size", 100
    here, files = tokcheck(*arguments, "-j", 1), prepared()
    assert len([path for path in files if path.match("train/*.arrow")]) > 4
    kill = MID_RUN.format(activity="Writing", nth=1, action=KILL_NODE)
    status, out, _, nodes_left = on_ray(*arguments, before=kill)
    assert (status, out, nodes_left) == (0, here.out, 1)
    assert prepared() == files


def test_a_packed_mix_is_the_same_on_ray_and_with_any_workers(tokcheck, on_ray):
    mix = "--mix", "3,2,1", "--tokens", "1M", "--max-repeats", 3, "--test-size", 100
    arguments = "prepare", *PATHS, *FLAGS, "-o", "out", *mix, "--packing", "--max-length", 2048
    here, files = tokcheck(*arguments, "-j", 1), prepared()
    assert len([path for path in files if path.match("train/*.arrow")]) > 2
    assert (on_ray(*arguments)[:2], prepared()) == ((0, here.out), files)
    for before in (SMALL_SHARDS, f"{SMALL_SHARDS}{SPAWN}"):
        assert (in_process_of_its_own(*arguments, "-j", 2, before=before).stdout, prepared()) == (
            here.out,
            files,
        )


def test_stats_reads_urls(tokcheck, on_ray, tmp_path):
    arguments = "stats", *(f"local://{tmp_path}/{path}" for path in PATHS), *FLAGS[:4]
    assert on_ray(*arguments)[:3] == (0, tokcheck(*arguments, "-j", 1).out, "")


def test_ctrl_c_leaves_nothing(on_ray):
    before, interrupt = (
        snapshot(),
        MID_RUN.format(activity="Checking", nth=1, action="os.kill(os.getpid(), 2)"),
    )
    status, _, err, _ = on_ray("prepare", *PATHS, "-o", "out", before=interrupt)
    assert (status, "Traceback" in err, snapshot()) == (130, False, before)


def test_a_file_that_a_node_lacks_is_no_finding(on_ray):
    remove = MID_RUN.format(activity="Checking", nth=1, action="os.remove('c.parquet')")
    # The driver and the nodes share a disk here, so the driver is kept from seeing that the file is gone.
    unseen = "import tokcheck.engine.planning as planning; planning.require_unchanged = list\n"
    status, out, err, _ = on_ray("lint", *PATHS, "-j", 1, before=unseen + remove)
    assert (status, out, err.startswith("error: A Ray node has no c.parquet")) == (2, "", True), err


def test_without_ray_or_a_cluster_it_says_what_to_do(tokcheck):
    without = in_process_of_its_own(
        "lint", "a.jsonl", "--executor", "ray", before="import sys; sys.modules['ray'] = None"
    )
    assert (without.returncode, "`.[ray]`" in without.stderr) == (2, True)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        refused = in_process_of_its_own(
            "lint", "a.jsonl", "--ray-address", f"127.0.0.1:{deaf.getsockname()[1]}"
        )
    assert (refused.returncode, "Cannot connect to a Ray cluster" in refused.stderr) == (2, True)
    write("tokcheck.toml", 'ray-address = "127.0.0.1:1"')
    assert "only accepted on the command line" in tokcheck("lint", "a.jsonl").err


@pytest.mark.parametrize("task", ["classification", "tagging", "embedding", "rl"])
def test_every_task_gives_the_same_folder(tokcheck, on_ray, task):
    data, model = write("rows.jsonl", many_rows_for(task)), INSTRUCT if task == "rl" else BERT
    arguments = "prepare", data, "-m", model, "--format", "json", "-o", "out", "--test-size", 100
    here, files = tokcheck(*arguments, "-j", 1), prepared()
    assert on_ray(*arguments)[:2] == (0, here.out)
    assert prepared() == files
    spawned = in_process_of_its_own(*arguments, "-j", 2, before=f"{SMALL_SHARDS}{SPAWN}")
    assert (spawned.stdout, prepared()) == (here.out, files)
