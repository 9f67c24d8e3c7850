"""target/*: whether the trainer can take the file."""

from collections.abc import Iterator

from tokcheck.checks.stages import GOOD_CHAT, files, rows
from tokcheck.checks.subjects import FileFacts
from tokcheck.core.rule import Hit
from tokcheck.core.wording import count


@files.rule(
    "target/needs-prepare",
    "info",
    hint="Train on the output of `tokcheck prepare`. The counts here are for that.",
    failing=rows({"instruction": "Ping?", "output": "Pong."}),
    passing=rows(GOOD_CHAT),
    lint_only=True,
)
def needs_prepare(file: FileFacts) -> Iterator[Hit]:
    """The trainer cannot take the rows as they stand.

    TRL refuses Alpaca rows and columns of other names, keeps ShareGPT's "human" and "gpt" as roles,
    and ignores a "system" column. tokcheck turns such rows into plain messages before it counts.
    """
    if file.reshaped:
        which = "these rows" if file.reshaped == len(file.rows) else count(file.reshaped, "row")
        yield Hit(f"{file.setup.target.label} would refuse or misread {which} ({file.shaping.name})")
