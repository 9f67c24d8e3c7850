"""Turn a script's arguments into what the command line would have given a run."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from tokcheck.core.errors import TokcheckError, did_you_mean
from tokcheck.core.finding import Skipped
from tokcheck.core.settings.config import Configuration, Known
from tokcheck.core.settings.declared import OPTIONS
from tokcheck.engine.inputs import LIVE_TEMPLATE, LIVE_TOKENIZER, InMemoryInputs
from tokcheck.engine.rules import check_name
from tokcheck.io.source import Source
from tokcheck.io.sources.objects import object_sources
from tokcheck.model.loading.spec import ConfigSpec
from tokcheck.model.model import LiveModels
from tokcheck.report.formats import FORMATS

# A report has every format, and the data is an argument of its own.
_KEYS = [key for key in OPTIONS if key not in ("format", "paths")]


def parse_call(
    data: object, settings: Mapping[str, Any], scratch: Path, must_keep: bool, data_name: str = "<data>"
) -> tuple[list[str], Configuration, InMemoryInputs]:
    """Give the paths, the configuration and the in-memory inputs that a call's arguments stand for."""
    flags = {name: _plain(value) for name, value in settings.items()}
    config, from_config = (flags.pop(name, None) for name in ("config", "from_config"))
    for name in flags.keys() & {"format", "output"}:
        raise TypeError(f'Unexpected argument "{name}". `report.render(format)` gives the report as text.')
    for name in flags.keys() - _KEYS:
        raise TypeError(f'Unexpected argument "{name}".{did_you_mean(name, _KEYS)}')

    sources: dict[str, list[Source]] = {}

    def named(value: Any, name: str, must_keep: bool) -> list[str]:
        """Give the paths in a value. Rows in memory get `name` for a path."""
        if isinstance(value, Iterator):  # It may give paths, as `glob` does.
            first = list(islice(value, 1))
            value = [*first, *value] if first and _is_path(first[0]) else chain(first, value)
        is_several = isinstance(value, list | tuple) and value and all(map(_is_path, value))
        if is_several and all(" " in os.fspath(each) and not os.path.lexists(each) for each in value[:20]):
            raise TokcheckError(
                "A list of strings is read as a list of paths. "
                'To check texts, pass each one as {"text": ...}.'
            )
        if is_several or _is_path(value):
            return [os.fspath(path) for path in (value if is_several else [value])]
        if (
            isinstance(value, list | tuple)
            and value
            and all(_is_path(each) or _is_table(each) for each in value)
        ):
            return [
                path
                for at, each in enumerate(value, 1)
                for path in named(each, f"{name[:-1]} {at}>", must_keep)
            ]
        sources[name] = object_sources(value, name, scratch, must_keep)
        return [name]

    paths = [] if data is None else named(data, data_name, must_keep)
    if (held_out := flags.get("eval")) is not None:
        is_empty = isinstance(held_out, list | tuple) and not held_out
        flags["eval"] = [] if is_empty else named(held_out, "<eval>", False)
    parts, unchecked = _live_parts(flags)
    configuration = Configuration(flags, Known(check_name, FORMATS), config and Path(config), spelt=str)
    inputs = InMemoryInputs(sources, parts, is_library_call=True, unchecked=unchecked)
    inputs = inputs.with_config(from_config and Path(from_config), configuration, bool(paths), not must_keep)
    return paths if from_config else configuration.paths_or(paths), configuration, inputs


def with_argument_names(message: str) -> str:
    """Reword an error for a script, with the name of each argument in place of its flag."""
    names = {f"--{name.replace('_', '-')}": f"`{name}`" for name in (*_KEYS, "output", "from_config")}
    names |= {f"--{name}": f"`{name}=True`" for name in ("overwrite", "unsafe")}
    # Not inside a command, where a flag is right.
    return re.sub(r"`[^`]*`|(?<!\S)--[a-z-]+", lambda found: names.get(found[0], found[0]), message)


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, dict) and any(isinstance(key, os.PathLike) for key in value):
        return {_plain(key): each for key, each in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_table(value: object) -> bool:
    """Tell a set of rows, such as a Dataset or a list of dicts, from one row."""
    is_list = (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(each, dict) and "role" not in each for each in value[:1])
    )
    return is_list or hasattr(value, "column_names") or hasattr(value, "columns")


def _live_parts(flags: dict[str, Any]) -> tuple[LiveModels, tuple[Skipped, ...]]:
    """Take the objects out of `flags`, leaving a name for each. Also give the checks that they rule out."""
    template, templates = flags.get("chat_template"), {}
    if isinstance(template, str) and ("{%" in template or "{{" in template):
        flags["chat_template"], templates[LIVE_TEMPLATE] = LIVE_TEMPLATE, template
    model: Any = flags.get("model")
    tokenizer: Any = flags.get("tokenizer")
    if all(each is None or isinstance(each, str) for each in (model, tokenizer)):
        return LiveModels(templates=templates), ()

    from tokcheck.model.loading import live

    if live.is_tokenizer(model) and tokenizer is None:
        model, tokenizer = None, model
    if not live.is_tokenizer(tokenizer) or not (
        model is None or isinstance(model, str) or hasattr(model, "config")
    ):
        raise TokcheckError(
            "Pass `model` as a name or a transformers tokenizer. "
            "Or pass it as a name or a transformers model, and pass the tokenizer as `tokenizer`."
        )
    unchecked: tuple[Skipped, ...] = ()
    if isinstance(model, str):
        name, config = LIVE_TOKENIZER, ConfigSpec("causal")
        flags["tokenizer"] = name
    else:
        name = str(getattr(tokenizer if model is None else model, "name_or_path", "")) or LIVE_TOKENIZER
        config = live.config_behind(tokenizer) if model is None else live.config_of_model(model, tokenizer)
        flags["model"] = flags["tokenizer"] = name
        if model is None and len(tokenizer) > (config.embedding_rows or len(tokenizer)):
            # The script may or may not have resized the embeddings, and only the model can tell.
            why = (
                f"the tokenizer has more tokens than {name} has embeddings; pass the resized model as `model`"
            )
            config = replace(config, embedding_rows=None)
            unchecked = (Skipped("tokenizer/id-out-of-range", why, fails_run=True),)
    return LiveModels({name: live.live_spec(tokenizer, name, config)}, templates), unchecked
