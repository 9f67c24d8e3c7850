"""A row as `prepare` writes it: the example under TRL's column names, and the unused columns."""

from typing import Any

from tokcheck.core.example import Completion, Conversation, Document, Example, Preference, Tokenized
from tokcheck.core.row import Row

Columns = dict[str, Any]


def cleaned_columns(row: Row) -> Columns:
    record, example = row.record, row.example
    assert record is not None
    assert example is not None
    consumed = row.consumed
    if isinstance(example, Tokenized):
        # With a model they are written as the token columns.
        own = ("input_ids", *["labels"] * ("labels" in example.aligned)) if row.tokens else ()
        stored = {"input_ids": example.ids, **example.aligned}
        kept = {key: value for key, value in record.items() if key not in (consumed or ())}
        return {key: value for key, value in (kept | stored).items() if key not in own}
    if consumed is None:
        if not isinstance(example, Preference):
            return record
        consumed = ("prompt", "chosen", "rejected", "tools", "chat_template_kwargs")

    columns = _columns_of(example)
    for key, value in record.items():
        # Of several answers only the first was used. A stray prompt would make TRL look for a completion.
        if key in consumed and (key.strip().lower() != "answers" or isinstance(value, str)):
            continue
        if key not in columns and key != "prompt":
            columns[key] = value
        elif value is not None and value != columns.get(key):
            columns[free_name(key, record)] = value
    return columns


def text_columns(part: Row) -> Columns:
    """The columns in which a shortened part differs from its row."""
    assert part.example is not None
    columns = _columns_of(part.example)
    return {key: columns[key] for key in ("text", "messages", "prompt", "completion") if key in columns}


def free_name(key: str, taken: Columns) -> str:
    while key in taken:
        key = f"original_{key}"
    return key


def _columns_of(example: Example) -> Columns:
    if isinstance(example, Document):
        return {"text": example.text}
    if isinstance(example, Preference):
        columns = _columns_of(example.chosen)
        answers = {
            "chosen": columns.pop("completion"),
            "rejected": _columns_of(example.rejected)["completion"],
        }
        return {"prompt": columns.pop("prompt"), **answers, **columns}

    assert isinstance(example, Completion | Conversation)
    extras: Columns = {"label": example.desirable}
    if isinstance(example, Completion):
        columns = {"prompt": example.prompt, "completion": example.completion}
    else:
        extras |= {"tools": example.tools, "chat_template_kwargs": example.template_kwargs}
        messages, cut = example.messages, example.prompt_turns
        columns = (
            {"messages": messages}
            if cut is None
            else {"prompt": messages[:cut], "completion": messages[cut:]}
        )
    return columns | {key: value for key, value in extras.items() if value is not None}
