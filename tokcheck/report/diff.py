"""`fix --diff`: each edit with the text around it, before and after."""

from collections.abc import Iterator
from typing import Any

from tokcheck.commands.outcome import Fixed
from tokcheck.core.wording import place_in_run, storable
from tokcheck.report.lines import Line
from tokcheck.report.visible import visible


def diff_lines(fixed: Fixed) -> Iterator[Line]:
    for path, at, hunk in fixed.edits:
        place = place_in_run(path, at.row, at.line) if at else path
        field: Line = [" ", (hunk.field[:80], "magenta")] if hunk.field else []
        yield [(place, "cyan"), *field, "  ", (", ".join(hunk.rules), "bold")]
        yield _side("-", hunk.before, "red")
        if hunk.after:
            yield _side("+", hunk.after, "green")
        yield []


def _side(sign: str, texts: list[str], colour: str) -> Line:
    line: Line = [(f"  {sign} ", colour)]
    for at, text in enumerate(texts):
        is_spacing = len(text.strip()) <= 1
        line.append((text.replace(" ", "·") if is_spacing else text, f"reverse {colour}") if at % 2 else text)
    return line


def edit_records(fixed: Fixed) -> Iterator[dict[str, Any]]:
    for path, at, hunk in fixed.edits:
        yield {
            "path": storable(path),
            "row": at and at.row,
            "line": (at and at.line) or None,
            "field": hunk.field,
            "rules": hunk.rules,
            "before": visible("".join(hunk.before)),
            "after": visible("".join(hunk.after)) if hunk.after else None,
        }
