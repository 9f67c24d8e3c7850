"""Every shape, in the order in which they are tried."""

from importlib import import_module
from pathlib import Path

from tokcheck.formats.known.chats import GEMINI, MESSAGES, SHAREGPT, SPLIT_CHAT
from tokcheck.formats.known.feedback import GEMINI_PREFERENCE, PREFERENCE, TINKER_PREFERENCE, with_verdict
from tokcheck.formats.known.instructions import ALPACA, QUESTION_ANSWER
from tokcheck.formats.known.plain import COMPLETION, TEXT
from tokcheck.formats.known.tokenized import TOKENIZED
from tokcheck.formats.row_format import RowFormat

# A row can fit several of these. Among the shapes that TRL takes, this is TRL's own order.
_FIRST = (TOKENIZED, PREFERENCE, GEMINI_PREFERENCE, TINKER_PREFERENCE)
_ANSWERED = (COMPLETION, SPLIT_CHAT, MESSAGES, SHAREGPT, GEMINI, ALPACA, QUESTION_ANSWER)


def _declared() -> list[RowFormat]:
    files = sorted(Path(__file__).with_name("known").glob("[a-z]*.py"))
    modules = (import_module(f"tokcheck.formats.known.{file.stem}") for file in files)
    return [each for module in modules for each in vars(module).values() if isinstance(each, RowFormat)]


_RANKED = (*_FIRST, *map(with_verdict, _ANSWERED), *_ANSWERED)
# Plain text comes last, since rows of any shape may have a "text" column too.
ROW_FORMATS = (
    *dict.fromkeys(row_format for row_format in (*_RANKED, *_declared()) if row_format is not TEXT),
    TEXT,
)
