"""tokcheck rules"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tokcheck.cli import options
from tokcheck.cli.completion import rule_names
from tokcheck.core.errors import TokcheckError


def rules(
    name: Annotated[
        str | None, Argument(metavar="[ID]", help="A rule id, or a family.", autocompletion=rule_names)
    ] = None,
    format: Annotated[str | None, Option(metavar="text|json", help="Default: text.")] = None,
    config: options.Config = None,
) -> None:
    """List the rules, or explain one.

    \b
    Example:
      tokcheck rules length/answer-cut
    """
    from tokcheck.cli.shared import KNOWN, print_report
    from tokcheck.core.settings.config import Configuration
    from tokcheck.core.settings.declared import RunSettings
    from tokcheck.engine.rules import check_name, rules_with
    from tokcheck.report.rules import rule_page, rule_table, rules_json

    if format not in (None, "text", "json"):
        raise TokcheckError(f"--format cannot be {format!r}: choose from text, json.")
    packs = Configuration({}, KNOWN, config).settings_for(Path("data")).packs
    if name is not None:
        check_name(name, packs)
    known = rules_with(packs)
    chosen = [rule for rule in known.values() if name in (None, rule.id, rule.family)]
    if not chosen:
        raise TokcheckError(f"{name} names something that cannot be checked, and has no rule to explain.")

    as_lines = (lambda rules, width: rule_page(rules[0], width)) if name in known else rule_table
    print_report(chosen, RunSettings(format=format or "text"), as_lines, rules_json)
