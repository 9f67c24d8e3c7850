"""Time `vocab sweep` over eight sizes beside training and encoding each size apart, and compare their R²."""

import argparse
import subprocess
import sys
import time

import numpy as np

from tokcheck.analysis.vocab.corpus import texts_in
from tokcheck.analysis.vocab.counting import count_tokens
from tokcheck.analysis.vocab.sizing import Architecture
from tokcheck.analysis.vocab.training import train_plain_bpe
from tokcheck.analysis.vocab.zipf import zipf_fit
from tokcheck.cli.shared import configured
from tokcheck.commands.vocab.material import read_material
from tokcheck.commands.vocab.sweep import HELD_OUT, SweepOptions, run_sweep
from tokcheck.core.settings.declared import without_model
from tokcheck.engine.planning import planned
from tokcheck.engine.sources import OpenOptions
from tokcheck.report.progress import TerminalObserver

TEXT_SIZES = (2000, 5000, 10_000, 15_000, 20_000, 25_000, 30_000, 35_000)
SEQUENCE_SIZES = (500, 1000, 2000, 3000, 4000, 5000, 8000, 10_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+")
    paths = parser.parse_args().paths
    with planned(paths, configured({"config": None}), TerminalObserver(), OpenOptions(without_model)) as plan:
        material = read_material(plan, TerminalObserver(), None, None)
    corpus = material.corpus.holding_out(HELD_OUT)
    sizes = TEXT_SIZES if material.domain.name == "text" else SEQUENCE_SIZES

    started = time.perf_counter()
    sweep = run_sweep(material, SweepOptions(sizes, Architecture.of(None, None, True)), TerminalObserver())
    once = time.perf_counter() - started
    swept = {each.size: each.r2 for each in sweep.scores}

    started = time.perf_counter()
    command = [
        sys.executable,
        "-m",
        "tokcheck",
        "vocab",
        "sweep",
        *paths,
        "--sizes",
        ",".join(map(str, sizes)),
    ]
    subprocess.run(command, check=True, capture_output=True)
    whole = time.perf_counter() - started

    started, apart = time.perf_counter(), {}
    for size in sizes:
        tokenizer = train_plain_bpe(texts_in(corpus.learning), material.domain, size)
        apart[tokenizer.get_vocab_size()] = zipf_fit(count_tokens(tokenizer, corpus.learning, int)).r2
        count_tokens(tokenizer, corpus.held_out, int)
    each = time.perf_counter() - started

    print(*(f"{size:>7,}  {r2:.4f}" for size, r2 in swept.items()), sep="\n")
    print(f"Largest difference in R²: {np.abs([swept[size] - apart[size] for size in apart]).max():g}")
    print(f"Sweep {once:.1f} s, each size apart {each:.1f} s: {each / once:.1f} times as fast")
    print(f"The whole command, which also starts up and reads the files: {whole:.1f} s")


if __name__ == "__main__":
    main()
