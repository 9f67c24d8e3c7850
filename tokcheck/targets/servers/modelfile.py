"""Read an Ollama Modelfile as Ollama does."""

from pathlib import Path

import webencodings
from msgspec import Struct

from tokcheck.core.errors import TokcheckError
from tokcheck.core.patterns import regex
from tokcheck.core.wording import quoted

_INSTRUCTIONS = (
    "from adapter draft template system parameter message license renderer parser requires".split()
)
_SKIPPED = regex(r"(?:\s|#[^\r\n]*)*+")
_OPENING = regex(r"(?i)(?:(parameter|message)[ \t]+(\w+)|([a-z]+))[ \t]+")
# A quoted value goes on until a line ends with its quotes.
_VALUE = regex(r'(?s)"""(.*?)"""[ \t]*(?![^\r\n])|(?!""")"(.*?)"[ \t]*(?![^\r\n])|(?!")([^\r\n]*)')


class Modelfile(Struct):
    # What FROM names: a path from the Modelfile's folder, or one of Ollama's models.
    origin: str = ""
    template: str | None = None
    system: str = ""
    # Ollama's own code for a family of models, which takes the place of a template.
    renderer: str = ""
    stops: list[str] = []
    # The role and the text of each turn that Ollama puts before every conversation.
    messages: list[tuple[str, str]] = []


def read_modelfile(path: Path) -> Modelfile:
    """Raises TokcheckError for a file that Ollama would refuse, and OSError."""
    text, _ = webencodings.decode(path.read_bytes(), "utf-8")
    found, at = Modelfile(), 0
    while (at := _SKIPPED.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        opening = _OPENING.match(text, at)
        instruction = (opening[1] or opening[3]).lower() if opening else ""
        value = _VALUE.match(text, opening.end()) if opening and instruction in _INSTRUCTIONS else None
        if not opening or not value:
            line = text.count("\n", 0, at) + 1
            start = quoted(text[at : at + 200].splitlines()[0])
            why = (
                "its quotes are never closed"
                if instruction in _INSTRUCTIONS
                else f"{start} is not a Modelfile instruction"
            )
            raise TokcheckError(f"{path}:{line} cannot be read as a Modelfile: {why}.")
        _take(
            found,
            instruction,
            opening[2] or "",
            value[3].strip() if value.lastindex == 3 else value[value.lastindex or 0],
        )
        at = value.end()
    if not found.origin:
        raise TokcheckError(f"{path} cannot be read as a Modelfile: it has no FROM line.")
    return found


def _take(found: Modelfile, instruction: str, name: str, value: str) -> None:
    if instruction == "from":
        found.origin = found.origin or value  # A second names the projector of a vision model.
    elif instruction in ("template", "system", "renderer"):
        setattr(found, instruction, value)
    elif instruction == "message":
        found.messages.append((name, value))
    elif (instruction, name) == ("parameter", "stop"):
        found.stops.append(value)
