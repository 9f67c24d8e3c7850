"""What to do when the rows have tools and the chat template has no place for them."""

from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from tokcheck.model.model import Model

# By the marker that opens a turn: one of the templates that trl ships, with the same markers and with tools.
_WITH_TOOLS = {"<|im_start|>": "qwen2_5", "<|start_header_id|>": "llama3_1"}


@lru_cache(maxsize=16)
def advice_on_tools(model: Model) -> str | None:
    """None for a template that knows of tools."""
    sources = "".join(model.templates.values())
    if "tool" in sources or "function" in sources:
        return None
    lacks = "This template has no place for tools."
    if not (name := next((name for marker, name in _WITH_TOOLS.items() if marker in sources), None)):
        return f"{lacks} Give --chat-template one that has: the trl package ships many, in chat_templates."
    trl = find_spec("trl")
    if trl and trl.origin and (file := Path(trl.origin).parent / f"chat_templates/{name}.jinja").is_file():
        return f"{lacks} TRL's {name} has, with the same markers: add --chat-template {file}"
    return (
        f"{lacks} Give --chat-template one that has, such as chat_templates/{name}.jinja of the trl package."
    )
