"""`tokcheck view` on a real terminal, and without one."""

import os
import pty
import select
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import SPAWN, chat, write

LEAVES_THE_SCREEN = b"\x1b[?1049l"


def test_without_a_terminal_it_points_to_show(tokcheck):
    result = tokcheck("view", write("my data.jsonl", [chat("A?", "B.")]))
    assert (result.status, result.out, "`tokcheck show 'my data.jsonl:1'`" in result.err) == (2, "", True)


def read_until(terminal, wanted):
    seen = b""
    while wanted not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 1 << 16)
    return seen


@pytest.fixture
def started(tokcheck):
    ours, theirs = pty.openpty()
    Path("scratch").mkdir()
    environment = os.environ | {"TERM": "xterm", "TMPDIR": "scratch", "COLUMNS": "100", "LINES": "30"}

    def start(path, before=""):
        command = [
            sys.executable,
            "-c",
            f"{before}\nfrom tokcheck.cli.main import main\nmain()",
            "view",
            path,
        ]
        return subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment), ours

    yield start
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize(("ending", "before"), [(b"q", SPAWN), (b"\x03", ""), (signal.SIGTERM, "")])
def test_it_sends_no_escape_of_a_row_and_leaves_nothing_behind(started, ending, before):
    process, terminal = started(write("a.jsonl", [chat("\x1b]0;title\x07Owls?", "B.\x1b[9m")]), before)
    seen = read_until(terminal, b"text/control-character")
    assert (b"<U+001B>]0;title" in seen, b"\x1b]0;" in seen, b"\x1b[9m" in seen) == (True, False, False)
    children = psutil.Process(process.pid).children(recursive=True)
    os.write(terminal, ending) if isinstance(ending, bytes) else process.send_signal(ending)
    assert b"Traceback" not in read_until(terminal, LEAVES_THE_SCREEN)
    assert process.wait(60) == (0 if isinstance(ending, bytes) else 128 + ending)
    assert (list(Path("scratch").iterdir()), psutil.wait_procs(children, 10)[1]) == ([], [])


def test_keys_that_come_at_once_reach_the_question_that_the_first_opens(started):
    process, terminal = started(write("a.jsonl", [chat("Quails?", "Yes."), chat("Owls?", "No.")]))
    read_until(terminal, b"Passed")
    os.write(terminal, b"/quails\r")
    assert b"1 of 2 rows" in read_until(terminal, b'"quails"')
    os.write(terminal, b"q")
    read_until(terminal, LEAVES_THE_SCREEN)
    assert process.wait(60) == 0


def test_a_missing_file_is_an_error_before_the_screen_opens(started):
    process, terminal = started("absent.jsonl")
    assert (b"\x1b[" in read_until(terminal, b"absent.jsonl"), process.wait(60)) == (False, 2)
