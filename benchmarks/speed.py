"""Time `lint` and `prepare` beside the baseline, on the same file and cores."""

import sys
from itertools import islice
from pathlib import Path

from harness import CORES, TOKCHECK, in_turns, mean, parser_for, set_up

BASELINE = Path(__file__).with_name("baseline.py")


def compare(data: Path, model: str, template: Path | None, rounds: int) -> None:
    def baseline(processes: int) -> list[object]:
        return [sys.executable, BASELINE, data, model, processes, "{scratch}", *filter(None, [template])]

    flags = [data, "-m", model, *(["--chat-template", template] if template else [])]
    # Another model's tokenizer finds other faults in the corpus, and they must not stop `prepare`.
    lenient = ["--max-rejected", "100%", "--overlong", "drop"]
    commands = {
        "baseline, one process": baseline(1),
        f"baseline, num_proc={CORES}": baseline(CORES),
        "tokcheck lint": [*TOKCHECK, "lint", *flags, "--fail-on", "never"],
        "tokcheck prepare": [*TOKCHECK, "prepare", *flags, *lenient, "-o", "{scratch}/prepared"],
    }
    times = in_turns(commands, rounds)
    best_baseline = min(mean(each) for name, each in times.items() if name.startswith("baseline"))
    print(f"{data.stat().st_size / 1e6:.1f} MB, {model}, {CORES} cores, mean of {rounds}")
    for name, each in times.items():
        spread = f"({min(each):.2f} to {max(each):.2f})"
        print(f"{name:<26}{mean(each):6.2f} s  {spread:<17}{best_baseline / mean(each):5.1f}x")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--chat-template", type=Path, help="for a model that has none")
    parser.add_argument("--rows", type=int, help="take only the first so many")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with set_up(options) as (data, scratch):
        if options.rows:
            with data.open("rb") as file:
                (data := scratch / "first.jsonl").write_bytes(b"".join(islice(file, options.rows)))
        compare(data, options.model, options.chat_template, options.rounds)


if __name__ == "__main__":
    main()
