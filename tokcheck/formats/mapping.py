"""Build examples from whatever columns --system, --prompt, --answer and --text name."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tokcheck.core.errors import TokcheckError, nearest
from tokcheck.core.example import Document, Example, Field, Record
from tokcheck.core.keys import find_key, is_turns
from tokcheck.core.paths import FieldPath, format_path
from tokcheck.core.patterns import regex
from tokcheck.core.row import Cause, RowError
from tokcheck.core.settings.declared import MAPPING, FileSettings
from tokcheck.core.wording import joining, listed, quoted
from tokcheck.formats.errors import FormatError
from tokcheck.formats.known.instructions import (
    ANSWERS,
    EXCHANGE_EXTRAS,
    QUESTIONS,
    exchange,
    listed_answer,
    read_answer,
    request,
    texts,
)
from tokcheck.formats.row_format import Columns, Passage, RowFormat, View
from tokcheck.formats.turns import CHAT_EXTRAS, Chat
from tokcheck.io.embedded import parse_structure

_PATTERN_TOKEN = regex(r"\{\{|\}\}|\\[nt\\]|\{([^{}]+)\}|[{}]")
_LITERALS = {"{{": "{", "}}": "}", "\\n": "\n", "\\t": "\t", "\\\\": "\\"}
_STEP = regex(r"[^.\[\]]+")
_HINT = "Name a column that the rows have. For a nested value, write a path such as meta.turns[0].text."


def _missing(flag: str, name: str, holder: Any, path: FieldPath) -> FormatError:
    if not flag:
        message = (
            f"The row lacks {quoted(name)}, which the other rows have; "
            f"it has {listed(map(quoted, holder)) or 'no keys'}"
        )
        return FormatError(RowError(Cause.UNKNOWN_SHAPE, message, hint="Add it, or remove the row."))
    where = f" in {format_path(path)}" if path else ""
    message = f"{flag} names {quoted(name)}, but there is no such key{where}"
    parts = [each.strip() for each in re.split("[,+]", name)]
    if isinstance(holder, dict) and len(parts) > 1 and all(find_key(holder, each) for each in parts):
        message += f". To join columns, write {joining(flag, parts)}"
    elif isinstance(holder, dict):
        match = nearest(name, list(holder)[:200])
        message += f'. Did you mean "{match}"?' if match else f"; the keys are {listed(map(quoted, holder))}"
    return FormatError(RowError(Cause.UNKNOWN_SHAPE, message, hint=_HINT))


@dataclass(frozen=True)
class ColumnPattern:
    """A pattern is one flag's text: literals[0], the value of columns[0], literals[1], and so on."""

    # Empty for a column that tokcheck found by its name.
    flag: str
    literals: tuple[str, ...]
    columns: tuple[str, ...]

    @staticmethod
    def of(column: str, flag: str = "") -> "ColumnPattern":
        return ColumnPattern(flag, ("", ""), (column,))

    @staticmethod
    def parse(flag: str, written: str) -> "ColumnPattern":
        if "{" not in written and "}" not in written:
            return ColumnPattern.of(written, flag)
        literals, columns, done = [""], [], 0
        for token in _PATTERN_TOKEN.finditer(written):
            literals[-1] += written[done : token.start()] + _LITERALS.get(token[0], "")
            done = token.end()
            if token[1]:
                columns.append(token[1].strip())
                literals.append("")
            elif token[0] not in _LITERALS:
                raise TokcheckError(
                    f"{flag} has an unmatched {token[0]}: "
                    "write {column}, or double the brace to keep it as text"
                )
        literals[-1] += written[done:]
        return ColumnPattern(flag, tuple(literals), tuple(columns))

    @property
    def is_bare(self) -> bool:
        return self.literals == ("", "")

    @property
    def listed(self) -> list["ColumnPattern"]:
        """Take a bare pattern for a list of columns, with commas between them."""
        names = filter(None, map(str.strip, self.columns[0].split(","))) if self.is_bare else ()
        return [ColumnPattern.of(name, self.flag) for name in names] or [self]

    @property
    def steps(self) -> tuple[str, ...]:
        """Give the keys that lead to the first column."""
        return tuple(_steps(self.columns[0]))

    def roots(self, record: Record) -> list[str]:
        """List the record's keys that the pattern reads."""
        keys = (find_key(record, name) or find_key(record, _steps(name)[0]) for name in self.columns)
        return [key for key in keys if key is not None]

    def locate(self, view: View, column: str) -> tuple[FieldPath, Any]:
        # A column whose own name has a dot in it comes first.
        steps = [column] if find_key(view.record, column) is not None else _steps(column)
        path: FieldPath = ()
        value: Any = view.record
        for step in steps:
            if len(path) == 1 and isinstance(value, str) and (parsed := parse_structure(value)):
                value = parsed[0]
                view.record = view.record | {str(path[0]): value}
            key: str | int | None = find_key(value, step) if isinstance(value, dict) else None
            is_index = isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", step)
            if is_index and -len(value) <= int(step) < len(value):
                key = int(step) % len(value)
            if key is None:
                raise _missing(self.flag, step, value, path)
            path, value = (*path, key), value[key]
        return path, value

    def passage(self, view: View) -> Passage:
        text, parts = self.literals[0], []
        for at, column in enumerate(self.columns):
            path, value = self.locate(view, column)
            passage = self._value(view, path, value)
            if self.is_bare and passage.calls:
                return passage
            after = self.literals[at + 1]
            for part in passage.parts:  # With no space beside it, its own may be all that parts two words.
                part.joined_start = bool(text[-1:].strip())
                part.joined_end = bool(after[:1].strip()) or (not after and at + 1 < len(self.columns))
            text += passage.text + after
            parts += passage.parts
        # The pattern's own words must not hide that the row has nothing to say.
        return Passage(text if not self.columns or any(part.text.strip() for part in parts) else "", parts)

    def _value(self, view: View, path: FieldPath, value: Any) -> Passage:
        if value is None and len(self.columns) > 1:
            return Passage("", [])  # Null counts as absent, and the other columns still speak.
        if self.flag == "--answer" and (answer := listed_answer(view, path, value)):
            return answer
        is_nested = isinstance(value, dict) or (
            isinstance(value, list) and not all(isinstance(each, str) for each in value)
        )
        if isinstance(value, int | float) or (is_nested and (self.flag == "--answer" or not self.is_bare)):
            written = json.dumps(value, ensure_ascii=False)
            return Passage(written, [Field(path, "data" * is_nested, written)])
        return texts(value, path)

    def turns(self, view: View) -> tuple[Any, FieldPath] | None:
        """Give the turns and their path, if the pattern names a list of turns and not text."""
        if not self.is_bare:
            return None
        path, value = self.locate(view, self.columns[0])
        if len(path) == 1 and view.options.has_cells and (parsed := parse_structure(str(value))):
            value = parsed[0]
            if is_turns(value):
                view.record = view.record | {str(path[0]): value}
        return (value, path) if is_turns(value) else None


