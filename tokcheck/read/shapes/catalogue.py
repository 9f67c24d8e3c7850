"""Every shape, in the order in which they are tried."""

from importlib import import_module
from pathlib import Path

from tokcheck.read.shapes.known.chats import GEMINI, MESSAGES, SHAREGPT, SPLIT_CHAT
from tokcheck.read.shapes.known.feedback import GEMINI_PREFERENCE, PREFERENCE, TINKER_PREFERENCE, with_verdict
from tokcheck.read.shapes.known.instructions import ALPACA, QUESTION_ANSWER
from tokcheck.read.shapes.known.plain import COMPLETION, TEXT
from tokcheck.read.shapes.known.tokenized import TOKENIZED
from tokcheck.read.shapes.shape import Shape

# A row can fit several of these. Among the shapes that TRL takes, this is TRL's own order.
_FIRST = (TOKENIZED, PREFERENCE, GEMINI_PREFERENCE, TINKER_PREFERENCE)
_ANSWERED = (COMPLETION, SPLIT_CHAT, MESSAGES, SHAREGPT, GEMINI, ALPACA, QUESTION_ANSWER)


def _declared() -> list[Shape]:
    files = sorted(Path(__file__).with_name("known").glob("[a-z]*.py"))
    modules = (import_module(f"tokcheck.read.shapes.known.{file.stem}") for file in files)
    return [each for module in modules for each in vars(module).values() if isinstance(each, Shape)]


_RANKED = (*_FIRST, *map(with_verdict, _ANSWERED), *_ANSWERED)
# Plain text comes last, since rows of any shape may have a "text" column too.
SHAPES = (*dict.fromkeys(shape for shape in (*_RANKED, *_declared()) if shape is not TEXT), TEXT)
