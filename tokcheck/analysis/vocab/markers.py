"""Read the markers of --special: tokens that a user asks for, to mark the parts of a task."""

import re
from collections.abc import Sequence

from tokcheck.core.errors import TokcheckError
from tokcheck.core.patterns import regex
from tokcheck.core.wording import quoted

_BETWEEN = regex(r"(?<=[>\]])(?:\s*,\s*|\s+)(?=[<\[])")
_DELIMITED = regex(r"[^\w\s]\S*\w\S*[^\w\s]")


def parse_markers(written: Sequence[str]) -> tuple[str, ...]:
    markers = dict.fromkeys(marker for each in written for marker in _BETWEEN.split(each.strip()))
    for marker in markers:
        if not (_DELIMITED.fullmatch(marker) and marker.isprintable()):
            name = "_".join(re.findall(r"\w+", marker.lower())) or "name"
            raise TokcheckError(
                f"--special {quoted(marker)} is not a marker. A special token matches in any text, even "
                f"inside a word. Put symbols around a name that has no spaces, as in '<|{name}|>'."
            )
    return tuple(markers)
