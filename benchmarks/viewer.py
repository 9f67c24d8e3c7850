"""How soon `tokcheck view` shows a row of ten times the corpus, and how it answers keys. Linux only."""

import os
import pty
import select
import statistics
import subprocess
import time
from pathlib import Path

from harness import TOKCHECK, memory_of, parser_for, set_up
from scale import rewritten, shuffle_words

ROUNDS = 3


def session(data: Path, model: str) -> dict[str, float]:
    """Run the viewer on a terminal of its own, and time each step until its text is on the screen."""
    ours, theirs = pty.openpty()
    environment = os.environ | {
        "TERM": "xterm-256color",
        "COLUMNS": "160",
        "LINES": "45",
        "HF_HUB_OFFLINE": "1",
    }
    started, peak = time.perf_counter(), 0
    command = [*TOKCHECK, "view", data, "-m", model]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)

    def seconds_until(wanted: tuple[bytes, ...], keys: bytes = b"", watches_memory: bool = False) -> float:
        nonlocal peak
        since, seen, looked = time.perf_counter() if keys else started, b"", 0.0
        os.write(ours, keys)
        while not any(each in seen for each in wanted):
            assert process.poll() is None, seen
            if select.select([ours], [], [], 0.01)[0]:
                seen = seen[-100:] + os.read(ours, 1 << 20)
            if watches_memory and time.perf_counter() - looked > 0.25:
                peak, looked = max(peak, memory_of(process.pid)), time.perf_counter()
        return time.perf_counter() - since

    figures = {
        "first row, s": seconds_until((b"with loss",)),
        "1% checked and listed, s": seconds_until((b"checking, 1%", b"checking, 2%", b"checking, 3%")),
        "next row during the check, s": seconds_until((b" row 2",), b"j"),
        "whole check, s": seconds_until((b"Passed", b"Failed", b"The data"), watches_memory=True),
        "sort by length, s": seconds_until((b"longest first",), b"s"),
    }
    seconds_until((b"Search for",), b"/")
    figures["search of every row, s"] = seconds_until((b"No row meets",), b"qzqzq\r")
    figures |= {"peak of all processes, MB": peak / 1e6, "afterwards, MB": memory_of(process.pid) / 1e6}
    seconds_until((b"\x1b[?1049l",), b"q")
    assert process.wait() == 0
    return figures


def main() -> None:
    options = parser_for(__doc__).parse_args()
    with set_up(options) as (data, scratch):
        large = scratch / "large.jsonl"
        rewritten(data, large, shuffle_words, 10)
        runs = [session(large, options.model) for _ in range(ROUNDS)]
        print(f"{large.stat().st_size / 1e6:.0f} MB; the median of {ROUNDS} runs, and their range")
    for name in runs[0]:
        values = [each[name] for each in runs]
        print(f"{name:<30} {statistics.median(values):7.2f}  ({min(values):.2f} to {max(values):.2f})")


if __name__ == "__main__":
    main()
