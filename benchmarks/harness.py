"""What the benchmarks share: a corpus, and the measuring of whole processes."""

import argparse
import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import psutil

TOKCHECK = [sys.executable, "-m", "tokcheck"]
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
CORPUS_BYTES = 28_000_000
PASSAGE_CHARACTERS = 1200


class Run(NamedTuple):
    seconds: float
    # Of the process and its workers.
    cpu_seconds: float
    parent_seconds: float
    output: str
    # The most that they held together, in MB. Only on Linux, and when asked for.
    peak: float


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, nargs="?", help="JSONL with `messages`; generated if left out")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    return parser


@contextmanager
def set_up(options: argparse.Namespace) -> Iterator[tuple[Path, Path]]:
    """The corpus and a scratch folder, with the tokenizer downloaded and the caches filled."""
    # pip compiles what it installs, but not an editable checkout.
    compileall.compile_dir(Path(find_spec("tokcheck").origin).parent, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        data = options.data or Path(scratch, "corpus.jsonl")
        if not options.data:
            write_corpus(data)
        os.environ.update(TOKCHECK_CACHE_DIR=f"{scratch}/cache", HF_HUB_DISABLE_TELEMETRY="1")
        fill_caches(data, options.model)
        yield data, Path(scratch)


def fill_caches(data: Path, model: str) -> None:
    measure([*TOKCHECK, "lint", data, "-m", model, "--fail-on", "never"], offline=False)


def write_corpus(path: Path) -> None:
    """Chat rows made from Python's standard library, for a machine with no data of its own."""
    library = Path(sysconfig.get_path("stdlib"))
    with path.open("w", encoding="utf-8") as file:
        for source in sorted(library.rglob("*.py")):
            if "site-packages" in source.parts:
                continue
            text = source.read_text(encoding="utf-8", errors="ignore")
            for part, start in enumerate(range(0, len(text), PASSAGE_CHARACTERS), 1):
                question = f"Show part {part} of {source.relative_to(library)}."
                answer = f"```python\n{text[start : start + PASSAGE_CHARACTERS]}\n```"
                turns = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
                file.write(json.dumps({"messages": turns}) + "\n")
            if file.tell() > CORPUS_BYTES:
                return


def measure(
    command: list[object], offline: bool = True, watches_memory: bool = False, keeps_results: bool = False
) -> Run:
    """Of a whole process, start-up included. {scratch} stands for a new, empty folder.

    The results that earlier runs have cached are deleted first, unless it `keeps_results`.
    """
    if not keeps_results:
        shutil.rmtree(Path(os.environ["TOKCHECK_CACHE_DIR"], "results"), ignore_errors=True)
    environment = os.environ | ({"HF_HUB_OFFLINE": "1"} if offline else {})
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as output:
        arguments = [str(argument).replace("{scratch}", scratch) for argument in command]
        before, started, peak = os.times(), time.perf_counter(), 0
        process = subprocess.Popen(arguments, env=environment, stdout=output, stderr=output)
        ended = os.WEXITED | os.WNOWAIT  # It is not reaped yet, so that its own times can be read.
        while not os.waitid(os.P_PID, process.pid, ended | os.WNOHANG * watches_memory):
            peak = max(peak, memory_of(process.pid))
            time.sleep(0.05)
        parent = sum(psutil.Process(process.pid).cpu_times()[:2])
        process.wait()
        elapsed, after = time.perf_counter() - started, os.times()
        output.seek(0)
        text = output.read()
    # parallelogram exits with 1 or 2 for its findings, and has no flag against that.
    if process.returncode and not (arguments[0].endswith("parallelogram") and " records " in text):
        sys.exit(f"{' '.join(arguments)} failed:\n{text}")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Run(elapsed, cpu, parent, text, peak / 1e6)


def memory_of(process: int) -> int:
    """Its proportional set size and its descendants', so that a shared page counts once."""
    with suppress(OSError, IndexError):  # It may have just ended.
        own = int(Path(f"/proc/{process}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) * 1024
        lists = Path(f"/proc/{process}/task").glob("*/children")
        return own + sum(memory_of(int(child)) for each in lists for child in each.read_text().split())
    return 0


def in_turns(commands: dict[str, list[object]], rounds: int) -> dict[str, list[float]]:
    """Taking turns spreads a busy spell of the machine over all of them."""
    times = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            times[name].append(measure(command).seconds)
    return times


def mean(times: list[float]) -> float:
    """Not the median: a long run averages over busy spells, and only a mean does so for a short one."""
    return statistics.mean(times)
