"""The class of every command. It checks for slips, and puts the flags of --help under headings."""

import re
from typing import Any

from typer.core import TyperCommand

from tokcheck.cli.validation import check_slips

# Flags are lined up in one column this wide. A longer one has its text on the next line.
_FLAG_WIDTH = 24


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:  # As it is during completion.
            check_slips(args, [flag for each in self.params if not each.multiple for flag in each.opts])
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                name, text = record
                heading = getattr(parameter, "rich_help_panel", None) or "Options"
                if parameter.param_type_name == "argument":
                    heading, name = "Arguments", parameter.metavar or name
                sections.setdefault(heading, []).append((name.ljust(_FLAG_WIDTH), _in_words(text)))
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=_FLAG_WIDTH)


def _in_words(text: str) -> str:
    """Typer ends it with the default and the range, in brackets. A value out of range gets an error."""
    found = re.fullmatch(r"(?s)(.*?) *\[(?:default: ([^;\]]+))?[^\]]*?(required)?\]", text)
    if not found:
        return text
    return found[1] + (f" Default: {found[2]}." if found[2] else " Required." if found[3] else "")
