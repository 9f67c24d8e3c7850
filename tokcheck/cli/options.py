"""Declare the parameters that commands share, and the flag of each setting."""

import math
from pathlib import Path
from typing import Any, get_args

import click

from tokcheck.cli.completion import complete_file, complete_from, complete_rule
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.declared import OPTIONS, TYPES, FileSettings, flattened, literal_choices
from tokcheck.core.shipped import shipped_targets
from tokcheck.report.formats import FORMATS, PLAIN_FORMATS

# Some commands take only these parts of a group of settings.
TOKENIZER = ("model", "revision", "tokenizer", "chat_template", "trust_remote_code")
LOCAL_WORK = ("jobs", "engine", "cache")
INFERENCE = ("input_price", "output_price")

_DEFAULTS = flattened(FileSettings())


class SettingFlag(click.Option):
    """A setting's flag takes its value as text, which the configuration checks as it does a variable's."""


class Argument(click.Argument):
    """An argument has a text for --help, which Click takes by itself only from 8.5."""

    def __init__(self, names: list[str], help: str, **details: Any) -> None:
        super().__init__(names, **details)
        self.help = help


class NumberRange(click.FloatRange):
    """This range also refuses NaN, which passes Click's comparisons."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def option(names: str, metavar: str, help: str, **details: Any) -> click.Option:
    """Declare a flag that takes a value. A shell completes the value as a file."""
    if "default" in details:
        help = f"{help} Default: {details['default']}.".lstrip()
    return click.Option(names.split(), metavar=metavar, help=help, shell_complete=complete_file, **details)


def switch(name: str, help: str) -> click.Option:
    return click.Option([name], is_flag=True, help=help)


def paths_argument(help: str) -> click.Argument:
    return Argument(["paths"], nargs=-1, metavar="[PATH]...", help=help, shell_complete=complete_file)


PATHS = paths_argument(
    "Files (JSON, CSV, Excel, Parquet, Arrow, text, FASTA), folders, globs, URLs, - or "
    "hf://datasets/ORG/NAME. Default: `paths` in the config."
)
CONFIG = option("--config", "FILE", "Use this config file, and not the nearest one.", type=Path)
OUTPUT = option("--output -o", "DIR", "The folder to write.", type=Path, required=True)
FROM_CONFIG = option(
    "--from-config", "FILE", "Read the job from a TRL, Axolotl, LLaMA-Factory or mlx-lm config.", type=Path
)
OVERWRITE = switch("--overwrite", "Replace a folder that tokcheck wrote.")


def check_plain_format(ctx: click.Context, param: click.Parameter, format: str | None) -> str | None:
    """Refuse the formats that are for findings, in a command that lists none."""
    if format not in (None, *PLAIN_FORMATS):
        raise TokcheckError(f"--format cannot be {format!r}: choose from text, json.")
    return format


def setting_flags(*wanted: str, without: tuple[str, ...] = ()) -> list[click.Option]:
    """Give --format, --config, and the flags of the settings that are wanted by name or by group.

    A command that takes the group "Report" lists findings, and has every format.
    """
    assert {*wanted, *without} <= {*OPTIONS, *(each.group for each in OPTIONS.values()), "config"}
    listed = {"format": FORMATS if "Report" in wanted else PLAIN_FORMATS, "target": shipped_targets()}
    flags = [
        _setting_flag(name, listed.get(name, ()))
        for name, each in OPTIONS.items()
        if each.only_in != "config" and (name in (*wanted, "format") or each.group in wanted)
    ]
    return [flag for flag in (*flags, CONFIG) if flag.name not in without]


def _setting_flag(name: str, listed: tuple[str, ...]) -> click.Option:
    """Declare a setting's flag. It has no default, so that a config applies unless it is given."""
    declared, default, flag = OPTIONS[name], _DEFAULTS[name], f"--{name.replace('_', '-')}"
    help = declared.help + (f" One of {', '.join(listed)}." if listed else "")
    if get_args(TYPES[name])[0] in (bool, bool | None):
        names = flag if default is False else f"{flag}/--no-{flag[2:]}"
        return SettingFlag([names, *filter(None, [declared.short])], is_flag=True, default=None, help=help)
    values = listed or literal_choices(name)
    complete = complete_rule if declared.holds == "rules" else complete_file
    return SettingFlag(
        [flag, declared.short] if declared.short else [flag],
        multiple=default == (),
        metavar=declared.value or "|".join(values),
        help=help if default in (None, ()) else f"{help} Default: {default}.",
        callback=check_plain_format if listed is PLAIN_FORMATS else None,
        shell_complete=complete_from(values) if values else complete,
    )
