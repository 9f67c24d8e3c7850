"""Write rules/english.txt, given the `corpora` folder of NLTK's data."""

import re
import sys
import textwrap
from collections import Counter
from pathlib import Path

SOURCES = (
    "gutenberg/austen-*",
    "gutenberg/chesterton-*",
    "gutenberg/melville-*",
    "inaugural/*.txt",
    "state_union/*.txt",
)
STEP = 8
HEADER = f"""\
# Ordinary English, for vocab/fragmented-corpus. scripts/count_english.py writes it.
# Counted in public-domain text as NLTK has it: seven books by Austen, Chesterton and Melville from Project
# Gutenberg, and the inaugural and State of the Union addresses of US presidents.
# First the number of words between whitespace; then a count, and the lower-case words of nine or more letters
# that have it. Of the words that occur under {STEP} times, every {STEP}th occurrence stands for the rest.
"""


def main() -> None:
    files = sorted(file for pattern in SOURCES for file in Path(sys.argv[1]).glob(pattern))
    text = b" ".join(file.read_bytes() for file in files)
    counts = Counter(map(bytes.decode, re.findall(rb"(?<![A-Za-z])[a-z]{9,30}(?![A-Za-z])", text)))
    rare = [word for word in sorted(counts) if counts[word] < STEP for _ in range(counts[word])]
    kept = {word: number for word, number in counts.items() if number >= STEP} | dict.fromkeys(
        rare[::STEP], STEP
    )
    lines = [str(len(text.split()))]
    for number in sorted(set(kept.values()), reverse=True):
        words = " ".join(sorted(word for word in kept if kept[word] == number))
        lines += (f"{number} {line}" for line in textwrap.wrap(words, 100))
    Path(__file__).parent.with_name("rules").joinpath("english.txt").write_text(
        HEADER + "\n".join(lines) + "\n"
    )


if __name__ == "__main__":
    main()