def _steps(column: str) -> list[str]:
    return _STEP.findall(column) or [column]


@dataclass(frozen=True)
class ColumnMapping:
    """A mapping holds the patterns of the four flags, and is a row format if they name columns."""

    system: ColumnPattern | None = None
    prompt: ColumnPattern | None = None
    answer: ColumnPattern | None = None
    text: ColumnPattern | None = None
    # --system names a column, and a row without it has no system prompt.
    system_may_lack: bool = False
    # These two are read by the task that they are for.
    label: ColumnPattern | None = None
    reference: ColumnPattern | None = None

    @staticmethod
    def of(settings: FileSettings) -> "ColumnMapping":
        written = {name: getattr(settings, name) for name in MAPPING}
        if written["text"] and any(written[name] for name in ("system", "prompt", "answer")):
            raise TokcheckError(
                "--text gives the whole text of a row, so it cannot be used with --system, "
                "--prompt or --answer"
            )
        system, prompt, answer, text = (
            ColumnPattern.parse(f"--{name}", each) if each else None for name, each in written.items()
        )
        label, reference = (
            ColumnPattern.of(each, flag) if each else None
            for flag, each in (("--label", settings.label), ("--reference", settings.reference))
        )
        return ColumnMapping(system, prompt, answer, text, label=label, reference=reference)

    @property
    def patterns(self) -> list[ColumnPattern]:
        """List the patterns that decide the row format. --system alone only adds to the one a file has."""
        return [each for each in (self.prompt, self.answer, self.text) if each]

    @property
    def columns(self) -> list[str]:
        """List every name that may be a column's."""
        flags = filter(None, (self.system, *self.patterns, self.label, self.reference))
        return [column for each in flags for pattern in (each, *each.listed) for column in pattern.columns]

    def roots(self, record: Record) -> list[str]:
        patterns = [self.system, *self.patterns] if self.system else self.patterns
        return list(dict.fromkeys(key for pattern in patterns for key in pattern.roots(record)))

    def settled(self, records: Iterable[Record]) -> "ColumnMapping":
        """Decide from a file's first rows whether --system is a column or the prompt itself."""
        system = self.system
        if not system or not system.is_bare:
            return self
        if any(map(system.roots, records)):
            return replace(self, system_may_lack=True)
        # One word that names no column is more likely a typo, and then each row says so.
        is_prose = " " in system.columns[0].strip() or not system.columns[0].isascii()
        return replace(self, system=ColumnPattern(system.flag, system.columns, ())) if is_prose else self

    def system_prompt(self, view: View) -> Passage | None:
        assert self.system is not None
        if self.system_may_lack:
            column = self.system.columns[0]
            if not self.system.roots(view.record) or self.system.locate(view, column)[1] is None:
                return None
        passage = self.system.passage(view)
        return passage if passage.text.strip() else None

    @cached_property
    def row_format(self) -> RowFormat | None:
        if self.text:
            return RowFormat("mapped text", {}, self._build_document, "text")
        if not self.patterns:
            return None
        # The side that no flag names is looked for under the usual names.
        optional: Columns = {part: names for part, names in CHAT_EXTRAS.items() if part != "system"}
        if not self.prompt:
            optional = {"prompt": ("instruction", *QUESTIONS), **EXCHANGE_EXTRAS}
        elif not self.answer:
            optional |= {"answer": ("answer", *ANSWERS)}
        return RowFormat("mapped prompt/answer", {}, self._build_exchange, "exchange", optional)

    def _build_document(self, view: View) -> Document:
        assert self.text is not None
        passage = self.text.passage(view)
        return Document(passage.fields_as("text"), passage.text)

    def _build_exchange(self, view: View) -> Example:
        turns = self.prompt and self.prompt.turns(view)
        has_answer = self.answer or "answer" in view.keys
        if not (self.prompt or "prompt" in view.keys) or not (has_answer or turns):
            present, lacking = ("--prompt", "--answer") if self.prompt else ("--answer", "--prompt")
            message = f"{present} needs {lacking} too; the keys are {listed(map(quoted, view.record))}"
            raise FormatError(RowError(Cause.UNKNOWN_SHAPE, message, hint=_HINT))
        if not turns:
            prompt = self.prompt.passage(view) if self.prompt else request(view)
            return exchange(view, prompt, self._answer(view))
        chat = Chat(view)
        chat.add_turns(*turns)
        if not has_answer:
            return chat.finish()
        chat.end_prompt()
        if answering := self.answer and self.answer.turns(view):
            chat.add_turns(*answering)
        else:
            chat.add_text("assistant", self._answer(view))
        return chat.finish()

    def _answer(self, view: View) -> Passage:
        return self.answer.passage(view) if self.answer else read_answer(view)
