"""A kill, Ctrl-C or a full disk leaves the inputs and any earlier output as they were."""

import signal
from pathlib import Path

import pytest
from helpers import chat, in_process_of_its_own, read_lines, snapshot, with_tokcheck_on_path, write

ROWS = [chat(f"Row  {n}?", "An owl hunts. " * 9 + str(n)) for n in range(300)]
COMMANDS = {
    "fix": ["fix", "a.jsonl", "b.jsonl", "--unsafe"],
    "prepare": ["prepare", "a.jsonl", "b.jsonl", "-o", "out", "--overwrite"],
}
# The signal comes as the process is about to take the nth step of this kind in its own folder.
SIGNAL_AT = """
import itertools, os, sys
steps = itertools.count(1)
def watch(event, arguments):
    is_step = event == {event!r} and (event != "open" or "w" in (arguments[1] or ""))
    if is_step and str(arguments[0]).startswith(os.getcwd()) and next(steps) == {nth}:
        os.kill(os.getpid(), {number})
sys.addaudithook(watch)
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"


@pytest.fixture
def before(tokcheck):
    write("a.jsonl", ROWS[:5] * 2)
    write("b.jsonl", ROWS)
    assert tokcheck("prepare", "a.jsonl", "-o", "out").status == 0
    return snapshot()


def without_drafts(files):
    return {path: data for path, data in files.items() if not path.parts[0].startswith(".tokcheck-")}


@pytest.mark.parametrize(
    ("command", "nth"), [("fix", 1), ("fix", 2), ("prepare", 1), ("prepare", 4), ("prepare", 7)]
)
@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129)],
)
@pytest.mark.slow
def test_a_signal_mid_write(before, command, nth, number, status):
    run = in_process_of_its_own(
        *COMMANDS[command], before=SIGNAL_AT.format(event="open", nth=nth, number=int(number))
    )
    assert (run.returncode, "Traceback" in run.stderr) == (status, False)
    assert (without_drafts(snapshot()) if number == signal.SIGKILL else snapshot()) == before


@pytest.mark.parametrize("nth", [1, 2, 3])
def test_a_kill_between_the_files_of_a_fix_loses_no_row(tokcheck, before, nth):
    run = in_process_of_its_own(
        *COMMANDS["fix"], before=SIGNAL_AT.format(event="os.rename", nth=nth, number=9)
    )
    assert run.returncode == -9
    rejects = Path("a.jsonl.rejects.jsonl")
    assert len(read_lines("a.jsonl")) + (len(read_lines(rejects)) if rejects.exists() else 0) >= 10
    assert Path("b.jsonl").read_bytes() == before[Path("b.jsonl")]
    assert tokcheck(*COMMANDS["fix"]).status == 0


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("size", [100, 20_000])
def test_a_full_disk(before, command, size):
    run = in_process_of_its_own(*COMMANDS[command], before=FULL_DISK.format(size=size))
    assert (run.returncode, run.stderr.startswith("error: Cannot write"), snapshot()) == (2, True, before)


def test_a_disk_that_fills_at_the_second_draft_leaves_the_first_file_too(before):
    write("b.jsonl", [{"text": f"Row {n}.", "pad": "x" * 999} for n in range(99)] + [{"text": "A  b."}])
    before = snapshot()
    run = in_process_of_its_own("fix", "a.jsonl", "b.jsonl", before=FULL_DISK.format(size=50_000))
    assert (run.returncode, "Cannot write b.jsonl" in run.stderr, snapshot()) == (2, True, before)


# The first rename names a shard. Then come a try at the destination, the step aside, the draft, and tidying.
@pytest.mark.parametrize("nth", [3, 4])
def test_ctrl_c_among_the_renames_puts_the_earlier_folder_back(before, nth):
    interrupt = SIGNAL_AT.format(event="os.rename", nth=nth, number=int(signal.SIGINT))
    assert in_process_of_its_own(*COMMANDS["prepare"], before=interrupt).returncode == 130
    assert snapshot() == before


@pytest.mark.parametrize(("nth", "has_output"), [(4, False), (5, True)])
def test_a_kill_among_the_renames_leaves_the_earlier_folder_whole(tokcheck, before, nth, has_output):
    kill = SIGNAL_AT.format(event="os.rename", nth=nth, number=9)
    assert in_process_of_its_own(*COMMANDS["prepare"], before=kill).returncode == -9
    (earlier,) = Path().glob("out.earlier.*")
    kept = {
        Path("out", *path.parts[1:]): data for path, data in snapshot().items() if earlier in path.parents
    }
    assert kept == {path: data for path, data in before.items() if Path("out") in path.parents}
    assert Path("out").exists() == Path("out/tokcheck.json").exists() == has_output
    assert tokcheck(*COMMANDS["prepare"]).status == 0
    assert len(read_lines("out/rejects.jsonl")) == 10


def test_a_hangup_that_nohup_ignores_does_not_end_the_run(before):
    ignored = "import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN)"
    hangup = SIGNAL_AT.format(event="open", nth=1, number=int(signal.SIGHUP))
    assert in_process_of_its_own(*COMMANDS["prepare"], before=ignored + hangup).returncode == 0


@pytest.mark.parametrize("redirection", [">&-", "> /dev/full"])
@pytest.mark.parametrize("command", ["lint a.jsonl", "lint b.jsonl --format json", "rules", "--help"])
def test_output_that_cannot_be_written_is_one_line_and_no_pass(before, command, redirection):
    run = with_tokcheck_on_path("sh", "-c", f"tokcheck {command} {redirection}")
    assert (run.returncode, run.stderr.startswith("error: "), run.stderr.count("\n")) == (2, True, 1)


@pytest.mark.parametrize("redirection", ["2>&-", "2> /dev/full"])
def test_the_status_holds_without_standard_error(before, redirection):
    script = f"tokcheck lint a.jsonl {redirection} && tokcheck lint missing.jsonl {redirection}"
    run = with_tokcheck_on_path("sh", "-c", script)
    assert (run.returncode, "Passed" in run.stdout) == (2, True)
