"""Every shape. To add one, declare it beside its kin and list it here."""

from tokcheck.read.shapes.chats import GEMINI, MESSAGES, SHAREGPT, SPLIT_CHAT
from tokcheck.read.shapes.feedback import GEMINI_PREFERENCE, PREFERENCE, TINKER_PREFERENCE, with_verdict
from tokcheck.read.shapes.instructions import ALPACA, QUESTION_ANSWER
from tokcheck.read.shapes.plain import COMPLETION, TEXT
from tokcheck.read.shapes.tokenized import TOKENIZED

_ANSWERED = (COMPLETION, SPLIT_CHAT, MESSAGES, SHAREGPT, GEMINI, ALPACA, QUESTION_ANSWER)

# A row has the first that fits. Among the shapes that TRL takes, this is TRL's own order.
SHAPES = (
    TOKENIZED,
    PREFERENCE,
    GEMINI_PREFERENCE,
    TINKER_PREFERENCE,
    *map(with_verdict, _ANSWERED),
    *_ANSWERED,
    TEXT,
)
