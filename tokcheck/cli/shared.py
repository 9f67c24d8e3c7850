"""Commands share these steps: configure, preload the model, run, and print a report."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from tokcheck.cli.streams import printing
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import Configuration, Known
from tokcheck.core.settings.declared import OPTIONS, RunSettings
from tokcheck.engine.preload import preload_model
from tokcheck.report.formats import FORMATS
from tokcheck.report.lines import Line, print_lines, report_width
from tokcheck.report.progress import TerminalObserver

if TYPE_CHECKING:
    from tokcheck.engine.inputs import InMemoryInputs

Result = TypeVar("Result")
Rest = ParamSpec("Rest")
# What Click parsed, by name: the paths, --config and the flags of settings.
Flags = dict[str, Any]


def _check_rule_name(name: str, packs: tuple[str, ...]) -> None:
    from tokcheck.engine.rules import check_name

    check_name(name, packs)


KNOWN = Known(_check_rule_name, FORMATS)


def configured(flags: Flags) -> Configuration:
    """Layer the flags of settings over the variables and the config."""
    # A repeatable flag that is not given is empty, which must not replace the config's list.
    settings = {name: flags[name] for name in OPTIONS if name != "paths" and flags.get(name, ()) != ()}
    return Configuration(settings, KNOWN, flags["config"])


def located(flags: Flags) -> tuple[list[str], Configuration]:
    """Give the paths to read, which are the config's unless some are named, and the configuration."""
    configuration = configured(flags)
    return configuration.paths_or(list(flags["paths"])), configuration


def same_arguments(paths: Sequence[str], flags: Flags) -> tuple[str, ...] | None:
    """Write out the paths and the flags that decide how the data is read and checked. A pipe has none."""
    if "-" in paths:
        return None
    words = [f"./{path}" if path.startswith("-") else path for path in paths]
    for name, option in OPTIONS.items():
        value = None if name == "paths" else flags.get(name)
        flag = option.short or f"--{name.replace('_', '-')}"
        if option.group in ("Model", "Input", "Rules") and value:
            values = value if isinstance(value, tuple) else [value]
            words += [flag] if value is True else [word for each in values for word in (flag, each)]
    return (*words, "--config", str(flags["config"])) if flags["config"] else tuple(words)


def preloading(function: Callable[..., Result]) -> Callable[..., Result]:
    """Start loading the model before a command begins, so that it loads while the command imports."""

    @wraps(function)
    def preloaded(**values: Any) -> Result:
        # A trainer's config names the data and the model itself, and a pipe can be read only once.
        if not values.get("from_config") and (not values["config"] or Path(values["config"]).is_file()):
            with suppress(TokcheckError):  # The command reports it, in its turn.
                preload_model(*located(values))
        return function(**values)

    return preloaded


def with_job(
    flags: Flags, from_config: Path | None, asks: bool = True
) -> "tuple[list[str], Configuration, InMemoryInputs]":
    """Give the paths and the settings, with the job of a trainer's config, which may name the data."""
    from tokcheck.engine.inputs import InMemoryInputs

    configuration, named = configured(flags), list(flags["paths"])
    paths = named if from_config else configuration.paths_or(named)
    return paths, configuration, InMemoryInputs().with_config(from_config, configuration, bool(paths), asks)


def execute(
    job: Callable[Concatenate[list[str], Configuration, TerminalObserver, Rest], Result],
    flags: Flags,
    *args: Rest.args,
    **kwargs: Rest.kwargs,
) -> Result:
    """Run a function of `tokcheck.commands` on the paths, showing its progress."""
    with TerminalObserver() as observer:
        return job(*located(flags), observer, *args, **kwargs)


def print_report(
    result: Result,
    settings: RunSettings,
    as_lines: Callable[[Result, int], Iterable[Line]],
    as_json: Callable[[Result], str],
) -> None:
    """Print a report that lists no findings. A config's format for findings leaves it as text."""
    with printing():
        if settings.format == "json":
            print(as_json(result))
        else:
            print_lines(as_lines(result, report_width()))
