"""Time `lint` and `prepare` beside the baseline, on the same file and cores."""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

BASELINE = Path(__file__).with_name("baseline.py")
CORPUS_BYTES = 28_000_000
PASSAGE_CHARACTERS = 1200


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


def seconds(command: list[str], offline: bool = True) -> float:
    """Wall time of a whole process, start-up included. {scratch} stands for a new, empty folder."""
    environment = os.environ | ({"HF_HUB_OFFLINE": "1"} if offline else {})
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [argument.replace("{scratch}", scratch) for argument in command]
        started = time.perf_counter()
        run = subprocess.run(arguments, env=environment, capture_output=True, text=True)
        elapsed = time.perf_counter() - started
    if run.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{run.stderr or run.stdout}")
    return elapsed


def compare(data: Path, model: str, rounds: int) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    baseline = [sys.executable, str(BASELINE), str(data), model]
    tokcheck = [sys.executable, "-m", "tokcheck"]
    lint = [*tokcheck, "lint", str(data), "-m", model, "--fail-on", "never"]
    commands = {
        "baseline, one process": [*baseline, "1", "{scratch}"],
        f"baseline, num_proc={cores}": [*baseline, str(cores), "{scratch}"],
        "tokcheck lint": lint,
        "tokcheck prepare": [*tokcheck, "prepare", str(data), "-m", model, "-o", "{scratch}/prepared"],
        "tokcheck lint --engine reference": [*lint, "--engine", "reference"],
    }
    # pip compiles what it installs, but not an editable checkout.
    compileall.compile_dir(Path(find_spec("tokcheck").origin).parent, quiet=1)
    seconds(lint, offline=False)  # Downloads the tokenizer and fills the caches.

    times = {name: [] for name in commands}
    # Taking turns spreads a busy spell of the machine over all of them.
    for _ in range(rounds):
        for name, command in commands.items():
            times[name].append(seconds(command))

    # Means, not medians: a long run averages over busy spells, and only a mean does so for a short one.
    means = {name: statistics.mean(each) for name, each in times.items()}
    best_baseline = min(mean for name, mean in means.items() if name.startswith("baseline"))
    print(f"{data.stat().st_size / 1e6:.1f} MB, {model}, {cores} cores, mean of {rounds}")
    for name, mean in means.items():
        spread = f"({min(times[name]):.2f} to {max(times[name]):.2f})"
        print(f"{name:<34}{mean:6.2f} s  {spread:<17}{best_baseline / mean:5.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="JSONL with `messages`; generated if left out")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = options.data or Path(scratch, "corpus.jsonl")
        if not options.data:
            write_corpus(data)
        compare(data, options.model, options.rounds)


if __name__ == "__main__":
    main()
