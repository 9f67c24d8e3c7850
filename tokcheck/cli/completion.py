"""The values that a shell offers for a flag. Each is looked up only when Tab is pressed."""

from collections.abc import Callable

Completer = Callable[[str], list[str]]


def choices(*names: str) -> Completer:
    def complete(incomplete: str) -> list[str]:
        return list(names)

    return complete


def rule_names(incomplete: str) -> list[str]:
    """After a comma, the next name of the list."""
    from tokcheck.engine.rules import RULES, selectable_names

    done, comma, _ = incomplete.rpartition(",")
    return [done + comma + name for name in selectable_names(RULES)]
