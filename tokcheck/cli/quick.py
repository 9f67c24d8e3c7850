"""Take plain values past Typer's validation, which imports pydantic: a seventh of a short run."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from tokcheck.cli.command import Command

_PLAIN = (str, bool, int, float, Path)


class QuickCommand(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        assert self.callback is not None
        declared = inspect.signature(self.callback).parameters
        for parameter in self.params:
            if parameter.name in declared and (kind := _plain_kind(declared[parameter.name].annotation)):
                usual = partial(type(parameter).process_value, parameter)
                parameter.process_value = partial(_value, kind, parameter.required, usual)  # type: ignore[method-assign]
        if help := self.get_help_option(ctx):
            show = partial(type(help).process_value, help)
            help.process_value = lambda ctx, value: value and show(ctx, value)  # type: ignore[method-assign]
        return super().parse_args(ctx, args)


def _plain_kind(annotation: Any) -> Any:
    """None where Typer has more to check than the type."""
    kind, *options = get_args(annotation) or (None,)
    if any(getattr(each, name, None) is not None for each in options for name in ("min", "max", "callback")):
        return None
    kind = get_args(kind)[0] if get_origin(kind) in (Union, UnionType) else kind
    return kind if kind in _PLAIN or kind == list[str] else None


def _value(kind: Any, is_required: bool, usual: Callable[[Any, Any], Any], ctx: Any, value: Any) -> Any:
    """Whatever is in doubt goes the usual way, which also words the error."""
    if kind == list[str] and (value or not is_required):
        return tuple(value) if value else None  # An empty list would replace the config's.
    if (value is None and not is_required) or type(value) is kind:
        return value
    if type(value) is str and (
        kind is Path or (kind in (int, float) and value.isascii() and value.isdigit())
    ):
        return kind(value)
    return usual(ctx, value)
