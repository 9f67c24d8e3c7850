"""Read a row's turns and tools as Axolotl's chat_template strategy does."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from jinja2 import Environment, nodes

from tokcheck.core.example import Message, Record
from tokcheck.core.patterns import regex
from tokcheck.core.wording import quoted
from tokcheck.targets.trainers.recipes.parts import TrainerFailsError

_THOUGHTS = (
    ("<think>", "</think>"),
    ("<reasoning>", "</reasoning>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
)
_SOLUTION = "<|begin_of_solution|>", "<|end_of_solution|>"
_GENERATION_TAG = regex(r"\{%[-+]?\s*(?:end)?generation\s*[-+]?%\}")


class Stretch(NamedTuple):
    """This is a part of a turn's content. Its last character is at `last`."""

    first: int
    last: int
    is_trained: bool


class Turn(NamedTuple):
    message: Message
    # What the row itself says of its loss: for all of it, and for parts of its content.
    is_trained: bool | None = None
    stretches: list[Stretch] | None = None


@dataclass(frozen=True)
class TurnKeys:
    """These are the keys of a dataset's entry that say how its turns are read."""

    column: str = "messages"
    # Each key of a turn as the template gets it, with the row's own key.
    properties: tuple[tuple[str, str], ...] = (("role", "role"), ("content", "content"))
    roles: tuple[tuple[str, str], ...] = (("human", "user"), ("gpt", "assistant"))
    training: str = ""
    training_detail: str = ""
    thinking: str = "reasoning_content"
    splits_thinking: bool = False
    drops_system: bool = False

    def turns(self, record: Record, template: str) -> list[Turn]:
        stored = _parsed(record.get(self.column), self.column)
        if not (isinstance(stored, list) and stored and all(isinstance(each, dict) for each in stored)):
            raise TrainerFailsError(f"{quoted(self.column)} is not a list of turns")
        turns = [self._turn(each, _keys_read(template, self.column)) for each in stored]
        if turns[0].message.get("role") != "system" and "system" in record:
            turns.insert(0, Turn({"role": "system", "content": record["system"]}))
        return turns[1:] if self.drops_system and turns[0].message.get("role") == "system" else turns

    def mapped(self, stored: Message) -> Message:
        """Give the keys that are mapped, with the role under the template's name for it."""
        message = {key: stored[own] for key, own in self.properties if own in stored}
        if isinstance(role := message.get("role"), str):
            message["role"] = dict(self.roles).get(role, role)
        return message

    def _turn(self, stored: Message, keys_read: frozenset[str]) -> Turn:
        message, taken = self.mapped(stored), {own for _, own in self.properties}
        if self.splits_thinking and message.get("role") == "assistant":
            message |= self._without_thought(message.get("content"))
        message |= {key: value for key, value in stored.items() if key in keys_read and key not in taken}
        if isinstance(calls := message.get("tool_calls"), list):
            message["tool_calls"] = [_with_parsed(call, "arguments") for call in calls]
        stretches = _stretches(stored[self.training_detail]) if self.training_detail in stored else None
        if isinstance(message.get("content"), list):
            message["content"], marked = _joined(message["content"])
            stretches = stretches if marked is None else marked
        if isinstance(message.get(self.thinking), list):
            message[self.thinking], marked = _joined(message[self.thinking])
            if marked is not None:
                raise TrainerFailsError(
                    "parts of its reasoning are marked for training, "
                    "which tokcheck checks only with --trainer-python"
                )
        return Turn(message, bool(stored[self.training]) if self.training in stored else None, stretches)

    def _without_thought(self, content: Any) -> Message:
        if content is None:
            raise TrainerFailsError("split_thinking needs content in every answer")
        marks = next((each for each in _THOUGHTS if each[0] in content and each[1] in content), None)
        if marks is None or not isinstance(content, str):
            return {}
        rest = content.partition(marks[1])[2].lstrip()
        has_solution = all(each in rest for each in _SOLUTION)
        return {
            self.thinking: _between(content, *marks),
            "content": _between(rest, *_SOLUTION) if has_solution else rest,
        }


def tools_of(record: Record) -> list[Any] | None:
    tools = _parsed(record.get("tools"), "tools")
    if not isinstance(tools, list | None):
        raise TrainerFailsError('"tools" is not a list')
    return tools and [_with_parsed(tool, "parameters") for tool in tools]


def without_nulls(value: Any) -> Any:
    """Drop every key that is null, at any depth, even among a call's arguments."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def _between(text: str, opening: str, closing: str) -> str:
    return text[text.index(opening) + len(opening) : text.index(closing)].strip()


def _parsed(value: Any, name: str) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise TrainerFailsError(f"{quoted(name)} is text that is not JSON") from None


def _with_parsed(holder: Any, key: str) -> Any:
    """Parse the JSON text under one key of a call's or a tool's function."""
    function = holder.get("function") if isinstance(holder, dict) else None
    if not isinstance(function, dict) or key not in function:
        return holder
    return holder | {"function": function | {key: _parsed(function[key], key)}}


def _stretches(details: Any) -> list[Stretch]:
    try:
        return [
            Stretch(int(each["begin_offset"]), int(each["end_offset"]), each["train"]) for each in details
        ]
    except (TypeError, KeyError, ValueError):
        raise TrainerFailsError("a training detail lacks begin_offset, end_offset or train") from None


def _joined(parts: list[Any]) -> tuple[str, list[Stretch] | None]:
    """Join parts, and give their stretches if any says whether it is trained on."""
    parts = [each for each in parts if isinstance(each, dict)]
    text, stretches = "", []
    for part in parts:
        if own := str(part.get("text") or part.get("content") or part.get("value") or ""):
            is_trained = bool(part["train"]) if "train" in part else part.get("weight") != 0
            stretches.append(Stretch(len(text), len(text) + len(own) - 1, is_trained))
            text += own
    return text, stretches if any({"train", "weight"} & each.keys() for each in parts) else None


@cache
def _keys_read(template: str, column: str) -> frozenset[str]:
    """List the keys of a turn that Axolotl sees the template read. It drops the others.

    It looks only at a variable named `message`, and at the list of turns and what is assigned from that.
    """
    tree = Environment(extensions=["jinja2.ext.loopcontrols"]).parse(_GENERATION_TAG.sub("", template))
    assigned = {
        each.target.name: _root(each.node)
        for each in tree.find_all(nodes.Assign)
        if isinstance(each.target, nodes.Name)
    }
    names: set[str | None] = {column}
    for _ in assigned:
        names |= {name for name, source in assigned.items() if source in names}
    keys = {each.attr for each in tree.find_all(nodes.Getattr) if _root(each) in (*names, "message")}
    items = (each.arg for each in tree.find_all(nodes.Getitem) if _root(each) in (*names, "message"))
    return frozenset(keys | {str(each.value) for each in items if isinstance(each, nodes.Const)})


def _root(node: nodes.Node) -> str | None:
    while isinstance(node, nodes.Getattr | nodes.Getitem):
        node = node.node
    return node.name if isinstance(node, nodes.Name) else None
