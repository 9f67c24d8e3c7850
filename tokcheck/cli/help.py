"""--help, with a command's flags under the headings of their groups."""

import re
from typing import Any

from typer.core import TyperCommand

# Flags are lined up in one column this wide. A longer one has its text on the next line.
_FLAG_WIDTH = 24


class GroupedCommand(TyperCommand):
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
