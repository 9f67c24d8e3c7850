"""The formats of the report of `lint`, `fix` and `prepare`. Each file here is one, under the file's name.

It has `render(outcome) -> str`. It may have `ENDINGS`, by which --output implies it, and `HASH_SIGN`, its
way to spell a # that must not act as a command to a CI runner.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokcheck.commands.outcome import Outcome

# Every command has these.
PLAIN_FORMATS = ("text", "json")
FORMATS = tuple(
    dict.fromkeys((*PLAIN_FORMATS, *sorted(file.stem for file in Path(__file__).parent.glob("[a-z]*.py"))))
)


def _module(format: str) -> ModuleType:
    return import_module(f"{__name__}.{format}")


def render(outcome: "Outcome", format: str) -> str:
    from tokcheck.report.visible import without_log_commands

    module = _module(format)
    text = without_log_commands(module.render(outcome), getattr(module, "HASH_SIGN", "<U+0023>"))
    return text.rstrip("\n") + "\n"


def implied_by(output: Path) -> str | None:
    """By the longest ending that fits, since .sarif.json is also .json."""
    endings = {ending: name for name in FORMATS for ending in getattr(_module(name), "ENDINGS", ())}
    return endings.get(max(filter(output.name.lower().endswith, endings), key=len, default=""))
