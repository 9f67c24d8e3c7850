"""Give a command the flags of its settings. None stands for "not given", so that a config can apply."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option

from tokcheck.cli.completion import choices, rule_names
from tokcheck.core.settings.declared import OPTIONS, TYPES, FileSettings, flattened, literal_choices
from tokcheck.core.shipped import shipped_targets
from tokcheck.report.formats import FORMATS, PLAIN_FORMATS

Command = Callable[..., None]

Paths = Annotated[
    list[str] | None,
    Argument(
        metavar="PATH",
        help="Files (JSON, CSV, Excel, Parquet, Arrow, text, FASTA), folders, globs, URLs, - or "
        "hf://datasets/ORG/NAME. Default: `paths` in the config.",
    ),
]
Config = Annotated[Path | None, Option(metavar="FILE", help="A config file in place of the nearest one.")]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a folder that tokcheck wrote.")]
Unsafe = Annotated[bool, Option("--unsafe", help="Apply the unsafe fixes too.")]

# Parts of a group.
TOKENIZER = ("model", "revision", "tokenizer", "chat_template", "trust_remote_code")
LOCAL_WORK = ("jobs", "engine")
INFERENCE = ("input_price", "output_price")


def with_flags(*wanted: str, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Put flags in place of a command's **flags, where Typer will see them. Each is wanted by name or group.

    A command that takes the group "Report" lists findings, and has every format.
    """
    assert {*wanted, *without} <= {*OPTIONS, *(each.group for each in OPTIONS.values()), "config"}
    names = [
        name
        for name, option in OPTIONS.items()
        if option.only_in != "config" and (name in (*wanted, "format") or option.group in wanted)
    ]
    values = {"format": FORMATS if "Report" in wanted else PLAIN_FORMATS, "target": shipped_targets()}

    def declare(command: Command) -> Command:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        flags = {name: _flag(name, values.get(name)) for name in names} | {"config": Config}
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in flags.items()
            if name not in without
        ]
        command.__signature__ = signature.replace(parameters=[*own, *shared])  # type: ignore[attr-defined]
        return command

    return declare


def _flag(name: str, values: tuple[str, ...] | None) -> Any:
    """Values stay text, since the configuration checks them, as it does a variable's."""
    option, default, flag = OPTIONS[name], _DEFAULTS[name], f"--{name.replace('_', '-')}"
    kind = get_args(TYPES[name])[0]
    help = option.help + (f" One of {', '.join(values)}." if values else "")
    if kind in (bool, bool | None):
        names = flag if kind is bool else f"{flag}/--no-{flag[2:]}"
        return Annotated[bool | None, Option(names, help=help, rich_help_panel=option.group)]
    values = values or literal_choices(name)
    return Annotated[
        (list[str] if default == () else str) | None,
        Option(
            *filter(None, (flag, option.short)),
            metavar=option.value or "|".join(values),
            help=help if default in (None, ()) else f"{help} Default: {default}.",
            autocompletion=rule_names if option.holds == "rules" else choices(*values) if values else None,
            rich_help_panel=option.group,
        ),
    ]


_DEFAULTS = flattened(FileSettings())
