"""A report for people is a series of styled lines. Their text is never parsed as markup."""

import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from tokcheck.report.visible import visible, without_log_commands

if TYPE_CHECKING:
    from rich.text import Text

# Each piece is plain text, or text and a Rich style.
Line = list[str | tuple[str, str]]

SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold blue"}
PIPED_WIDTH = 100


class Prose(Line):
    """Prose is a line that a terminal wraps between words. Piped, it stays whole, for grep to find."""


def report_width() -> int:
    # Piped output is the same everywhere, whatever terminal it was started from.
    return max(60, min(shutil.get_terminal_size().columns, 120)) if sys.stdout.isatty() else PIPED_WIDTH


def plain(line: Line) -> str:
    """Give a line's text without its styles, and safe to print."""
    text = "".join(visible(piece if isinstance(piece, str) else piece[0]) for piece in line).rstrip()
    # GitHub Actions obeys a line of the log that begins with two colons.
    return without_log_commands(text.replace("::", "<U+003A>:", text.lstrip().startswith("::")), "<U+0023>")


def print_lines(lines: Iterable[Line]) -> None:
    if not sys.stdout.isatty():
        sys.stdout.writelines(f"{plain(line)}\n" for line in lines)
        return
    from rich.console import Console

    console = Console(soft_wrap=True, highlight=False)
    for line in lines:
        for each in wrapped(styled(line), report_width()) if isinstance(line, Prose) else [styled(line)]:
            console.print(each)


def styled(line: Line) -> "Text":
    """Give a line as Rich's text, safe to print."""
    from rich.text import Text

    pieces = ((piece, "") if isinstance(piece, str) else piece for piece in line)
    return Text.assemble(*((visible(words), style) for words, style in pieces))


def wrapped(text: "Text", width: int) -> Iterator["Text"]:
    """Wrap between words, with a hanging indent. A long path or a command stays whole, to be copied."""
    words = list(re.finditer(r"`tokcheck [^`]*`\S*|\S+", text.plain))
    indent = " " * (words[0].start() + 4) if words else ""
    start, lead = 0, ""
    for word, following in pairwise(words):
        if len(lead) + text[start : following.end()].cell_len > width:
            yield text[:0] + lead + text[start : word.end()]
            start, lead = following.start(), indent
    yield text[:0] + lead + text[start:]
