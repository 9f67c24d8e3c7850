"""tokcheck rules"""

import json
from typing import Annotated

from typer import Argument

from tokcheck.cli import options
from tokcheck.core.errors import TokcheckError


def rules(
    name: Annotated[str | None, Argument(metavar="[ID]", help="A rule id, or a family.")] = None,
    format: options.Format = None,
) -> None:
    """List the rules, or explain one.

    \b
    Example:
      tokcheck rules length/answer-cut
    """
    from tokcheck.checks.catalogue import RULES, check_name
    from tokcheck.report.lines import print_lines, report_width
    from tokcheck.report.rules import rule_page, rule_record, rule_table

    if format not in (None, "text", "json"):
        raise TokcheckError(f"--format cannot be {format!r}: choose from text, json.")
    if name is not None:
        check_name(name)
    chosen = [rule for rule in RULES.values() if name in (None, rule.id, rule.family)]
    if format == "json":
        print(json.dumps({"version": 1, "rules": [rule_record(rule) for rule in chosen]}, indent=2))
    else:
        print_lines(rule_page(chosen[0], report_width()) if name in RULES else rule_table(chosen))
